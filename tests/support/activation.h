/* The activations as their papers define them, in doubles. */
#pragma once

#include <math.h>

#include "engine/model/model.h"

static inline double reference_activation(const struct shape *s, double z)
{
    switch (s->activation) {
    case ACTIVATION_SILU:
        return z / (1 + exp(-z));
    case ACTIVATION_GELU_TANH:
        return z / 2 * (1 + tanh(sqrt(2 / M_PI) * (z + 0.044715 * z * z * z)));
    case ACTIVATION_GELU_ERF:
        return z / 2 * (1 + erf(z / M_SQRT2));
    case ACTIVATION_RELU_SQUARED:
        return z > 0 ? z * z : 0;
    default:
        return z > 0 && z >= s->activation_threshold ? z : 0;
    }
}
