/* Matrix products for batches. A block makes a tile of 64 outputs for 64 tokens, and a thread four
 * of each, from panels that the block has unpacked into shared memory. */
#pragma once

#include "cuda/kernels/add_norm.cuh"
#include "cuda/kernels/rows.cuh"

struct float_panels {
    float weights[GROUP_WEIGHTS][TILE], inputs[GROUP_WEIGHTS][TILE];
};

/* One group of each row, or token: signed codes, and what turns their products into numbers. */
struct byte_panel {
    uint32_t codes[8][TILE];
    float first[TILE], second[TILE]; /* an input has only the first scale */
    float offset[TILE];              /* a row's minimum, or the sum of a token's values */
    float apart[8];                  /* puts neighbouring panels on different banks */
};

struct byte_panels {
    struct byte_panel weights[4], inputs[4];
};

union panels {
    struct float_panels floats;
    struct byte_panels bytes;
};

/* The first of this thread's four outputs within the tile, and of its four tokens. */
DEVICE int tile_output(void)
{
    return thread_number() % 16 * 4;
}

DEVICE int tile_token(void)
{
    return thread_number() / 16 * 4;
}

DEVICE int members_count(const struct members *m)
{
    return m->list ? *m->count : m->tokens;
}

/* Tiles hang over the end; what they compute there, from the last member again, is not kept. */
DEVICE int member_token(const struct members *m, int index)
{
    index = smaller(index, members_count(m) - 1);
    return m->list ? m->list[index] : index;
}

/* In a short batch most warps have no token, and only help to fill the panels. */
DEVICE bool has_tokens(int members)
{
    return (int)blockIdx.y * TILE + tile_token() < members;
}

/* sums[token].at[output] */
DEVICE void float_panels_multiply(struct floats *sums, const struct float_panels *p, bool busy)
{
    block_sync();
    UNROLLED_BY_4
    for (int k = 0; busy && k < GROUP_WEIGHTS; k++) {
        struct floats w = load_floats(&p->weights[k][tile_output()]);
        struct floats x = load_floats(&p->inputs[k][tile_token()]);
        UNROLLED
        for (int t = 0; t < 4; t++)
            sums[t] = floats_add(sums[t], x.at[t], w);
    }
    block_sync();
}

DEVICE void half_tile(struct floats *sums, struct float_panels *p, const struct rows *rows,
                      const struct input *input, const struct members *members)
{
    int slot = thread_number() % TILE, k = thread_number() / TILE * 8;
    const uint8_t *row = row_start(rows, smaller((int)blockIdx.x * TILE + slot, rows->count - 1));
    const float *values =
        input->values + (size_t)member_token(members, (int)blockIdx.y * TILE + slot) * rows->width;
    bool busy = has_tokens(members_count(members));
    for (int column = k; column < rows->width; column += GROUP_WEIGHTS) {
        struct words halves = load_words_fixed(row + 2 * column);
        struct floats x[2] = {load_floats_fixed(values + column),
                              load_floats_fixed(values + column + 4)};
        UNROLLED
        for (int i = 0; i < 8; i++) {
            p->weights[k + i][slot] = from_half(halves.at[i / 2] >> (i % 2 * 16));
            p->inputs[k + i][slot] = x[i / 4].at[i % 4];
        }
        float_panels_multiply(sums, p, busy);
    }
}

DEVICE void weight_panel_fill(struct byte_panel *p, int slot, const struct rows *rows, int row,
                              int group)
{
    const uint8_t *start = row_start(rows, row);
    int groups = padded_groups(rows->width);
    /* Adding 128 - zero to each byte cannot carry, and flipping its top bit takes 128 away. */
    uint32_t shift = (uint32_t)(128 - code_zero(rows->bits, rows->scaling)) * 0x01010101U;
    UNROLLED
    for (int k = 0; k < 8; k++)
        p->codes[k][slot] = (quad_load(start, groups, rows->bits, group, k) + shift) ^ 0x80808080U;
    struct scales s = group_scales(start, groups, rows->bits, rows->scaling, group);
    p->first[slot] = s.first;
    p->second[slot] = s.second;
    p->offset[slot] = s.minimum;
}

DEVICE void input_panel_fill(struct byte_panel *p, int slot, const struct input *input, int token,
                             int group)
{
    int groups = padded_groups(input->width);
    UNROLLED
    for (int k = 0; k < 8; k++)
        p->codes[k][slot] = input->codes[((size_t)token * 8 + k) * groups + group];
    uint32_t sums = input->sums[token * groups + group];
    float scale = input->scales[token * groups + group];
    p->first[slot] = scale;
    p->offset[slot] = scale * (float)(input_first_sum(sums) + input_second_sum(sums));
}

/* Adds the products of some quads. Counting from the bits of 1.5 * 2^23 leaves a float, which is
 * faster than converting. */
DEVICE void quads_multiply(struct floats *sums, const struct byte_panel *weights,
                           const struct byte_panel *inputs, int first, int end)
{
    int dots[16];
    UNROLLED
    for (int i = 0; i < 16; i++)
        dots[i] = 0x4b400000;
    UNROLLED
    for (int k = first; k < end; k++) {
        struct words w = load_words(&weights->codes[k][tile_output()]);
        struct words x = load_words(&inputs->codes[k][tile_token()]);
        UNROLLED
        for (int i = 0; i < 16; i++)
            dots[i] = dot_bytes(w.at[i % 4], x.at[i / 4], dots[i]);
    }
    struct floats w = load_floats((first ? weights->second : weights->first) + tile_output());
    struct floats x = load_floats(inputs->first + tile_token());
    UNROLLED
    for (int i = 0; i < 16; i++)
        sums[i / 4].at[i % 4] +=
            (as_float((uint32_t)dots[i]) - 0x1.8p23F) * w.at[i % 4] * x.at[i / 4];
}

DEVICE void byte_panel_multiply(struct floats *sums, const struct byte_panel *weights,
                                const struct byte_panel *inputs, int scaling)
{
    if (scaling == SCALING_SPLIT) {
        quads_multiply(sums, weights, inputs, 0, 4);
        quads_multiply(sums, weights, inputs, 4, 8);
        return;
    }
    quads_multiply(sums, weights, inputs, 0, 8);
    if (scaling == SCALING_OFFSET) {
        struct floats minimums = load_floats(weights->offset + tile_output());
        struct floats totals = load_floats(inputs->offset + tile_token());
        UNROLLED
        for (int t = 0; t < 4; t++)
            sums[t] = floats_add(sums[t], -totals.at[t], minimums);
    }
}

DEVICE void integer_tile(struct floats *sums, struct byte_panels *p, const struct rows *rows,
                         const struct input *input, const struct members *members)
{
    int slot = thread_number() / 4, panel = thread_number() % 4;
    int row = smaller((int)blockIdx.x * TILE + slot, rows->count - 1);
    int token = member_token(members, (int)blockIdx.y * TILE + slot);
    bool busy = has_tokens(members_count(members));
    for (int group = 0; group < padded_groups(rows->width); group += 4) {
        weight_panel_fill(&p->weights[panel], slot, rows, row, group + panel);
        input_panel_fill(&p->inputs[panel], slot, input, token, group + panel);
        block_sync();
        for (int i = 0; busy && i < 4; i++)
            byte_panel_multiply(sums, &p->weights[i], &p->inputs[i], rows->scaling);
        block_sync();
    }
}

/* Rows times tokens. Grid: tiles of rows, tiles of tokens, products. */
KERNEL(multiply, BLOCK)
{
    SHARED union panels panels;
    const struct product product = a.products[blockIdx.z];
    int members = members_count(&a.members);
    if ((int)blockIdx.x * TILE >= product.rows.count || (int)blockIdx.y * TILE >= members)
        return;
    stopwatch_touch(a.stopwatch);
    struct floats sums[4] = {floats_zero(), floats_zero(), floats_zero(), floats_zero()};
    if (product.rows.type == WEIGHT_F16)
        half_tile(sums, &panels.floats, &product.rows, &a.input, &a.members);
    else
        integer_tile(sums, &panels.bytes, &product.rows, &a.input, &a.members);

    UNROLLED
    for (int i = 0; i < 16; i++) {
        int row = (int)blockIdx.x * TILE + tile_output() + i % 4;
        int member = (int)blockIdx.y * TILE + tile_token() + i / 4;
        if (row >= product.rows.count || member >= members)
            continue;
        float value = sums[i / 4].at[i % 4] + (product.rows.bias ? product.rows.bias[row] : 0);
        product.out[(size_t)row * product.row_stride + (size_t)member * product.token_stride] =
            a.rectified ? fmaxf(value, 0) : value;
    }
    stopwatch_touch(a.stopwatch);
}

/* Adds rows, each scaled by its neuron's value, to every token's sum. Grid: tiles of columns,
 * tiles of tokens. */
KERNEL(accumulate, BLOCK)
{
    SHARED struct float_panels panels;
    int members = members_count(&a.members), width = a.rows.width;
    if ((int)blockIdx.y * TILE >= members)
        return;
    int column = (int)blockIdx.x * TILE + tile_output();
    int member = (int)blockIdx.y * TILE + tile_output();
    struct floats sums[4] = {floats_zero(), floats_zero(), floats_zero(), floats_zero()};
    for (int first = 0; first < a.rows.count; first += GROUP_WEIGHTS) {
        UNROLLED
        for (int half = 0; half < 2; half++) {
            int k = thread_number() / 16 + 16 * half;
            const float *values = a.values + (size_t)(first + k) * a.stride;
            store_floats(&panels.weights[k][tile_output()],
                         column < width ? weights_decode(&a.rows, first + k, column)
                                        : floats_zero());
            store_floats(&panels.inputs[k][tile_output()],
                         member < members ? load_floats_fixed(values + member) : floats_zero());
        }
        float_panels_multiply(sums, &panels, has_tokens(members));
    }
    UNROLLED
    for (int t = 0; t < 4; t++) {
        int index = (int)blockIdx.y * TILE + tile_token() + t;
        if (column < width && index < members) {
            float *sum = a.sums + (size_t)member_token(&a.members, index) * width + column;
            store_floats(sum, floats_add(load_floats(sum), 1, sums[t]));
        }
    }
    stopwatch_touch(a.stopwatch);
}
