#include "data/chats/outline.h"

#include <stdlib.h>

/* The place of the quote that closes the string opened at `at`. */
static size_t string_end(const char *text, size_t size, size_t at)
{
    for (at++; at < size && text[at] != '"'; at++)
        at += text[at] == '\\';
    return at;
}

static bool cut_part(const char *text, struct span part, size_t copied, struct outline *o)
{
    if (!array_reserve(&o->parts, &o->capacity, o->count + 1, sizeof part))
        return false;
    buffer_append(&o->frame, text + copied, part.start - copied);
    buffer_printf(&o->frame, "{\"part\":%zu}", o->count);
    for (size_t i = part.start; i < part.end; i++)
        if (text[i] == '\n')
            buffer_add(&o->frame, "\n");
    o->parts[o->count++] = part;
    return true;
}

bool outline_make(const char *text, size_t size, struct outline *outline)
{
    *outline = (struct outline){0};
    char open[3] = {0}; /* the outermost brackets */
    size_t depth = 0, start = 0, copied = 0;
    for (size_t at = 0; at < size; at++) {
        if (text[at] == '"') {
            at = string_end(text, size, at);
        } else if (text[at] == '{' || text[at] == '[') {
            if (depth < sizeof open) {
                open[depth] = text[at];
                start = at;
            }
            depth++;
        } else if ((text[at] == '}' || text[at] == ']') && depth > 0 && --depth == 2 &&
                   open[0] == '{' && open[1] == '[' && open[2] == '{') {
            if (!cut_part(text, (struct span){start, at + 1}, copied, outline))
                return false;
            copied = at + 1;
        }
    }
    buffer_append(&outline->frame, text + copied, size - copied);
    return !outline->frame.failed;
}

void outline_free(struct outline *outline)
{
    buffer_free(&outline->frame);
    free(outline->parts);
    *outline = (struct outline){0};
}
