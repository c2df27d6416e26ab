/* Text as a terminal sees it: glyphs, their widths in cells, and where a row may end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <wchar.h>

enum { GLYPH_CHARACTERS = 4, TAB_CELLS = 4 };

/* A character and the marks that combine with it. What a terminal would obey or could not
 * measure is U+FFFD here; a newline is a space, and a tab is a space TAB_CELLS wide. */
struct glyph {
    size_t size; /* bytes of text */
    int width;   /* at least 1 */
    wchar_t characters[GLYPH_CHARACTERS];
};

/* The first glyph of `text`, which is not empty. */
struct glyph glyph_read(const char *text, size_t size);
int text_width(const char *text, size_t size);
int string_width(const char *text);

enum breaking { BREAK_WORDS, BREAK_ANYWHERE };

/* Bytes from `shown` to `next` are the newline or the spaces that the break replaces. */
struct row_break {
    size_t shown, next;
    bool wrapped; /* the line goes on in the next row */
};

/* Where the first row of `text` ends. It takes at least one glyph, whatever the width. */
struct row_break text_break(const char *text, size_t size, int width, enum breaking breaking);
