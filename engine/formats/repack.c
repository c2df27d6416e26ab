/* weights.h describes the rows that are made here. A word is a quad: four codes, one in each byte.
 */
#include "engine/formats/repack.h"

#include "engine/base/numbers.h"

#define UNROLLED _Pragma("GCC unroll 8")
#define EACH_BYTE(value) (0x01010101U * (value))

enum {
    QUADS = GROUP_WEIGHTS / 4,
    HALF_EXPONENT = 0x7c00,
    HALF_SIGN = 0x8000,
    EXPONENT_OF_ONE = 127,
    LARGEST_EXPONENT = EXPONENT_OF_ONE + 13, /* with which every weight still fits an f16 */
    AHEAD_BYTES = 2048,
};

typedef uint32_t words __attribute__((vector_size(16)));

/* Where the next block's parts go. */
struct cursor {
    uint8_t *words;
    size_t line_bytes;
    uint8_t *halves; /* its f16 values */
    uint8_t *bytes;  /* in the first run */
    bool endless;    /* a scale was not finite, or was huge */
};

static inline uint32_t word_at(const uint8_t *bytes, int index)
{
    uint32_t word;
    memcpy(&word, bytes + 4 * index, sizeof word);
    return word;
}

static inline void put_word(const struct cursor *c, int line, uint32_t word)
{
    memcpy(c->words + line * c->line_bytes, &word, sizeof word);
}

static inline uint8_t *in_run(const struct cursor *c, int run)
{
    return c->bytes + run * (c->line_bytes / 4);
}

static inline void end_group(struct cursor *c)
{
    c->words += 4;
    c->bytes++;
}

static inline uint16_t half_at(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

static inline void set_half(struct cursor *c, uint8_t *to, uint16_t half)
{
    c->endless |= (half & HALF_EXPONENT) == HALF_EXPONENT;
    memcpy(to, &half, 2);
}

static inline void put_half(struct cursor *c, uint16_t half)
{
    set_half(c, c->halves, half);
    c->halves += 2;
}

/* Exchanges the bits of `mask` with those `distance` above them. */
static inline uint32_t swap_bits(uint32_t word, uint32_t mask, int distance)
{
    uint32_t differing = (word ^ word >> distance) & mask;
    return word ^ differing ^ differing << distance;
}

/* A field of each of the 32 bytes, as the low bits of quad k. */
static inline uint32_t field_of(const uint8_t *bytes, int k, int shift, unsigned mask)
{
    return word_at(bytes, k) >> shift & EACH_BYTE(mask);
}

/* The same for the quads of one half of the group. */
static inline words fields_of(const uint8_t *bytes, int half, int shift, unsigned mask)
{
    words quads;
    memcpy(&quads, bytes + half * sizeof quads, sizeof quads);
    return quads >> shift & EACH_BYTE(mask);
}

/* A group whose low four bits are one nibble of each of 32 bytes. */
static inline void put_nibbles(const struct cursor *c, const uint8_t *bytes, int shift)
{
    words lines = fields_of(bytes, 0, shift, 15) | fields_of(bytes, 1, shift, 15) << 4;
    UNROLLED
    for (int k = 0; k < 4; k++)
        put_word(c, k, lines[k]);
}

/* The four quads' fields side by side in each byte, `bits` apart. */
static inline uint32_t gather(words quads, int bits)
{
    uint64_t pairs[2];
    memcpy(pairs, &quads, sizeof pairs);
    uint64_t both = pairs[0] | pairs[1] << 2 * bits;
    return (uint32_t)both | (uint32_t)(both >> 32) << bits;
}

/* Sixteen bytes, of which byte j has weights j and j + 16. */
static inline void put_paired_nibbles(struct cursor *c, const uint8_t *bytes)
{
    UNROLLED
    for (int k = 0; k < 4; k++)
        put_word(c, k, word_at(bytes, k));
    end_group(c);
}

/* From bit 4k + i, for byte i of quad k, to bit k of byte i. */
static inline uint32_t spread_fifths(uint32_t bits)
{
    bits = swap_bits(swap_bits(bits, 0x0a0a0a0aU, 3), 0x00cc00ccU, 6);
    return swap_bits(swap_bits(bits, 0x0000f0f0U, 12), 0x0000ff00U, 8);
}

/* IQ4_NL too. */
static inline void move_q4_0(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block));
    put_paired_nibbles(c, block + 2);
}

static inline void move_q5_0(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block));
    put_word(c, 4, spread_fifths(word_at(block + 2, 0)));
    put_paired_nibbles(c, block + 6);
}

static inline void put_affine_scales(struct cursor *c, const uint8_t *block)
{
    set_half(c, c->halves + c->line_bytes / 2, half_at(block + 2));
    put_half(c, half_at(block));
}

static inline void move_q4_1(struct cursor *c, const uint8_t *block)
{
    put_affine_scales(c, block);
    put_paired_nibbles(c, block + 4);
}

static inline void move_q5_1(struct cursor *c, const uint8_t *block)
{
    put_affine_scales(c, block);
    put_word(c, 4, spread_fifths(word_at(block + 4, 0)));
    put_paired_nibbles(c, block + 8);
}

/* Its zero is 1 and ours 2, so the codes are reversed and the scale negated. */
static inline void move_q2_0(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block) ^ HALF_SIGN);
    for (int g = 0; g < 2; g++, end_group(c))
        for (int half = 0; half < 2; half++)
            put_word(c, half,
                     ~swap_bits(swap_bits(word_at(block + 2, 2 * g + half), 0x00cc00ccU, 6),
                                0x0000f0f0U, 12));
}

static inline void move_q8_0(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block));
    UNROLLED
    for (int k = 0; k < QUADS; k++)
        put_word(c, k, word_at(block + 2, k) ^ EACH_BYTE(128));
    end_group(c);
}

/* Two f16 values, and eight scales and eight minimums of six bits that share twelve bytes. */
static inline void put_offset_scales(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block));
    put_half(c, half_at(block + 2));
    const uint8_t *six = block + 4;
    UNROLLED
    for (int run = 0; run < 2; run++) {
        uint32_t eight[] = {field_of(six, run, 0, 63),
                            field_of(six, 2, 4 * run, 15) | field_of(six, run, 6, 3) << 4};
        memcpy(in_run(c, run), eight, sizeof eight);
    }
}

/* The K types keep single bits, and pairs of bits, in fields of 32 bytes. */
static inline void put_top_bits(const struct cursor *c, int line, const uint8_t *bytes, int g)
{
    put_word(c, line, gather(fields_of(bytes, 0, g, 1) | fields_of(bytes, 1, g, 1) << 4, 1));
}

static inline void put_bit_pairs(const struct cursor *c, int line, const uint8_t *bytes, int g)
{
    UNROLLED
    for (int half = 0; half < 2; half++)
        put_word(c, line + half, gather(fields_of(bytes + g / 4 * 32, half, g % 4 * 2, 3), 2));
}

static inline void put_byte_pair(const struct cursor *c, const uint8_t *bytes)
{
    *in_run(c, 0) = bytes[0];
    *in_run(c, 1) = bytes[1];
}

static inline void move_q4_k(struct cursor *c, const uint8_t *block)
{
    put_offset_scales(c, block);
    UNROLLED
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c))
        put_nibbles(c, block + 16 + g / 2 * 32, g % 2 * 4);
}

static inline void move_q5_k(struct cursor *c, const uint8_t *block)
{
    put_offset_scales(c, block);
    UNROLLED
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c)) {
        put_nibbles(c, block + 48 + g / 2 * 32, g % 2 * 4);
        put_top_bits(c, 4, block + 16, g);
    }
}

static inline void move_q6_k(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block + 208));
    UNROLLED
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c)) {
        put_nibbles(c, block + g / 4 * 64 + g % 2 * 32, g % 4 / 2 * 4);
        put_bit_pairs(c, 4, block + 128, g);
        put_byte_pair(c, block + 192 + 2 * g);
    }
}

static inline void move_q2_k(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block + 80));
    put_half(c, half_at(block + 82));
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c)) {
        put_bit_pairs(c, 0, block + 16, g);
        put_byte_pair(c, block + 2 * g);
    }
}

static inline uint8_t q3_k_scale(const uint8_t *bytes, int run)
{
    int low = bytes[run % 8] >> run / 8 * 4 & 15, high = bytes[8 + run % 4] >> run / 4 * 2 & 3;
    return (uint8_t)((low | high << 4) - 32);
}

static inline void move_q3_k(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block + 108));
    UNROLLED
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c)) {
        put_bit_pairs(c, 0, block + 32, g);
        put_top_bits(c, 2, block, g);
        for (int half = 0; half < 2; half++)
            *in_run(c, half) = q3_k_scale(block + 96, 2 * g + half);
    }
}

static inline void move_mxfp4(struct cursor *c, const uint8_t *block)
{
    c->endless |= block[0] > LARGEST_EXPONENT;
    *c->bytes = block[0];
    put_paired_nibbles(c, block + 1);
}

static inline void move_mxfp4_apart(struct cursor *c, const uint8_t *block)
{
    UNROLLED
    for (int k = 0; k < 4; k++) {
        uint32_t quads = half_at(block + 2 * k) | (uint32_t)half_at(block + 8 + 2 * k) << 16;
        put_word(c, k, swap_bits(swap_bits(quads, 0x0000ff00U, 8), 0x00f000f0U, 4));
    }
    *c->bytes = EXPONENT_OF_ONE;
    end_group(c);
}

static inline int nibble_at(const uint8_t *bytes, int index)
{
    return bytes[index / 2] >> index % 2 * 4 & 15;
}

static inline void move_iq4_xs(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block));
    UNROLLED
    for (int g = 0; g < BLOCK_GROUPS; g++) {
        int scale = nibble_at(block + 4, g) | (half_at(block + 2) >> 2 * g & 3) << 4;
        *c->bytes = (uint8_t)(scale - 32);
        put_paired_nibbles(c, block + 8 + 16 * g);
    }
}

/* From a byte for each octet. Their top bits become the top nibble. */
static inline void put_signs(const struct cursor *c, int line, uint32_t signs)
{
    put_word(c, line, swap_bits(swap_bits(signs, 0x00aa00aaU, 7), 0x0000ccccU, 14));
}

/* Seven signs for each octet, and then the scale. */
static inline void put_signs_and_scale(const struct cursor *c, int line, uint32_t word)
{
    uint32_t bytes = 0;
    UNROLLED
    for (int j = 0; j < 4; j++)
        bytes |= ((word >> 7 * j & 127) | (word >> (28 + j) & 1) << 7) << 8 * j;
    put_signs(c, line, bytes);
}

static inline void put_quad_numbers(const struct cursor *c, const uint8_t *bytes)
{
    for (int line = 0; line < 2; line++)
        put_word(c, line, swap_bits(word_at(bytes, line), 0x0000ff00U, 8));
}

static inline void move_iq3_s(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block));
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c)) {
        put_quad_numbers(c, block + 2 + 8 * g);
        put_signs(c, 2, word_at(block + 74, g));
        *in_run(c, 0) = (uint8_t)(2 * nibble_at(block + 106, g) + 1);
        *in_run(c, 1) = block[66 + g];
    }
}

static inline void move_iq3_xxs(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block));
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c)) {
        put_quad_numbers(c, block + 2 + 8 * g);
        put_signs_and_scale(c, 2, word_at(block + 66, g));
    }
}

static inline void move_iq2_s(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block));
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c)) {
        put_word(c, 0, word_at(block + 2, g));
        put_signs(c, 1, word_at(block + 34, g));
        *in_run(c, 0) = block[74 + g];
        *in_run(c, 1) = block[66 + g];
    }
}

/* Each octet has a number of nine bits, and then seven signs. */
static inline void move_iq2_xs(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block));
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c)) {
        uint32_t first = swap_bits(word_at(block + 2, 2 * g), 0x0000ff00U, 8);
        uint32_t second = swap_bits(word_at(block + 2, 2 * g + 1), 0x0000ff00U, 8);
        uint32_t high = first >> 16 | (second & 0xffff0000U);
        put_word(c, 0, (first & 0xffffU) | second << 16);
        put_signs(c, 1, (high >> 1 & EACH_BYTE(127)) | (high & EACH_BYTE(1)) << 7);
        *c->bytes = block[66 + g];
    }
}

static inline void move_iq2_xxs(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block));
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c)) {
        put_word(c, 0, word_at(block + 2, 2 * g));
        put_signs_and_scale(c, 1, word_at(block + 2, 2 * g + 1));
    }
}

/* Its group has three more bits of each number, one scale of three bits, and one sign. */
static inline void move_iq1_s(struct cursor *c, const uint8_t *block)
{
    put_half(c, half_at(block));
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c)) {
        unsigned rest = half_at(block + 34 + 2 * g), signs = rest >> 15 ? 0x88 : 0;
        put_word(c, 0, word_at(block + 2, g));
        *in_run(c, 0) = (uint8_t)((rest >> 12 & 7) * 0x11);
        for (int run = 1; run < 3; run++, rest >>= 6)
            *in_run(c, run) = (uint8_t)((rest & 7) | (rest << 1 & 0x70) | signs);
    }
}

/* It ends in four 16-bit numbers, each with four scales of three bits and a nibble of the f16. */
static inline void move_iq1_m(struct cursor *c, const uint8_t *block)
{
    unsigned half = 0;
    for (int i = 0; i < 4; i++)
        half |= (unsigned)(block[49 + 2 * i] >> 4) << 4 * i;
    put_half(c, (uint16_t)half);
    for (int g = 0; g < BLOCK_GROUPS; g++, end_group(c)) {
        unsigned scales = half_at(block + 48 + g / 2 * 2) >> g % 2 * 6;
        put_word(c, 0, word_at(block, g));
        *in_run(c, 0) = (uint8_t)((scales & 7) | (scales << 1 & 0x70));
        *in_run(c, 1) = block[32 + 2 * g];
        *in_run(c, 2) = block[33 + 2 * g];
    }
}

/* X(theirs, ours, mover) */
#define MOVES(X)                                                                                   \
    X(TENSOR_Q2_0, WEIGHT_Q2, move_q2_0)                                                           \
    X(TENSOR_Q4_0, WEIGHT_Q4, move_q4_0)                                                           \
    X(TENSOR_Q4_1, WEIGHT_Q4A, move_q4_1)                                                          \
    X(TENSOR_Q5_0, WEIGHT_Q5, move_q5_0)                                                           \
    X(TENSOR_Q5_1, WEIGHT_Q5A, move_q5_1)                                                          \
    X(TENSOR_Q8_0, WEIGHT_Q8, move_q8_0)                                                           \
    X(TENSOR_Q2_K, WEIGHT_Q2M, move_q2_k)                                                          \
    X(TENSOR_Q3_K, WEIGHT_Q3S, move_q3_k)                                                          \
    X(TENSOR_Q4_K, WEIGHT_Q4M, move_q4_k)                                                          \
    X(TENSOR_Q5_K, WEIGHT_Q5M, move_q5_k)                                                          \
    X(TENSOR_Q6_K, WEIGHT_Q6S, move_q6_k)                                                          \
    X(TENSOR_IQ4_NL, WEIGHT_IQ4_NL, move_q4_0)                                                     \
    X(TENSOR_IQ4_XS, WEIGHT_IQ4_XS, move_iq4_xs)                                                   \
    X(TENSOR_IQ3_S, WEIGHT_IQ3_S, move_iq3_s)                                                      \
    X(TENSOR_IQ3_XXS, WEIGHT_IQ3_XXS, move_iq3_xxs)                                                \
    X(TENSOR_IQ2_S, WEIGHT_IQ2_S, move_iq2_s)                                                      \
    X(TENSOR_IQ2_XS, WEIGHT_IQ2_XS, move_iq2_xs)                                                   \
    X(TENSOR_IQ2_XXS, WEIGHT_IQ2_XXS, move_iq2_xxs)                                                \
    X(TENSOR_IQ1_S, WEIGHT_IQ1, move_iq1_s)                                                        \
    X(TENSOR_IQ1_M, WEIGHT_IQ1, move_iq1_m)                                                        \
    X(TENSOR_MXFP4, WEIGHT_MXFP4, move_mxfp4)                                                      \
    X(TENSOR_MXFP4_APART, WEIGHT_MXFP4, move_mxfp4_apart)

enum weight_type repack_type(enum tensor_type type)
{
#define OURS(theirs, ours, mover) [theirs] = (ours),
    static const enum weight_type types[TENSOR_TYPE_COUNT] = {MOVES(OURS)};
    return types[type];
}

/* A row's lines are too short for the processor to see them coming. So the next row, which usually
 * follows, is fetched in step with this one, and so is the source. */
static inline void prefetch(const uint8_t *block, size_t size, uintptr_t *next_row)
{
    for (size_t done = 0; done < size; done += 64) {
        __builtin_prefetch((const void *)((uintptr_t)block + AHEAD_BYTES + done));
        __builtin_prefetch((const void *)(*next_row + done), 1);
    }
    *next_row += size;
}

bool repack_row(enum tensor_type type, const uint8_t *blocks, int width, uint8_t *row)
{
    const struct coding *format = &weight_formats[repack_type(type)];
    size_t groups = width / GROUP_WEIGHTS, size = tensor_formats[type].block_bytes;
    const uint8_t *end = blocks + tensor_type_bytes(type, width);
    uint8_t *head = row + groups * 4 * format->lines;
    struct cursor c = {row, groups * 4, head, head + head_bytes(format->scaling, groups), false};
    uintptr_t next_row = (uintptr_t)row + row_bytes(repack_type(type), width);
    memset((uint8_t *)next_row - 4, 0, 4); /* it may end in padding */
    switch (type) {
#define MOVE(theirs, ours, mover)                                                                  \
    case theirs:                                                                                   \
        for (; blocks < end; blocks += size, prefetch(blocks, size, &next_row))                    \
            mover(&c, blocks);                                                                     \
        break;
        MOVES(MOVE)
    default:
        break;
    }
    return !c.endless;
}

bool repack_exponents(const uint8_t *exponents, int width, uint8_t *row)
{
    int groups = width / GROUP_WEIGHTS, largest = 0;
    for (int g = 0; g < groups; g++)
        largest = MAX(largest, exponents[g]);
    memcpy(row + (size_t)groups * 4 * weight_formats[WEIGHT_MXFP4].lines, exponents, groups);
    return largest <= LARGEST_EXPONENT;
}
