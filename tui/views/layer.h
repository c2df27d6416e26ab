/* One layer in detail: its firing curve, its selector, and how well and how fast that did. */
#pragma once

#include "tui/canvas.h"
#include "tui/views/engine_view.h"

/* `token` has the layer's figures for one token, and may be NULL. */
void layer_draw(struct area area, const struct engine_view *engine, int index,
                const struct layer_view *token);
