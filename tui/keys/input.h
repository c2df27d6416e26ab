/* From the bytes that a terminal sends to whole keys and pastes, however they were cut up. */
#pragma once

#include "engine/base/buffer.h"

enum { PASTE_LIMIT_BYTES = 4 << 20 };

enum stroke_kind {
    STROKE_CHARACTER,  /* one that can be typed; its name is itself, or "Space" */
    STROKE_NAMED,      /* "Enter", "Ctrl-C", "Alt-b", "Shift-Up", "F2", "Wheel-Down" */
    STROKE_PASTE,      /* `text` is valid UTF-8 with LF line ends and no NUL */
    STROKE_LONG_PASTE, /* one over the limit, which was dropped */
    STROKE_BACKGROUND, /* the terminal's colour; the name is "light" or "dark" */
};

struct stroke {
    enum stroke_kind kind;
    char name[32];
    char bytes[16];   /* as an xterm would send the key; empty for the wheel */
    const char *text; /* good until the next call */
};

/* Starts as {0}. */
struct input {
    struct buffer pending, paste;
    size_t used; /* of `pending` */
    bool pasting, paste_too_long;
    bool after_escape; /* a lone Escape was the last thing seen, and may have begun a paste */
    double last_byte_s;
};

/* Times are seconds on any steady clock. */
void input_feed(struct input *in, const void *bytes, size_t size, double now);
/* False when no whole stroke is left. Sequences that are not known are dropped. */
bool input_next(struct input *in, double now, struct stroke *stroke);
/* When input_next should be called again even if no byte comes; INFINITY for never. */
double input_deadline(const struct input *in);
void input_free(struct input *in);
