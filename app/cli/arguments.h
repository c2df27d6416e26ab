/* The command line: options may stand anywhere, and the first other word names the command. */
#pragma once

#include "app/cli/commands.h"

struct invocation {
    const struct command *command;
    bool named; /* false when the chat is meant because no command was given */
};

/* Sets `settings` from `words`, which are the program's arguments without its name. It borrows
 * them, and gathers the operands at their front. A MODEL operand goes to `settings->model`. */
bool arguments_parse(char **words, int count, struct settings *settings, struct invocation *out,
                     struct error *err);
