/* Which symbols within one line of a reply are meant as Markdown. */
#pragma once

#include <stdint.h>

#include "engine/base/buffer.h"

enum role {
    ROLE_TEXT,
    ROLE_MARKUP,
    ROLE_OPENER, /* the last of the stars that begin an emphasis */
    ROLE_CLOSER, /* the first of those that end one */
};

struct line {
    const char *text; /* followed by a newline or a NUL */
    size_t size;
    uint8_t *roles; /* [size], at first all ROLE_TEXT */
};

/* Gives roles to code spans, links, emphasis and a table's bars, from `at` on; TeX gets none. If a
 * displayed formula is left open, returns what would close it; else NULL. */
const char *symbols_read(struct line line, size_t at, bool in_table);
