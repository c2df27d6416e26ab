/* Template: unpacking rows into panels.
 *
 * A panel of rows is [output][quad][group], and keeps their codes as they are. A panel of columns
 * is [group][quad][output]. Where a group's 32 weights had several scales (split rows, and all
 * columns), they are rounded again to 8 bits under one. */
#pragma once

#include "engine/cpu/kernels/codes.h"

/* The bits of a panel's codes. */
INLINE int panel_bits(struct coding c, bool from_columns)
{
    return from_columns || c.scaling == SCALING_SPLIT ? 8 : c.bits;
}

/* A code's new byte is the high half of code * slope + start, in 16 bits. */
struct regrid {
    vshort slope, start;
};

INLINE vfloat largest_weight(const struct scales *s, int bits)
{
    vfloat peak = {0}, top = splat((float)((1 << bits) - 1));
    unrolled_for (int half = 0; half < 2; half++) {
        peak = larger(peak, magnitude(s->offset[half]));
        peak = larger(peak, magnitude(fused(s->scale[half], top, -s->offset[half])));
    }
    return peak;
}

INLINE vshort twice(vword v)
{
    return (vshort)blend_halves(v, v << 16);
}

/* The line is pinned at the middle code, so that rounding its slope matters least. */
INLINE struct regrid make_regrid(const struct scales *s, int half, vfloat factor, int bits)
{
    unsigned middle = 1U << (bits - 1);
    vword slope = to_words(s->scale[half] * factor);
    vfloat at_middle = fused(s->scale[half], splat((float)middle), -s->offset[half]);
    vword start = to_words(fused(at_middle, factor, splat(128.5F * 256))) - slope * middle;
    return (struct regrid){twice(slope), twice(start)};
}

INLINE vshort regrid_even(vword codes, struct regrid r)
{
    return ((vshort)codes & 0xff) * r.slope + r.start;
}

INLINE vshort regrid_odd(vword codes, struct regrid r)
{
    return ((vshort)codes >> 8) * r.slope + r.start;
}

INLINE vword high_bytes(vshort first, vshort second)
{
    return (vword)((first >> 8) | (second & 0xff00));
}

INLINE void put_scales(struct panel *panel, int at, vfloat scale, vfloat offset, int bits)
{
    store_floats(panel->scales + at, scale);
    store_floats(panel->offsets + at, fused(scale, splat((float)code_bias(bits)), -offset));
}

INLINE void unpack_groups(const uint8_t *row, size_t groups, size_t group, struct panel *panel,
                          int output, int place, struct coding c)
{
    int bits = panel_bits(c, false);
    vword lines[QUADS];
    load_lines(row, groups, group, c.bits, lines);
    struct scales s = load_scales(row, groups, group, c);
    vfloat peak = largest_weight(&s, c.bits), factor = steps_per_unit(peak, INT8_MAX * 256);
    unrolled_for (int quad = 0; quad < QUADS; quad++) {
        vword codes = quad_codes(lines, quad, c.bits);
        if (c.scaling == SCALING_SPLIT) {
            struct regrid r = make_regrid(&s, quad / 4, factor, c.bits);
            codes = high_bytes(regrid_even(codes, r), regrid_odd(codes, r));
        }
        store_words(panel->quads + (output * QUADS + quad) * PANEL_GROUPS + place,
                    biased(codes, bits));
    }
    if (c.scaling == SCALING_SPLIT) {
        s.scale[0] = peak * (1.0F / INT8_MAX);
        s.offset[0] = s.scale[0] * 128;
    }
    put_scales(panel, output * PANEL_GROUPS + place, s.scale[0], s.offset[0], bits);
}

INLINE void unpack_integer_rows(const struct row_list *list, int first, struct panel *panel,
                                struct coding c)
{
    int groups = list->width / GROUP_WEIGHTS, end = MIN(first + PANEL_GROUPS, groups);
    for (int output = 0; output < list->count; output++)
        for (int group = first; group < end; group += LANES)
            unpack_groups(list->rows[output], (size_t)groups, (size_t)group, panel, output,
                          group - first, c);
}

INLINE void unpack_half_rows(const struct row_list *list, int first, struct panel *panel)
{
    int start = first * GROUP_WEIGHTS, count = MIN(PANEL_WIDTH, list->width - start);
    for (int output = 0; output < list->count; output++)
        for (int at = 0; at < count; at += LANES)
            store_floats(panel->floats + output * PANEL_WIDTH + at,
                         load_halves(list->rows[output] + (start + at) * 2));
}

/* Turns four rows' vectors of groups into quad `place` of 32 vectors of outputs. */
INLINE void unpack_four(const uint8_t *const *rows, size_t groups, size_t group,
                        const struct scales *scales, const float *factors, vfloat factor, int place,
                        struct panel *panels, struct coding c)
{
    vword lines[4][QUADS];
    struct regrid regrids[4][2];
    for (int i = 0; i < 4; i++) {
        load_lines(rows[i], groups, group, c.bits, lines[i]);
        regrids[i][0] = make_regrid(&scales[i], 0, factor * factors[i], c.bits);
        regrids[i][1] = c.scaling != SCALING_SPLIT
                            ? regrids[i][0]
                            : make_regrid(&scales[i], 1, factor * factors[i], c.bits);
    }
    unrolled_for (int quad = 0; quad < QUADS; quad++) {
        vshort columns[2][4];
        unrolled_for (int i = 0; i < 4; i++) {
            vword codes = quad_codes(lines[i], quad, c.bits);
            columns[0][i] = regrid_even(codes, regrids[i][quad / 4]);
            columns[1][i] = regrid_odd(codes, regrids[i][quad / 4]);
        }
        unrolled_for (int j = 0; j < 4; j++) {
            vword low = high_bytes(columns[j % 2][0], columns[j % 2][1]);
            vword high = high_bytes(columns[j % 2][2], columns[j % 2][3]);
            vword codes = j < 2 ? blend_halves(low, high << 16) : blend_halves(low >> 16, high);
            int output = (quad * 4 + j) * LANES;
            store_words(panels[output / PANEL_ROWS].quads + place * PANEL_ROWS +
                            output % PANEL_ROWS,
                        biased(codes, 8));
        }
    }
}

INLINE void unpack_integer_columns(const struct row_list *list, const float *factors, int place,
                                   struct panel *panels, struct coding c)
{
    size_t groups = (size_t)list->width / GROUP_WEIGHTS;
    for (size_t group = 0; group < groups; group += LANES, panels += LANES) {
        struct scales scales[GROUP_WEIGHTS];
        vfloat peak = {0};
        for (int i = 0; i < GROUP_WEIGHTS; i++) {
            scales[i] = load_scales(list->rows[i], groups, group, c);
            peak = larger(peak, largest_weight(&scales[i], c.bits) * fabsf(factors[i]));
        }
        vfloat factor = steps_per_unit(peak, INT8_MAX * 256), scale = peak * (1.0F / INT8_MAX);
        for (int i = 0; i < GROUP_WEIGHTS; i += 4)
            unpack_four(list->rows + i, groups, group, scales + i, factors + i, factor,
                        place * QUADS + i / 4, panels, c);
        for (int output = 0; output < GROUP_WEIGHTS * LANES; output += LANES)
            put_scales(&panels[output / PANEL_ROWS], place * PANEL_ROWS + output % PANEL_ROWS,
                       scale, scale * 128, 8);
    }
}

INLINE void unpack_half_columns(const struct row_list *list, const float *factors, int place,
                                struct panel *panels)
{
    for (int i = 0; i < GROUP_WEIGHTS; i++) {
        int start = (place * GROUP_WEIGHTS + i) * PANEL_ROWS;
        for (int at = 0; at < list->width; at += LANES)
            store_floats(panels[at / PANEL_ROWS].floats + start + at % PANEL_ROWS,
                         load_halves(list->rows[i] + at * 2) * factors[i]);
    }
}

KERNEL void unpack_rows(const struct row_list *list, int first_group, struct panel *panel)
{
#define ROWS_CASE(type, name, bits, scaling)                                                       \
    case type:                                                                                     \
        unpack_integer_rows(list, first_group, panel, (struct coding){bits, scaling});             \
        break;
    switch (list->type) {
        INTEGER_WEIGHT_TYPES(ROWS_CASE)
    default:
        unpack_half_rows(list, first_group, panel);
    }
}

KERNEL void unpack_columns(const struct row_list *list, const float *factors, int group,
                           struct panel *panels)
{
#define COLUMNS_CASE(type, name, bits, scaling)                                                    \
    case type:                                                                                     \
        unpack_integer_columns(list, factors, group, panels, (struct coding){bits, scaling});      \
        break;
    switch (list->type) {
        INTEGER_WEIGHT_TYPES(COLUMNS_CASE)
    default:
        unpack_half_columns(list, factors, group, panels);
    }
}
