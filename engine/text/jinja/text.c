#include "engine/text/jinja/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

/* The bytes up to `used` never change, so only a view that ends there can grow in place. */
struct block {
    size_t used, capacity;
    char bytes[]; /* [capacity] of text, then [capacity] of marks */
};

enum { BYTES_PER_STEP = 32 };

struct text text_of(const char *string)
{
    return (struct text){string, strlen(string), NULL};
}

const char *text_marks(struct text t)
{
    return t.block ? t.data + t.block->capacity : NULL;
}

struct text text_slice(struct text t, size_t start, size_t end)
{
    return start < end ? (struct text){t.data + start, end - start, t.block} : (struct text){0};
}

static void put(struct machine *m, struct text *t, struct text more)
{
    struct block *block = t->block;
    machine_charge(m, more.size / BYTES_PER_STEP);
    if (more.size)
        memcpy(block->bytes + block->used, more.data, more.size);
    if (more.block)
        memcpy(block->bytes + block->capacity + block->used, text_marks(more), more.size);
    block->used += more.size;
    t->size += more.size;
}

void text_append(struct machine *m, struct text *t, struct text more)
{
    size_t size = t->size + more.size;
    if (size > JINJA_MAX_TEXT_BYTES)
        machine_fail(m, "it makes more text than the limit of %d MiB", JINJA_MAX_TEXT_BYTES >> 20);
    if (!more.size)
        return;
    struct block *block = t->block;
    if (!block || t->data + t->size != block->bytes + block->used ||
        more.size > block->capacity - block->used) {
        size_t capacity = size + t->size / 2 + 32;
        block = machine_allocate(m, 1, sizeof *block + 2 * capacity);
        block->capacity = capacity;
        struct text old = *t;
        *t = (struct text){block->bytes, 0, block};
        put(m, t, old);
    }
    put(m, t, more);
}

/* The marks of the last `size` bytes of a text that was just appended to. */
static char *last_marks(struct text t, size_t size)
{
    return t.block->bytes + t.block->capacity + t.block->used - size;
}

struct text text_marked(struct machine *m, const char *bytes, size_t size, char **marks)
{
    struct text t = {0};
    text_append(m, &t, (struct text){bytes, size, NULL});
    *marks = size ? last_marks(t, size) : NULL;
    return t;
}

const char *text_terminated(struct machine *m, struct text t)
{
    char *copy = machine_allocate(m, t.size + 1, 1);
    return t.size ? memcpy(copy, t.data, t.size) : copy;
}

void text_add(struct machine *m, struct text *t, const char *string)
{
    text_append(m, t, text_of(string));
}

void text_printf(struct machine *m, struct text *t, const char *format, ...)
{
    char formatted[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(formatted, sizeof formatted, format, arguments);
    va_end(arguments);
    machine_charge(m, 4);
    text_add(m, t, formatted);
}

void text_append_code(struct machine *m, struct text *t, int32_t code, struct text original)
{
    uint8_t bytes[4];
    size_t size =
        utf8proc_encode_char(utf8proc_codepoint_valid(code) ? code : UTF8_REPLACEMENT, bytes);
    text_append(m, t, (struct text){(char *)bytes, size, NULL});
    if (original.block)
        memset(last_marks(*t, size), text_marks(original)[0], size);
}

bool text_is(struct text t, const char *string)
{
    return t.size ? t.data[0] == string[0] && !text_compare(t, text_of(string)) : !string[0];
}

int text_compare(struct text a, struct text b)
{
    int order = a.size && b.size ? memcmp(a.data, b.data, MIN(a.size, b.size)) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

struct text text_character(struct text t, size_t at, int32_t *code)
{
    int32_t unused;
    return text_slice(t, at, at + utf8_next(t.data + at, t.size - at, code ? code : &unused));
}

size_t text_length(struct machine *m, struct text t)
{
    size_t length = 0;
    machine_charge(m, t.size / 8);
    for (size_t at = 0; at < t.size; length++)
        at += text_character(t, at, NULL).size;
    return length;
}

size_t text_find(struct machine *m, struct text t, struct text part, size_t from)
{
    if (from + part.size > t.size)
        return NOT_FOUND;
    if (!part.size)
        return from;
    const char *found = memmem(t.data + from, t.size - from, part.data, part.size);
    size_t at = found ? (size_t)(found - t.data) : t.size;
    machine_charge(m, 1 + (at - from + part.size) / BYTES_PER_STEP);
    return found ? at : NOT_FOUND;
}

size_t text_find_last(struct machine *m, struct text t, struct text part)
{
    size_t last = NOT_FOUND;
    for (size_t at = 0; (at = text_find(m, t, part, at)) != NOT_FOUND; at++) {
        machine_charge(m, 1);
        last = at;
    }
    return last;
}

bool text_code_is_space(int32_t code)
{
    return unicode_is_space(code) || (code >= 0x1c && code <= 0x1f);
}

static bool is_stripped(struct machine *m, struct text t, size_t at, const struct text *characters)
{
    int32_t code;
    struct text character = text_character(t, at, &code);
    machine_charge(m, 1);
    return characters ? text_find(m, *characters, character, 0) != NOT_FOUND
                      : text_code_is_space(code);
}

struct text text_strip(struct machine *m, struct text t, const struct text *characters,
                       enum side side)
{
    while (side & SIDE_LEFT && t.size && is_stripped(m, t, 0, characters))
        t = text_slice(t, text_character(t, 0, NULL).size, t.size);
    while (side & SIDE_RIGHT && t.size) {
        size_t last = t.size - 1;
        while (last && t.size - last < 4 && (t.data[last] & 0xc0) == 0x80)
            last--;
        if (!is_stripped(m, t, last, characters))
            break;
        t = text_slice(t, 0, last);
    }
    return t;
}

struct text text_replace(struct machine *m, struct text t, struct text old, struct text fresh,
                         int64_t limit)
{
    struct text result = {0};
    size_t copied = 0;
    for (size_t at = 0; limit && (at = text_find(m, t, old, at)) != NOT_FOUND; limit -= limit > 0) {
        machine_charge(m, 1);
        text_append(m, &result, text_slice(t, copied, at));
        text_append(m, &result, fresh);
        copied = at += old.size;
        if (!old.size) /* the empty string is found between characters */
            at += at < t.size ? text_character(t, at, NULL).size : 1;
    }
    if (!copied && !result.size)
        return t;
    text_append(m, &result, text_slice(t, copied, t.size));
    return result;
}

static bool starts_word(int32_t previous, enum casing casing)
{
    if (casing == CASE_TITLE_WORDS)
        return text_code_is_space(previous) ||
               (previous > 0 && previous < 0x80 && strchr("-({[<", previous));
    utf8proc_category_t category = utf8proc_category(previous);
    return casing == CASE_TITLE &&
           (category < UTF8PROC_CATEGORY_LU || category > UTF8PROC_CATEGORY_LT);
}

struct text text_recase(struct machine *m, struct text t, enum casing casing)
{
    struct text result = {0}, character;
    int32_t code, previous = 0;
    machine_charge(m, t.size);
    for (size_t at = 0; at < t.size; at += character.size, previous = code) {
        character = text_character(t, at, &code);
        bool upper = casing == CASE_UPPER ||
                     (casing != CASE_LOWER && (!at || starts_word(previous, casing)));
        text_append_code(m, &result, upper ? utf8proc_toupper(code) : utf8proc_tolower(code),
                         character);
    }
    return result;
}
