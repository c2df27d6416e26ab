/* Rows times the tokens of a decoding step. A team of lanes shares a row, and each lane takes four
 * groups at a time with 16-byte loads. A lane asks for all of them before it uses any, which at 4
 * bits keeps 36 KB in flight on each multiprocessor; twice as much would spill registers. Every
 * token then runs the same instructions on them, so its sum does not depend on which other tokens
 * there are. */
#pragma once

#include "cuda/kernels/add_norm.cuh"
#include "cuda/kernels/rows.cuh"
#include "cuda/kernels/tasks.cuh"

/* The tokens that a row is for. Token t is row `pairs[t]` of the input, or else `t * step`. */
struct readers {
    uint32_t tokens;
    const int *pairs;
    int step;
    struct input input;
    float *sums; /* this lane's, WIDE_BLOCK apart: registers cannot be indexed by a token */
};

DEVICE struct input reader_input(const struct readers *r, int token)
{
    return input_from(r->input, r->pairs ? r->pairs[token] : token * r->step);
}

/* Four groups of a row. */
struct quartet {
    uint32_t lines[4][8], last_lines[4];
    struct quartet_scales scales;
    int index;
};

DEVICE void quartet_load(struct quartet *q, const uint8_t *row, int groups, int index,
                         struct coding c)
{
    UNROLLED
    for (int line = 0; line < 8; line++) {
        if (line < c.lines) {
            struct words four = load_words_once(row + 4 * (line * groups + 4 * index));
            UNROLLED
            for (int i = 0; i < 4; i++)
                q->lines[i][line] = q->last_lines[i] = four.at[i];
        }
    }
    q->scales = scales_load(row, groups, index, c);
    q->index = index;
}

/* One group's dot product, from those of its halves' bytes. */
DEVICE float group_dot(int first, int second, uint32_t sums, const struct stored_scales *s,
                       struct coding c)
{
    int first_sum = input_first_sum(sums), second_sum = input_second_sum(sums);
    first -= bytes_zero(c) * first_sum;
    second -= bytes_zero(c) * second_sum;
    if (!has_halves(c)) {
        float dot = half_scale(s, 0, c) * (float)(first + second);
        return has_minimums(c) ? dot - half_minimum(s, 0, c) * (float)(first_sum + second_sum)
                               : dot;
    }
    float dot = half_scale(s, 0, c) * (float)first + half_scale(s, 1, c) * (float)second;
    return has_minimums(c) ? dot - half_minimum(s, 0, c) * (float)first_sum -
                                 half_minimum(s, 1, c) * (float)second_sum
                           : dot;
}

DEVICE float quartet_dot(const struct quartet *q, const struct input *input, int groups,
                         struct coding c)
{
    int halves[2][4] = {{0, 0, 0, 0}, {0, 0, 0, 0}};
    UNROLLED
    for (int k = 0; k < 8; k++) {
        if (k == 4)
            loads_issue(); /* all of the input at once would crowd the registers */
        struct words x = load_words_fixed(input->codes + k * groups + 4 * q->index);
        UNROLLED
        for (int i = 0; i < 4; i++)
            halves[k / 4][i] = dot_bytes(quad_bytes(q->lines[i], k, c), x.at[i], halves[k / 4][i]);
    }
    struct floats scales = load_floats_fixed(input->scales + 4 * q->index);
    struct words sums = load_words_fixed(input->sums + 4 * q->index);
    float dot = 0;
    UNROLLED
    for (int i = 0; i < 4; i++) {
        struct stored_scales s = scales_pick(&q->scales, i, q->last_lines[i], c);
        dot += scales.at[i] * group_dot(halves[0][i], halves[1][i], sums.at[i], &s, c);
    }
    return dot;
}

DEVICE void quartet_add(struct quartet *q, const struct readers *r, int groups, struct coding c)
{
    UNROLLED
    for (int i = 0; i < 4; i++) {
        struct stored_scales s = scales_pick(&q->scales, i, 0, c);
        look_up_lines(q->lines[i], s.runs, c);
    }
    ROLLED
    for (uint32_t left = r->tokens; left; left &= left - 1) {
        int token = lowest_bit(left);
        struct input input = reader_input(r, token);
        r->sums[token * WIDE_BLOCK] += quartet_dot(q, &input, groups, c);
    }
}

DEVICE void integer_dot(const uint8_t *row, const struct readers *r, int lane, int lanes,
                        struct coding c)
{
    int groups = padded_groups(r->input.width), quartets = groups / 4;
    for (; lane < quartets; lane += lanes) {
        struct quartet q;
        quartet_load(&q, row, groups, lane, c);
        loads_issue();
        quartet_add(&q, r, groups, c);
    }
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

/* Takes `count` pieces, `lanes` apart. */
DEVICE void pieces_add(const uint8_t *row, const struct readers *r, int first, int lanes, int count)
{
    struct words halves[4];
    UNROLLED
    for (int i = 0; i < count; i++)
        halves[i] = load_words_once(row + 16 * (first + i * lanes));
    loads_issue();
    ROLLED
    for (uint32_t left = r->tokens; left; left &= left - 1) {
        int token = lowest_bit(left);
        const float *values = reader_input(r, token).values;
        float dot = 0;
        UNROLLED
        for (int i = 0; i < count; i++)
            dot += piece_dot(halves[i], values + 8 * (first + i * lanes));
        r->sums[token * WIDE_BLOCK] += dot;
    }
}

DEVICE void half_dot(const uint8_t *row, const struct readers *r, int lane, int lanes)
{
    int pieces = r->input.width / 8;
    for (; lane + 3 * lanes < pieces; lane += 4 * lanes)
        pieces_add(row, r, lane, lanes, 4);
    for (; lane < pieces; lane += lanes)
        pieces_add(row, r, lane, lanes, 1);
}

/* Enough lanes to a row that each has two quartets, and as many as read a cache line, unless the
 * row is too short for that: a slice's part of a down row. */
DEVICE int team_lanes(int width)
{
    return width >= 8192 ? 32 : width >= 4096 ? 16 : width > 512 ? 8 : width > 256 ? 4 : 2;
}

/* Leaves this lane's part of the row times each reader in its sums. */
DEVICE void lane_dot(const struct rows *rows, size_t offset, int row, struct readers r, int lanes)
{
    for (uint32_t left = r.tokens; left; left &= left - 1)
        r.sums[lowest_bit(left) * WIDE_BLOCK] = 0;
    const uint8_t *start = row_start(rows, row) + offset;
    r.input.width = tied_to(r.input.width, row);
    int first = tied_to(thread_number() & (lanes - 1), row), step = tied_to(lanes, row);
#define TYPED(c) integer_dot(start, &r, first, step, c)
    switch (rows->type) {
        INTEGER_WEIGHT_TYPES(TYPE_CASE)
    default:
        half_dot(start, &r, first, step);
    }
#undef TYPED
}

/* Grid: any. Consecutive rows go to different blocks, so that the last few use the whole card.
 * Where there are several tasks their rows are a multiple of 32, so a warp has one at a time. */
KERNEL(dot, WIDE_BLOCK)
{
    SHARED float sums[MAX_DECODE_TOKENS * WIDE_BLOCK];
    const struct tasks *tasks = &a.products.tasks;
    stopwatch_touch(a.products.stopwatch);
    int lanes = team_lanes(a.products.input.width), task_rows = 0;
    UNROLLED
    for (int i = 0; i < MAX_PRODUCTS; i++)
        task_rows += a.products.list[i].rows.count;
    int first = (warp_number() * (int)gridDim.x + (int)blockIdx.x) * (WARP / lanes);
    for (; first < tasks->count * task_rows; first += (int)gridDim.x * (WIDE_BLOCK / lanes)) {
        int index = first / task_rows, row = first % task_rows + lane_number() / lanes, which = 0;
        bool exists = row < task_rows;
        while (exists && row >= a.products.list[which].rows.count)
            row -= a.products.list[which++].rows.count;
        const struct product product = a.products.list[which];
        struct task task = task_find(tasks, index);
        struct readers readers = {task.tokens, NULL, 1, a.products.input, sums + thread_number()};
        if (a.products.reads_pairs && tasks->list) {
            readers.pairs = tasks->pairs + index * tasks->members;
        } else if (a.products.reads_pairs) {
            readers.input = input_from(readers.input, index);
            readers.step = tasks->per_token;
        }
        if (exists && task.tokens)
            lane_dot(&product.rows, task.slot * tasks->slot_bytes, row, readers, lanes);
        for (uint32_t left = task.tokens; left; left &= left - 1) {
            int token = lowest_bit(left);
            float value = team_sum(exists ? readers.sums[token * WIDE_BLOCK] : 0, lanes);
            if (exists && (lane_number() & (lanes - 1)) == 0)
                product_store(&product, task_pair(tasks, index, token), row, value,
                              a.products.rectified);
        }
    }
    if (a.arrivals && block_is_last(a.arrivals)) {
        ROLLED
        for (int token = 0; token < tasks->members; token++)
            add_norm_token(&a.then, token);
    }
    stopwatch_touch(a.products.stopwatch);
}
