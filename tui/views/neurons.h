/* The neuron view: a heat map of layers by neurons for one token, and one layer in detail. */
#pragma once

#include "tui/canvas.h"
#include "tui/views/engine_view.h"

struct strong_view {
    int number;
    float size; /* 0 for none */
};

struct neuron_view {
    const struct engine_view *engine;
    /* The token shown. Both are NULL until there is one. */
    const uint8_t *heat;             /* [layer][cells]: a share out of 255, hottest neurons first */
    const struct layer_view *layers; /* for this token alone */
    int cells;
    int number, last_number; /* of tokens in the reply */
    double seconds;
    const char *reply; /* the text so far, in which the token runs from `start` to `end` */
    size_t start, end;
    const uint8_t *tiers;            /* like `heat`: the enum home of experts */
    bool replayed;                   /* it was read again, and may be of the prompt */
    struct strong_view strongest[4]; /* then, of the chosen layer */

    bool frozen, shows_computed, opened;
    int token, layer; /* the chosen ones, from 0 */
};

void neurons_draw(struct area area, const struct neuron_view *view);
