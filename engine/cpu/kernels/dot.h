/* Template: each of a list of rows times one input. */
#pragma once

#include "engine/cpu/kernels/fetch.h"

/* Adds a vector of groups times the input to `sum`, but for the lanes outside `live`. */
INLINE vfloat dot_groups(const uint8_t *row, size_t groups, size_t group, const struct rounded *x,
                         vint live, vfloat sum, struct coding c)
{
    vword lines[QUADS], running[2] = {{0}, {0}};
    load_lines(row, groups, group, c.bits, lines);
    unrolled_for (int quad = 0; quad < QUADS; quad++) {
        int half = c.scaling == SCALING_SPLIT ? quad / 4 : 0;
        vword codes = biased(quad_codes(lines, quad, c.bits), c.bits);
        running[half] = products(running[half], codes, x->quads[quad], c.bits);
    }
    struct scales s = load_scales(row, groups, group, c);
    vfloat whole = s.scale[0] * to_floats(products_total(running[0], c.bits)), offsets = {0};
    if (c.scaling == SCALING_SPLIT) {
        whole = fused(s.scale[1], to_floats(products_total(running[1], c.bits)), whole);
        offsets = fused(s.offset[0], x->first_sum, s.offset[1] * (x->sum - x->first_sum));
    } else if (!code_bias(c.bits)) {
        offsets = s.offset[0] * x->sum;
    }
    return sum + keep_where(live, fused(whole, x->scale, -offsets));
}

INLINE void dot_integers(const struct row_list *list, const struct rounded *input, float *out,
                         struct coding c)
{
    size_t groups = (size_t)list->width / GROUP_WEIGHTS, whole = groups / LANES * LANES;
    int fetches = fetches_per_vector(c.bits);
    size_t step = fetch_step(list, divide_up(groups, LANES) * fetches);
    vint last = lanes_between(0, (int)(groups - whole));
    for (int i = 0; i < list->count; i++) {
        struct fetch fetch = {list->ahead[i], step};
        const uint8_t *row = list->rows[i];
        const struct rounded *x = input;
        vfloat sum = {0};
        for (size_t group = 0; group < whole; group += LANES) {
            fetch_some(&fetch, fetches);
            sum = dot_groups(row, groups, group, x++, ~(vint){0}, sum, c);
        }
        if (whole < groups) {
            fetch_some(&fetch, fetches);
            sum = dot_groups(row, groups, whole, x, last, sum, c);
        }
        out[i] = lanes_total(sum);
    }
}

INLINE void dot_halves(const struct row_list *list, const float *input, float *out)
{
    enum { SUMS = GROUP_WEIGHTS / LANES };
    size_t step = fetch_step(list, (size_t)list->width / GROUP_WEIGHTS);
    for (int i = 0; i < list->count; i++) {
        struct fetch fetch = {list->ahead[i], MIN(step, LINE_BYTES)};
        vfloat sums[SUMS] = {{0}};
        for (int at = 0; at < list->width; at += GROUP_WEIGHTS) {
            fetch_some(&fetch, 1);
            unrolled_for (int j = 0; j < SUMS; j++) {
                vfloat weights = load_halves(list->rows[i] + (at + j * LANES) * 2);
                sums[j] = fused(weights, load_floats(input + at + j * LANES), sums[j]);
            }
        }
        unrolled_for (int j = 1; j < SUMS; j++) {
            sums[0] += sums[j];
        }
        out[i] = lanes_total(sums[0]);
    }
}

KERNEL void dot(const struct row_list *list, const void *input, float *out)
{
#define DOT_CASE(type, name, bits, scaling)                                                        \
    case type:                                                                                     \
        dot_integers(list, input, out, (struct coding){bits, scaling});                            \
        break;
    switch (list->type) {
        INTEGER_WEIGHT_TYPES(DOT_CASE)
    default:
        dot_halves(list, input, out);
    }
}
