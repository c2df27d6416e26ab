/* Reading rows of weights. Each type gets code of its own from a constant `struct coding`: see
 * TYPE_CASE. */
#pragma once

#include "cuda/kernels/together.cuh"

#define GROUP_STEP DEVICE
#define GROUP_UNROLLED UNROLLED
typedef uint32_t group_word;
typedef float group_real;

/* Counting from the bits of 1.5 * 2^23 is faster than converting. */
DEVICE float real_of_number(uint32_t number)
{
    return as_float(0x4b400000U + number) - 0x1.8p23F;
}

DEVICE float real_of_bits(uint32_t bits)
{
    return as_float(bits);
}

DEVICE uint32_t look_up_entries(const uint16_t *book, int size, uint32_t indices)
{
    (void)size;
    return book[indices & 0xffff] | (uint32_t)book[indices >> 16] << 16;
}

#include "engine/model/groups.h"

/* A case of a switch over weight types, which does TYPED(its coding). */
#define TYPE_CASE(type, name, ...)                                                                 \
    case type: {                                                                                   \
        const struct coding coding = {NULL, __VA_ARGS__};                                          \
        TYPED(coding);                                                                             \
        break;                                                                                     \
    }

DEVICE const uint8_t *row_start(const struct rows *rows, int row)
{
    return rows->data + (size_t)row * rows->pitch;
}

/* The levels that the low four nibbles stand for. */
DEVICE uint32_t look_up_levels(uint32_t nibbles, struct coding c)
{
    uint32_t levels[4] = {0, 0, 0, 0};
    UNROLLED
    for (int i = 0; i < 16; i++)
        levels[i / 4] |= (uint32_t)(uint8_t)levels_of(c)[i] << (i % 4 * 8);
    return permute_bytes(permute_bytes(levels[0], levels[1], nibbles),
                         permute_bytes(levels[2], levels[3], nibbles),
                         0x3210U | (nibbles >> 1 & 0x4444U));
}

/* The zero that is still to be taken from the bytes of quad_bytes. */
DEVICE int bytes_zero(struct coding c)
{
    return c.codes != CODES_PLAIN || c.bits == 8 ? 0 : code_zero(c);
}

/* Quad `k` as signed bytes, from lines that have been through look_up_lines. */
DEVICE uint32_t quad_bytes(const uint32_t *lines, int k, struct coding c)
{
    if (c.codes == CODES_PLAIN)
        return quad_codes(lines, k, c.bits) ^ (c.bits == 8 ? 0x80808080U : 0);
    uint32_t line = lines[nibble_line(k, c)];
    return permute_bytes(look_up_levels(line, c), look_up_levels(line >> 16, c),
                         nibble_is_high(k, c) ? 0x7531U : 0x6420U);
}

/* Code `i` of a quad, less `zero`. Setting it in the mantissa of 2^23 is faster than converting. */
DEVICE float code_value(uint32_t codes, int i, int zero)
{
    return as_float(permute_bytes(codes, 0x4b000000U, 0x7440U + i)) - (0x1p23F + (float)zero);
}

/* The runs and f16 factors of four groups, as stored. */
struct quartet_scales {
    uint32_t runs[MAX_RUNS];
    uint64_t d, m;
};

DEVICE struct quartet_scales scales_load(const uint8_t *row, int groups, int quartet,
                                         struct coding c)
{
    const uint8_t *runs = row + 4 * c.lines * groups, *head = runs + c.runs * groups;
    struct quartet_scales s = {{0, 0, 0}, 0, 0};
    UNROLLED
    for (int run = 0; run < MAX_RUNS; run++)
        if (run < c.runs)
            s.runs[run] = load_32(runs + run * groups + 4 * quartet);
    if (c.scaling == SCALING_PLAIN || c.scaling == SCALING_AFFINE)
        s.d = load_64(head + 8 * quartet);
    else if (c.scaling == SCALING_PAIRED)
        s.d = load_32(head + 4 * quartet);
    else if (c.scaling != SCALING_EXPONENT)
        s.d = has_minimums(c) ? load_32(head + quartet / 2 * 4) : load_16(head + quartet / 2 * 2);
    if (c.scaling == SCALING_AFFINE)
        s.m = load_64(head + 2 * groups + 8 * quartet);
    return s;
}

/* Of group `i` of the four. */
DEVICE struct stored_scales scales_pick(const struct quartet_scales *q, int i, uint32_t last_line,
                                        struct coding c)
{
    struct stored_scales s = {{0, 0, 0}, last_line, 0, 0};
    UNROLLED
    for (int run = 0; run < MAX_RUNS; run++) {
        uint8_t byte = (uint8_t)(q->runs[run] >> 8 * i);
        s.runs[run] = run_is_signed(run, c) ? (uint32_t)(int8_t)byte : byte;
    }
    bool has_own = c.scaling == SCALING_PLAIN || c.scaling == SCALING_AFFINE;
    int shift = 16 * (has_own ? i : c.scaling == SCALING_PAIRED ? i / 2 : 0);
    s.d = from_half((uint32_t)(q->d >> shift));
    s.m = from_half((uint32_t)(has_own ? q->m >> shift : q->d >> 16));
    return s;
}

DEVICE struct floats floats_from_halves(uint32_t low, uint32_t high)
{
    struct floats f = {
        {from_half(low), from_half(low >> 16), from_half(high), from_half(high >> 16)}};
    return f;
}

/* Quad `k` of a group, in a rounded type. It is loaded and shifted to where quad 0 would be. */
DEVICE struct floats quad_decode(const uint8_t *row, int groups, int group, int k, struct coding c)
{
    uint32_t lines[8] = {0};
    if (c.bits == 8)
        lines[0] = load_32(row + 4 * (k * groups + group));
    else
        lines[0] = load_32(row + 4 * (k % 4 * groups + group)) >> (k / 4 * 4);
    if (c.bits == 5)
        lines[4] = load_32(row + 4 * (4 * groups + group)) >> k;
    if (c.bits == 6)
        lines[4] = load_32(row + 4 * ((4 + k / 4) * groups + group)) >> (k % 4 * 2);
    struct quartet_scales quartet = scales_load(row, groups, group / 4, c);
    struct stored_scales s = scales_pick(&quartet, group % 4, 0, c);
    float scale = k < 4 ? half_scale(&s, 0, c) : half_scale(&s, 1, c);
    struct floats f;
    UNROLLED
    for (int i = 0; i < 4; i++)
        f.at[i] = scale * code_value(quad_codes(lines, 0, c.bits), i, code_zero(c)) -
                  (has_minimums(c) ? half_minimum(&s, 0, c) : 0);
    return f;
}

/* Four weights of a record's down row, from a column that is a multiple of 4. */
DEVICE struct floats weights_decode(const struct rows *rows, int row, int column)
{
    const uint8_t *start = row_start(rows, row);
    int groups = padded_groups(rows->width);
    struct floats f;
#define TYPED(c) f = quad_decode(start, groups, column / GROUP_WEIGHTS, column / 4 % 8, c)
    switch (rows->type) {
        ROUNDED_WEIGHT_TYPES(TYPE_CASE)
    default: {
        uint64_t halves = load_64(start + 2 * column);
        f = floats_from_halves((uint32_t)halves, (uint32_t)(halves >> 32));
    }
    }
#undef TYPED
    return f;
}
