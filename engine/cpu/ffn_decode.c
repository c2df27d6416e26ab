/* The FFN for one token, reading only the rows that it needs.
 *
 * First the neurons are chosen. They are then cut into items by their count alone, each item makes
 * a sum of its own, and the sums are added in order: so no result depends on the threads. */
#include "engine/base/random.h"
#include "engine/cpu/verdict.h"

enum { CHOOSING_ITEMS_PER_THREAD = 6, QUEUE_ROWS = 3 * ADD_ROWS };

struct decoding {
    struct ffn_job job;
    int runs, items;
    int first_run[MAX_FFN_ITEMS + 1];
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
        linear_dot(c, &job->layer->gate, first, end, c->gates);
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

/* Dots the rows of `count` listed neurons, and prefetches those of the next that are listed. */
static void dot_neurons(const struct cpu *c, const struct linear *l, const int32_t *neurons,
                        int count, int listed, float *out)
{
    const struct matrix *m = &l->matrix;
    const uint8_t *rows[2 * ADD_ROWS];
    for (int i = 0; i < 2 * ADD_ROWS; i++)
        rows[i] = matrix_row(m, neurons[MIN(i, listed - 1)]);
    struct row_list list = {rows,    rows + ADD_ROWS, row_bytes(m->type, m->width),
                            m->type, count,           m->width};
    c->kernels->dot(&list, operand_for_dot(c, m->type), out);
    for (int i = 0; l->bias && i < count; i++)
        out[i] += l->bias[neurons[i]];
}

static void compute_values(const struct ffn_job *job, const int32_t *neurons, int count, int listed,
                           float *values)
{
    const struct cpu *c = job->cpu;
    const struct shape *s = c->shape;
    float gates[ADD_ROWS];
    if (s->gated && !job->gates_first) {
        dot_neurons(c, &job->layer->gate, neurons, count, listed, gates);
        c->kernels->activate(s, gates, count);
    }
    dot_neurons(c, &job->layer->up, neurons, count, listed, values);
    if (!s->gated)
        c->kernels->activate(s, values, count);
    for (int i = 0; i < count; i++) {
        if (s->activation == ACTIVATION_DOUBLE_RELU)
            values[i] = MAX(values[i], 0);
        if (s->gated)
            values[i] *= job->gates_first ? c->gates[neurons[i]] : gates[i];
        if (s->experts)
            values[i] *= c->routing[neurons[i] / (s->neurons / s->experts)];
    }
}

/* Down rows wait here until the next eight are known, to be prefetched while they are added. */
struct queue {
    const uint8_t *rows[QUEUE_ROWS];
    float amounts[QUEUE_ROWS];
    int count;
};

static void add_queued(const struct ffn_job *job, struct queue *q, float *sum)
{
    const struct matrix *m = &job->layer->down.matrix;
    for (int i = q->count; i < 2 * ADD_ROWS; i++) {
        q->rows[i] = q->rows[0];
        q->amounts[i] = 0;
    }
    struct row_list list = {q->rows, q->rows + ADD_ROWS, row_bytes(m->type, m->width),
                            m->type, ADD_ROWS,           m->width};
    job->cpu->kernels->add(&list, q->amounts, sum);
    memmove(q->rows, q->rows + ADD_ROWS, (QUEUE_ROWS - ADD_ROWS) * sizeof q->rows[0]);
    memmove(q->amounts, q->amounts + ADD_ROWS, (QUEUE_ROWS - ADD_ROWS) * sizeof q->amounts[0]);
    q->count = MAX(q->count - ADD_ROWS, 0);
}

static void sum_item(void *context, int item, int thread)
{
    const struct decoding *d = context;
    const struct ffn_job *job = &d->job;
    struct cpu *c = job->cpu;
    struct workspace *space = &c->workspaces[thread];
    int listed = 0, end = job->first + d->first_run[item + 1] * RUN_NEURONS;
    for (int n = job->first + d->first_run[item] * RUN_NEURONS; n < end; n++) {
        space->neurons[listed] = n;
        listed += c->marks[n] != 0;
    }
    size_t length = (size_t)sum_length(c->kernels, c->shape->width);
    float *sum = memset(c->item_sums + item * length, 0, length * sizeof(float));
    struct queue q = {0};
    struct tally tally = {0};
    for (int at = 0; at < listed; at += ADD_ROWS) {
        float values[ADD_ROWS];
        int count = MIN(ADD_ROWS, listed - at);
        compute_values(job, space->neurons + at, count, listed - at, values);
        for (int i = 0; i < count; i++) {
            int n = space->neurons[at + i];
            struct verdict v = judge(job, n, c->marks[n] == MARK_CHOSEN, values[i], &tally);
            c->marks[n] = v.marks;
            q.rows[q.count] = matrix_row(&job->layer->down.matrix, n);
            q.amounts[q.count] = values[i];
            q.count += v.added;
        }
        if (q.count >= 2 * ADD_ROWS)
            add_queued(job, &q, sum);
    }
    while (q.count > 0)
        add_queued(job, &q, sum);
    tally_add(&space->tally, &tally);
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

    d.items = CHOOSING_ITEMS_PER_THREAD * pool_threads(c->pool);
    pool_run(c->pool, d.items, choose_item, &d);
    cut_items(&d);
    pool_run(c->pool, d.items, sum_item, &d);
    int vectors = sum_length(c->kernels, s->width) / (c->kernels->lanes * GROUP_WEIGHTS);
    pool_run(c->pool, vectors, join_item, &d);

    if (c->step->marks && !c->step->dense_tokens)
        memcpy(c->step->marks + (size_t)job->index * s->neurons + job->first, c->marks + job->first,
               (size_t)(job->end - job->first));
}
