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
    load_lines(row, groups, group, c, lines);
    unrolled_for (int line = 0; line < loaded_lines(c); line++) {
        lines[line] = pinned(lines[line]);
    }
    unrolled_for (int quad = 0; quad < QUADS; quad++) {
        e.quads[quad] = expand_quad(lines, quad, code_bias(c.bits), c);
    }
    unrolled_for (int half = 0; half < 2; half++) {
        e.scales.scale[half] = keep_where(live, e.scales.scale[half]);
        e.scales.offset[half] = keep_where(live, e.scales.offset[half]);
    }
    return e;
}

/* Each row has two chains of products, one for each half of a group, so that none waits long. */
INLINE void add_products(const struct expanded *rows, const struct rounded *x, vfloat *sums,
                         struct coding c)
{
    vword running[DOT_ROWS][2] = {{{0}}};
    unrolled_for (int i = 0; i < QUADS; i++) {
        int half = i % 2, quad = half * 4 + i / 2;
        unrolled_for (int r = 0; r < DOT_ROWS; r++) {
            running[r][half] =
                products(running[r][half], rows[r].quads[quad], x->quads[quad], c.bits);
        }
    }
    unrolled_for (int r = 0; r < DOT_ROWS; r++) {
        const struct scales *s = &rows[r].scales;
        vfloat sum = sums[r];
        if (has_minimums(c))
            sum = fused(-s->offset[has_halves(c)], x->sum, sum);
        if (has_halves(c)) {
            vfloat first = s->scale[0] * centred_total(running[r][0], x->first_total, c);
            if (has_minimums(c))
                first = fused(s->offset[1] - s->offset[0], to_floats((vint)x->first_total), first);
            vfloat second = centred_total(running[r][1], x->total - x->first_total, c);
            sums[r] = fused(fused(s->scale[1], second, first), x->scale, sum);
        } else {
            vword both = products_joined(running[r][0], running[r][1], c.bits);
            sums[r] = fused(centred_total(both, x->total, c), s->scale[0] * x->scale, sum);
        }
    }
}

/* Lane i of the result is the total of vector i. */
INLINE vfloat totals(const vfloat *vectors)
{
    vfloat v[LANES];
    unrolled_for (int i = 0; i < LANES; i++) {
        v[i] = vectors[i];
    }
    unrolled_for (int count = LANES / 2; count > 0; count /= 2) {
        unrolled_for (int i = 0; i < count; i++) {
            v[i] = pair_totals(v[2 * i], v[2 * i + 1]);
        }
    }
    return v[0];
}

/* Leaves in sums[token][row] a vector to be totalled, for up to LANES rows from `first`. */
INLINE void dot_rows(const struct row_list *list, int first, const void *const *inputs, int tokens,
                     vfloat sums[][LANES], struct coding c)
{
    size_t groups = (size_t)list->width / GROUP_WEIGHTS, vectors = divide_up(groups, LANES);
    size_t step = divide_up(list->ahead_bytes, vectors);
    int count = MIN(LANES, list->count - first);
    vint last = lanes_between(0, (int)(groups - (vectors - 1) * LANES));
    for (int row = 0; row < count; row += DOT_ROWS) {
        const uint8_t *rows[DOT_ROWS], *ahead[DOT_ROWS];
        unrolled_for (int r = 0; r < DOT_ROWS; r++) {
            rows[r] = list->rows[first + MIN(row + r, count - 1)];
            ahead[r] = list->ahead[first + MIN(row + r, count - 1)];
        }
        vfloat own[DOT_ROWS] = {{0}};
        for (int t = 1; t < tokens; t++)
            unrolled_for (int r = 0; r < DOT_ROWS; r++) {
                sums[t][row + r] = (vfloat){0};
            }
        for (size_t v = 0; v < vectors; v++) {
            struct expanded e[DOT_ROWS];
            unrolled_for (int r = 0; r < DOT_ROWS; r++) {
                unrolled_for (int line = 0; line < lines_per_vector(c); line++) {
                    fetch_line(ahead[r] + line * LINE_BYTES);
                }
                ahead[r] += step;
                e[r] = expand(rows[r], groups, v * LANES, v + 1 < vectors ? ~(vint){0} : last, c);
            }
            add_products(e, (const struct rounded *)inputs[0] + v, own, c);
            for (int t = 1; t < tokens; t++)
                add_products(e, (const struct rounded *)inputs[t] + v, sums[t] + row, c);
        }
        unrolled_for (int r = 0; r < DOT_ROWS; r++) {
            sums[0][row + r] = own[r];
        }
    }
}

INLINE void dot_integers(const struct row_list *list, const void *const *inputs, int tokens,
                         float *out, struct coding c)
{
    for (int first = 0; first < list->count; first += LANES) {
        vfloat sums[MAX_DECODE_TOKENS][LANES];
        int count = MIN(LANES, list->count - first);
        if (tokens == 1 && !has_book(c)) /* with a book, looking up is most of the work */
            dot_rows(list, first, inputs, 1, sums, c);
        else
            dot_rows(list, first, inputs, tokens, sums, c);
        for (int t = 0; t < tokens; t++) {
            for (int row = count; row < LANES; row++)
                sums[t][row] = (vfloat){0};
            vfloat all = totals(sums[t]);
            if (count == LANES)
                store_floats(out + t * list->count + first, all);
            for (int row = 0; count < LANES && row < count; row++)
                out[t * list->count + first + row] = all[row];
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
#define DOT_CASE(type, name, ...)                                                                  \
    case type:                                                                                     \
        dot_integers(list, inputs, tokens, out, CODING(__VA_ARGS__));                              \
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
