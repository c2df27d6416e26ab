/* Markdown printed on a terminal as it grows, among the shell's other output. Rows that more text
 * could change are drawn again in place; the others scroll away. */
#pragma once

#include "tui/text/markdown.h"
#include "tui/theme.h"

struct printer {
    enum background background;
    int colours;
    struct rows rows;
    struct markdown_mark mark;
    size_t settled, shown; /* rows that are not to be drawn again, and rows on the terminal */
};

/* False if standard output is no terminal that can do this. Call it before any thread starts. */
bool printer_open(struct printer *p, enum background background);
/* From one call to the next `text` may only grow, until it is `whole`. */
void printer_show(struct printer *p, const char *text, size_t size, bool whole);
/* Leaves what is shown. The next text starts below it. */
void printer_end(struct printer *p);
