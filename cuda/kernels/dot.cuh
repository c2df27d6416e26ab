/* Rows times one token. A team of lanes shares a row, and each lane takes four groups at a time
 * with 16-byte loads. A lane asks for 80 to 128 bytes before it uses any, which keeps
 * 40 KB or more in flight on each multiprocessor: enough to cover the latency of any card's memory.
 */
#pragma once

#include "cuda/kernels/add_norm.cuh"
#include "cuda/kernels/rows.cuh"

/* Four groups of a row. */
struct quartet {
    struct words lines[8];
    struct stored_scales scales;
    int index;
};

DEVICE void quartet_load(struct quartet *q, const uint8_t *row, int groups, int bits, int scaling,
                         int index)
{
    UNROLLED
    for (int line = 0; line < 8; line++)
        if (line < bits)
            q->lines[line] = load_words_once(row + 4 * (line * groups + 4 * index));
    q->scales = scales_load(row, groups, bits, scaling, index);
    q->index = index;
}

/* One group's dot product, from those of its halves' unsigned codes. */
DEVICE float group_dot(int first, int second, uint32_t sums, struct scales s, int bits, int scaling)
{
    int zero = bits == 8 ? 0 : code_zero(bits, scaling);
    int first_sum = input_first_sum(sums), second_sum = input_second_sum(sums);
    first -= zero * first_sum;
    second -= zero * second_sum;
    if (scaling == SCALING_SPLIT)
        return s.first * (float)first + s.second * (float)second;
    float dot = s.first * (float)(first + second);
    return scaling == SCALING_OFFSET ? dot - s.minimum * (float)(first_sum + second_sum) : dot;
}

DEVICE float quartet_dot(const struct quartet *q, const struct input *input, int groups, int bits,
                         int scaling)
{
    int halves[2][4] = {{0, 0, 0, 0}, {0, 0, 0, 0}};
    UNROLLED
    for (int k = 0; k < 8; k++) {
        if (k == 4)
            loads_issue(); /* all of the input at once would crowd the registers */
        struct words x = load_words_fixed(input->codes + k * groups + 4 * q->index);
        UNROLLED
        for (int i = 0; i < 4; i++) {
            uint32_t codes = quad_codes(bits, k, q->lines[low_line(bits, k)].at[i],
                                        q->lines[high_line(bits, k)].at[i]);
            /* Only 8-bit codes would not fit a signed byte, so they lose their zero here. */
            codes ^= bits == 8 ? 0x80808080U : 0;
            halves[k / 4][i] = dot_bytes(codes, x.at[i], halves[k / 4][i]);
        }
    }
    struct floats scales = load_floats_fixed(input->scales + 4 * q->index);
    struct words sums = load_words_fixed(input->sums + 4 * q->index);
    float dot = 0;
    UNROLLED
    for (int i = 0; i < 4; i++)
        dot += scales.at[i] * group_dot(halves[0][i], halves[1][i], sums.at[i],
                                        scales_decode(q->scales, scaling, i), bits, scaling);
    return dot;
}

DEVICE float integer_dot(const uint8_t *row, const struct input *input, int lane, int lanes,
                         int bits, int scaling)
{
    int groups = padded_groups(input->width), quartets = groups / 4;
    float dot = 0;
    struct quartet one, other;
    for (; bits == 4 && lane + lanes < quartets; lane += 2 * lanes) {
        quartet_load(&one, row, groups, bits, scaling, lane);
        quartet_load(&other, row, groups, bits, scaling, lane + lanes);
        loads_issue();
        dot += quartet_dot(&one, input, groups, bits, scaling);
        loads_issue();
        dot += quartet_dot(&other, input, groups, bits, scaling);
    }
    for (; lane < quartets; lane += lanes) {
        quartet_load(&one, row, groups, bits, scaling, lane);
        loads_issue();
        dot += quartet_dot(&one, input, groups, bits, scaling);
    }
    return dot;
}

/* Eight weights times eight values. */
DEVICE float piece_dot(struct words halves, const float *values)
{
    float dot = 0;
    UNROLLED
    for (int part = 0; part < 2; part++) {
        struct floats w = floats_from_halves(halves.at[2 * part], halves.at[2 * part + 1]);
        struct floats x = load_floats_fixed(values + 4 * part);
        UNROLLED
        for (int i = 0; i < 4; i++)
            dot += w.at[i] * x.at[i];
    }
    return dot;
}

DEVICE float half_dot(const uint8_t *row, const struct input *input, int lane, int lanes)
{
    int pieces = input->width / 8;
    float dot = 0;
    for (; lane + 7 * lanes < pieces; lane += 8 * lanes) {
        struct words halves[8];
        UNROLLED
        for (int i = 0; i < 8; i++)
            halves[i] = load_words_once(row + 16 * (lane + i * lanes));
        loads_issue();
        UNROLLED
        for (int i = 0; i < 8; i++) {
            dot += piece_dot(halves[i], input->values + 8 * (lane + i * lanes));
            if (i == 3)
                loads_issue();
        }
    }
    for (; lane < pieces; lane += lanes)
        dot += piece_dot(load_words_once(row + 16 * lane), input->values + 8 * lane);
    return dot;
}

/* Enough lanes to a row that each has two quartets, and never fewer than read a cache line. */
DEVICE int team_lanes(int width)
{
    return width >= 8192 ? 32 : width >= 4096 ? 16 : 8;
}

/* The row times the input, plus its bias. Every lane of the warp calls; a team with no work
 * passes a negative row. */
DEVICE float team_dot(const struct rows *rows, int row, const struct input *input, int lanes)
{
    int lane = thread_number() & (lanes - 1);
    float dot = 0;
    if (row >= 0) {
        const uint8_t *start = row_start(rows, row);
        struct input x = *input;
        x.width = tied_to(x.width, row);
        int first = tied_to(lane, row), step = tied_to(lanes, row);
        float bias = rows->bias && lane == 0 ? rows->bias[row] : 0;
#define TYPED(bits, scaling) dot = integer_dot(start, &x, first, step, bits, scaling)
        switch (rows->type) {
            FOR_INTEGER_TYPE
        default:
            dot = half_dot(start, &x, first, step);
        }
#undef TYPED
        dot += bias;
    }
    return team_sum(dot, lanes);
}

/* Grid: any. Consecutive rows go to different blocks, so that the last few use the whole card. */
KERNEL(dot, WIDE_BLOCK)
{
    stopwatch_touch(a.stopwatch);
    int lanes = team_lanes(a.input.width), warp_teams = WARP / lanes;
    int second = a.products[0].rows.count, third = second + a.products[1].rows.count;
    int end = third + a.products[2].rows.count;
    int first = (warp_number() * (int)gridDim.x + (int)blockIdx.x) * warp_teams;
    for (; first < end; first += (int)gridDim.x * (WIDE_BLOCK / lanes)) {
        int index = first + lane_number() / lanes;
        int which = index < second ? 0 : index < third ? 1 : 2;
        int row = index >= end ? -1 : index - (which == 0 ? 0 : which == 1 ? second : third);
        const struct product product = a.products[which];
        float value = team_dot(&product.rows, row, &a.input, lanes);
        if (row >= 0 && (lane_number() & (lanes - 1)) == 0)
            product.out[row] = a.rectified ? fmaxf(value, 0) : value;
    }
    if (a.arrivals && block_is_last(a.arrivals))
        add_norm_token(&a.then, 0);
    stopwatch_touch(a.stopwatch);
}
