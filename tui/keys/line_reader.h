/* Runs readline() as a coroutine, so that it can be handed one key at a time.
 *
 * Readline's own callback interface is meant for this, but it crashes on several short runs of
 * keys, and cannot wait within some vi commands. So the blocking one gets a thread, which runs only
 * while a call here waits for it. Between calls, readline's state is the caller's to use. */
#pragma once

#include <stdbool.h>

/* Reads ~/.inputrc. Readline never touches the terminal. */
bool line_reader_open(void);
void line_reader_close(void);

/* Returns the line, for the caller to free, if these bytes made readline accept it. */
char *line_reader_feed(const char *bytes);
/* Whether readline is amid a command or a search, rather than waiting for a new one. */
bool line_reader_is_busy(void);
void line_reader_abandon_command(void);
/* Starts a new, empty line. */
void line_reader_restart(void);
