/* Template: reading a vector of groups from an integer row, and rounding inputs to meet them. */
#pragma once

#include "engine/cpu/kernels/vector.h"

#define GROUP_STEP INLINE
#define GROUP_UNROLLED UNROLLED
typedef vword group_word;
typedef vfloat group_real;

INLINE vfloat real_of_number(vword number)
{
    return to_floats((vint)number);
}

INLINE vfloat real_of_bits(vword bits)
{
    return (vfloat)bits;
}

#include "engine/model/groups.h"

enum { QUADS = GROUP_WEIGHTS / 4, VECTOR_BYTES = LANES * 4 };

/* A kernel's `struct coding` is always constant, so that each weight type gets its own code. */
#define CODING(...) ((struct coding){NULL, __VA_ARGS__})

/* A weight is scale * code - offset. The two of each differ only if has_halves. */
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
INLINE struct stored_scales load_stored_scales(const uint8_t *row, size_t groups, size_t group,
                                               struct coding c)
{
    const uint8_t *head = row + groups * 4 * c.lines;
    const uint8_t *runs = head + head_bytes(c.scaling, groups) + group;
    struct stored_scales s = {.last_line = load_words(head - (groups - group) * 4)};
    unrolled_for (int run = 0; run < c.runs; run++) {
        const uint8_t *bytes = runs + run * groups;
        s.runs[run] = (vword)(run_is_signed(run, c) ? load_signed_bytes(bytes) : load_bytes(bytes));
    }
    if (c.scaling == SCALING_PLAIN || c.scaling == SCALING_AFFINE) {
        s.d = load_halves(head + group * 2);
        s.m = c.scaling == SCALING_AFFINE ? load_halves(head + (groups + group) * 2) : s.d;
    } else if (c.scaling == SCALING_PAIRED) {
        s.d = each_twice(load_halves(head + group));
    } else if (c.scaling != SCALING_EXPONENT) {
        int stride = has_minimums(c) ? 4 : 2;
        s.d = spread_halves(head + group / BLOCK_GROUPS * stride, stride);
        s.m = has_minimums(c) ? spread_halves(head + group / BLOCK_GROUPS * 4 + 2, 4) : s.d;
    }
    return s;
}

INLINE struct scales load_scales(const uint8_t *row, size_t groups, size_t group, struct coding c)
{
    struct stored_scales stored = load_stored_scales(row, groups, group, c);
    struct scales s;
    unrolled_for (int half = 0; half < 2; half++) {
        s.scale[half] = half_scale(&stored, half, c);
        s.offset[half] =
            has_minimums(c) ? half_minimum(&stored, half, c) : s.scale[half] * (float)code_zero(c);
    }
    return s;
}

/* The lines that load_lines gives. */
INLINE int loaded_lines(struct coding c)
{
    return has_book(c) ? 4 : c.lines;
}

INLINE void load_lines(const uint8_t *row, size_t groups, size_t group, struct coding c,
                       vword *lines)
{
    unrolled_for (int line = 0; line < c.lines; line++) {
        lines[line] = load_words(row + (line * groups + group) * 4);
    }
    if (has_book(c)) {
        struct stored_scales stored = load_stored_scales(row, groups, group, c);
        look_up_lines(lines, stored.runs, c);
    }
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

/* The codes of a quad, each less `bias`, which is 0 or 128. */
INLINE vword expand_quad(const vword *lines, int quad, int bias, struct coding c)
{
    if (c.codes == CODES_PLAIN)
        return quad_codes(lines, quad, c.bits) ^ 0x01010101U * (unsigned)bias;
    vbyte levels = (vbyte)load_levels(levels_of(c)) + (uint8_t)(code_zero(c) - bias);
    vword nibbles = lines[nibble_line(quad, c)] >> 4 * nibble_is_high(quad, c);
    return look_up_bytes((vword)levels, nibbles & 0x0f0f0f0fU);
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
    if (!has_minimums(c) && !code_bias(c.bits))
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
