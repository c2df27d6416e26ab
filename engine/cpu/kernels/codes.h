/* Template: reading a vector of groups from an integer row, and rounding inputs to meet them. */
#pragma once

#include "engine/cpu/kernels/vector.h"

enum { QUADS = GROUP_WEIGHTS / 4, VECTOR_BYTES = LANES * 4 };

/* Always constant, so that each weight type gets its own code. */
struct coding {
    int bits;
    enum weight_scaling scaling;
};

/* A weight is scale * code - offset. The halves of a group differ only with SCALING_SPLIT. */
struct scales {
    vfloat scale[2], offset[2];
};

/* A group of 32 inputs in each lane: quads of signed bytes, which `scale` turns back into values.
 */
struct rounded {
    vword quads[QUADS];
    vfloat scale;
    vfloat sum;               /* of the rounded values */
    vword total, first_total; /* of the bytes, and of the first 16 */
};
_Static_assert(sizeof(struct rounded) == ROUNDED_WORDS * sizeof(vfloat), "see kernels.h");

/* Lanes past the row's last group read whatever follows, which must then go unused. */
INLINE void load_lines(const uint8_t *row, size_t groups, size_t group, int bits, vword *lines)
{
    unrolled_for (int line = 0; line < bits; line++) {
        lines[line] = load_words(row + (line * groups + group) * 4);
    }
}

INLINE vword move_bits(vword v, int from, int to)
{
    return from > to ? v >> (from - to) : v << (to - from);
}

/* Each byte of the result depends only on the same byte of the lines. */
INLINE vword quad_codes(const vword *lines, int quad, int bits)
{
    if (bits == 8)
        return lines[quad];
    vword low = (lines[quad % 4] >> (quad / 4 * 4)) & 0x0f0f0f0fU;
    if (bits == 5)
        return low | (move_bits(lines[4], quad, 4) & 0x10101010U);
    if (bits == 6)
        return low | (move_bits(lines[4 + quad / 4], quad % 4 * 2, 4) & 0x30303030U);
    return low;
}

/* What `products` needs taken from each code. */
INLINE int code_bias(int bits)
{
    return bits == 8 && SIGNED_BYTES ? 128 : 0;
}

INLINE vword biased(vword codes, int bits)
{
    return code_bias(bits) ? codes ^ 0x80808080U : codes;
}

INLINE struct scales load_scales(const uint8_t *row, size_t groups, size_t group, struct coding c)
{
    const uint8_t *head = row + groups * 4 * c.bits;
    size_t blocks = divide_up(groups, BLOCK_GROUPS), block = group / BLOCK_GROUPS;
    vfloat first, second;
    if (c.scaling == SCALING_OFFSET) {
        const uint8_t *runs = head + blocks * 4 + group;
        vfloat scale = spread_halves(head + block * 4, 4) * to_floats(load_bytes(runs));
        vfloat offset =
            spread_halves(head + block * 4 + 2, 4) * to_floats(load_bytes(runs + groups));
        return (struct scales){{scale, scale}, {offset, offset}};
    }
    if (c.scaling == SCALING_SPLIT) {
        const uint8_t *runs = head + blocks * 2 + group;
        vfloat unit = spread_halves(head + block * 2, 2);
        first = unit * to_floats(load_signed_bytes(runs));
        second = unit * to_floats(load_signed_bytes(runs + groups));
    } else {
        first = second = load_halves(head + group * 2);
    }
    float zero = (float)(1 << (c.bits - 1));
    return (struct scales){{first, second}, {first * zero, second * zero}};
}

/* `top` / `peak`, or something finite where the peak is 0. */
INLINE vfloat steps_per_unit(vfloat peak, float top)
{
    return top / larger(peak, splat(1e-30F));
}

/* What a group's products come to, given the total of its inputs' bytes. Where codes count from the
 * middle one, that is taken off here, in integers, and the offset is not needed. */
INLINE vfloat centred_total(vword running, vword input_total, struct coding c)
{
    vword total = (vword)products_total(running, c.bits);
    if (c.scaling != SCALING_OFFSET && !code_bias(c.bits))
        total -= input_total << (c.bits - 1);
    return to_floats((vint)total);
}

INLINE void round_groups(const float *values, int groups, struct rounded *out)
{
    vword inputs[GROUP_WEIGHTS];
    vfloat peak = {0};
    for (int at = 0; at < GROUP_WEIGHTS; at += LANES) {
        vword square[LANES];
        unrolled_for (int g = 0; g < LANES; g++) {
            square[g] = g < groups ? load_words(values + g * GROUP_WEIGHTS + at) : (vword){0};
        }
        transpose(square);
        unrolled_for (int i = 0; i < LANES; i++) {
            inputs[at + i] = square[i];
            peak = larger(peak, magnitude((vfloat)square[i]));
        }
    }
    vfloat factor = steps_per_unit(peak, INT8_MAX);
    vword total = {0};
    for (int quad = 0; quad < QUADS; quad++) {
        vword bytes = {0};
        unrolled_for (int i = 0; i < 4; i++) {
            vword code = to_words((vfloat)inputs[quad * 4 + i] * factor);
            total += code;
            bytes |= (code & 0xffU) << (8 * i);
        }
        out->quads[quad] = bytes;
        if (quad == QUADS / 2 - 1)
            out->first_total = total;
    }
    out->scale = peak * (1.0F / INT8_MAX);
    out->total = total;
    out->sum = to_floats((vint)total) * out->scale;
}

KERNEL void round_token(const float *values, int width, void *rounded)
{
    int groups = width / GROUP_WEIGHTS;
    for (int group = 0; group < groups; group += LANES)
        round_groups(values + group * GROUP_WEIGHTS, groups - group,
                     (struct rounded *)rounded + group / LANES);
}
