/* What --speculate comes to: who guesses a model's next tokens. */
#pragma once

#include "app/model/loader.h"
#include "engine/run/guessers.h"

/* {0} guesses nothing. */
struct guessing {
    struct speculation *speculation; /* for the session; NULL when it is off */
    char name[64];                   /* "lookup", "mtp", or the small model's title */
    uint64_t ram_bytes;
    struct loaded_model *small;
};

struct guessing_terms {
    const char *asked; /* auto, off, lookup, mtp or a model's name */
    const struct settings *settings;
    const struct loaded_model *model;
    double cpu_share; /* of the model's weights, which a guesser on the CPU must be far below */
    const struct listener *listener;
    int context;
};

/* Only a model that is asked for by name is ever downloaded. `auto` always succeeds, with lookup if
 * with nothing better. It needs guessing_close() whatever happens. */
bool guessing_open(struct guessing *g, const struct guessing_terms *terms, struct error *err);
/* Leaves {0}. */
void guessing_close(struct guessing *g);
