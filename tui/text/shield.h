/* Keeps Markdown's rules away from symbols that are not meant as markup.
 *
 * Models write arithmetic, code and TeX amid their Markdown, and a parser would eat the stars of
 * 2*3*4. So a symbol is left to the parser only where it is plainly markup. Every other one is
 * swapped for a control character, of which inert text has none, and swapped back for showing. */
#pragma once

#include "engine/base/buffer.h"

/* Appends `text`, which is inert and ends in a NUL. Lines, and the columns of their markers, stay
 * in place. Nothing carries over a fence or the start of an item, nor over a blank line unless the
 * next is indented. */
void shield_add(struct buffer *out, const char *text, size_t size);
/* Copies a part of shielded text as it was written, which is no longer. */
void shield_remove(char *out, const char *shielded);
