/* Template: the sum of eight rows, each times its amount.
 *
 * It stays in integers. For each group, every row's amount times its scale is rounded to a whole
 * multiplier of one unit. Two rows' codes are then interleaved, to be multiplied and added in one
 * instruction: as bytes, with 16-bit sums; or, where codes have 8 bits, as 16-bit numbers. */
#pragma once

#include "engine/cpu/kernels/fetch.h"

enum { ADD_PAIRS = ADD_ROWS / 2 };

struct multipliers {
    vword pairs[ADD_PAIRS];
    vfloat unit, offset;
};

/* The rows of one vector of groups, and where the prefetching has got to. */
struct adding {
    const struct row_list *list;
    size_t groups, group;
    const uint8_t *const *ahead;
    size_t step, fetched, row_fetches;
};

INLINE struct multipliers make_multipliers(const struct adding *a, const float *amounts, int half,
                                           struct coding c)
{
    vfloat scaled[ADD_ROWS], peak = {0}, spread = {0}, centres = {0};
    float middle = (float)(1 << (c.bits - 1));
    unrolled_for (int i = 0; i < ADD_ROWS; i++) {
        struct scales s = load_scales(a->list->rows[i], a->groups, a->group, c);
        scaled[i] = s.scale[half] * amounts[i];
        if (c.scaling == SCALING_OFFSET)
            centres = fused(fused(s.scale[half], splat(middle), -s.offset[half]), splat(amounts[i]),
                            centres);
        peak = larger(peak, magnitude(scaled[i]));
        spread += magnitude(scaled[i]);
    }
    /* The unit is as small as the multipliers' bits allow, and those of the sums. */
    float room = (float)INT16_MAX / (2 * middle - 1) - ADD_ROWS / 2.0F;
    struct multipliers m = {.unit = peak * (1.0F / (c.bits == 8 ? INT16_MAX : INT8_MAX))};
    if (c.bits == 6)
        m.unit = larger(m.unit, spread * (1 / room));
    vfloat factor = steps_per_unit(m.unit, 1);
    vword total = {0};
    unrolled_for (int pair = 0; pair < ADD_PAIRS; pair++) {
        /* The low bits of each sum are the rounded product. */
        vword first = (vword)fused(scaled[2 * pair], factor, splat(0x1.8p23F));
        vword second = (vword)fused(scaled[2 * pair + 1], factor, splat(0x1.8p23F));
        total += first + second;
        vword both = c.bits == 8 ? first : blend_bytes(first, second << 8);
        m.pairs[pair] = blend_halves(both, (c.bits == 8 ? second : both) << 16);
    }
    /* Codes count from the middle one, so that rounding a multiplier errs by least. */
    vint whole = (vint)(total - 0x4b400000U * ADD_ROWS);
    m.offset = fused(to_floats(whole), m.unit * -middle, centres);
    return m;
}

INLINE void fetch_next(struct adding *a, int bits)
{
    int count = fetches_per_vector(bits);
    struct fetch fetch = {*a->ahead + a->fetched * a->step, a->step};
    fetch_some(&fetch, count);
    a->fetched = a->fetched + count == a->row_fetches ? 0 : a->fetched + count;
    a->ahead += a->fetched == 0;
}

/* One line of two rows, interleaved. With bytes, [0] has the even codes of their quads and [1]
 * the odd ones; with 16-bit numbers, [0] has the first two and [1] the last two. */
INLINE void pair_line(const struct adding *a, int pair, int line, int bits, vword paired[2][QUADS])
{
    size_t at = (line * a->groups + a->group) * 4;
    vword first = load_words(a->list->rows[2 * pair] + at);
    vword second = load_words(a->list->rows[2 * pair + 1] + at);
    paired[0][line] =
        bits == 8 ? blend_halves(first, second << 16) : blend_bytes(first, second << 8);
    paired[1][line] =
        bits == 8 ? blend_halves(first >> 16, second) : blend_bytes(first >> 8, second);
}

INLINE void add_column(float *sum, int column, vword whole, vfloat unit, vfloat offset)
{
    sum += column * LANES;
    store_floats(sum, fused(to_floats((vint)whole), unit, load_floats(sum) + offset));
}

INLINE void add_wide_groups(struct adding *a, const struct multipliers *m, float *sum)
{
    for (int quad = 0; quad < QUADS; quad++) {
        vword columns[4] = {{0}};
        unrolled_for (int pair = 0; pair < ADD_PAIRS; pair++) {
            if (pair % 4 == 0)
                fetch_next(a, 8);
            vword paired[2][QUADS];
            pair_line(a, pair, quad, 8, paired);
            unrolled_for (int j = 0; j < 4; j++) {
                vshort both = (vshort)paired[j / 2][quad];
                vword codes = (vword)(j % 2 ? both >> 8 : both & 0xff);
                columns[j] = pair_products(columns[j], codes, m->pairs[pair]);
            }
        }
        unrolled_for (int j = 0; j < 4; j++) {
            add_column(sum, quad * 4 + j, columns[j], m->unit, m->offset);
        }
    }
}

INLINE void add_narrow_groups(struct adding *a, const struct multipliers *m[2], float *sum,
                              int bits)
{
    vword paired[ADD_PAIRS][2][QUADS];
    unrolled_for (int pair = 0; pair < ADD_PAIRS; pair++) {
        unrolled_for (int line = 4; line < bits; line++) {
            pair_line(a, pair, line, bits, paired[pair]);
        }
    }
    unrolled_for (int line = 0; line < 4; line++) {
        vword sums[2][2] = {{{0}}}; /* [half of the group][even or odd codes] */
        unrolled_for (int pair = 0; pair < ADD_PAIRS; pair++) {
            if (pair % 2 == 0)
                fetch_next(a, bits);
            pair_line(a, pair, line, bits, paired[pair]);
            unrolled_for (int i = 0; i < 4; i++) {
                vword codes = quad_codes(paired[pair][i % 2], line + i / 2 * 4, bits);
                sums[i / 2][i % 2] =
                    byte_products(sums[i / 2][i % 2], codes, m[i / 2]->pairs[pair]);
            }
        }
        unrolled_for (int i = 0; i < 4; i++) {
            /* Each 16-bit sum is read as the top of a word. What lies below is under one unit. */
            int column = (line + i / 2 * 4) * 4 + i % 2;
            vfloat unit = m[i / 2]->unit * 0x1p-16F;
            add_column(sum, column, sums[i / 2][i % 2] << 16, unit, m[i / 2]->offset);
            add_column(sum, column + 2, sums[i / 2][i % 2], unit, m[i / 2]->offset);
        }
    }
}

INLINE void add_integers(const struct row_list *list, const float *amounts, float *sum,
                         struct coding c)
{
    struct adding a = {list, (size_t)list->width / GROUP_WEIGHTS, .ahead = list->ahead};
    a.row_fetches = divide_up(a.groups, LANES) * fetches_per_vector(c.bits);
    a.step = fetch_step(list, a.row_fetches);
    for (; a.group < a.groups; a.group += LANES, sum += LANES * GROUP_WEIGHTS) {
        struct multipliers first = make_multipliers(&a, amounts, 0, c), second;
        const struct multipliers *halves[2] = {&first, &first};
        if (c.scaling == SCALING_SPLIT) {
            second = make_multipliers(&a, amounts, 1, c);
            halves[1] = &second;
        }
        if (c.bits == 8)
            add_wide_groups(&a, &first, sum);
        else
            add_narrow_groups(&a, halves, sum, c.bits);
    }
}

INLINE void add_halves(const struct row_list *list, const float *amounts, float *sum)
{
    for (int i = 0; i < ADD_ROWS; i += 2) {
        for (int at = 0; at < list->width; at += LANES) {
            fetch_line(list->ahead[i] + at * 2);
            fetch_line(list->ahead[i + 1] + at * 2);
            vfloat first = load_halves(list->rows[i] + at * 2) * amounts[i];
            vfloat both =
                fused(load_halves(list->rows[i + 1] + at * 2), splat(amounts[i + 1]), first);
            store_floats(sum + at, load_floats(sum + at) + both);
        }
    }
}

KERNEL void add(const struct row_list *list, const float *amounts, float *sum)
{
#define ADD_CASE(type, name, ...)                                                                  \
    case type:                                                                                     \
        add_integers(list, amounts, sum, CODING(__VA_ARGS__));                                     \
        break;
    switch (list->type) {
        ROUNDED_WEIGHT_TYPES(ADD_CASE)
    default:
        add_halves(list, amounts, sum);
    }
}
