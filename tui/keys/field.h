/* One short line being typed, such as a search or a title. Readline is taken by the draft. */
#pragma once

#include "tui/keys/input.h"

enum { FIELD_LIMIT_BYTES = 1024 };

/* Starts as {0}. */
struct field {
    char text[FIELD_LIMIT_BYTES + 1];
    size_t cursor;
};

/* Takes what fits of the first line of `text`. */
void field_set(struct field *f, const char *text);
/* Types, erases or moves, by readline's commonest keys. Says whether the text changed. */
bool field_press(struct field *f, const struct stroke *stroke);
