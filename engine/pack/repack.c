/* weights.h describes the rows that are made here. A word is a quad: four codes, one in each byte.
 */
#include "engine/pack/repack.h"

#include "engine/base/numbers.h"

#define UNROLLED _Pragma("GCC unroll 8")
#define EACH_BYTE(value) (0x01010101U * (value))

enum { QUADS = GROUP_WEIGHTS / 4, HALF_EXPONENT = 0x7c00, AHEAD_BYTES = 2048 };

typedef uint32_t words __attribute__((vector_size(16)));

/* Where the next block's parts go. */
struct cursor {
    uint8_t *words;
    size_t line_bytes;
    uint8_t *halves, *first, *second; /* its f16 values, and its two runs of bytes */
    bool endless;                     /* a scale was not finite */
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

static inline void put_half(struct cursor *c, const uint8_t *bytes)
{
    c->endless |= (bytes[1] << 8 & HALF_EXPONENT) == HALF_EXPONENT;
    memcpy(c->halves, bytes, 2);
    c->halves += 2;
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

static inline void move_q4_0(struct cursor *c, const uint8_t *block)
{
    put_half(c, block);
    UNROLLED
    for (int k = 0; k < 4; k++)
        put_word(c, k, word_at(block + 2, k));
    c->words += 4;
}

static inline void move_q5_0(struct cursor *c, const uint8_t *block)
{
    put_half(c, block);
    uint32_t fifths = 0;
    UNROLLED
    for (int k = 0; k < 4; k++) {
        put_word(c, k, word_at(block + 6, k));
        uint32_t bits =
            word_at(block + 2, 0) >> k & 0x11111111U; /* every fourth, to be closed up */
        bits = (bits | bits >> 3) & 0x03030303U;
        bits = (bits | bits >> 6) & 0x000f000fU;
        fifths |= ((bits | bits >> 12) & 0xff) << 8 * k;
    }
    put_word(c, 4, fifths);
    c->words += 4;
}

static inline void move_q8_0(struct cursor *c, const uint8_t *block)
{
    put_half(c, block);
    UNROLLED
    for (int k = 0; k < QUADS; k++)
        put_word(c, k, word_at(block + 2, k) ^ EACH_BYTE(128));
    c->words += 4;
}

/* Two f16 values, and eight scales and eight minimums of six bits that share twelve bytes. */
static inline void put_offset_scales(struct cursor *c, const uint8_t *block)
{
    put_half(c, block);
    put_half(c, block + 2);
    const uint8_t *six = block + 4;
    UNROLLED
    for (int run = 0; run < 2; run++) {
        uint32_t eight[] = {field_of(six, run, 0, 63),
                            field_of(six, 2, 4 * run, 15) | field_of(six, run, 6, 3) << 4};
        memcpy(run ? c->second : c->first, eight, sizeof eight);
    }
    c->first += BLOCK_GROUPS;
    c->second += BLOCK_GROUPS;
}

static inline void move_q4_k(struct cursor *c, const uint8_t *block)
{
    put_offset_scales(c, block);
    UNROLLED
    for (int g = 0; g < BLOCK_GROUPS; g++, c->words += 4)
        put_nibbles(c, block + 16 + g / 2 * 32, g % 2 * 4);
}

static inline void move_q5_k(struct cursor *c, const uint8_t *block)
{
    put_offset_scales(c, block);
    UNROLLED
    for (int g = 0; g < BLOCK_GROUPS; g++, c->words += 4) {
        put_nibbles(c, block + 48 + g / 2 * 32, g % 2 * 4);
        put_word(c, 4,
                 gather(fields_of(block + 16, 0, g, 1) | fields_of(block + 16, 1, g, 1) << 4, 1));
    }
}

static inline void move_q6_k(struct cursor *c, const uint8_t *block)
{
    put_half(c, block + 208);
    UNROLLED
    for (int g = 0; g < BLOCK_GROUPS; g++, c->words += 4) {
        put_nibbles(c, block + g / 4 * 64 + g % 2 * 32, g % 4 / 2 * 4);
        UNROLLED
        for (int half = 0; half < 2; half++)
            put_word(c, 4 + half,
                     gather(fields_of(block + 128 + g / 4 * 32, half, g % 4 * 2, 3), 2));
        *c->first++ = block[192 + 2 * g];
        *c->second++ = block[193 + 2 * g];
    }
}

static inline uint8_t q3_k_scale(const uint8_t *bytes, int run)
{
    int low = bytes[run % 8] >> run / 8 * 4 & 15, high = bytes[8 + run % 4] >> run / 4 * 2 & 3;
    return (uint8_t)((low | high << 4) - 32);
}

/* Its zero is 4, and ours 8. */
static inline void move_q3_k(struct cursor *c, const uint8_t *block)
{
    put_half(c, block + 108);
    for (int g = 0; g < BLOCK_GROUPS; g++, c->words += 4) {
        words quads[2];
        for (int half = 0; half < 2; half++)
            quads[half] = fields_of(block + 32 + g / 4 * 32, half, g % 4 * 2, 3) +
                          (fields_of(block, half, g, 1) << 2) + EACH_BYTE(4);
        put_nibbles(c, (const uint8_t *)quads, 0);
        *c->first++ = q3_k_scale(block + 96, 2 * g);
        *c->second++ = q3_k_scale(block + 96, 2 * g + 1);
    }
}

/* X(theirs, ours, mover) */
#define MOVES(X)                                                                                   \
    X(TENSOR_Q4_0, WEIGHT_Q4, move_q4_0)                                                           \
    X(TENSOR_Q5_0, WEIGHT_Q5, move_q5_0)                                                           \
    X(TENSOR_Q8_0, WEIGHT_Q8, move_q8_0)                                                           \
    X(TENSOR_Q3_K, WEIGHT_Q4S, move_q3_k)                                                          \
    X(TENSOR_Q4_K, WEIGHT_Q4M, move_q4_k)                                                          \
    X(TENSOR_Q5_K, WEIGHT_Q5M, move_q5_k)                                                          \
    X(TENSOR_Q6_K, WEIGHT_Q6S, move_q6_k)

enum weight_type repack_type(enum tensor_type type)
{
    switch (type) {
#define OURS(theirs, ours, mover)                                                                  \
    case theirs:                                                                                   \
        return ours;
        MOVES(OURS)
    default:
        return WEIGHT_TYPE_COUNT;
    }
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
    const struct weight_format *format = &weight_formats[repack_type(type)];
    size_t groups = width / GROUP_WEIGHTS, size = tensor_formats[type].block_bytes;
    const uint8_t *end = blocks + tensor_type_bytes(type, width);
    struct cursor c = {row, groups * 4, row + groups * 4 * format->bits, NULL, NULL, false};
    c.first = c.halves + groups / BLOCK_GROUPS * (format->scaling == SCALING_OFFSET ? 4 : 2);
    c.second = format->scaling == SCALING_PLAIN ? NULL : c.first + groups;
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
