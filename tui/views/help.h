/* The table of actions as help: all of it, and a line of hints. */
#pragma once

#include "tui/canvas.h"
#include "tui/keys/actions.h"

/* `*top` is the first row shown, and is brought within bounds. */
void help_draw(struct area area, int *top);

struct hint {
    enum action action; /* ACTION_NONE ends a list */
    const char *label;
};

/* Those that fit, the earlier ones first; the last always does. */
void hints_draw(struct area line, enum mode mode, const struct hint *hints);
