/* What commands show a person: progress and notices on standard error, and inert text. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "app/output/events.h"

/* From now on SIGINT, SIGTERM and SIGHUP only ask the work to stop, and a second one kills. A
 * closed pipe or too large a file makes the write fail instead of raising a signal. */
void console_catch_signals(void);
bool console_interrupted(void);
/* Whether standard output is a pipe that nobody reads any more. */
bool console_output_closed(void);
/* Whether standard error is a terminal that has gone, as when a connection drops. */
bool console_hung_up(void);

/* On a terminal, a bar with the time left, for any stage that lasts; elsewhere, an occasional
 * line. It stops the work once the user has interrupted. For one thread at a time. */
const struct progress *console_progress(void);
/* Erases the bar. Call it before printing a result. */
void console_progress_end(void);
/* Shows progress as above, and notices; it ignores other events. */
const struct listener *console_listener(void);

/* One line on standard error. */
void console_notice(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Writes text that is not ours. On a terminal, control characters come out inert. */
void console_write(FILE *stream, const char *text);

struct short_text {
    char text[24];
};

/* "1.2 GB", in powers of 1,000, as in `printf("%s", format_bytes(size).text)`. */
struct short_text format_bytes(uint64_t bytes);
/* "40 s", "3 min 20 s", "2 h 5 min". */
struct short_text format_duration(double seconds);
/* "97%", ">99%", or "-" for NAN. */
struct short_text format_share(double share);
