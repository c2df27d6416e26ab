/* The FFN for one token, in one launch. Neurons are dealt out to the blocks in turn, so that each
 * gets as many hot ones, and a thread keeps one neuron's books. Three times the block lists the
 * neurons that are still wanted and reads only their rows: gate, up, down. */
#pragma once

#include "cuda/kernels/choice.cuh"
#include "cuda/kernels/dot.cuh"

struct neuron_list {
    int neurons[WIDE_BLOCK];
    float values[WIDE_BLOCK];
};

/* This thread's neuron, or -1. */
DEVICE int neuron_deal(const struct neurons_arguments *a, struct neuron_list *list, float *weight)
{
    int index = thread_number() * (int)gridDim.x + (int)blockIdx.x, size = a->routing.size;
    *weight = 1;
    if (!a->routing.experts)
        return index < a->choice.count ? index : -1;

    float own = expert_weight(&a->routing, 0);
    int first = thread_number() * size - a->choice.first, rank;
    bool here = own >= 0 && first >= 0 && first < a->choice.count;
    int experts = block_rank(here, &rank);
    if (here) {
        list->neurons[rank] = first;
        list->values[rank] = own;
    }
    block_sync();
    if (index >= experts * size)
        return -1;
    *weight = list->values[index / size];
    return list->neurons[index / size] + index % size;
}

/* Lists the neurons of the threads that take part, and returns how many they are. */
DEVICE int list_build(struct neuron_list *list, bool takes_part, int neuron, float value, int *rank)
{
    int count = block_rank(takes_part, rank);
    if (takes_part) {
        list->neurons[*rank] = neuron;
        list->values[*rank] = value;
    }
    block_sync();
    return count;
}

/* Gives each thread that takes part its neuron's row times the input. */
DEVICE float list_dot(struct neuron_list *list, const struct rows *rows, const struct input *input,
                      bool takes_part, int neuron)
{
    int rank, count = list_build(list, takes_part, neuron, 0, &rank);
    int lanes = team_lanes(input->width);
    for (int first = warp_number() * (WARP / lanes); first < count; first += WIDE_BLOCK / lanes) {
        int index = first + lane_number() / lanes;
        float dot = team_dot(rows, index < count ? list->neurons[index] : -1, input, lanes);
        if (index < count && (lane_number() & (lanes - 1)) == 0)
            list->values[index] = dot;
    }
    block_sync();
    return takes_part ? list->values[rank] : 0;
}

/* In the sums that follow a thread owns 32 columns, as eight quads, and takes every `step`th row
 * of the list. It asks for several rows before it uses one. */
struct column_work {
    const struct neuron_list *list;
    int first, step, count;
    int group;
};

struct down_group {
    uint32_t lines[8];
    struct stored_scales scales;
    float value;
};

/* Past the list's end this reads the last row again, with a value of zero. */
DEVICE const uint8_t *down_row(const struct rows *down, const struct column_work *w, int index,
                               float *value)
{
    int listed = smaller(index, w->count - 1);
    *value = index < w->count ? w->list->values[listed] : 0;
    return row_start(down, w->list->neurons[listed]);
}

DEVICE void down_group_add(struct floats *sums, const struct down_group *g, int group, int bits,
                           int scaling)
{
    struct scales s = scales_decode(g->scales, scaling, group % 4);
    UNROLLED
    for (int k = 0; k < 8; k++) {
        uint32_t codes =
            quad_codes(bits, k, g->lines[low_line(bits, k)], g->lines[high_line(bits, k)]);
        float factor = g->value * (k < 4 ? s.first : s.second);
        UNROLLED
        for (int i = 0; i < 4; i++) {
            sums[k].at[i] += factor * code_value(codes, i, code_zero(bits, scaling));
            if (scaling == SCALING_OFFSET)
                sums[k].at[i] -= g->value * s.minimum;
        }
    }
}

DEVICE void integer_add(struct floats *sums, const struct rows *down, const struct column_work *w,
                        int bits, int scaling)
{
    int groups = padded_groups(down->width), at_once = bits <= 5 ? 4 : bits == 6 ? 3 : 2;
    for (int first = w->first; first < w->count; first += at_once * w->step) {
        struct down_group loaded[4];
        UNROLLED
        for (int r = 0; r < at_once; r++) {
            const uint8_t *row = down_row(down, w, first + r * w->step, &loaded[r].value);
            UNROLLED
            for (int line = 0; line < 8; line++)
                if (line < bits)
                    loaded[r].lines[line] = load_32_once(row + 4 * (line * groups + w->group));
            loaded[r].scales = scales_load(row, groups, bits, scaling, w->group / 4);
        }
        loads_issue();
        UNROLLED
        for (int r = 0; r < at_once; r++)
            down_group_add(sums, &loaded[r], w->group, bits, scaling);
    }
}

/* The first of the eight columns of a piece: neighbouring threads read neighbouring bytes. */
DEVICE int piece_column(const struct rows *down, int group, int piece)
{
    return down->type == WEIGHT_F16 ? piece * (down->width / 4) + 8 * group
                                    : GROUP_WEIGHTS * group + 8 * piece;
}

DEVICE void half_add(struct floats *sums, const struct rows *down, const struct column_work *w)
{
    for (int first = w->first; first < w->count; first += 2 * w->step) {
        struct words halves[2][4];
        float values[2];
        UNROLLED
        for (int r = 0; r < 2; r++) {
            const uint8_t *row = down_row(down, w, first + r * w->step, &values[r]);
            UNROLLED
            for (int piece = 0; piece < 4; piece++)
                halves[r][piece] = load_words_once(row + 2 * piece_column(down, w->group, piece));
        }
        UNROLLED
        for (int i = 0; i < 16; i++) {
            const uint32_t *quad = halves[i / 8][i / 2 % 4].at + i % 2 * 2;
            sums[i % 8] =
                floats_add(sums[i % 8], values[i / 8], floats_from_halves(quad[0], quad[1]));
        }
    }
}

/* Sums the listed rows, each times its value, into `out`. */
DEVICE void list_add(const struct neuron_list *list, int count, const struct rows *down, float *out)
{
    SHARED float parts[WIDE_BLOCK][8];
    int groups = down->width / GROUP_WEIGHTS, teams = WIDE_BLOCK / groups;
    int team = thread_number() / groups;
    struct column_work w = {list, team, teams, team < teams ? count : 0, thread_number() % groups};
    struct floats sums[8];
    UNROLLED
    for (int k = 0; k < 8; k++)
        sums[k] = floats_zero();
#define TYPED(bits, scaling) integer_add(sums, down, &w, bits, scaling)
    switch (down->type) {
        FOR_INTEGER_TYPE
    default:
        half_add(sums, down, &w);
    }
#undef TYPED

    UNROLLED
    for (int piece = 0; piece < 4; piece++) {
        store_floats(parts[thread_number()], sums[2 * piece]);
        store_floats(parts[thread_number()] + 4, sums[2 * piece + 1]);
        block_sync();
        for (int quad = thread_number(); quad < 2 * groups; quad += WIDE_BLOCK) {
            struct floats total = floats_zero();
            for (int t = 0; t < teams; t++)
                total =
                    floats_add(total, 1, load_floats(parts[t * groups + quad / 2] + quad % 2 * 4));
            store_floats(out + piece_column(down, quad / 2, piece) + quad % 2 * 4, total);
        }
        block_sync();
    }
}

DEVICE bool audit_draws(uint64_t seed, int neuron, float share)
{
    uint64_t z = seed + (uint64_t)(neuron + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return (float)(uint32_t)(z >> 40) < share * 0x1p24F;
}

/* Grid: any that leaves a block no more neurons than it has threads. */
KERNEL(neurons, WIDE_BLOCK)
{
    SHARED struct neuron_list list;
    const struct choice *c = &a.choice;
    float weight, value = 0;
    int neuron = neuron_deal(&a, &list, &weight), rank;
    bool wanted = neuron >= 0 && predictor_wants(c, 0, neuron);
    bool drawn = neuron >= 0 && audit_draws(a.audit_seed, c->first + neuron, a.audit_share);

    for (int pass = 0; pass < (c->gated ? 2 : 1); pass++) {
        const struct rows rows = a.rows[pass];
        float dot = list_dot(&list, &rows, &a.input, wanted || drawn, neuron);
        value = pass == 0 ? activated(c, dot) : value * activated_up(c, dot);
        wanted = wanted && (pass == 1 || gate_wants(c, neuron, value));
    }
    value *= weight;
    uint32_t unseen = neuron >= 0 ? 1U << COUNT_UNSEEN : 0;
    uint32_t verdict = wanted || drawn ? neuron_judge(c, neuron, value, wanted) : unseen;
    verdict_record(c, 0, neuron, verdict);

    int count = list_build(&list, verdict_has(verdict, COUNT_ADDED), neuron, value, &rank);
    list_add(&list, count, &a.down, a.partials + (size_t)blockIdx.x * a.down.width);
    stopwatch_touch(a.stopwatch);
}

/* Sums the blocks' results, always in the same order, then adds and norms. Grid: groups of columns.
 */
KERNEL(add, WIDE_BLOCK)
{
    SHARED float parts[WIDE_BLOCK / 8][GROUP_WEIGHTS];
    int slice = thread_number() / 8, quad = thread_number() % 8;
    const float *partials = a.partials + blockIdx.x * GROUP_WEIGHTS + 4 * quad;
    struct floats sum = floats_zero();
    UNROLLED_BY_4
    for (int block = slice; block < a.count; block += WIDE_BLOCK / 8)
        sum = floats_add(sum, 1, load_floats_fixed(partials + (size_t)block * a.then.width));
    store_floats(parts[slice] + 4 * quad, sum);
    block_sync();
    if (thread_number() < GROUP_WEIGHTS) {
        float total = 0;
        UNROLLED
        for (int i = 0; i < WIDE_BLOCK / 8; i++)
            total += parts[i][thread_number()];
        a.sum[blockIdx.x * GROUP_WEIGHTS + thread_number()] = total;
    }
    if (block_is_last(a.arrivals))
        add_norm_token(&a.then, 0);
}
