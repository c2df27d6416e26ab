/* Completions of a slash command, or of its argument: a word, a path or a model. */
#pragma once

#include "engine/base/buffer.h"
#include "tui/views/page.h"

#define SAMPLING_WORDS "temperature top-k top-p min-p repeat-penalty max-tokens"

/* Starts as {0}, with none. */
struct offers {
    struct offer *items; /* their texts are owned */
    size_t count, capacity;
    int chosen; /* -1 until the user steps through them */
    char *stem; /* the part of the draft before the word that they complete */
};

/* Whether a model or a machine, as typed so far, can only be a path. */
bool offers_is_path(const char *typed);

void offers_find(struct offers *o, const char *draft);
/* Each returns the draft as it would become, for the caller to free; NULL for no change. The first
 * adds what all the offers share, and, if that is nothing, steps like the second. */
char *offers_complete(struct offers *o, const char *draft);
char *offers_step(struct offers *o, int step);
/* Whether the draft is a command that needs a file, and has got as far as a folder. */
bool offers_want_file(const char *draft);
/* Also leaves it as {0}. */
void offers_clear(struct offers *o);
