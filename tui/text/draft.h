/* Where a draft's bytes fall once it is wrapped. Its last row is empty if it ends a line. */
#pragma once

#include "tui/text/glyph.h"

struct draft_place {
    int row, column;
    int rows; /* not counted beyond what a screen could show below `row` */
};

/* Where to start wrapping, so that a key costs no more in a huge draft than in a long one: 0, or a
 * place that is well before the cursor and seldom changes. */
size_t draft_start(const char *text, size_t cursor);
struct draft_place draft_locate(const char *text, size_t offset, int width);
/* The offset that is nearest to a column of a row. */
size_t draft_offset(const char *text, int row, int column, int width);
