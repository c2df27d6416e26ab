/* Rounding floats into a weight type: f16, or one of ROUNDED_WEIGHT_TYPES. */
#pragma once

#include "engine/model/weights.h"

/* Writes all row_bytes(type, width) of `row`. `importance` weighs each column's squared error,
 * and is usually the mean square of the input that the column meets; NULL weighs all alike. */
void row_quantize(enum weight_type type, const float *values, const float *importance, int width,
                  uint8_t *row);
