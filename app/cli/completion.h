/* Shell completion. The scripts in man/completion ask the program, and so stay up to date. */
#pragma once

#include <stdio.h>

/* As the first argument, it asks for completions of the words that follow. */
#define COMPLETION_WORD "--complete"

/* Prints what the last of `words` may become, one "word<tab>description" to a line. A line that
 * is just ":files" or ":folders" has the shell add those. */
void completion_print(char **words, int count, FILE *out);
