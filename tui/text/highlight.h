/* Colours for code, a line at a time. */
#pragma once

#include "tui/text/languages.h"
#include "tui/text/rows.h"

/* What one line leaves for the next. Starts with only `language`, which may be NULL. */
struct highlighter {
    const struct language *language;
    const char *closing; /* ends the comment or string that is still open */
    enum ink ink;        /* of that comment or string */
};

/* Sets the inks of `line`, which has no newline. */
void highlight_line(struct highlighter *h, struct styled *line);
