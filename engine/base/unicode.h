/* UTF-8, and text from strangers: checking it, mending it, and making it safe to show. */
#pragma once

#include <stdint.h>

#include "engine/base/buffer.h"
#include "engine/base/error.h"

enum { UTF8_BROKEN = -1, UTF8_REPLACEMENT = 0xfffd };

/* The length of the first character of `text`, which is not empty; never 0. `*code` is UTF8_BROKEN
 * for a stray byte or the start of a character that does not go on. */
size_t utf8_next(const char *text, size_t size, int32_t *code);
bool utf8_is_valid(const char *text, size_t size);
/* `size`, less a last character that more bytes could still complete. Use it to cut text, too. */
size_t utf8_whole_size(const char *text, size_t size);
void utf8_append(struct buffer *out, int32_t code);
/* Appends `text` with U+FFFD in place of each broken part. */
void utf8_mend(struct buffer *out, const char *text, size_t size);

/* Unicode's White_Space. */
bool unicode_is_space(int32_t code);
/* Whether a terminal might obey the character: any control but newline and tab, a bidi override,
 * embedding or isolate, or a line or paragraph separator. A direction mark is ordinary text. */
bool unicode_is_control(int32_t code);
/* Appends `text` mended, with CRLF as a newline and every control spelt out: ^[ or <U+202E>. */
void unicode_make_inert(struct buffer *out, const char *text, size_t size);

/* Appends what a user wrote as valid UTF-8 with no BOM, no NUL, and LF for line ends. It may be
 * UTF-8, or UTF-16 with a BOM. Anything else is refused, with the place. `name` is for messages. */
bool text_decode(const void *bytes, size_t size, const char *name, struct buffer *out,
                 struct error *err);
/* The same for a file, or for standard input if `path` is NULL. */
bool text_read(const char *path, size_t limit_bytes, struct buffer *out, struct error *err);
/* Turns no-break spaces, which come with text pasted from a web page, into plain ones. Returns
 * `text`. */
char *text_plain_spaces(char *text);
