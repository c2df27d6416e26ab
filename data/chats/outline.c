#include "data/chats/outline.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Moves past white space, and then past `word` if that is next. */
static bool accept(struct excerpt *text, const char *word)
{
    while (text->start < text->end && *text->start && strchr(" \t\r\n", *text->start))
        text->start++;
    size_t size = strlen(word);
    bool found = excerpt_bytes(*text) >= size && memcmp(text->start, word, size) == 0;
    text->start += found ? size : 0;
    return found;
}

/* Past the string whose opening quote is at `at`. */
static const char *skip_string(const char *at, const char *end)
{
    while ((at = memchr(at + 1, '"', end - at - 1))) {
        const char *escapes = at;
        while (escapes[-1] == '\\')
            escapes--;
        if ((at - escapes) % 2 == 0)
            return at + 1;
    }
    return end;
}

/* The first closing bracket that `text` does not open, or, if `one_item`, a comma before that. */
static const char *find_end(struct excerpt text, bool one_item)
{
    size_t depth = 0;
    for (const char *at = text.start; at < text.end;) {
        bool closes = *at == ']' || *at == '}';
        if (depth == 0 && (closes || (one_item && *at == ',')))
            return at;
        depth += (*at == '[' || *at == '{') - closes;
        at = *at == '"' ? skip_string(at, text.end) : at + 1;
    }
    return text.end;
}

static struct excerpt list_at(struct excerpt text)
{
    if (!accept(&text, "["))
        return (struct excerpt){0};
    return (struct excerpt){text.start, find_end(text, false)};
}

static bool accept_key(struct excerpt *member, const char *key)
{
    size_t size = strlen(key);
    if (!accept(member, "\"") || excerpt_bytes(*member) <= size ||
        memcmp(member->start, key, size) != 0 || member->start[size] != '"')
        return false;
    member->start += size + 1;
    return accept(member, ":");
}

struct excerpt outline_find_list(struct excerpt text, const char *key)
{
    if (!key)
        return list_at(text);
    struct excerpt list = {0};
    for (bool more = accept(&text, "{"); more; more = accept(&text, ",")) {
        struct excerpt member = text;
        if (accept_key(&member, key) && (list = list_at(member)).start && list.end < text.end)
            text.start = list.end + 1; /* a later member of the same name wins, as in the parser */
        text.start = find_end(text, true);
    }
    return list;
}

bool outline_take_item(struct excerpt *list, struct excerpt *item)
{
    accept(list, "");
    if (list->start == list->end)
        return false;
    *item = (struct excerpt){list->start, find_end(*list, true)};
    struct excerpt rest = {item->end, list->end};
    bool comma = accept(&rest, ",");
    accept(&rest, "");
    bool dangles = comma && rest.start == rest.end && item->start < item->end;
    list->start = dangles ? item->end : rest.start; /* the comma then gives an empty item */
    return true;
}

bool outline_take_value(struct excerpt *text, struct excerpt *value)
{
    accept(text, BYTE_ORDER_MARK);
    accept(text, "");
    *value = *text;
    if (accept(text, "[") || accept(text, "{"))
        value->end = find_end(*text, false);
    value->end += value->end < text->end;
    text->start = value->end;
    return value->start < value->end;
}

void outline_without(struct excerpt text, struct excerpt list, struct buffer *out)
{
    buffer_append(out, text.start, list.start - text.start);
    for (const char *at = list.start; (at = memchr(at, '\n', list.end - at)); at++)
        buffer_add(out, "\n");
    buffer_append(out, list.end, text.end - list.end);
}
