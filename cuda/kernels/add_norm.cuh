/* What happens to a token between two matrices: sums, norms, the residual, and rounding to 8 bits.
 * One block does it all in registers. In decoding that is the last block of the kernel before. */
#pragma once

#include "cuda/kernels/together.cuh"

enum { ADD_NORM_ROUNDS = MAX_WIDTH / (4 * WIDE_BLOCK) };

/* Stores four values of an input, and their codes. Eight lanes share a group. All lanes of the
 * warp must call, with zeros beyond the input's width. */
DEVICE void input_store(const struct input *input, int token, int column, struct floats x)
{
    float largest =
        fmaxf(fmaxf(fabsf(x.at[0]), fabsf(x.at[1])), fmaxf(fabsf(x.at[2]), fabsf(x.at[3])));
    largest = team_max(largest, 8);
    float inverse = largest > 1e-30F ? 127 / largest : 0, sum = 0;
    uint32_t codes = 0;
    UNROLLED
    for (int i = 0; i < 4; i++) {
        float code = rintf(x.at[i] * inverse);
        codes |= ((uint32_t)(int)code & 0xffU) << (8 * i);
        sum += code;
    }
    float first = team_sum(sum, 4), second = warp_swap(first, 4);

    int groups = padded_groups(input->width), group = column / GROUP_WEIGHTS, k = column / 4 % 8;
    if (column < input->width)
        store_floats(input->values + (size_t)token * input->width + column, x);
    if (group >= groups)
        return;
    input->codes[((size_t)token * 8 + k) * groups + group] = codes;
    if (k == 0) {
        input->scales[token * groups + group] = largest / 127;
        input->sums[token * groups + group] =
            ((uint32_t)(int)first & 0xffffU) | (uint32_t)(int)second << 16;
    }
}

DEVICE int input_first_sum(uint32_t sums)
{
    return (int16_t)sums;
}

DEVICE int input_second_sum(uint32_t sums)
{
    return (int16_t)(sums >> 16);
}

DEVICE int add_norm_column(int round)
{
    return 4 * (round * WIDE_BLOCK + thread_number());
}

DEVICE void add_norm_add(struct floats *x, float factor, const float *vector, size_t offset,
                         int width)
{
    if (!vector)
        return;
    UNROLLED
    for (int round = 0; round < ADD_NORM_ROUNDS; round++)
        if (add_norm_column(round) < width)
            x[round] = floats_add(x[round], factor,
                                  load_floats_fresh(vector + offset + add_norm_column(round)));
}

DEVICE void add_norm_scale(struct floats *x, float factor)
{
    UNROLLED
    for (int round = 0; round < ADD_NORM_ROUNDS; round++)
        x[round] = floats_add(floats_zero(), factor, x[round]);
}

DEVICE void add_norm_store(const struct floats *x, float *vector, size_t offset, int width)
{
    if (!vector)
        return;
    UNROLLED
    for (int round = 0; round < ADD_NORM_ROUNDS; round++)
        if (add_norm_column(round) < width)
            store_floats(vector + offset + add_norm_column(round), x[round]);
}

/* The mean of the values, or of their squares, after subtracting `centre`. */
DEVICE float add_norm_mean(const struct floats *x, int width, float centre, bool squares)
{
    float sum = 0;
    UNROLLED
    for (int round = 0; round < ADD_NORM_ROUNDS; round++) {
        if (add_norm_column(round) >= width)
            continue;
        UNROLLED
        for (int i = 0; i < 4; i++)
            sum += (x[round].at[i] - centre) * (squares ? x[round].at[i] - centre : 1);
    }
    return block_sum(sum) / (float)width;
}

DEVICE void add_norm_norm(struct floats *x, const struct normalizer *norm, int width)
{
    if (!norm->weight)
        return;
    float mean = norm->centred ? add_norm_mean(x, width, 0, false) : 0;
    float scale = 1 / sqrtf(add_norm_mean(x, width, mean, true) + norm->epsilon);
    UNROLLED
    for (int round = 0; round < ADD_NORM_ROUNDS; round++) {
        if (add_norm_column(round) >= width)
            continue;
        struct floats weight = load_floats_fixed(norm->weight + add_norm_column(round));
        UNROLLED
        for (int i = 0; i < 4; i++)
            x[round].at[i] = (x[round].at[i] - mean) * scale * weight.at[i];
    }
    add_norm_add(x, 1, norm->bias, 0, width);
}

DEVICE void add_norm_clear(struct floats *x)
{
    UNROLLED
    for (int round = 0; round < ADD_NORM_ROUNDS; round++)
        x[round] = floats_zero();
}

/* Goes on from what `x` has. */
DEVICE void add_norm_finish(struct floats *x, const struct add_norm *s, int token)
{
    size_t offset = (size_t)token * s->width;
    add_norm_add(x, 1, s->result, offset, s->width);
    add_norm_add(x, 1, s->partial, offset, s->width);
    add_norm_add(x, 1, s->bias, 0, s->width);
    add_norm_norm(x, &s->own_norm, s->width);
    if (s->gate)
        add_norm_scale(x, sigmoid(s->gate[token]));
    add_norm_add(x, 1, s->other, offset, s->width);
    add_norm_norm(x, &s->post_norm, s->width);
    add_norm_store(x, s->added, offset, s->width);
    if (s->residual) {
        add_norm_scale(x, s->branch_scale);
        add_norm_add(x, 1, s->residual, offset, s->width);
        add_norm_scale(x, s->output_scale);
        add_norm_store(x, s->residual, offset, s->width);
    }
    if (!s->input.values)
        return;
    add_norm_norm(x, &s->norm, s->width);
    UNROLLED
    for (int round = 0; round < ADD_NORM_ROUNDS; round++)
        if (add_norm_column(round) - 4 * lane_number() < s->width)
            input_store(&s->input, token, add_norm_column(round), x[round]);
}

DEVICE void add_norm_token(const struct add_norm *s, int token)
{
    struct floats x[ADD_NORM_ROUNDS];
    add_norm_clear(x);
    add_norm_finish(x, s, token);
}

/* Grid: tokens. */
KERNEL(add_norm, WIDE_BLOCK)
{
    int token = (int)blockIdx.x, width = a.add_norm.width;
    struct floats x[ADD_NORM_ROUNDS];
    add_norm_clear(x);
    for (int pair = token * a.used; pair < (token + 1) * a.used; pair++) {
        struct route route = a.routes[pair];
        if (route.expert < 0)
            continue;
        add_norm_add(x, route.weight, a.by_pair, (size_t)pair * width, width);
        add_norm_add(x, route.weight, a.expert_biases, (size_t)route.expert * width, width);
    }
    add_norm_finish(x, &a.add_norm, token);
}

/* Sums partial results, always in the same order, then adds and norms. Grid: groups of columns,
 * tokens. */
KERNEL(add, WIDE_BLOCK)
{
    SHARED float parts[WIDE_BLOCK / 8][GROUP_WEIGHTS];
    int phase = thread_number() / 8, quad = thread_number() % 8, token = (int)blockIdx.y;
    size_t width = a.then.width, column = (size_t)blockIdx.x * GROUP_WEIGHTS;
    const float *partials = a.partials + token * width * a.count + column + 4 * quad;
    struct floats sum = floats_zero();
    UNROLLED_BY_4
    for (int i = phase; i < a.count; i += WIDE_BLOCK / 8)
        sum = floats_add(sum, 1, load_floats_fixed(partials + i * width));
    store_floats(parts[phase] + 4 * quad, sum);
    block_sync();
    if (thread_number() < GROUP_WEIGHTS) {
        float total = 0;
        UNROLLED
        for (int i = 0; i < WIDE_BLOCK / 8; i++)
            total += parts[i][thread_number()];
        a.sum[token * width + column + thread_number()] = total;
    }
    if (block_is_last(a.arrivals + token))
        add_norm_token(&a.then, token);
}
