/* Reading rows of weights. Callers that pass constant `bits` and `scaling` get code for that type
 * alone: see FOR_INTEGER_TYPE. */
#pragma once

#include "cuda/kernels/together.cuh"

/* The cases of a switch over integer weight types, each doing TYPED(bits, scaling). */
#define INTEGER_TYPE_CASE(type, name, bits, scaling)                                               \
    case type:                                                                                     \
        TYPED(bits, scaling);                                                                      \
        break;
#define FOR_INTEGER_TYPE INTEGER_WEIGHT_TYPES(INTEGER_TYPE_CASE)

DEVICE const uint8_t *row_start(const struct rows *rows, int row)
{
    return rows->data + (size_t)row * rows->pitch;
}

/* The lines that hold the low and the high bits of quad `k`. */
DEVICE int low_line(int bits, int k)
{
    return bits == 8 ? k : k % 4;
}

DEVICE int high_line(int bits, int k)
{
    return bits == 5 ? 4 : bits == 6 ? 4 + k / 4 : low_line(bits, k);
}

/* The four unsigned codes of quad `k`, one to a byte. */
DEVICE uint32_t quad_codes(int bits, int k, uint32_t low, uint32_t high)
{
    if (bits == 8)
        return low;
    uint32_t codes = low >> (k / 4 * 4) & 0x0f0f0f0fU;
    if (bits == 5)
        codes |= (high >> k & 0x01010101U) << 4;
    if (bits == 6)
        codes |= (high >> (k % 4 * 2) & 0x03030303U) << 4;
    return codes;
}

DEVICE uint32_t quad_load(const uint8_t *row, int groups, int bits, int group, int k)
{
    return quad_codes(bits, k, load_32(row + 4 * (low_line(bits, k) * groups + group)),
                      load_32(row + 4 * (high_line(bits, k) * groups + group)));
}

DEVICE int code_zero(int bits, int scaling)
{
    return scaling == SCALING_OFFSET ? 0 : 1 << (bits - 1);
}

/* Code `i` of a quad, less `zero`. Setting it in the mantissa of 2^23 is faster than converting. */
DEVICE float code_value(uint32_t codes, int i, int zero)
{
    return as_float(permute_bytes(codes, 0x4b000000U, 0x7440U + i)) - (0x1p23F + (float)zero);
}

/* The scales of four groups, as stored. */
struct stored_scales {
    uint32_t a, b, block;
};

DEVICE struct stored_scales scales_load(const uint8_t *row, int groups, int bits, int scaling,
                                        int quartet)
{
    const uint8_t *scales = row + 4 * bits * groups;
    struct stored_scales s = {0, 0, 0};
    if (scaling == SCALING_PLAIN) {
        uint64_t halves = load_64(scales + 8 * quartet);
        s.a = (uint32_t)halves;
        s.b = (uint32_t)(halves >> 32);
        return s;
    }
    s.a = load_32(scales + 4 * quartet);
    s.b = load_32(scales + groups + 4 * quartet);
    s.block = scaling == SCALING_OFFSET ? load_32(scales + 2 * groups + quartet / 2 * 4)
                                        : load_16(scales + 2 * groups + quartet / 2 * 2);
    return s;
}

/* A weight is scale * (code - zero) - minimum, with one scale for each half of its group. */
struct scales {
    float first, second, minimum;
};

/* Of group `i` of the four. */
DEVICE struct scales scales_decode(struct stored_scales stored, int scaling, int i)
{
    struct scales s = {0, 0, 0};
    if (scaling == SCALING_PLAIN) {
        s.first = s.second = from_half((i < 2 ? stored.a : stored.b) >> (i % 2 * 16));
    } else if (scaling == SCALING_OFFSET) {
        s.first = s.second = from_half(stored.block) * code_value(stored.a, i, 0);
        s.minimum = from_half(stored.block >> 16) * code_value(stored.b, i, 0);
    } else {
        s.first = from_half(stored.block) * code_value(stored.a ^ 0x80808080U, i, 128);
        s.second = from_half(stored.block) * code_value(stored.b ^ 0x80808080U, i, 128);
    }
    return s;
}

DEVICE struct scales group_scales(const uint8_t *row, int groups, int bits, int scaling, int group)
{
    return scales_decode(scales_load(row, groups, bits, scaling, group / 4), scaling, group % 4);
}

DEVICE struct floats floats_from_halves(uint32_t low, uint32_t high)
{
    struct floats f = {
        {from_half(low), from_half(low >> 16), from_half(high), from_half(high >> 16)}};
    return f;
}

/* Four weights of any type, from a column that is a multiple of 4. */
DEVICE struct floats weights_decode(const struct rows *rows, int row, int column)
{
    const uint8_t *start = row_start(rows, row);
    if (rows->type == WEIGHT_F16) {
        uint64_t halves = load_64(start + 2 * column);
        return floats_from_halves((uint32_t)halves, (uint32_t)(halves >> 32));
    }
    int groups = padded_groups(rows->width), group = column / GROUP_WEIGHTS, k = column / 4 % 8;
    uint32_t codes = quad_load(start, groups, rows->bits, group, k);
    struct scales s = group_scales(start, groups, rows->bits, rows->scaling, group);
    struct floats f;
    UNROLLED
    for (int i = 0; i < 4; i++) {
        float code = code_value(codes, i, code_zero(rows->bits, rows->scaling));
        f.at[i] = (k < 4 ? s.first : s.second) * code - s.minimum;
    }
    return f;
}
