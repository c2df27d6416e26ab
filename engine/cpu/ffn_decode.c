/* The FFN for one token, reading only the rows that it needs.
 *
 * First the neurons are chosen. They are then cut into items by their count alone, each item makes
 * a sum of its own, and the sums are added in order: so no result depends on the threads. */
#include "engine/base/random.h"
#include "engine/cpu/verdict.h"

enum { CHOOSING_ITEMS_PER_THREAD = 6 };

struct decoding {
    struct ffn_job job;
    int runs, items;
    int first_run[MAX_FFN_ITEMS + 1];
    int first_item; /* of the wave that is being summed */
};

/* A bit for each neuron of a run that is to be audited, if it is not wanted. */
static uint32_t audit_bits(const struct ffn_job *job, int first)
{
    const struct step *step = job->cpu->step;
    if (job->selector.kind == SELECTOR_ROUTER || step->audit_share <= 0)
        return 0;
    if (step->audit_share >= 1)
        return UINT32_MAX;
    uint64_t random = step->audit_seed + ((uint64_t)job->index << 32) + (uint64_t)first;
    float per_log = 1 / log1pf(-step->audit_share);
    uint32_t bits = 0;
    for (float at = -1;;) { /* the gaps between independent picks are geometric */
        at += 1 + floorf(logf((float)(1 - random_unit(&random))) * per_log);
        if (at >= RUN_NEURONS)
            return bits;
        bits |= 1U << (int)at;
    }
}

static void choose_item(void *context, int item, int thread)
{
    const struct decoding *d = context;
    const struct ffn_job *job = &d->job;
    struct cpu *c = job->cpu;
    int first = job->first + tapered_start(item, d->items, d->runs) * RUN_NEURONS;
    int end = job->first + tapered_start(item + 1, d->items, d->runs) * RUN_NEURONS;
    if (job->gates_first) {
        int cold = MIN(MAX(job->cold_first, first), end);
        linear_dot(c, &job->layer->gate, first, cold, c->gates);
        if (cold < end)
            linear_dot(c, &job->cold->gate, cold, end, c->gates);
        c->kernels->activate(c->shape, c->gates + first, end - first);
    }
    for (int run = first; run < end; run += RUN_NEURONS) {
        uint8_t marks[RUN_NEURONS];
        int count = 0;
        for (int i = 0; i < RUN_NEURONS; i++) {
            bool wanted = is_wanted(job, 0, run + i, c->gates[run + i]);
            marks[i] = wanted * MARK_CHOSEN;
            count += wanted;
        }
        for (uint32_t bits = count < RUN_NEURONS ? audit_bits(job, run) : 0; bits; bits &= bits - 1)
            if (!marks[__builtin_ctz(bits)])
                marks[__builtin_ctz(bits)] = MARK_AUDITED;
        memcpy(c->marks + run, marks, sizeof marks);
        c->chosen_in_run[run / RUN_NEURONS] = count;
        if (job->selector.kind != SELECTOR_ROUTER)
            c->workspaces[thread].tally.unseen += RUN_NEURONS - count;
    }
}

/* More work gets more items, but slowly, since each costs a sum. */
static void cut_items(struct decoding *d)
{
    const struct cpu *c = d->job.cpu;
    const int *counts = c->chosen_in_run + d->job.first / RUN_NEURONS;
    int chosen = 0;
    for (int run = 0; run < d->runs; run++)
        chosen += counts[run];
    double weights = (double)chosen * c->shape->width;
    d->items = (int)MAX(MIN(sqrt(weights) / 128, MAX_FFN_ITEMS), 2);
    for (int item = 0, run = 0, passed = 0; item < d->items; item++) {
        while (passed < tapered_start(item, d->items, chosen))
            passed += counts[run++];
        d->first_run[item] = run;
    }
    d->first_run[d->items] = d->runs;
}

static int item_start(const struct decoding *d, int item)
{
    return d->job.first + d->first_run[item] * RUN_NEURONS;
}

static void sum_item(void *context, int in_wave, int thread)
{
    const struct decoding *d = context;
    int item = d->first_item + in_wave;
    const struct ffn_job *job = &d->job;
    struct cpu *c = job->cpu;
    size_t length = (size_t)sum_length(c->kernels, c->shape->width);
    neurons_sum(job, item_start(d, item), item_start(d, item + 1), &c->workspaces[thread],
                memset(c->item_sums + item * length, 0, length * sizeof(float)));
}

/* Items are summed in waves, as their records arrive from disk. Those in RAM are the first wave. */
static void sum_items(struct decoding *d)
{
    for (int end = 0; end < d->items; d->first_item = end) {
        int arrived = cold_await(&d->job, item_start(d, end + 1));
        while (end < d->items && item_start(d, end + 1) <= arrived)
            end++;
        pool_run(d->job.cpu->pool, end - d->first_item, sum_item, d);
    }
}

/* Adds up the items' sums for one vector of groups, and puts its columns in order. */
static void join_item(void *context, int vector, int thread)
{
    (void)thread;
    const struct decoding *d = context;
    const struct cpu *c = d->job.cpu;
    int lanes = c->kernels->lanes, count = lanes * GROUP_WEIGHTS;
    size_t length = (size_t)sum_length(c->kernels, c->shape->width);
    float *sum = c->item_sums + vector * count;
    for (int item = 1; item < d->items; item++)
        c->kernels->accumulate(sum, sum + item * length, 1, count);
    int end = MIN((vector + 1) * lanes, c->shape->width / GROUP_WEIGHTS);
    for (int group = vector * lanes; group < end; group++) {
        struct sum_place place = sum_place(c->kernels, d->job.layer->down.matrix.type, group);
        for (int i = 0; i < GROUP_WEIGHTS; i++)
            c->result[group * GROUP_WEIGHTS + i] = c->item_sums[place.first + i * place.step];
    }
}

void ffn_decode(const struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    const struct shape *s = c->shape;
    struct decoding d = {.job = *job, .runs = (job->end - job->first) / RUN_NEURONS};
    operand_set(c, c->ffn.input, 1, s->width);
    operand_prepare(c, job->layer->up.matrix.type);
    if (s->gated)
        operand_prepare(c, job->layer->gate.matrix.type);

    /* The gate rows of such a layer lie in its records. */
    bool chooses_from_records = job->gates_first && activation_is_sparse(s->activation);
    if (chooses_from_records) {
        cold_fetch(job, NULL);
        cold_await(job, job->end);
    }
    d.items = CHOOSING_ITEMS_PER_THREAD * pool_threads(c->pool);
    pool_run(c->pool, d.items, choose_item, &d);
    if (!chooses_from_records)
        cold_fetch(job, c->marks);
    cut_items(&d);
    sum_items(&d);
    int vectors = sum_length(c->kernels, s->width) / (c->kernels->lanes * GROUP_WEIGHTS);
    pool_run(c->pool, vectors, join_item, &d);

    if (c->step->marks && !c->step->dense_tokens)
        memcpy(c->step->marks + (size_t)job->index * s->neurons + job->first, c->marks + job->first,
               (size_t)(job->end - job->first));
}
