/* Matrix products for batches. A block makes a tile of 64 outputs for 64 tokens, and a thread 16
 * results, from panels that the block has unpacked into shared memory. */
#pragma once

#include "cuda/kernels/add_norm.cuh"
#include "cuda/kernels/rows.cuh"
#include "cuda/kernels/tasks.cuh"

struct float_panels {
    float weights[GROUP_WEIGHTS][TILE], inputs[GROUP_WEIGHTS][TILE];
};

/* One group of each row, or token: signed codes, and what turns their products into numbers. */
struct byte_panel {
    uint32_t codes[8][TILE + 8];     /* the 8 put a fragment's four quads on different banks */
    float first[TILE], second[TILE]; /* an input has only the first scale */
    float offset[TILE];              /* a row's minimum, or the sum of a token's values */
    float first_offset[TILE];        /* what the first half's minimum has more, or its sum */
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

/* The same for result `i` of the 16 on tensor cores. A warp has 16 outputs, and every other eight
 * of the tokens, so that a short task still keeps all warps busy. */
DEVICE int fragment_output(int i)
{
    return warp_number() % 4 * 16 + lane_number() / 4 + i / 2 % 2 * 8;
}

DEVICE int fragment_start(int i)
{
    return (i / 4 * 2 + warp_number() / 4) * 8;
}

DEVICE int fragment_token(int i)
{
    return fragment_start(i) + lane_number() % 4 * 2 + i % 2;
}

/* What a block multiplies. Tiles hang over the ends; what they compute there, from the last row or
 * member again, is not kept. */
struct tile {
    struct rows rows;
    const struct products *products;
    int index, members; /* of its task */
};

DEVICE int tile_row(const struct tile *t, int slot)
{
    return smaller((int)blockIdx.x * TILE + slot, t->rows.count - 1);
}

DEVICE struct input tile_input(const struct tile *t, int slot)
{
    const struct products *p = t->products;
    int pair =
        task_pair(&p->tasks, t->index, smaller((int)blockIdx.y * TILE + slot, t->members - 1));
    return input_from(p->input, p->reads_pairs ? pair : pair / p->tasks.per_token);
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

DEVICE void half_tile(struct floats *sums, struct float_panels *p, const struct tile *t)
{
    int slot = thread_number() % TILE, k = thread_number() / TILE * 8;
    const uint8_t *row = row_start(&t->rows, tile_row(t, slot));
    const float *values = tile_input(t, slot).values;
    bool busy = has_tokens(t->members);
    for (int column = k; column < t->rows.width; column += GROUP_WEIGHTS) {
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

DEVICE void group_unpack(struct byte_panel *p, int slot, const uint8_t *row, int groups, int group,
                         struct coding c)
{
    uint32_t lines[8];
    UNROLLED
    for (int line = 0; line < 8; line++)
        if (line < c.lines)
            lines[line] = load_32(row + 4 * (line * groups + group));
    struct quartet_scales quartet = scales_load(row, groups, group / 4, c);
    struct stored_scales s = scales_pick(&quartet, group % 4, lines[c.lines - 1], c);
    look_up_lines(lines, s.runs, c);
    /* Adding 128 - zero to each byte cannot carry, and flipping its top bit takes 128 away. */
    uint32_t shift = (uint32_t)(128 - bytes_zero(c)) * 0x01010101U;
    UNROLLED
    for (int k = 0; k < 8; k++) {
        uint32_t bytes = quad_bytes(lines, k, c);
        p->codes[k][slot] = bytes_zero(c) ? (bytes + shift) ^ 0x80808080U : bytes;
    }
    p->first[slot] = half_scale(&s, 0, c);
    p->second[slot] = half_scale(&s, 1, c);
    p->offset[slot] = has_minimums(c) ? half_minimum(&s, 1, c) : 0;
    if (c.scaling == SCALING_SPLIT_OFFSET)
        p->first_offset[slot] = half_minimum(&s, 0, c) - half_minimum(&s, 1, c);
}

DEVICE void weight_panel_fill(struct byte_panel *p, int slot, const struct rows *rows, int row,
                              int group)
{
    const uint8_t *start = row_start(rows, row);
    int groups = tied_to(padded_groups(rows->width), group);
#define TYPED(c) group_unpack(p, slot, start, groups, group, c)
    switch (rows->type) {
        INTEGER_WEIGHT_TYPES(TYPE_CASE)
    }
#undef TYPED
}

DEVICE void input_panel_fill(struct byte_panel *p, int slot, const struct input *input, int group)
{
    int groups = padded_groups(input->width);
    UNROLLED
    for (int k = 0; k < 8; k++)
        p->codes[k][slot] = input->codes[k * groups + group];
    uint32_t sums = input->sums[group];
    float scale = input->scales[group];
    p->first[slot] = scale;
    p->offset[slot] = scale * (float)(input_first_sum(sums) + input_second_sum(sums));
    p->first_offset[slot] = scale * (float)input_first_sum(sums);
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
                                const struct byte_panel *inputs, struct coding c)
{
    if (has_halves(c)) {
        quads_multiply(sums, weights, inputs, 0, 4);
        quads_multiply(sums, weights, inputs, 4, 8);
    } else {
        quads_multiply(sums, weights, inputs, 0, 8);
    }
    if (has_minimums(c)) {
        struct floats minimums = load_floats(weights->offset + tile_output());
        struct floats totals = load_floats(inputs->offset + tile_token());
        UNROLLED
        for (int t = 0; t < 4; t++)
            sums[t] = floats_add(sums[t], -totals.at[t], minimums);
    }
}

/* The same on tensor cores, whose 16 bytes at a time are half a group. */
DEVICE void fragments_multiply(struct floats *sums, const struct byte_panel *weights,
                               const struct byte_panel *inputs, int members, bool is_split)
{
    int quad = lane_number() % 4;
    UNROLLED
    for (int n = 0; n < 4; n++) {
        if ((int)blockIdx.y * TILE + fragment_start(4 * n) >= members)
            break;
        int dots[2][4] = {{0x4b400000, 0x4b400000, 0x4b400000, 0x4b400000},
                          {0x4b400000, 0x4b400000, 0x4b400000, 0x4b400000}};
        UNROLLED
        for (int half = 0; half < 2; half++) {
            const uint32_t *rows = weights->codes[4 * half + quad];
            warp_multiply_bytes(
                dots[is_split ? half : 0], rows[fragment_output(0)], rows[fragment_output(2)],
                inputs->codes[4 * half + quad][fragment_start(4 * n) + lane_number() / 4]);
        }
        UNROLLED
        for (int i = 0; i < 4; i++) {
            int row = fragment_output(i), token = fragment_token(4 * n + i);
            float dot = (as_float((uint32_t)dots[0][i]) - 0x1.8p23F) * weights->first[row];
            if (is_split)
                dot += (as_float((uint32_t)dots[1][i]) - 0x1.8p23F) * weights->second[row];
            sums[n].at[i] += dot * inputs->first[token];
            sums[n].at[i] -= weights->offset[row] * inputs->offset[token];
        }
    }
}

DEVICE void first_offsets_take(struct floats *sums, const struct byte_panel *weights,
                               const struct byte_panel *inputs, bool in_fragments)
{
    UNROLLED
    for (int i = 0; i < 16; i++)
        sums[i / 4].at[i % 4] -=
            weights->first_offset[in_fragments ? fragment_output(i) : tile_output() + i % 4] *
            inputs->first_offset[in_fragments ? fragment_token(i) : tile_token() + i / 4];
}

DEVICE void integer_tile(struct floats *sums, struct byte_panels *p, const struct tile *t,
                         bool on_tensor_cores)
{
    int slot = thread_number() / 4, panel = thread_number() % 4, row = tile_row(t, slot);
    struct input input = tile_input(t, slot);
    const struct coding c = {NULL, 8, t->rows.scaling, CODES_PLAIN, 8, 0}; /* of the panels */
    bool busy = has_tokens(t->members);
    for (int group = 0; group < padded_groups(t->rows.width); group += 4) {
        weight_panel_fill(&p->weights[panel], slot, &t->rows, row, group + panel);
        input_panel_fill(&p->inputs[panel], slot, &input, group + panel);
        block_sync();
        ROLLED
        for (int i = 0; i < 4; i++) {
            if (on_tensor_cores && has_halves(c))
                fragments_multiply(sums, &p->weights[i], &p->inputs[i], t->members, true);
            else if (on_tensor_cores)
                fragments_multiply(sums, &p->weights[i], &p->inputs[i], t->members, false);
            else if (busy)
                byte_panel_multiply(sums, &p->weights[i], &p->inputs[i], c);
            if (c.scaling == SCALING_SPLIT_OFFSET)
                first_offsets_take(sums, &p->weights[i], &p->inputs[i], on_tensor_cores);
        }
        block_sync();
    }
}

/* Rows times tokens. Grid: tiles of rows, tiles of members, and each product of each task; or, if
 * it adds the tasks together, only 1. */
KERNEL(multiply, BLOCK)
{
    SHARED union panels panels;
    const struct products *p = &a.products;
    const struct product product = a.products.list[blockIdx.z % p->count];
    int first = (int)blockIdx.z / p->count;
    struct tile t = {product.rows, p, first, task_find(&p->tasks, first).count};
    if ((int)blockIdx.x * TILE >= product.rows.count)
        return;
    stopwatch_touch(p->stopwatch);
    struct floats sums[4] = {floats_zero(), floats_zero(), floats_zero(), floats_zero()};
    for (; t.index < (a.adds ? p->tasks.count : first + 1); t.index++) {
        t.rows.data = product.rows.data + task_find(&p->tasks, t.index).slot * p->tasks.slot_bytes;
        if (product.rows.type == WEIGHT_F16)
            half_tile(sums, &panels.floats, &t);
        else
            integer_tile(sums, &panels.bytes, &t, a.on_tensor_cores);
    }

    bool in_fragments = a.on_tensor_cores && product.rows.type != WEIGHT_F16;
    UNROLLED
    for (int i = 0; i < 16; i++) {
        int row =
            (int)blockIdx.x * TILE + (in_fragments ? fragment_output(i) : tile_output() + i % 4);
        int member =
            (int)blockIdx.y * TILE + (in_fragments ? fragment_token(i) : tile_token() + i / 4);
        float value = sums[i / 4].at[i % 4];
        if (row >= product.rows.count || member >= t.members)
            continue;
        if (a.adds)
            product.out[(size_t)member * product.stride + row] += value;
        else
            product_store(&product, task_pair(&p->tasks, first, member), row, value, p->rectified);
    }
    stopwatch_touch(p->stopwatch);
}

/* Adds records' down rows, each scaled by its neuron's value, to every token's sum. Grid: tiles of
 * columns, tiles of tokens. */
KERNEL(accumulate, BLOCK)
{
    SHARED struct float_panels panels;
    int width = a.rows.width, column = (int)blockIdx.x * TILE + tile_output();
    int slot = thread_number() % TILE, token = smaller((int)blockIdx.y * TILE + slot, a.tokens - 1);
    const float *values = a.values + (size_t)token * a.rows.count;
    struct floats sums[4] = {floats_zero(), floats_zero(), floats_zero(), floats_zero()};
    for (int first = 0; first < a.rows.count; first += GROUP_WEIGHTS) {
        UNROLLED
        for (int half = 0; half < 2; half++) {
            int k = thread_number() / 16 + 16 * half, quad = thread_number() / TILE * 2 + half;
            store_floats(&panels.weights[k][tile_output()],
                         column < width ? weights_decode(&a.rows, first + k, column)
                                        : floats_zero());
            struct floats x = load_floats_fixed(values + first + 4 * quad);
            UNROLLED
            for (int i = 0; i < 4; i++)
                panels.inputs[4 * quad + i][slot] = x.at[i];
        }
        float_panels_multiply(sums, &panels, has_tokens(a.tokens));
    }
    UNROLLED
    for (int t = 0; t < 4; t++) {
        int index = (int)blockIdx.y * TILE + tile_token() + t;
        if (column < width && index < a.tokens) {
            float *sum = a.sums + (size_t)index * width + column;
            store_floats(sum, floats_add(load_floats(sum), 1, sums[t]));
        }
    }
    stopwatch_touch(a.stopwatch);
}
