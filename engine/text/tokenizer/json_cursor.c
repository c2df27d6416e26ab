#include "engine/text/tokenizer/json_cursor.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/unicode.h"

struct json_cursor json_cursor_over(struct span text)
{
    size_t mark = text.size >= 3 && !memcmp(text.data, "\xef\xbb\xbf", 3) ? 3 : 0;
    return (struct json_cursor){text.data + mark, text.data + text.size, false};
}

static void skip_space(struct json_cursor *c)
{
    while (c->next < c->end && (uint8_t)*c->next <= ' ')
        c->next++;
}

bool json_cursor_take(struct json_cursor *c, char mark)
{
    skip_space(c);
    bool found = !c->failed && c->next < c->end && *c->next == mark;
    c->next += found;
    return found;
}

static void expect(struct json_cursor *c, char mark)
{
    c->failed = !json_cursor_take(c, mark);
}

bool json_cursor_item(struct json_cursor *c, char open, size_t index)
{
    if (index == 0)
        expect(c, open);
    if (json_cursor_take(c, open == '{' ? '}' : ']'))
        return false;
    if (index > 0)
        expect(c, ',');
    return !c->failed;
}

/* A string's text, escapes and all, from just after its opening quote. */
static struct span raw_string(struct json_cursor *c)
{
    size_t size = 0, left = c->end - c->next;
    while (size < left && c->next[size] != '"')
        size += c->next[size] == '\\' ? 2 : 1;
    if (c->failed || size >= left) {
        c->failed = true;
        return (struct span){"", 0};
    }
    c->next += size + 1;
    return (struct span){c->next - size - 1, size};
}

/* The value of \uXXXX at `at`, or -1. */
static int32_t code_unit(struct span text, size_t at)
{
    char digits[5] = {0};
    if (at + 6 > text.size || memcmp(text.data + at, "\\u", 2) != 0)
        return -1;
    memcpy(digits, text.data + at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16) : -1;
}

/* Appends the escape at `at`, and returns its length; 0 if it is none. */
static size_t unescape(struct span text, size_t at, struct buffer *out)
{
    static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *name = memchr(names, text.data[at + 1], sizeof names - 1);
    if (name) {
        buffer_append(out, &meanings[name - names], 1);
        return 2;
    }
    int32_t first = code_unit(text, at), second = code_unit(text, at + 6);
    if (first < 0)
        return 0;
    bool pair = first >> 10 == 0x36 && second >> 10 == 0x37;
    utf8_append(out, pair ? 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff)) : first);
    return pair ? 12 : 6;
}

struct span json_cursor_string(struct json_cursor *c, struct buffer *scratch)
{
    expect(c, '"');
    struct span raw = raw_string(c);
    if (!memchr(raw.data, '\\', raw.size))
        return raw;
    buffer_truncate(scratch, 0);
    for (size_t at = 0, step; at < raw.size && !c->failed; at += step) {
        step = 1;
        if (raw.data[at] == '\\')
            step = unescape(raw, at, scratch);
        else
            buffer_append(scratch, raw.data + at, 1);
        c->failed = !step || scratch->failed;
    }
    return (struct span){buffer_text(scratch), scratch->size};
}

struct span json_cursor_key(struct json_cursor *c, struct buffer *scratch)
{
    struct span key = json_cursor_string(c, scratch);
    expect(c, ':');
    return key;
}

int64_t json_cursor_integer(struct json_cursor *c)
{
    bool negative = json_cursor_take(c, '-');
    int64_t value = 0;
    int digits = 0;
    for (; digits < 18 && c->next < c->end && isdigit((uint8_t)*c->next); digits++)
        value = 10 * value + (*c->next++ - '0');
    c->failed |= !digits;
    return negative ? -value : value;
}

struct span json_cursor_skip(struct json_cursor *c, size_t *commas)
{
    skip_space(c);
    const char *start = c->next;
    *commas = 0;
    for (size_t depth = 0; !c->failed && c->next < c->end;) {
        while (c->next + 1 < c->end && *c->next == ' ') /* most of a file is indentation */
            c->next++;
        char mark = *c->next;
        bool closes = mark == '}' || mark == ']';
        if (!depth && (closes || mark == ','))
            break;
        c->next++;
        if (mark == '"')
            raw_string(c);
        *commas += depth == 1 && mark == ',';
        depth += mark == '{' || mark == '[';
        depth -= closes;
    }
    return (struct span){start, c->next - start};
}
