/* The neuron view's map for a mixture: where each expert lives, and which a token was sent to. */
#pragma once

#include "tui/views/neurons.h"

/* One layer's experts, across `line`. */
void experts_draw_layer(struct area line, const struct neuron_view *view, int layer);
void experts_draw_legend(struct area line, const struct engine_view *engine);
