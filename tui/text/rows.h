/* Styled text, and styled text wrapped into rows. Neither holds anything a terminal would obey. */
#pragma once

#include "engine/base/buffer.h"
#include "tui/style.h"
#include "tui/text/glyph.h"

/* Starts as {0}. If memory runs out, text is left out. */
struct styled {
    struct buffer text;
    struct style *styles; /* one for each byte */
    size_t capacity;
};

enum { SHOWN_LIMIT_BYTES = 4 << 20 };

/* Control characters are spelt out. Of a text over the limit, a note stands for the rest. */
void styled_append(struct styled *s, const char *text, size_t size, struct style style);
void styled_add(struct styled *s, const char *text, struct style style);
void styled_repeat(struct styled *s, const char *text, int times, struct style style);
void styled_copy(struct styled *s, const struct styled *from, size_t start, size_t size);
void styled_truncate(struct styled *s, size_t size);
int styled_width(const struct styled *s);
void styled_free(struct styled *s);

/* Starts as {0}. A row is written by adding to `all`, then calling rows_end. */
struct rows {
    struct styled all;
    size_t *ends;
    size_t count, capacity;
};

struct row {
    const char *text;
    const struct style *styles;
    size_t size;
};

void rows_end(struct rows *rows);
struct row rows_get(const struct rows *rows, size_t index);
void rows_truncate(struct rows *rows, size_t count);
void rows_free(struct rows *rows);

/* What stands to the left of wrapped text: `first` on the next row only, then `rest`. */
struct margin {
    struct styled first, rest;
};

/* Starts a row with the margin, and returns the cells left of `width`, at least 1. A margin that
 * would crowd the text out is dropped. */
int rows_begin(struct rows *rows, struct margin *margin, int width);
/* Adds `text` in rows of `width` cells, the margin included. */
void rows_wrap(struct rows *rows, const struct styled *text, struct margin *margin, int width);
/* The same for text of one style, below a margin of `lead`. */
void rows_wrap_plain(struct rows *rows, const char *lead, const char *text, size_t size,
                     struct style style, int width);
void margin_free(struct margin *margin);
