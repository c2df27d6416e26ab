/* Template: a panel times many tokens, in tiles of two vectors of outputs that stay in registers.
 * A token's quad is spread over the lanes, so tokens need neither padding nor an order. */
#pragma once

#include "engine/cpu/kernels/fetch.h"
#include "engine/cpu/kernels/panels.h"

enum { TILE_VECTORS = 2, TILE_OUTPUTS = TILE_VECTORS * LANES, FLOAT_BITS = 32 };

/* Always constant. */
struct tiling {
    struct coding coding;
    int tokens;
};

typedef vfloat tile_sums[TILE_TOKENS][TILE_VECTORS];

INLINE vword spread_word(const uint8_t *from)
{
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return word + (vword){0};
}

/* `at` is where the group's lane starts in each input. */
INLINE void multiply_group(const struct panel *panel, int output, int group,
                           const uint8_t *const *inputs, size_t at, tile_sums sums, struct tiling t)
{
    vword running[TILE_TOKENS][TILE_VECTORS] = {{{0}}};
    unrolled_for (int quad = 0; quad < QUADS; quad++) {
        unrolled_for (int i = 0; i < t.tokens; i++) {
            vword bytes = spread_word(inputs[i] + at + quad * VECTOR_BYTES);
            unrolled_for (int v = 0; v < TILE_VECTORS; v++) {
                vword codes = load_words(&panel->quads[group][quad][output + v * LANES]);
                running[i][v] = products(running[i][v], codes, bytes, t.coding.bits);
            }
        }
    }
    unrolled_for (int i = 0; i < t.tokens; i++) {
        const uint8_t *x = inputs[i] + at;
        vfloat scale = (vfloat)spread_word(x + offsetof(struct rounded, scale));
        vfloat sum = (vfloat)spread_word(x + offsetof(struct rounded, sum));
        vword total = spread_word(x + offsetof(struct rounded, total));
        unrolled_for (int v = 0; v < TILE_VECTORS; v++) {
            int o = output + v * LANES;
            sums[i][v] = fused(centred_total(running[i][v], total, t.coding) * scale,
                               load_floats(&panel->scales[group][o]), sums[i][v]);
            if (t.coding.scaling == SCALING_OFFSET)
                sums[i][v] = fused(sum, load_floats(&panel->offsets[group][o]), sums[i][v]);
        }
    }
}

INLINE void multiply_floats(const struct panel *panel, int output, int group,
                            const uint8_t *const *inputs, size_t at, tile_sums sums,
                            struct tiling t)
{
    for (int input = 0; input < GROUP_WEIGHTS; input++) {
        const float *weights = &panel->floats[group * GROUP_WEIGHTS + input][output];
        unrolled_for (int i = 0; i < t.tokens; i++) {
            vfloat x = (vfloat)spread_word(inputs[i] + at + input * sizeof(float));
            unrolled_for (int v = 0; v < TILE_VECTORS; v++) {
                sums[i][v] = fused(x, load_floats(weights + v * LANES), sums[i][v]);
            }
        }
    }
}

KERNEL __attribute__((noinline)) void put_ragged(const struct panel_product *p, float *out,
                                                 vfloat sum, int count)
{
    for (int lane = 0; lane < count; lane++)
        out[lane] = sum[lane] + (p->overwrites ? 0 : out[lane]);
}

/* The tile of outputs from `output`, for the tokens from `first`. */
INLINE void multiply_tile(const struct panel_product *p, int output, int first, struct fetch *fetch,
                          struct tiling t)
{
    const uint8_t *inputs[TILE_TOKENS];
    unrolled_for (int i = 0; i < t.tokens; i++) {
        inputs[i] = p->inputs[first + i];
    }
    tile_sums sums = {{{0}}};
    for (int group = 0; group < p->groups; group++) {
        size_t whole = (size_t)p->first_group + (size_t)group;
        fetch_some(fetch, 1);
        if (t.coding.bits == FLOAT_BITS)
            multiply_floats(p->panel, output, group, inputs, whole * GROUP_WEIGHTS * sizeof(float),
                            sums, t);
        else
            multiply_group(p->panel, output, group, inputs,
                           whole / LANES * sizeof(struct rounded) + whole % LANES * 4, sums, t);
    }
    unrolled_for (int i = 0; i < t.tokens; i++) {
        unrolled_for (int v = 0; v < TILE_VECTORS; v++) {
            int o = output + v * LANES;
            float *out = p->outs[first + i] + p->first_output + o;
            if (p->outputs - o < LANES)
                put_ragged(p, out, sums[i][v], p->outputs - o);
            else
                store_floats(out, p->overwrites ? sums[i][v] : sums[i][v] + load_floats(out));
        }
    }
}

INLINE void multiply_all(const struct panel_product *p, struct coding c)
{
    size_t tiles = divide_up((size_t)p->tokens, TILE_TOKENS) * (PANEL_ROWS / TILE_OUTPUTS);
    struct fetch fetch = {p->ahead, MIN(p->ahead_bytes / (tiles * p->groups) + 1, LINE_BYTES)};
    for (int first = 0; first < p->tokens;) {
        int left = p->tokens - first, tokens = left >= TILE_TOKENS ? TILE_TOKENS : MIN(left, 2);
        for (int output = 0; output < p->outputs; output += TILE_OUTPUTS) {
            if (tokens == TILE_TOKENS)
                multiply_tile(p, output, first, &fetch, (struct tiling){c, TILE_TOKENS});
            else if (tokens == 2)
                multiply_tile(p, output, first, &fetch, (struct tiling){c, 2});
            else
                multiply_tile(p, output, first, &fetch, (struct tiling){c, 1});
        }
        first += tokens;
    }
}

KERNEL void multiply(const struct panel_product *p)
{
    struct coding c = panel_coding(weight_formats[p->type], p->from_columns);
    if (p->type == WEIGHT_F16)
        multiply_all(p, panel_of(FLOAT_BITS, SCALING_PLAIN));
    else if (c.scaling == SCALING_OFFSET && c.bits == 4)
        multiply_all(p, panel_of(4, SCALING_OFFSET));
    else if (c.scaling == SCALING_OFFSET)
        multiply_all(p, panel_of(5, SCALING_OFFSET));
    else if (c.bits == 4)
        multiply_all(p, panel_of(4, SCALING_PLAIN));
    else if (c.bits == 5)
        multiply_all(p, panel_of(5, SCALING_PLAIN));
    else if (c.bits == 6)
        multiply_all(p, panel_of(6, SCALING_PLAIN));
    else
        multiply_all(p, panel_of(8, SCALING_PLAIN));
}
