/* Moving a row of GGUF's quantised blocks into one of our types, a word at a time. No value is
 * decoded, and none changes. */
#pragma once

#include "engine/formats/tensor.h"
#include "engine/model/weights.h"

/* The weight type that holds such rows exactly, or WEIGHT_TYPE_COUNT. */
enum weight_type repack_type(enum tensor_type type);

/* Writes all the row_bytes() of `row`. False if a scale is not finite. */
bool repack_row(enum tensor_type type, const uint8_t *blocks, int width, uint8_t *row);
