/* Template: norms, activations and sums of float vectors. */
#pragma once

#include "engine/cpu/kernels/vector.h"

/* To a few units in the last place, for arguments that it clamps to -80 and 80. */
INLINE vfloat exponential(vfloat x)
{
    x = -larger(-larger(x, splat(-80)), splat(-80));
    vword power = to_words(x * (float)M_LOG2E);
    vfloat whole = to_floats((vint)power);
    vfloat rest = fused(whole, splat(2.12194440e-4F), fused(whole, splat(-0.693359375F), x));
    static const float series[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
    vfloat sum = splat(1.0F / 720);
    unrolled_for (size_t i = 0; i < COUNT_OF(series); i++) {
        sum = fused(sum, rest, splat(series[i]));
    }
    return sum * (vfloat)((power + 127) << 23);
}

INLINE vfloat activate_lanes(enum activation activation, float threshold, vfloat z)
{
    switch (activation) {
    case ACTIVATION_SILU:
        return z / (1 + exponential(-z));
    case ACTIVATION_GELU_TANH: /* 1 + tanh(u) is 2 / (1 + exp(-2u)); the factor is sqrt(8 / pi) */
        return z / (1 + exponential(-1.59576912F * fused(0.044715F * z, z * z, z)));
    case ACTIVATION_GELU_ERF:
        for (int lane = 0; lane < LANES; lane++)
            z[lane] *= 0.5F * erfcf(-z[lane] * (float)M_SQRT1_2);
        return z;
    case ACTIVATION_CLAMPED_SWIGLU:
        z = -larger(-z, splat(-threshold));
        return z / (1 + exponential(-1.702F * z));
    case ACTIVATION_RELU_SQUARED:
        return keep_where(z > 0, z * z);
    default:
        return keep_where((z > 0) & (z >= threshold), z);
    }
}

KERNEL void activate(enum activation activation, float threshold, float *values, int count)
{
    int at = 0;
    for (; at + LANES <= count; at += LANES)
        store_floats(values + at, activate_lanes(activation, threshold, load_floats(values + at)));
    if (at == count)
        return;
    float rest[LANES] = {0};
    memcpy(rest, values + at, (size_t)(count - at) * sizeof(float));
    store_floats(rest, activate_lanes(activation, threshold, load_floats(rest)));
    memcpy(values + at, rest, (size_t)(count - at) * sizeof(float));
}

KERNEL void normalize(const struct shape *shape, const struct norm *norm, const float *values,
                      int count, float *out)
{
    vfloat sum = {0}, squares = {0};
    for (int at = 0; shape->norm == NORM_LAYER && at < count; at += LANES)
        sum += load_floats(values + at);
    float mean = lanes_total(sum) / (float)count;
    for (int at = 0; at < count; at += LANES) {
        vfloat centred = load_floats(values + at) - mean;
        squares = fused(centred, centred, squares);
    }
    float factor = 1 / sqrtf(lanes_total(squares) / (float)count + shape->norm_epsilon);
    for (int at = 0; at < count; at += LANES) {
        vfloat v = (load_floats(values + at) - mean) * factor * load_floats(norm->weight + at);
        store_floats(out + at, norm->bias ? v + load_floats(norm->bias + at) : v);
    }
}

KERNEL void accumulate(float *sum, const float *part, float factor, int count)
{
    for (int at = 0; at < count; at += LANES)
        store_floats(sum + at, fused(load_floats(part + at), splat(factor), load_floats(sum + at)));
}

KERNEL void scale_floats(float *values, const float *factors, float factor, int count)
{
    for (int at = 0; at < count; at += LANES) {
        vfloat v = load_floats(values + at) * factor;
        store_floats(values + at, factors ? v * load_floats(factors + at) : v);
    }
}

INLINE vfloat capped(vfloat x, float cap)
{
    return cap > 0 ? cap - 2 * cap / (1 + exponential(x * (2 / cap))) : x;
}

KERNEL void soft_cap(float *values, size_t count, float factor, float cap)
{
    size_t at = 0;
    for (; at + LANES <= count; at += LANES)
        store_floats(values + at, capped(load_floats(values + at) * factor, cap));
    for (; at < count; at++)
        values[at] = capped(splat(values[at] * factor), cap)[0];
}

KERNEL uint32_t read_bytes(const uint8_t *bytes, size_t size)
{
    /* Four streams keep more reads in flight than one. */
    enum { STREAMS = 4, STEP_BYTES = 64, AHEAD_BYTES = 2048 };
    vword sum = {0};
    for (size_t at = 0; at < size / STREAMS; at += STEP_BYTES) {
        unrolled_for (int stream = 0; stream < STREAMS; stream++) {
            const uint8_t *from = bytes + size / STREAMS * stream + at;
            fetch_line(from + AHEAD_BYTES);
            unrolled_for (size_t i = 0; i < STEP_BYTES; i += sizeof sum) {
                sum += load_words(from + i);
            }
        }
    }
    uint32_t checksum = 0;
    for (int lane = 0; lane < LANES; lane++)
        checksum += sum[lane];
    return checksum;
}
