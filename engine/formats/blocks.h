/* Reading a tensor's values, be they plain numbers or GGUF's quantised blocks. */
#pragma once

#include "engine/formats/tensor.h"

enum { BLOCK_MAX_VALUES = 256 };

/* `count` is a whole number of blocks, and the type is a known one. */
void tensor_decode(enum tensor_type type, const uint8_t *bytes, size_t count, float *values);
