/* Template: unpacking rows into panels.
 *
 * Rows keep their codes as they are. Where a group's 32 weights had several scales (split rows, and
 * all columns), they are rounded again to 8 bits under one. */
#pragma once

#include "engine/cpu/kernels/codes.h"

/* A panel has one scale for a group, perhaps an offset, and codes of at least 4 bits. */
INLINE struct coding panel_of(int bits, enum weight_scaling scaling)
{
    return CODING(bits, scaling, CODES_PLAIN, bits, 0);
}

INLINE struct coding panel_coding(struct coding c, bool from_columns)
{
    if (from_columns || has_halves(c))
        return panel_of(8, SCALING_PLAIN);
    return panel_of(MAX(c.bits, 4), has_minimums(c) ? SCALING_OFFSET : SCALING_PLAIN);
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

/* One group of a vector of rows. */
INLINE void put_group(const vword *lines, struct scales s, struct panel *panel, int group,
                      int output, struct coding c)
{
    vfloat peak = largest_weight(&s, c.bits), factor = steps_per_unit(peak, INT8_MAX * 256);
    struct coding target = panel_coding(c, false);
    unrolled_for (int quad = 0; quad < QUADS; quad++) {
        vword codes = expand_quad(lines, quad, 0, c);
        if (has_halves(c)) {
            struct regrid r = make_regrid(&s, quad / 4, factor, c.bits);
            codes = high_bytes(regrid_even(codes, r), regrid_odd(codes, r));
        } else {
            codes += 0x01010101U * (unsigned)(code_zero(target) - code_zero(c));
        }
        store_words(&panel->quads[group][quad][output], biased(codes, target.bits));
    }
    store_floats(&panel->scales[group][output],
                 has_halves(c) ? peak * (1.0F / INT8_MAX) : s.scale[0]);
    if (has_minimums(target))
        store_floats(&panel->offsets[group][output], -s.offset[0]);
}

/* The same vector of bytes from each of LANES rows, with a row in each lane. */
KERNEL __attribute__((noinline)) void gather_words(const uint8_t *const *rows, size_t at,
                                                   vword *out)
{
    vword square[LANES];
    unrolled_for (int i = 0; i < LANES; i++) {
        square[i] = load_words(rows[i] + at);
    }
    transpose(square);
    unrolled_for (int i = 0; i < LANES; i++) {
        out[i] = square[i];
    }
}

KERNEL __attribute__((noinline)) void transpose_in_memory(vword *square)
{
    transpose(square);
}

/* LANES rows by LANES groups, from `group`, which is at `place` in the panel. */
INLINE void unpack_square(const struct row_list *list, int output, int group, int place,
                          struct panel *panel, struct coding c)
{
    size_t groups = (size_t)list->width / GROUP_WEIGHTS;
    vword lines[QUADS][LANES], scales[2][LANES], offsets[2][LANES];
    int halves = has_halves(c) ? 2 : 1;
    for (int i = 0; i < LANES; i++) {
        struct scales s = load_scales(list->rows[output + i], groups, (size_t)group, c);
        unrolled_for (int half = 0; half < halves; half++) {
            scales[half][i] = (vword)s.scale[half];
            offsets[half][i] = (vword)s.offset[half];
        }
        if (has_book(c)) {
            vword own[QUADS];
            load_lines(list->rows[output + i], groups, (size_t)group, c, own);
            unrolled_for (int line = 0; line < loaded_lines(c); line++) {
                lines[line][i] = own[line];
            }
        }
    }
    for (int line = 0; line < loaded_lines(c); line++) {
        if (has_book(c))
            transpose_in_memory(lines[line]);
        else
            gather_words(list->rows + output, (line * groups + group) * 4, lines[line]);
    }
    for (int half = 0; half < halves; half++) {
        transpose_in_memory(scales[half]);
        if (has_minimums(c))
            transpose_in_memory(offsets[half]);
    }
    for (int g = 0; g < MIN(LANES, (int)groups - group); g++) {
        vword own[QUADS];
        unrolled_for (int line = 0; line < loaded_lines(c); line++) {
            own[line] = lines[line][g];
        }
        struct scales s;
        unrolled_for (int half = 0; half < 2; half++) {
            s.scale[half] = (vfloat)scales[half % halves][g];
            s.offset[half] = has_minimums(c) ? (vfloat)offsets[half % halves][g]
                                             : s.scale[half] * (float)code_zero(c);
        }
        put_group(own, s, panel, place + g, output, c);
    }
}

INLINE void unpack_integer_rows(const struct row_list *list, int first, struct panel *panel,
                                struct coding c)
{
    int end = MIN(first + PANEL_GROUPS, list->width / GROUP_WEIGHTS);
    for (int output = 0; output < PANEL_ROWS; output += LANES)
        for (int group = first; group < end; group += LANES)
            unpack_square(list, output, group, group - first, panel, c);
}

INLINE void unpack_half_rows(const struct row_list *list, int first, struct panel *panel)
{
    int start = first * GROUP_WEIGHTS, count = MIN(PANEL_WIDTH, list->width - start);
    for (int output = 0; output < PANEL_ROWS; output += LANES) {
        for (int at = 0; at < count; at += LANES) {
            vword square[LANES];
            for (int i = 0; i < LANES; i++)
                square[i] = (vword)load_halves(list->rows[output + i] + (start + at) * 2);
            transpose_in_memory(square);
            for (int i = 0; i < LANES; i++)
                store_words(&panel->floats[at + i][output], square[i]);
        }
    }
}

/* Turns four rows' vectors of groups into quad `place` of 32 vectors of outputs. */
INLINE void unpack_four(const uint8_t *const *rows, size_t groups, size_t group,
                        const struct scales *scales, const float *factors, vfloat factor, int place,
                        struct panel *panels, struct coding c)
{
    vword lines[4][QUADS];
    struct regrid regrids[4][2];
    for (int i = 0; i < 4; i++) {
        load_lines(rows[i], groups, group, c, lines[i]);
        regrids[i][0] = make_regrid(&scales[i], 0, factor * factors[i], c.bits);
        regrids[i][1] = !has_halves(c) ? regrids[i][0]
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
            store_words(&panels[output / PANEL_ROWS]
                             .quads[place / QUADS][place % QUADS][output % PANEL_ROWS],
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
            store_floats(&panels[output / PANEL_ROWS].scales[place][output % PANEL_ROWS], scale);
    }
}

INLINE void unpack_half_columns(const struct row_list *list, const float *factors, int place,
                                struct panel *panels)
{
    for (int i = 0; i < GROUP_WEIGHTS; i++) {
        int input = place * GROUP_WEIGHTS + i;
        for (int at = 0; at < list->width; at += LANES)
            store_floats(&panels[at / PANEL_ROWS].floats[input][at % PANEL_ROWS],
                         load_halves(list->rows[i] + at * 2) * factors[i]);
    }
}

KERNEL void unpack_rows(const struct row_list *list, int first_group, struct panel *panel)
{
#define ROWS_CASE(type, name, ...)                                                                 \
    case type:                                                                                     \
        unpack_integer_rows(list, first_group, panel, CODING(__VA_ARGS__));                        \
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
#define COLUMNS_CASE(type, name, ...)                                                              \
    case type:                                                                                     \
        unpack_integer_columns(list, factors, group, panels, CODING(__VA_ARGS__));                 \
        break;
    switch (list->type) {
        ROUNDED_WEIGHT_TYPES(COLUMNS_CASE)
    default:
        unpack_half_columns(list, factors, group, panels);
    }
}
