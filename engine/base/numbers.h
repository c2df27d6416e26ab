/* Small arithmetic, and 16-bit floats on any processor. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h> /* MIN and MAX */

static inline size_t divide_up(size_t value, size_t step)
{
    return (value + step - 1) / step;
}

static inline size_t round_up(size_t value, size_t step)
{
    return divide_up(value, step) * step;
}

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_to_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float half_to_float(uint16_t half)
{
    uint32_t size = half & 0x7fffU, sign = (uint32_t)(half & 0x8000U) << 16;
    uint32_t normal = (size << 13) + (size >= 0x7c00 ? 0x70000000U : 0x38000000U);
    uint32_t tiny = float_to_bits((float)(int32_t)size * 0x1p-24F);
    return float_from_bits(sign | (size < 0x400 ? tiny : normal));
}

/* Rounds to nearest even. What is too large, or not a number, becomes the largest half. */
static inline uint16_t half_from_float(float value)
{
    uint32_t bits = float_to_bits(value), size = MIN(bits & 0x7fffffffU, 0x477fe000U);
    uint32_t normal = (size - 0x38000000U + 0xfffU + (size >> 13 & 1)) >> 13;
    uint32_t tiny = float_to_bits(float_from_bits(size) + 0.5F) - 0x3f000000U;
    return (uint16_t)((bits >> 16 & 0x8000U) | (size < 0x38800000U ? tiny : normal));
}
