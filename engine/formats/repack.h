/* Moving a row of GGUF's quantised blocks into one of our types, a word at a time. No value is
 * decoded, and none changes. */
#pragma once

#include "engine/formats/tensor.h"
#include "engine/model/weights.h"

/* The weight type that holds rows of a quantised type exactly. */
enum weight_type repack_type(enum tensor_type type);

/* Writes all the row_bytes() of `row`. False if a scale is not finite, or is huge. */
bool repack_row(enum tensor_type type, const uint8_t *blocks, int width, uint8_t *row);
/* Gives a row made from TENSOR_MXFP4_APART its scales. False as above. */
bool repack_exponents(const uint8_t *exponents, int width, uint8_t *row);
