/* Weight types: how one row of numbers is stored. Every matrix is a list of such rows.
 *
 * An integer row of G groups (32 weights each) is `bits` lines of G 32-bit words, then its scales.
 * Word g of every line belongs to group g, so a vector of words holds one group per lane: a lane
 * sums a whole group, and a vector of scales applies at once. Weights 4k to 4k + 3 of a group are
 * its quad k, and lie in bytes 0 to 3 of a word:
 *
 *   8 bits      quad k is line k.
 *   4, 5, 6     the low four bits of quad k are in line k % 4, in the low nibbles if k < 4.
 *   5 bits      the fifth bit is bit k of line 4.
 *   6 bits      the top two bits are bits 2(k % 4) and 2(k % 4) + 1 of line 4 + k / 4.
 *
 * Codes are unsigned, and zero = 2^(bits - 1). A block is 8 groups; the last may be short, and
 * there are B of them. After the lines come:
 *
 *   SCALING_PLAIN   f16 scale[G]                               scale * (code - zero)
 *   SCALING_OFFSET  f16 {d, m}[B], u8 scale[G], u8 minimum[G]  d * scale * code - m * minimum
 *   SCALING_SPLIT   f16 d[B], i8 first[G], i8 second[G]        d * first * (code - zero) for the
 *                                                              first 16; likewise the second 16
 *
 * Rows are padded to a multiple of 4 bytes. An f16 row is its values in order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    GROUP_WEIGHTS = 32,
    BLOCK_GROUPS = 8,
    WEIGHT_SLACK_BYTES = 64, /* CPU kernels may read, and ignore, this much past any row */
};

enum weight_scaling { SCALING_PLAIN, SCALING_OFFSET, SCALING_SPLIT };

/* X(type, name, bits, scaling), with the GGUF types that each holds exactly. */
#define INTEGER_WEIGHT_TYPES(X)                                                                    \
    X(WEIGHT_Q4, q4, 4, SCALING_PLAIN) /* Q4_0 */                                                  \
    X(WEIGHT_Q5, q5, 5, SCALING_PLAIN) /* Q5_0 */                                                  \
    X(WEIGHT_Q6, q6, 6, SCALING_PLAIN)                                                             \
    X(WEIGHT_Q8, q8, 8, SCALING_PLAIN)    /* Q8_0 */                                               \
    X(WEIGHT_Q4M, q4m, 4, SCALING_OFFSET) /* Q4_K */                                               \
    X(WEIGHT_Q5M, q5m, 5, SCALING_OFFSET) /* Q5_K */                                               \
    X(WEIGHT_Q4S, q4s, 4, SCALING_SPLIT)  /* Q3_K */                                               \
    X(WEIGHT_Q6S, q6s, 6, SCALING_SPLIT)  /* Q6_K */

#define WEIGHT_TYPE_ENUMERATOR(type, name, bits, scaling) type,
enum weight_type { WEIGHT_F16, INTEGER_WEIGHT_TYPES(WEIGHT_TYPE_ENUMERATOR) WEIGHT_TYPE_COUNT };

struct weight_format {
    const char *name;
    int bits;
    enum weight_scaling scaling;
};

extern const struct weight_format weight_formats[WEIGHT_TYPE_COUNT];

/* Borrowed rows. `data` and `stride` are multiples of 4; an absent matrix has NULL `data`. */
struct matrix {
    const uint8_t *data;
    size_t stride; /* bytes from a row to the next: more than a row where rows form records */
    enum weight_type type;
    int rows, width; /* the width is a multiple of 32 */
};

static inline const uint8_t *matrix_row(const struct matrix *m, int row)
{
    return m->data + (size_t)row * m->stride;
}

/* A block of an integer row, spelt out. Only the fields of the type's scaling are used. */
struct weight_block {
    uint8_t codes[BLOCK_GROUPS * GROUP_WEIGHTS];
    uint16_t plain[BLOCK_GROUPS]; /* f16 */
    uint16_t d, m;                /* f16 */
    uint8_t scale[BLOCK_GROUPS], minimum[BLOCK_GROUPS];
    int8_t first[BLOCK_GROUPS], second[BLOCK_GROUPS];
};

size_t row_bytes(enum weight_type type, int width);
void row_put_block(enum weight_type type, uint8_t *row, int width, int index,
                   const struct weight_block *block);
void row_get_block(enum weight_type type, const uint8_t *row, int width, int index,
                   struct weight_block *block);
void row_decode(enum weight_type type, const uint8_t *row, int width, float *values);
/* Adds the row to `values`. */
void row_add(enum weight_type type, const uint8_t *row, int width, float *values);

/* The bytes that reading every row takes. */
static inline size_t matrix_bytes(const struct matrix *m)
{
    return m->data ? row_bytes(m->type, m->width) * (size_t)m->rows : 0;
}
