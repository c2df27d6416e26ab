/* How much rounding errors matter along the residual, for the matrices whose inputs no tap shows.
 */
#pragma once

#include "engine/base/error.h"
#include "engine/model/model.h"

/* What the head reads [width], given one token's last `residual`. `out` may be that. */
void head_input(const struct model *m, const float *residual, float *out);

/* For each layer, how strongly everything after it reads each element of the residual:
 * [layers][width]. It is what an error in that element of a down row costs. */
bool importance_of_residual(const struct model *m, float *out, struct error *err);
