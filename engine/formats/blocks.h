/* Reading a tensor's values, be they plain numbers or GGUF's quantised blocks. */
#pragma once

#include "engine/formats/tensor.h"

enum { BLOCK_MAX_VALUES = 256, BLOCK_RUN_VALUES = 16 };

/* A block of any quantised type. Value i, in run r = i / 16, is
 * d * scales[r] * (codes[i] - zero) - m * minimums[r]. */
struct block {
    uint8_t codes[BLOCK_MAX_VALUES];
    int zero;
    uint16_t d, m; /* f16 */
    int8_t scales[BLOCK_MAX_VALUES / BLOCK_RUN_VALUES];
    int8_t minimums[BLOCK_MAX_VALUES / BLOCK_RUN_VALUES];
};

void block_unpack(enum tensor_type type, const uint8_t *bytes, struct block *block);

/* `count` is a whole number of blocks, and the type is a known one. */
void tensor_decode(enum tensor_type type, const uint8_t *bytes, size_t count, float *values);
