/* Finds the lists in JSON text without parsing it, so that their items can be parsed one at a time:
 * as a tree of values, years of chats would take many times their size.
 *
 * Nothing here checks the text. Whatever is wrong with it ends up in an item, or outside the list,
 * where the parser finds it. */
#pragma once

#include "engine/base/buffer.h"

struct excerpt {
    const char *start, *end;
};

/* What stands between the brackets of a list: of `text` itself if `key` is NULL, else of that
 * member of it. Its `start` is NULL if there is no such list. */
struct excerpt outline_find_list(struct excerpt text, const char *key);
/* Moves the first item of `list` into `item`. False if none is left. */
bool outline_take_item(struct excerpt *list, struct excerpt *item);
/* Moves the first value of `text`, which may hold a run of them, into `value`. */
bool outline_take_value(struct excerpt *text, struct excerpt *value);
/* Appends `text` with nothing left of `list` but its line breaks. */
void outline_without(struct excerpt text, struct excerpt list, struct buffer *out);

static inline size_t excerpt_bytes(struct excerpt text)
{
    return text.end - text.start;
}
