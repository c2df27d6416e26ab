#include "engine/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool array_reserve(void *items, size_t *capacity, size_t count, size_t item_bytes)
{
    if (count <= *capacity)
        return true;
    size_t wanted = count > 2 * *capacity ? count : 2 * *capacity;
    void *old;
    memcpy(&old, items, sizeof old);
    void *grown = reallocarray(old, wanted, item_bytes);
    if (!grown)
        return false;
    memcpy(items, &grown, sizeof grown);
    *capacity = wanted;
    return true;
}

static bool make_room(struct buffer *b, size_t extra)
{
    if (!b->failed)
        b->failed = extra >= SIZE_MAX - b->size ||
                    !array_reserve(&b->data, &b->capacity, b->size + extra + 1, 1);
    return !b->failed;
}

void buffer_append(struct buffer *b, const void *bytes, size_t size)
{
    if (!make_room(b, size))
        return;
    if (size)
        memcpy(b->data + b->size, bytes, size);
    b->size += size;
    b->data[b->size] = '\0';
}

void buffer_add(struct buffer *b, const char *text)
{
    buffer_append(b, text, strlen(text));
}

void buffer_printf(struct buffer *b, const char *format, ...)
{
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int size = vsnprintf(NULL, 0, format, arguments);
    if (size < 0)
        b->failed = true;
    else if (make_room(b, size))
        b->size += vsnprintf(b->data + b->size, (size_t)size + 1, format, again);
    va_end(again);
    va_end(arguments);
}

void buffer_truncate(struct buffer *b, size_t size)
{
    if (size < b->size) {
        b->size = size;
        b->data[size] = '\0';
    }
}

const char *buffer_text(const struct buffer *b)
{
    return b->data ? b->data : "";
}

char *buffer_take(struct buffer *b)
{
    buffer_append(b, "", 0);
    char *text = NULL;
    if (!b->failed) {
        text = b->data;
        b->data = NULL;
    }
    buffer_free(b);
    return text;
}

void buffer_free(struct buffer *b)
{
    free(b->data);
    *b = (struct buffer){0};
}

char *string_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    return text;
}

void string_hex(char *text, const uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < 2 * count; i++)
        text[i] = "0123456789abcdef"[i % 2 ? bytes[i / 2] & 15 : bytes[i / 2] >> 4];
    text[2 * count] = '\0';
}
