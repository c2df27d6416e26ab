/* Decoding records, reading only the rows that are needed.
 *
 * First each token's neurons are chosen, and then summed in items. One thread takes the same item
 * of every token, and so finds the rows that they share in its cache. */
#include "engine/base/random.h"
#include "engine/cpu/cpu.h"
#include "engine/device/verdict.h"

enum { CHOOSING_ITEMS_PER_THREAD = 2 };

struct decoding {
    const struct ffn_job *job;
    int tokens, runs;
    int items;      /* of choosing */
    int first_item; /* of the wave that is being summed */
    struct record_pass passes[MAX_DECODE_TOKENS];
    struct item_sums sums;
};

/* A bit for each neuron of a run that is to be audited, if it is not wanted. */
static uint32_t audit_bits(const struct ffn_job *job, int token, int first)
{
    const struct step *step = job->cpu->step;
    if (step->audit_share <= 0)
        return 0;
    if (step->audit_share >= 1)
        return UINT32_MAX;
    uint64_t random =
        step->audit_seed + ((uint64_t)token << 48) + ((uint64_t)job->layer << 32) + (uint64_t)first;
    float per_log = 1 / log1pf(-step->audit_share);
    uint32_t bits = 0;
    for (float at = -1;;) { /* the gaps between independent picks are geometric */
        at += 1 + floorf(logf((float)(1 - random_unit(&random))) * per_log);
        if (at >= RUN_NEURONS)
            return bits;
        bits |= 1U << (int)at;
    }
}

int records_choose_run(const struct ffn_job *job, int token, int run, const float *evidence,
                       uint8_t *marks)
{
    uint8_t own[RUN_NEURONS];
    int count = 0;
    for (int i = 0; i < RUN_NEURONS; i++) {
        bool wanted =
            job->selector.watching || is_wanted(&job->selector, run + i, evidence[run + i]);
        own[i] = wanted * MARK_CHOSEN;
        count += wanted;
    }
    for (uint32_t bits = count < RUN_NEURONS ? audit_bits(job, token, run) : 0; bits;
         bits &= bits - 1)
        if (!own[__builtin_ctz(bits)])
            own[__builtin_ctz(bits)] = MARK_AUDITED;
    memcpy(marks + run, own, sizeof own);
    return count;
}

static void choose_item(void *context, int item, int thread)
{
    (void)thread;
    const struct decoding *d = context;
    const struct ffn_job *job = d->job;
    const struct cpu *c = job->cpu;
    const struct ffn *f = job->ffn;
    int first = job->first + d->runs * item / d->items * RUN_NEURONS;
    int end = job->first + d->runs * (item + 1) / d->items * RUN_NEURONS;
    for (int token = 0; token < d->tokens; token++) {
        const struct record_pass *p = &d->passes[token];
        if (p->gates)
            c->kernels->activate(f->activation, f->activation_threshold,
                                 c->gates + (size_t)token * f->neurons + first, end - first);
        for (int run = first; run < end; run += RUN_NEURONS)
            p->chosen_in_run[run / RUN_NEURONS] =
                records_choose_run(job, token, run, p->evidence, p->marks);
    }
}

static void sum_item(void *context, int in_wave, int thread)
{
    const struct decoding *d = context;
    int item = d->first_item + in_wave;
    for (int token = 0; token < d->tokens; token++)
        if (item < d->sums.counts[token])
            records_sum(&d->passes[token], d->sums.starts[token][item],
                        d->sums.starts[token][item + 1], &d->job->cpu->workspaces[thread],
                        item_sums_begin(&d->sums, token, item));
}

static int item_end(const struct decoding *d, int item)
{
    int end = 0;
    for (int token = 0; token < d->tokens; token++)
        if (item < d->sums.counts[token])
            end = MAX(end, d->sums.starts[token][item + 1]);
    return end;
}

/* Items are summed in waves, as their records arrive from disk. Those in RAM are the first wave. */
static void sum_items(struct decoding *d)
{
    for (int end = 0; end < d->sums.items; d->first_item = end) {
        int arrived = cold_await(d->job, item_end(d, end));
        while (end < d->sums.items && item_end(d, end) <= arrived)
            end++;
        pool_run(d->job->cpu->pool, end - d->first_item, sum_item, d);
    }
}

static void compute_gates(const struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    int cold = MAX(job->cold_first, job->first), cuts[] = {job->first, cold, job->ffn->neurons};
    int count = 0;
    for (int i = 0; i < 2; i++) {
        if (cuts[i] == cuts[i + 1])
            continue;
        struct linear l =
            linear_rows(&ffn_holding(job, cuts[i])->gate, cuts[i], cuts[i + 1] - cuts[i]);
        c->products[count] = operand_times(c, &l, c->gates + cuts[i]);
        c->products[count++].out.stride = job->ffn->neurons * sizeof(float);
    }
    products_run(c, c->products, count);
}

static void fetch_marked(const struct decoding *d)
{
    const struct ffn_job *job = d->job;
    uint8_t *wanted = job->cpu->wanted;
    for (int token = 0; token < d->tokens; token++)
        for (int n = job->cold_first; n < job->ffn->neurons; n++)
            wanted[n] = (token ? wanted[n] : 0) | d->passes[token].marks[n];
    cold_fetch(job, wanted);
}

static struct record_pass open_pass(const struct ffn_job *job, int token, bool gates_first)
{
    struct cpu *c = job->cpu;
    const struct ffn *f = job->ffn;
    size_t at = (size_t)token * f->neurons;
    return (struct record_pass){
        .job = job,
        .gate_input = token_row(operand_for(c, f->gate.matrix.type), token),
        .up_input = token_row(operand_for(c, f->up.matrix.type), token),
        .gates = gates_first ? c->gates + at : NULL,
        .evidence = (job->selector.kind == SELECTOR_PREDICTOR ? c->ffn.scores : c->gates) + at,
        .marks = c->marks + at,
        .chosen_in_run = c->chosen_in_run + at / RUN_NEURONS,
    };
}

void records_decode(const struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    const struct ffn *f = job->ffn;
    struct decoding d = {.job = job,
                         .tokens = c->step->tokens,
                         .runs = (f->neurons - job->first) / RUN_NEURONS,
                         .items = CHOOSING_ITEMS_PER_THREAD * pool_threads(c->pool)};
    bool gates_first = f->gated && job->selector.kind != SELECTOR_PREDICTOR;
    for (int token = 0; token < d.tokens; token++)
        d.passes[token] = open_pass(job, token, gates_first);

    bool chooses_from_records = gates_first && ffn_has_gate_in_record(f);
    if (chooses_from_records) {
        cold_fetch(job, NULL);
        cold_await(job, f->neurons);
    }
    if (gates_first)
        compute_gates(job);
    pool_run(c->pool, d.items, choose_item, &d);
    if (!chooses_from_records)
        fetch_marked(&d);
    d.sums = item_sums_cut(job, f->neurons);
    sum_items(&d);
    item_sums_join(&d.sums);

    for (int token = 0; c->step->marks && token < d.tokens; token++)
        memcpy(step_marks(c, token, job->layer) + job->first, d.passes[token].marks + job->first,
               (size_t)(f->neurons - job->first));
}
