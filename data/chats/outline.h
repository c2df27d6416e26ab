/* Takes the chats out of an export's text, so that they can be parsed one at a time: as a tree of
 * values, years of chats would take many times their size. */
#pragma once

#include "data/chats/words.h"

struct outline {
    /* The text, with {"part": N} for each object in a list that is a member of the top object. */
    struct buffer frame;
    struct span *parts;
    size_t count, capacity;
};

/* False if memory ran out. Bad JSON is left for the parser to find, on its own line. */
bool outline_make(const char *text, size_t size, struct outline *outline);
void outline_free(struct outline *outline);
