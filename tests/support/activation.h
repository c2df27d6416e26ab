/* The activations as their papers define them, in doubles. */
#pragma once

#include <math.h>

#include "engine/model/model.h"

static inline double reference_activation(enum activation activation, double threshold, double z)
{
    switch (activation) {
    case ACTIVATION_SILU:
        return z / (1 + exp(-z));
    case ACTIVATION_GELU_TANH:
        return z / 2 * (1 + tanh(sqrt(2 / M_PI) * (z + 0.044715 * z * z * z)));
    case ACTIVATION_GELU_ERF:
        return z / 2 * (1 + erf(z / M_SQRT2));
    case ACTIVATION_CLAMPED_SWIGLU:
        return fmin(z, threshold) / (1 + exp(-1.702 * fmin(z, threshold)));
    case ACTIVATION_RELU_SQUARED:
        return z > 0 ? z * z : 0;
    default:
        return z > 0 && z >= threshold ? z : 0;
    }
}
