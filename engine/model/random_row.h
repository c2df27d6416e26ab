/* Rows for made-up models, in the types that floats cannot be rounded into. */
#pragma once

#include "engine/model/weights.h"

/* Random codes and scales of an integer type. The weights' deviation is near the one given. */
void row_make_random(enum weight_type type, int width, float deviation, uint64_t *random,
                     uint8_t *row);
