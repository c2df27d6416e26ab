/* What it costs to turn one frame into the next, and whether scrolling would make it cheaper. */
#pragma once

#include "tui/canvas.h"

struct damage {
    int scroll;   /* rows by which to move the canvas's scrolling part up first; down if negative */
    size_t bytes; /* roughly, to send after that */
};

/* Both canvases have the same size. */
struct damage damage_between(const struct canvas *old, const struct canvas *fresh);
bool damage_spares_row(const struct canvas *old, const struct canvas *fresh, int y);
