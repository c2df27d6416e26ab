/* A decoding step's sums of down rows. A token's chosen neurons are cut into items by their count
 * alone, each item makes a sum of its own, and the sums are added in order: so no result depends on
 * the threads or on the other tokens. */
#include "engine/cpu/cpu.h"

/* More work gets more items, but slowly, since each costs a sum. With one for every 128 of the root
 * of the weights, the sums' share of the work falls as the layer grows. */
static void cut_token(struct item_sums *s, int token, int neurons)
{
    const struct ffn_job *job = s->job;
    const int *counts = job->cpu->chosen_in_run + (token * neurons + job->first) / RUN_NEURONS;
    int chosen = 0, runs = (neurons - job->first) / RUN_NEURONS;
    for (int run = 0; run < runs; run++)
        chosen += counts[run];
    double weights = (double)chosen * job->cpu->shape->width;
    int items = s->counts[token] = (int)MAX(MIN(sqrt(weights) / 128, MAX_FFN_ITEMS), 2);
    for (int item = 0, run = 0, passed = 0; item <= MAX_FFN_ITEMS; item++) {
        while (item < items && passed < tapered_start(item, items, chosen))
            passed += counts[run++];
        s->starts[token][item] = job->first + (item < items ? run : runs) * RUN_NEURONS;
    }
    s->items = MAX(s->items, items);
}

struct item_sums item_sums_cut(const struct ffn_job *job, int neurons)
{
    struct item_sums s = {.job = job};
    for (int token = 0; token < job->cpu->step->tokens; token++)
        cut_token(&s, token, neurons);
    return s;
}

static int length_of(const struct cpu *c)
{
    return sum_length(c->kernels, c->shape->width);
}

static float *sum_of(const struct cpu *c, int token, int item)
{
    return c->item_sums + ((size_t)token * MAX_FFN_ITEMS + item) * length_of(c);
}

float *item_sums_begin(const struct item_sums *s, int token, int item)
{
    const struct cpu *c = s->job->cpu;
    return memset(sum_of(c, token, item), 0, length_of(c) * sizeof(float));
}

/* Adds up one token's sums for one vector of groups, and puts its columns in order. */
static void join_item(void *context, int item, int thread)
{
    (void)thread;
    const struct item_sums *s = context;
    const struct cpu *c = s->job->cpu;
    int count = c->kernels->lanes * GROUP_WEIGHTS, width = c->shape->width;
    int token = item % c->step->tokens, first = item / c->step->tokens * count;
    for (int i = 1; i < s->counts[token]; i++)
        c->kernels->accumulate(sum_of(c, token, 0) + first, sum_of(c, token, i) + first, 1, count);
    sum_put_in_order(c->kernels, s->job->ffn->down.matrix.type, sum_of(c, token, 0), first,
                     MIN(first + count, width), s->job->result + (size_t)token * width);
}

void item_sums_join(struct item_sums *s)
{
    const struct cpu *c = s->job->cpu;
    int vectors = length_of(c) / (c->kernels->lanes * GROUP_WEIGHTS);
    pool_run(c->pool, vectors * c->step->tokens, join_item, s);
}
