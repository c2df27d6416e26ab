/* Template: a panel times many tokens, in tiles of four outputs that stay in registers. */
#pragma once

#include "engine/cpu/kernels/panels.h"

enum { TILE_ROWS = 4, FLOAT_BITS = 32 };

/* Always constant. */
struct tiling {
    int bits, vectors;
    bool from_columns;
};

INLINE void multiply_group(const struct product *p, int output, int group, const uint8_t *input,
                           vfloat sums[TILE_ROWS][TILE_VECTORS], struct tiling t)
{
    const struct rounded *x[TILE_VECTORS];
    unrolled_for (int v = 0; v < t.vectors; v++) {
        x[v] = (const struct rounded *)(input + v * p->input_stride) + group;
    }
    int per_output = t.from_columns ? 1 : PANEL_GROUPS, per_group = t.from_columns ? PANEL_ROWS : 1;
    int per_quad = per_output * per_group;
    const uint32_t *quads =
        p->panel->quads +
        (t.from_columns ? group * QUADS * per_group + output : output * QUADS * per_output + group);
    vword running[TILE_ROWS][TILE_VECTORS] = {{{0}}};
    unrolled_for (int quad = 0; quad < QUADS; quad++) {
        unrolled_for (int r = 0; r < TILE_ROWS; r++) {
            uint32_t word = quads[quad * per_quad + (t.from_columns ? r : r * QUADS * per_output)];
            unrolled_for (int v = 0; v < t.vectors; v++) {
                running[r][v] =
                    products(running[r][v], word + (vword){0}, x[v]->quads[quad], t.bits);
            }
        }
    }
    unrolled_for (int r = 0; r < TILE_ROWS; r++) {
        int at = (output + r) * per_output + group * per_group;
        unrolled_for (int v = 0; v < t.vectors; v++) {
            vfloat whole = to_floats(products_total(running[r][v], t.bits)) * x[v]->scale;
            sums[r][v] = fused(whole, splat(p->panel->scales[at]), sums[r][v]);
            if (!code_bias(t.bits))
                sums[r][v] = fused(x[v]->sum, splat(p->panel->offsets[at]), sums[r][v]);
        }
    }
}

INLINE void multiply_floats(const struct product *p, int output, const uint8_t *input,
                            vfloat sums[TILE_ROWS][TILE_VECTORS], struct tiling t)
{
    int per_output = t.from_columns ? 1 : PANEL_WIDTH, per_input = t.from_columns ? PANEL_ROWS : 1;
    const float *weights = p->panel->floats + output * per_output;
    for (int at = 0; at < p->groups * GROUP_WEIGHTS; at++, weights += per_input) {
        unrolled_for (int r = 0; r < TILE_ROWS; r++) {
            unrolled_for (int v = 0; v < t.vectors; v++) {
                vfloat x = ((const vfloat *)(input + v * p->input_stride))[at];
                sums[r][v] = fused(x, splat(weights[r * per_output]), sums[r][v]);
            }
        }
    }
}

/* All the panel's outputs, for the tokens from vector `first`. */
INLINE void multiply_tokens(const struct product *p, int first, struct tiling t)
{
    const uint8_t *input = p->input + first * p->input_stride;
    for (int output = 0; output < PANEL_ROWS; output += TILE_ROWS) {
        if (!(p->live_outputs >> output & ((1U << TILE_ROWS) - 1)))
            continue;
        vfloat sums[TILE_ROWS][TILE_VECTORS] = {{{0}}};
        if (t.bits == FLOAT_BITS)
            multiply_floats(p, output, input, sums, t);
        else
            for (int group = 0; group < p->groups; group++)
                multiply_group(p, output, group, input, sums, t);
        unrolled_for (int r = 0; r < TILE_ROWS; r++) {
            unrolled_for (int v = 0; v < t.vectors; v++) {
                float *out = p->out + ((output + r) * p->token_vectors + first + v) * LANES;
                store_floats(out, load_floats(out) + sums[r][v]);
            }
        }
    }
}

INLINE void multiply_all(const struct product *p, int bits, bool from_columns)
{
    int first = 0;
    for (; first + TILE_VECTORS <= p->token_vectors; first += TILE_VECTORS)
        multiply_tokens(p, first, (struct tiling){bits, TILE_VECTORS, from_columns});
    for (; first < p->token_vectors; first++)
        multiply_tokens(p, first, (struct tiling){bits, 1, from_columns});
}

KERNEL void multiply(const struct product *p)
{
    const struct weight_format *f = &weight_formats[p->type];
    int bits = panel_bits((struct coding){f->bits, f->scaling}, false);
    if (p->type == WEIGHT_F16 && p->from_columns)
        multiply_all(p, FLOAT_BITS, true);
    else if (p->type == WEIGHT_F16)
        multiply_all(p, FLOAT_BITS, false);
    else if (p->from_columns)
        multiply_all(p, 8, true);
    else if (bits == 8)
        multiply_all(p, 8, false);
    else if (bits == 4)
        multiply_all(p, 4, false);
    else
        multiply_all(p, 6, false);
}
