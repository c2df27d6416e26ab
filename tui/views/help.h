/* The table of actions as help. */
#pragma once

#include "tui/canvas.h"

/* `*top` is the first row shown, and is brought within bounds. */
void help_draw(struct area area, int *top);
