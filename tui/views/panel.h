/* The engine's panel, beside the chat or as one line. */
#pragma once

#include "tui/canvas.h"
#include "tui/views/engine_view.h"

/* Both need a loaded model. Layers are grouped as far as is needed to fit. */
void panel_draw(struct area area, const struct engine_view *engine);
void panel_draw_line(struct area line, const struct engine_view *engine);
