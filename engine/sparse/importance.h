/* How much rounding errors matter along the residual, for the matrices whose inputs no tap shows.
 */
#pragma once

#include "engine/base/error.h"
#include "engine/model/model.h"

/* The mean square [width] of what the head reads, given the last layer's `residual`. */
void importance_of_head(const struct model *m, const float *residual, int tokens, float *out);

/* For each layer, how strongly everything after it reads each element of the residual:
 * [layers][width]. It is what an error in that element of a down row costs. */
bool importance_of_residual(const struct model *m, float *out, struct error *err);
