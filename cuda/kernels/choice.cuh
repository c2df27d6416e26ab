/* A neuron's value, and the rules of engine/device/verdict.h, for decoding and batches alike. */
#pragma once

#include "cuda/kernels/together.cuh"

/* From the dot product of its gate row, or without a gate of its up row. */
DEVICE float activated(const struct choice *c, int neuron, float z)
{
    const float *bias = c->gated ? c->gate_bias : c->up_bias;
    z += bias ? bias[neuron] : 0;
    switch (c->activation) {
    case ACTIVATION_SILU:
        return silu(z);
    case ACTIVATION_GELU_TANH:
        return 0.5F * z * (1 + tanhf(0.7978845608F * (z + 0.044715F * z * z * z)));
    case ACTIVATION_GELU_ERF:
        return 0.5F * z * (1 + erff(z * 0.7071067812F));
    case ACTIVATION_CLAMPED_SWIGLU:
        z = fminf(z, c->activation_threshold);
        return z * sigmoid(1.702F * z);
    case ACTIVATION_RELU_SQUARED:
        return z > 0 ? z * z : 0;
    default:
        return z > 0 && z >= c->activation_threshold ? z : 0;
    }
}

/* Of a gated neuron. */
DEVICE float activated_up(const struct choice *c, int neuron, float up)
{
    up += c->up_bias ? c->up_bias[neuron] : 0;
    if (c->activation == ACTIVATION_CLAMPED_SWIGLU)
        return fmaxf(fminf(up, c->activation_threshold), -c->activation_threshold) + 1;
    return c->activation == ACTIVATION_DOUBLE_RELU ? fmaxf(up, 0) : up;
}

DEVICE bool predictor_wants(const struct choice *c, int token, int neuron)
{
    return c->selector != SELECTOR_PREDICTOR ||
           c->scores[(size_t)token * c->neurons + neuron] >= c->threshold;
}

DEVICE bool gate_wants(const struct choice *c, int neuron, float gate)
{
    return c->selector != SELECTOR_GATE || fabsf(gate) * c->gate_weight[neuron] > c->threshold;
}

/* The marks of a neuron whose value is known: because it was wanted, or else for an audit. */
DEVICE uint32_t neuron_judge(const struct choice *c, int neuron, float value, bool wanted)
{
    float size = fabsf(value) * (c->down_norm ? c->down_norm[neuron] : 1);
    uint32_t fired = size > c->firing_level ? MARK_FIRED : 0;
    bool added = wanted && !(size <= c->down_threshold);
    if (c->watching)
        return MARK_USED | fired | (added ? MARK_WATCHED : 0);
    bool chosen = c->selector == SELECTOR_UP ? added : wanted;
    return (chosen ? MARK_CHOSEN : 0) | fired | (added ? MARK_ADDED : 0) |
           (wanted ? MARK_COMPUTED : MARK_AUDITED);
}
