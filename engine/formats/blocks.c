#include "engine/formats/blocks.h"

#include <assert.h>

#include "engine/base/numbers.h"

enum { RUN = BLOCK_RUN_VALUES, RUNS = BLOCK_MAX_VALUES / RUN };

/* What IQ4's four-bit codes stand for. */
static const int8_t iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

static uint16_t half_at(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

/* The types pack codes alike: `stride` bytes hold the lowest field of each for the first `stride`
 * codes, their next field for the next codes, and so on; then come the next bytes. This adds such
 * fields of `bits` bits to `count` codes, at bit `position`. */
static inline void add_fields(uint8_t *restrict codes, int count, const uint8_t *restrict bytes,
                              int stride, int bits, int position)
{
    for (const uint8_t *end = codes + count; codes < end; bytes += stride)
        for (int shift = 0; shift < 8; shift += bits, codes += stride)
            for (int i = 0; i < stride; i++)
                codes[i] |= (bytes[i] >> shift & ((1 << bits) - 1)) << position;
}

/* Q4_0, Q4_1, Q5_0 and Q5_1: a scale, perhaps an offset, perhaps fifth bits, then nibbles. */
static void unpack_small(const uint8_t *bytes, int bits, bool has_offset, struct block *b)
{
    b->d = half_at(bytes);
    bytes += 2;
    if (has_offset) {
        b->m = half_at(bytes);
        b->minimums[0] = b->minimums[1] = -1;
        bytes += 2;
    } else {
        b->zero = 1 << (bits - 1);
    }
    if (bits == 5) {
        add_fields(b->codes, 32, bytes, 1, 1, 4);
        bytes += 4;
    }
    add_fields(b->codes, 32, bytes, 16, 4, 0);
}

static void unpack_q8_0(const uint8_t *bytes, struct block *b)
{
    b->d = half_at(bytes);
    b->zero = 128;
    memcpy(b->codes, bytes + 2, 32);
    for (int i = 0; i < 32; i++)
        b->codes[i] ^= 128;
}

static void unpack_q2_k(const uint8_t *bytes, struct block *b)
{
    for (int r = 0; r < RUNS; r++) {
        b->scales[r] = bytes[r] & 15;
        b->minimums[r] = bytes[r] >> 4;
    }
    add_fields(b->codes, 256, bytes + 16, 32, 2, 0);
    b->d = half_at(bytes + 80);
    b->m = half_at(bytes + 82);
}

static void unpack_q3_k(const uint8_t *bytes, struct block *b)
{
    add_fields(b->codes, 256, bytes, 32, 1, 2);
    add_fields(b->codes, 256, bytes + 32, 32, 2, 0);
    uint8_t scales[RUNS] = {0};
    add_fields(scales, RUNS, bytes + 96, 8, 4, 0);
    add_fields(scales, RUNS, bytes + 104, 4, 2, 4);
    for (int r = 0; r < RUNS; r++)
        b->scales[r] = scales[r] - 32;
    b->d = half_at(bytes + 108);
    b->zero = 4;
}

/* Q4_K and Q5_K. Eight scales and eight minimums of six bits share twelve bytes. */
static void unpack_q4_k(const uint8_t *bytes, int bits, struct block *b)
{
    b->d = half_at(bytes);
    b->m = half_at(bytes + 2);
    const uint8_t *six = bytes + 4;
    for (int r = 0; r < RUNS; r++) {
        int g = r / 2;
        b->scales[r] = g < 4 ? six[g] & 63 : (six[g + 4] & 15) | (six[g - 4] >> 6) << 4;
        b->minimums[r] = g < 4 ? six[g + 4] & 63 : six[g + 4] >> 4 | (six[g] >> 6) << 4;
    }
    if (bits == 5)
        add_fields(b->codes, 256, bytes + 16, 32, 1, 4);
    add_fields(b->codes, 256, bytes + (bits == 5 ? 48 : 16), 32, 4, 0);
}

static void unpack_q6_k(const uint8_t *bytes, struct block *b)
{
    add_fields(b->codes, 256, bytes, 64, 4, 0);
    add_fields(b->codes, 256, bytes + 128, 32, 2, 4);
    memcpy(b->scales, bytes + 192, RUNS);
    b->d = half_at(bytes + 208);
    b->zero = 32;
}

static void look_up_levels(const uint8_t *nibbles, int count, struct block *b)
{
    add_fields(b->codes, count, nibbles, 16, 4, 0);
    b->zero = 128;
    for (int i = 0; i < count; i++)
        b->codes[i] = iq4_levels[b->codes[i]] + b->zero;
}

static void unpack_iq4_xs(const uint8_t *bytes, struct block *b)
{
    b->d = half_at(bytes);
    uint8_t scales[RUNS / 2] = {0};
    add_fields(scales, RUNS / 2, bytes + 2, 1, 2, 4);
    add_fields(scales, RUNS / 2, bytes + 4, 1, 4, 0);
    for (int r = 0; r < RUNS; r++)
        b->scales[r] = scales[r / 2] - 32;
    look_up_levels(bytes + 8, 256, b);
}

void block_unpack(enum tensor_type type, const uint8_t *bytes, struct block *block)
{
    *block = (struct block){.scales = {1, 1}};
    int bits = tensor_formats[type].bits;
    switch (type) {
    case TENSOR_Q4_0:
    case TENSOR_Q5_0:
        unpack_small(bytes, bits, false, block);
        break;
    case TENSOR_Q4_1:
    case TENSOR_Q5_1:
        unpack_small(bytes, bits, true, block);
        break;
    case TENSOR_Q8_0:
        unpack_q8_0(bytes, block);
        break;
    case TENSOR_Q2_K:
        unpack_q2_k(bytes, block);
        break;
    case TENSOR_Q3_K:
        unpack_q3_k(bytes, block);
        break;
    case TENSOR_Q4_K:
    case TENSOR_Q5_K:
        unpack_q4_k(bytes, bits, block);
        break;
    case TENSOR_Q6_K:
        unpack_q6_k(bytes, block);
        break;
    case TENSOR_IQ4_NL:
        block->d = half_at(bytes);
        look_up_levels(bytes + 2, 32, block);
        break;
    default:
        assert(type == TENSOR_IQ4_XS);
        unpack_iq4_xs(bytes, block);
    }
}

static void decode_blocks(enum tensor_type type, const uint8_t *bytes, size_t count,
                          float *restrict values)
{
    const struct tensor_format *format = &tensor_formats[type];
    for (const float *end = values + count; values < end; bytes += format->block_bytes) {
        struct block b;
        block_unpack(type, bytes, &b);
        float d = half_to_float(b.d), m = half_to_float(b.m);
        for (int r = 0; r < format->block_values / RUN; r++, values += RUN) {
            float scale = d * b.scales[r], minimum = m * b.minimums[r];
            const uint8_t *codes = b.codes + r * RUN;
            for (int i = 0; i < RUN; i++)
                values[i] = scale * (float)(codes[i] - b.zero) - minimum;
        }
    }
}

/* Whole runs go through a copy of fixed length, which lets compilers vectorise them. */
static void decode_halves(const uint8_t *bytes, size_t count, bool brain, float *restrict values)
{
    for (; count >= RUN; count -= RUN, bytes += 2 * RUN, values += RUN) {
        uint16_t run[RUN];
        memcpy(run, bytes, sizeof run);
        if (brain)
            for (int i = 0; i < RUN; i++)
                values[i] = float_from_bits((uint32_t)run[i] << 16);
        else
            for (int i = 0; i < RUN; i++)
                values[i] = half_to_float(run[i]);
    }
    for (size_t i = 0; i < count; i++) {
        uint16_t half = half_at(bytes + 2 * i);
        values[i] = brain ? float_from_bits((uint32_t)half << 16) : half_to_float(half);
    }
}

static float decode_wide(enum tensor_type type, const uint8_t *bytes)
{
    union {
        double real;
        int64_t large;
        int32_t small;
    } number;
    memcpy(&number, bytes, tensor_formats[type].block_bytes);
    if (type == TENSOR_F64)
        return (float)number.real;
    return type == TENSOR_I64 ? (float)number.large : (float)number.small;
}

void tensor_decode(enum tensor_type type, const uint8_t *bytes, size_t count, float *values)
{
    if (tensor_type_is_quantized(type))
        decode_blocks(type, bytes, count, values);
    else if (type == TENSOR_F16 || type == TENSOR_BF16)
        decode_halves(bytes, count, type == TENSOR_BF16, values);
    else if (type == TENSOR_F32)
        memcpy(values, bytes, count * sizeof *values);
    else
        for (size_t i = 0; i < count; i++)
            values[i] = decode_wide(type, bytes + i * tensor_formats[type].block_bytes);
}
