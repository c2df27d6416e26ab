/* Template: each of a list of rows times a few inputs. A vector of groups is expanded once, into
 * registers, and then meets each token in turn. */
#pragma once

#include "engine/cpu/kernels/fetch.h"

struct expanded {
    vword quads[QUADS];
    struct scales scales;
};

/* Lanes that are not `live` get scales of 0, since what follows a row may read as anything. */
INLINE struct expanded expand(const uint8_t *row, size_t groups, size_t group, vint live,
                              struct coding c)
{
    struct expanded e = {.scales = load_scales(row, groups, group, c)};
    vword lines[QUADS];
    load_lines(row, groups, group, c.bits, lines);
    unrolled_for (int quad = 0; quad < QUADS; quad++) {
        e.quads[quad] = biased(quad_codes(lines, quad, c.bits), c.bits);
    }
    unrolled_for (int half = 0; half < 2; half++) {
        e.scales.scale[half] = keep_where(live, e.scales.scale[half]);
        e.scales.offset[half] = keep_where(live, e.scales.offset[half]);
    }
    return e;
}

INLINE vfloat add_products(const struct expanded *e, const struct rounded *x, vfloat sum,
                           struct coding c)
{
    vword running[2] = {{0}, {0}};
    unrolled_for (int quad = 0; quad < QUADS; quad++) {
        int half = c.scaling == SCALING_SPLIT ? quad / 4 : 0;
        running[half] = products(running[half], e->quads[quad], x->quads[quad], c.bits);
    }
    const vfloat *scale = e->scales.scale;
    vfloat whole = c.scaling != SCALING_SPLIT
                       ? scale[0] * centred_total(running[0], x->total, c)
                       : fused(scale[0], centred_total(running[0], x->first_total, c),
                               scale[1] * centred_total(running[1], x->total - x->first_total, c));
    if (c.scaling == SCALING_OFFSET)
        sum = fused(-e->scales.offset[0], x->sum, sum);
    return fused(whole, x->scale, sum);
}

INLINE void dot_integers(const struct row_list *list, const void *const *inputs, int tokens,
                         float *out, struct coding c)
{
    size_t groups = (size_t)list->width / GROUP_WEIGHTS, vectors = divide_up(groups, LANES);
    int count = list->count, fetches = fetches_per_vector(c.bits);
    size_t step = fetch_step(list, vectors * fetches);
    vint last = lanes_between(0, (int)(groups - (vectors - 1) * LANES));
    for (int first = 0; first < count; first += DOT_ROWS) {
        vfloat sums[MAX_DECODE_TOKENS][DOT_ROWS];
        struct fetch fetch[DOT_ROWS];
        const uint8_t *rows[DOT_ROWS];
        unrolled_for (int r = 0; r < DOT_ROWS; r++) {
            rows[r] = list->rows[MIN(first + r, count - 1)];
            fetch[r] = (struct fetch){list->ahead[MIN(first + r, count - 1)], step};
        }
        for (size_t v = 0; v < vectors; v++) {
            struct expanded e[DOT_ROWS];
            unrolled_for (int r = 0; r < DOT_ROWS; r++) {
                fetch_some(&fetch[r], fetches);
                e[r] = expand(rows[r], groups, v * LANES, v + 1 < vectors ? ~(vint){0} : last, c);
            }
            for (int t = 0; t < tokens; t++) {
                const struct rounded *x = (const struct rounded *)inputs[t] + v;
                unrolled_for (int r = 0; r < DOT_ROWS; r++) {
                    sums[t][r] = add_products(&e[r], x, v ? sums[t][r] : (vfloat){0}, c);
                }
            }
        }
        for (int t = 0; t < tokens; t++)
            unrolled_for (int r = 0; r < DOT_ROWS; r++) {
                out[t * count + MIN(first + r, count - 1)] = lanes_total(sums[t][r]);
            }
    }
}

INLINE float dot_halves(const uint8_t *row, const float *input, int width, struct fetch fetch)
{
    enum { SUMS = GROUP_WEIGHTS / LANES };
    vfloat sums[SUMS] = {{0}};
    for (int at = 0; at < width; at += GROUP_WEIGHTS) {
        fetch_some(&fetch, 1);
        unrolled_for (int j = 0; j < SUMS; j++) {
            vfloat weights = load_halves(row + (at + j * LANES) * 2);
            sums[j] = fused(weights, load_floats(input + at + j * LANES), sums[j]);
        }
    }
    unrolled_for (int j = 1; j < SUMS; j++) {
        sums[0] += sums[j];
    }
    return lanes_total(sums[0]);
}

KERNEL void dot(const struct row_list *list, const void *const *inputs, int tokens, float *out)
{
#define DOT_CASE(type, name, bits, scaling)                                                        \
    case type:                                                                                     \
        dot_integers(list, inputs, tokens, out, (struct coding){bits, scaling});                   \
        break;
    switch (list->type) {
        INTEGER_WEIGHT_TYPES(DOT_CASE)
    default:
        for (int i = 0; i < list->count; i++)
            for (int t = 0; t < tokens; t++)
                out[t * list->count + i] = dot_halves(list->rows[i], inputs[t], list->width,
                                                      (struct fetch){list->ahead[i], LINE_BYTES});
    }
}
