/* The neuron view: a heat map of layers by neurons for one token, and one layer in detail. */
#pragma once

#include "tui/canvas.h"
#include "tui/views/engine_view.h"

struct neuron_view {
    const struct engine_view *engine;
    /* The token shown. Both are NULL until there is one. */
    const uint8_t *heat;             /* [layer][cells]: a share out of 255, hottest neurons first */
    const struct layer_view *layers; /* for this token alone */
    int cells;
    int token, token_count; /* the first is 0 */
    double seconds;
    const char *reply; /* the text so far, in which the token runs from `start` to `end` */
    size_t start, end;

    bool frozen, shows_computed, opened;
    int layer; /* the chosen one */
};

void neurons_draw(struct area area, const struct neuron_view *view);
