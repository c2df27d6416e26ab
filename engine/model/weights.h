/* Weight types: how one row of numbers is stored. Every matrix is a list of such rows.
 *
 * An integer row of G groups (32 weights each) is some lines of G 32-bit words, then a head of f16
 * factors, then some runs of G bytes. Word g of every line belongs to group g, so a vector of words
 * holds one group per lane: a lane sums a whole group, and a vector of scales applies at once.
 * Weights 4k to 4k + 3 of a group are its quad k, and lie in bytes 0 to 3 of a word:
 *
 *   8 bits      quad k is line k.
 *   4, 5, 6     the low four bits of quad k are in line k % 4, in the low nibbles if k < 4.
 *   2, 3        the low two bits are bits 2(k % 4) and 2(k % 4) + 1 of line k / 4.
 *   3, 5        the top bit is bit k of the last line.
 *   6 bits      the top two bits are bits 2(k % 4) and 2(k % 4) + 1 of line 4 + k / 4.
 *
 * A weight is scale * (code - 2^(bits - 1)) or, where there are minimums, scale * code - minimum.
 * A block is 8 groups; the last may be short, and there are B of them. groups.h does the decoding.
 *
 * Rows are padded to a multiple of 4 bytes. An f16 row is its values in order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    GROUP_WEIGHTS = 32,
    BLOCK_GROUPS = 8,
    MAX_RUNS = 3,
    WEIGHT_SLACK_BYTES = 64, /* CPU kernels may read, and ignore, this much past any row */
};

/* The head, and the scale that it makes with a group's bytes a and b from the first two runs. Where
 * it is split, the group's first and second 16 weights have one each. */
enum weight_scaling {
    SCALING_PLAIN,        /* d[G] */
    SCALING_PAIRED,       /* d[G / 2] */
    SCALING_AFFINE,       /* d[G], m[G]: d, and a minimum of -m */
    SCALING_EXPONENT,     /* none: 2^(a - 128), but 0 where a is 0 */
    SCALING_OFFSET,       /* {d, m}[B]: d * a, and a minimum of m * b */
    SCALING_SPLIT_OFFSET, /* {d, m}[B]: likewise, from the low and high nibbles of a, then of b */
    SCALING_BYTE,         /* d[B]: d * a, which is signed */
    SCALING_SPLIT,        /* d[B]: d * a, then d * b, both signed */
    SCALING_ODD,          /* d[B]: d * (2n + 1) / 8, where n is the top nibble of the last line */
    SCALING_SPLIT_ODD,    /* d[B]: likewise, where n is the low nibble of a, then the high one */
};

/* Codes other than plain ones are levels from codebooks.h, each chosen by a nibble.
 *
 * With a book, the nibbles of octet j (weights 8j to 8j + 7) are not stored, but numbered: by byte
 * j of line 0, or in the IQ3 types by bytes j % 2 and j % 2 + 2 of line j / 2, a quad each. The
 * last line has their top bits, or signs: for byte i of quad k, at bit 8i + 4(k % 2) + k / 2. */
enum weight_codes {
    CODES_PLAIN,
    CODES_IQ4, /* the nibbles lie as 4-bit codes do */
    CODES_MXFP4,
    CODES_IQ3_S,   /* run 1 has each number's ninth bit */
    CODES_IQ3_XXS, /* the top nibble of signs is left out */
    CODES_IQ2_S,   /* run 1 has two more bits of each number */
    CODES_IQ2_XS,  /* the ninth bits are in place of the top nibble of signs */
    CODES_IQ2_XXS, /* that nibble is left out */
    CODES_IQ1,     /* runs 1 and 2 have a nibble for each octet: three more bits, and one sign */
};

/* X(type, name, bits, scaling, codes, lines, runs). Floats can be rounded into these. */
#define ROUNDED_WEIGHT_TYPES(X)                                                                    \
    X(WEIGHT_Q4, q4, 4, SCALING_PLAIN, CODES_PLAIN, 4, 0)                                          \
    X(WEIGHT_Q5, q5, 5, SCALING_PLAIN, CODES_PLAIN, 5, 0)                                          \
    X(WEIGHT_Q6, q6, 6, SCALING_PLAIN, CODES_PLAIN, 6, 0)                                          \
    X(WEIGHT_Q8, q8, 8, SCALING_PLAIN, CODES_PLAIN, 8, 0)                                          \
    X(WEIGHT_Q4M, q4m, 4, SCALING_OFFSET, CODES_PLAIN, 4, 2)                                       \
    X(WEIGHT_Q5M, q5m, 5, SCALING_OFFSET, CODES_PLAIN, 5, 2)                                       \
    X(WEIGHT_Q6S, q6s, 6, SCALING_SPLIT, CODES_PLAIN, 6, 2)

/* These come only from files, and are never a record's down row: no kernel adds such rows up. */
#define IMPORTED_WEIGHT_TYPES(X)                                                                   \
    X(WEIGHT_Q2, q2, 2, SCALING_PAIRED, CODES_PLAIN, 2, 0)                                         \
    X(WEIGHT_Q2M, q2m, 2, SCALING_SPLIT_OFFSET, CODES_PLAIN, 2, 2)                                 \
    X(WEIGHT_Q3S, q3s, 3, SCALING_SPLIT, CODES_PLAIN, 3, 2)                                        \
    X(WEIGHT_Q4A, q4a, 4, SCALING_AFFINE, CODES_PLAIN, 4, 0)                                       \
    X(WEIGHT_Q5A, q5a, 5, SCALING_AFFINE, CODES_PLAIN, 5, 0)                                       \
    X(WEIGHT_MXFP4, mxfp4, 5, SCALING_EXPONENT, CODES_MXFP4, 4, 1)                                 \
    X(WEIGHT_IQ4_NL, iq4_nl, 8, SCALING_PLAIN, CODES_IQ4, 4, 0)                                    \
    X(WEIGHT_IQ4_XS, iq4_xs, 8, SCALING_BYTE, CODES_IQ4, 4, 1)                                     \
    X(WEIGHT_IQ3_S, iq3_s, 5, SCALING_BYTE, CODES_IQ3_S, 3, 2)                                     \
    X(WEIGHT_IQ3_XXS, iq3_xxs, 8, SCALING_ODD, CODES_IQ3_XXS, 3, 0)                                \
    X(WEIGHT_IQ2_S, iq2_s, 8, SCALING_SPLIT_ODD, CODES_IQ2_S, 2, 2)                                \
    X(WEIGHT_IQ2_XS, iq2_xs, 8, SCALING_SPLIT_ODD, CODES_IQ2_XS, 2, 1)                             \
    X(WEIGHT_IQ2_XXS, iq2_xxs, 8, SCALING_ODD, CODES_IQ2_XXS, 2, 0)                                \
    X(WEIGHT_IQ1, iq1, 5, SCALING_SPLIT_ODD, CODES_IQ1, 1, 3)

#define INTEGER_WEIGHT_TYPES(X) ROUNDED_WEIGHT_TYPES(X) IMPORTED_WEIGHT_TYPES(X)

#define WEIGHT_TYPE_ENUMERATOR(type, ...) type,
enum weight_type { WEIGHT_F16, INTEGER_WEIGHT_TYPES(WEIGHT_TYPE_ENUMERATOR) WEIGHT_TYPE_COUNT };

static inline bool weight_type_is_imported(enum weight_type type)
{
    return type >= WEIGHT_Q2;
}

struct coding {
    const char *name;
    int bits; /* of a code, once it has been looked up */
    enum weight_scaling scaling;
    enum weight_codes codes;
    int lines, runs;
};

extern const struct coding weight_formats[WEIGHT_TYPE_COUNT];

static inline size_t head_bytes(enum weight_scaling scaling, size_t groups)
{
    size_t blocks = (groups + BLOCK_GROUPS - 1) / BLOCK_GROUPS;
    switch (scaling) {
    case SCALING_PLAIN:
        return groups * 2;
    case SCALING_PAIRED:
        return (groups + 1) / 2 * 2;
    case SCALING_AFFINE:
        return groups * 4;
    case SCALING_EXPONENT:
        return 0;
    case SCALING_OFFSET:
    case SCALING_SPLIT_OFFSET:
        return blocks * 4;
    default:
        return blocks * 2;
    }
}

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

/* A block of a rounded type, spelt out. Only the fields of the type's scaling are used. */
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
void row_decode(enum weight_type type, const uint8_t *row, int width, float *values);
/* Adds the row to `values`. */
void row_add(enum weight_type type, const uint8_t *row, int width, float *values);

/* The bytes that reading every row takes. */
static inline size_t matrix_bytes(const struct matrix *m)
{
    return m->data ? row_bytes(m->type, m->width) * (size_t)m->rows : 0;
}
