/* What a search takes for a word, and how text becomes terms of the index.
 *
 * Text is first folded: no case, no accents, all white space a blank. It is then a row of pieces:
 * a run of letters and digits, or any other single character, which includes those of scripts that
 * use no spaces. A term is a piece joined to the next, if they touch. So "c++" is found through
 * "c+" and "++", and two Chinese characters through one term, without storing any positions. */
#pragma once

#include "engine/base/buffer.h"

enum { WORDS_VERSION = 1 }; /* raise it whenever any text's terms change */

/* Each of these replaces the contents of its buffer. */
void words_fold(const char *text, struct buffer *folded);
void words_index_terms(const char *folded, struct buffer *terms);
/* An FTS5 query that matches all the texts in which words_find would succeed, and a few more.
 * It is empty if `wanted` has no words. */
void words_query(const char *wanted, struct buffer *query);

struct span {
    size_t start, end; /* in bytes */
};

/* Whether each word of the folded `wanted` begins at some piece of `text`. If so, `hit` is where
 * in `text` the first one is. */
bool words_find(const char *text, const char *wanted, struct buffer *scratch, struct span *hit);

/* Appends `size` bytes of `text` to one line of `out`, with each run of white space and control
 * characters as one blank, until `out` holds about `limit` bytes. False if that cut it short. */
bool words_append_line(struct buffer *out, const char *text, size_t size, size_t limit);
