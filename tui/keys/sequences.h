/* The names of what terminals send: characters, control keys and escape sequences. */
#pragma once

#include "tui/keys/input.h"

/* Reads one stroke from `text`, which is not empty and is followed by a NUL, and returns its size.
 * Its name is empty if it means nothing to us. Returns 0 if more bytes are needed, unless it is too
 * `late` for them. */
size_t sequence_read(const char *text, size_t size, bool late, struct stroke *stroke);
