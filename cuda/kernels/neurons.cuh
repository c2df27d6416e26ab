/* Records for a decoding step, in one launch. Neurons are dealt out to the blocks in turn, so that
 * each gets as many hot ones, and a thread keeps one neuron's books. The block lists the neurons
 * that any token still wants and reads only their rows: gate, then up. Down rows are listed for
 * one token at a time, since one token's sums fill the registers. */
#pragma once

#include "cuda/kernels/choice.cuh"
#include "cuda/kernels/dot.cuh"

struct neuron_list {
    int owners[WIDE_BLOCK]; /* the threads that keep their books */
    uint32_t tokens[WIDE_BLOCK];
    float values[MAX_DECODE_TOKENS][WIDE_BLOCK]; /* by owner */
    float room[MAX_DECODE_TOKENS * WIDE_BLOCK];  /* for each thread's sums */
};

DEVICE int dealt_neuron(int thread)
{
    return thread * (int)gridDim.x + (int)blockIdx.x;
}

/* Lists the threads that have any tokens, and returns how many they are. */
DEVICE int list_build(struct neuron_list *list, uint32_t tokens)
{
    int rank, count = block_rank(tokens, &rank);
    if (tokens) {
        list->owners[rank] = thread_number();
        list->tokens[rank] = tokens;
    }
    block_sync();
    return count;
}

/* Brings a row of each listed neuron into its values: first the gate, or else up. */
DEVICE void list_dot(struct neuron_list *list, int count, const struct rows *rows,
                     const struct neurons_arguments *a, bool is_first)
{
    int lanes = tied_to(team_lanes(a->input.width), count);
    for (int first = warp_number() * (WARP / lanes); first < count; first += WIDE_BLOCK / lanes) {
        int index = first + lane_number() / lanes, owner = index < count ? list->owners[index] : 0;
        int neuron = dealt_neuron(owner);
        struct readers readers = {index < count ? list->tokens[index] : 0, NULL, 1, a->input,
                                  list->room + thread_number()};
        if (readers.tokens)
            lane_dot(rows, 0, neuron, readers, lanes);
        ROLLED
        for (int token = 0; token < a->tokens; token++) {
            bool reads = readers.tokens >> token & 1;
            float dot = team_sum(reads ? readers.sums[token * WIDE_BLOCK] : 0, lanes);
            float *value = &list->values[token][owner];
            if (reads && (lane_number() & (lanes - 1)) == 0)
                *value = is_first ? activated(&a->choice, neuron, dot)
                                  : *value * activated_up(&a->choice, neuron, dot);
        }
    }
    block_sync();
}

/* In the sums that follow a thread owns 32 columns, as eight quads, and takes every `step`th row
 * of the list. It asks for several rows before it uses one. */
struct column_work {
    const int *owners;
    const float *values;
    int first, step, count;
    int group;
};

struct down_group {
    uint32_t lines[8];
    struct quartet_scales scales;
    float value;
};

/* Past the list's end this reads the last row again, with a value of zero. */
DEVICE const uint8_t *down_row(const struct rows *down, const struct column_work *w, int index,
                               float *value)
{
    int owner = w->owners[smaller(index, w->count - 1)];
    *value = index < w->count ? w->values[owner] : 0;
    return row_start(down, dealt_neuron(owner));
}

DEVICE void down_group_add(struct floats *sums, const struct down_group *g, int group,
                           struct coding c)
{
    struct stored_scales s = scales_pick(&g->scales, group % 4, 0, c);
    UNROLLED
    for (int k = 0; k < 8; k++) {
        uint32_t codes = quad_codes(g->lines, k, c.bits);
        float factor = g->value * half_scale(&s, k / 4, c);
        UNROLLED
        for (int i = 0; i < 4; i++) {
            sums[k].at[i] += factor * code_value(codes, i, code_zero(c));
            if (has_minimums(c))
                sums[k].at[i] -= g->value * half_minimum(&s, k / 4, c);
        }
    }
}

DEVICE void integer_add(struct floats *sums, const struct rows *down, const struct column_work *w,
                        struct coding c)
{
    int groups = padded_groups(down->width), at_once = c.bits <= 5 ? 3 : 2;
    for (int first = w->first; first < w->count; first += at_once * w->step) {
        struct down_group loaded[3];
        UNROLLED
        for (int r = 0; r < at_once; r++) {
            const uint8_t *row = down_row(down, w, first + r * w->step, &loaded[r].value);
            UNROLLED
            for (int line = 0; line < 8; line++)
                if (line < c.lines)
                    loaded[r].lines[line] = load_32_once(row + 4 * (line * groups + w->group));
            loaded[r].scales = scales_load(row, groups, w->group / 4, c);
        }
        loads_issue();
        UNROLLED
        for (int r = 0; r < at_once; r++)
            down_group_add(sums, &loaded[r], w->group, c);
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
DEVICE void list_add(struct neuron_list *list, int count, int token, const struct rows *down,
                     float *out)
{
    float(*parts)[8] = (float(*)[8])list->room;
    int groups = tied_to(down->width, count) / GROUP_WEIGHTS, teams = WIDE_BLOCK / groups;
    int team = thread_number() / groups;
    struct column_work w = {
        list->owners, list->values[token],      team,
        teams,        team < teams ? count : 0, tied_to(thread_number() % groups, token)};
    struct floats sums[8];
    UNROLLED
    for (int k = 0; k < 8; k++)
        sums[k] = floats_zero();
#define TYPED(c) integer_add(sums, down, &w, c)
    switch (down->type) {
        ROUNDED_WEIGHT_TYPES(TYPE_CASE)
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
    int neuron = dealt_neuron(thread_number()), tokens = neuron < a.down.count ? a.tokens : 0;
    uint32_t wanted = 0, regardless = 0;
    if (c->watching || audit_draws(a.audit_seed, neuron, a.audit_share))
        regardless = (1U << tokens) - 1;
    for (int token = 0; token < tokens; token++)
        wanted |= (uint32_t)predictor_wants(c, token, neuron) << token;

    for (int pass = 0; pass < (c->gated ? 2 : 1); pass++) {
        const struct rows rows = a.rows[pass];
        list_dot(&list, list_build(&list, wanted | regardless), &rows, &a, pass == 0);
        for (int token = 0; pass == 0 && c->selector == SELECTOR_GATE && token < tokens; token++)
            wanted ^= (uint32_t)!gate_wants(c, neuron, list.values[token][thread_number()])
                      << token;
    }
    ROLLED
    for (int token = 0; token < a.tokens; token++) {
        uint32_t marks = 0;
        if ((wanted | regardless) >> token & 1)
            marks =
                neuron_judge(c, neuron, list.values[token][thread_number()], wanted >> token & 1);
        if (tokens && c->marks)
            c->marks[token * c->neurons + neuron] = (uint8_t)marks;
        list_add(&list, list_build(&list, marks & MARK_ADDED), token, &a.down,
                 a.partials + ((size_t)token * gridDim.x + blockIdx.x) * a.down.width);
    }
    stopwatch_touch(a.stopwatch);
}
