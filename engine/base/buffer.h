/* Growing strings and arrays. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as {0}. Once memory runs out `failed` stays set and appends do nothing, so a writer
 * checks once, at the end. The bytes are always followed by a NUL. */
struct buffer {
    char *data;
    size_t size, capacity;
    bool failed;
};

void buffer_append(struct buffer *b, const void *bytes, size_t size);
void buffer_add(struct buffer *b, const char *text);
void buffer_printf(struct buffer *b, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Keeps the first `size` bytes, if there are more. */
void buffer_truncate(struct buffer *b, size_t size);
/* The contents, borrowed; never NULL. */
const char *buffer_text(const struct buffer *b);
/* The contents, for the caller to free, leaving `b` empty. NULL if memory ran out. */
char *buffer_take(struct buffer *b);
void buffer_free(struct buffer *b);

/* Makes room for `count` items in the array whose pointer is at `items`. False, with the array
 * unchanged, if memory ran out. */
bool array_reserve(void *items, size_t *capacity, size_t count, size_t item_bytes);

/* A formatted string for the caller to free. NULL if memory ran out. */
char *string_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Writes two hex digits for each byte, and a NUL. */
void string_hex(char *text, const uint8_t *bytes, size_t count);

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
