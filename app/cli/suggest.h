/* Finding the word that a mistyped one was meant to be. */
#pragma once

#include <stddef.h>

struct suggestion {
    const char *word; /* the nearest that was offered, or NULL if none was near */
    const char *typed;
    size_t length;
    int distance;
};

/* For the first `length` bytes of `typed`. Both it and the words offered are borrowed. */
struct suggestion suggestion_for(const char *typed, size_t length);
void suggestion_offer(struct suggestion *s, const char *word);
