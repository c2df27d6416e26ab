/* The table of actions as help, and the table of readings as the panel's legend. */
#pragma once

#include "tui/canvas.h"
#include "tui/views/engine_view.h"

/* `*top` is the first row shown, and is brought within bounds. */
void help_draw(struct area area, int *top);
void help_draw_legend(struct area area, const struct engine_view *engine, int *top);
