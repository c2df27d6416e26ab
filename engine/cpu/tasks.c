/* An FFN of which every listed neuron is computed: matrices, experts, and records in a batch.
 *
 * It takes three jobs, however many tasks there are: gate and up, then the values, then down.
 * A selector's choice is applied afterwards, by zeroing. */
#include "engine/cpu/cpu.h"
#include "engine/device/verdict.h"

enum { VALUE_TOKENS = 8 }; /* of one work item */

void tasks_list_dense(struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    const struct ffn *f = job->ffn;
    uint8_t *rounded = c->rounded_values;
    for (int first = job->first; first < f->neurons;) {
        struct slice s =
            f->slice_neurons
                ? ffn_slice(ffn_holding(job, first), first / f->slice_neurons)
                : (struct slice){first, .neurons = MIN(c->slab_neurons, f->neurons - first)};
        c->tasks[job->task_count++] = (struct task){
            .slice = s,
            .tokens = c->step->tokens,
            .unit = (first + s.neurons - 1) / MAX(f->slice_neurons, 1),
            .on_disk = first + s.neurons > job->cold_first,
            .gates = float_rows(c->gates + first, (size_t)f->neurons),
            .values = float_rows(c->values + first, (size_t)f->neurons),
            .rounded = {rounded, rounded_bytes(s.neurons), NULL},
        };
        rounded += c->step->tokens * rounded_bytes(s.neurons);
        first += s.neurons;
    }
    cold_fetch(job, NULL);
}

/* The slice is the task's, or some of it. */
static int add_products(struct cpu *c, const struct task *t, const struct slice *s, int count)
{
    const struct linear *linears[] = {&s->gate, &s->up};
    for (int i = !s->gate.matrix.data; s->neurons && i < 2; i++) {
        struct product *p = &c->products[count++];
        *p = (struct product){*linears[i],
                              operand_for(c, linears[i]->matrix.type),
                              i ? t->values : t->gates,
                              t->tokens,
                              t->listed,
                              t->listed_count};
        p->in.picks = t->picks;
        p->out.base = (float *)p->out.base + (s->first - t->slice.first);
    }
    return count;
}

/* A run of records may lie on both sides of the disk's edge. */
static int add_task(const struct ffn_job *job, const struct task *t, int count)
{
    if (!ffn_has_records(job->ffn))
        return add_products(job->cpu, t, &t->slice, count);
    int first = t->slice.first, end = first + t->slice.neurons;
    int cuts[] = {first, MIN(MAX(job->cold_first, first), end), end};
    for (int i = 0; i < 2; i++) {
        const struct ffn *f = i && job->cold ? job->cold : job->ffn;
        struct slice s = {cuts[i], .neurons = cuts[i + 1] - cuts[i]};
        s.gate = linear_rows(&f->gate, s.first, s.neurons);
        s.up = linear_rows(&f->up, s.first, s.neurons);
        count = add_products(job->cpu, t, &s, count);
    }
    return count;
}

/* What is in RAM goes first, and the rest in waves, as it arrives from disk. */
static void run_gate_and_up(const struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    const struct task *end = c->tasks + job->task_count;
    int count = 0, arrived = 0;
    for (const struct task *t = c->tasks; t < end; t++)
        if (!t->on_disk)
            count = add_task(job, t, count);
    for (const struct task *t = c->tasks; t < end; t++) {
        if (t->on_disk && t->unit >= arrived) {
            products_run(c, c->products, count);
            count = 0;
            arrived = cold_await(job, t->unit + 1);
        }
        if (t->on_disk)
            count = add_task(job, t, count);
    }
    products_run(c, c->products, count);
}

enum { DO_ACTIVATE = 1, DO_COMBINE = 2, DO_JUDGE = 4, DO_ROUND = 8, DO_WEIGH = 16 };

struct value_work {
    const struct ffn_job *job;
    unsigned steps;
    int chunks; /* of a task's tokens */
};

static void activate(const struct cpu *c, const struct ffn *f, float *gates, float *ups, int count)
{
    c->kernels->activate(f->activation, f->activation_threshold, f->gated ? gates : ups, count);
    if (f->activation == ACTIVATION_CLAMPED_SWIGLU || f->activation == ACTIVATION_DOUBLE_RELU)
        for (int i = 0; i < count; i++)
            ups[i] = gated_up(f, ups[i]);
}

static void apply_choice(const struct ffn_job *job, const struct slice *slice, int token,
                         const float *gates, float *values)
{
    const struct cpu *c = job->cpu;
    const struct selector s = job->selector;
    const float *evidence = s.kind == SELECTOR_GATE ? gates
                            : s.kind == SELECTOR_PREDICTOR
                                ? c->ffn.scores + (size_t)token * job->ffn->neurons + slice->first
                                : values;
    for (int at = 0; at < slice->neurons; at += RUN_NEURONS) {
        uint8_t marks[RUN_NEURONS];
        for (int i = 0; i < RUN_NEURONS; i++) {
            int n = slice->first + at + i;
            marks[i] = judge(&s, n, is_wanted(&s, n, evidence[at + i]), values[at + i]);
        }
        for (int i = 0; selector_skips(&s) && i < RUN_NEURONS; i++)
            values[at + i] = marks[i] & MARK_ADDED ? values[at + i] : 0;
        if (c->step->marks)
            memcpy(step_marks(c, token, job->layer) + slice->first + at, marks, sizeof marks);
    }
}

static void value_item(void *context, int item, int thread)
{
    (void)thread;
    const struct value_work *w = context;
    const struct ffn_job *job = w->job;
    const struct cpu *c = job->cpu;
    const struct ffn *f = job->ffn;
    const struct task *t = &c->tasks[item / w->chunks];
    int count = t->slice.neurons, end = t->tokens * (item % w->chunks + 1) / w->chunks;
    for (int i = t->tokens * (item % w->chunks) / w->chunks; i < end; i++) {
        float *gates = token_row(t->gates, i), *values = token_row(t->values, i);
        if (w->steps & DO_ACTIVATE)
            activate(c, f, gates, values, count);
        if (w->steps & DO_COMBINE && f->gated)
            c->kernels->scale(values, gates, 1, count);
        if (w->steps & DO_JUDGE && f->down_transposed)
            sparse_experts_judge(job, t, i);
        if (w->steps & DO_WEIGH && t->weights)
            c->kernels->scale(values, NULL, t->weights[i], count);
        if (w->steps & DO_JUDGE && job->is_judged && i >= c->step->dense_tokens)
            apply_choice(job, &t->slice, i, gates, values);
        if (!(w->steps & DO_ROUND) || f->down.matrix.type == WEIGHT_F16 || f->down_transposed)
            continue;
        /* Down rows that are to share scales are brought to one length, which goes in here. */
        float scaled[MAX_SLAB_NEURONS];
        if (ffn_has_records(f)) {
            values = memcpy(scaled, values, count * sizeof *values);
            c->kernels->scale(values, f->down_norm + t->slice.first, 1, count);
        }
        c->kernels->round(values, count, token_row(t->rounded, i));
    }
}

static void run_values(const struct ffn_job *job, unsigned steps)
{
    struct cpu *c = job->cpu;
    int chunks = MIN((int)divide_up((size_t)c->step->tokens, VALUE_TOKENS), pool_threads(c->pool));
    pool_run(c->pool, job->task_count * chunks, value_item,
             &(struct value_work){job, steps, chunks});
}

static void run_down(const struct ffn_job *job, float *result)
{
    struct cpu *c = job->cpu;
    size_t width = (size_t)c->shape->width;
    if (job->ffn->down_transposed) {
        sparse_experts_add_down(job);
        return;
    }
    memset(result, 0, c->step->tokens * width * sizeof *result);
    if (ffn_has_records(job->ffn)) {
        records_add_down(job, result);
        return;
    }
    for (int i = 0; i < job->task_count; i++) {
        const struct task *t = &c->tasks[i];
        c->products[i] = (struct product){{.matrix = t->slice.down},
                                          t->slice.down.type == WEIGHT_F16 ? t->values : t->rounded,
                                          {result, width * sizeof *result, t->picks},
                                          .tokens = t->tokens};
    }
    products_add(c, c->products, job->task_count);
}

void tasks_run(const struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    const struct step *step = c->step;
    const struct layer *l = &c->model->layers[job->layer];
    size_t neurons = (size_t)job->ffn->neurons;
    run_gate_and_up(job);
    if (job->cold && job->is_routed && step->decoding)
        experts_read_ahead(c, job->layer);
    unsigned left = DO_ACTIVATE | DO_COMBINE | DO_JUDGE | DO_WEIGH | DO_ROUND;
    if (job->is_judged && !job->first && (step->observer || step->compare_outputs)) {
        run_values(job, DO_ACTIVATE);
        if (job->ffn->gated) {
            observe(c, TAP_GATE, job->layer, c->gates, neurons);
            observe(c, TAP_UP, job->layer, c->values, neurons);
        }
        run_values(job, DO_COMBINE | DO_ROUND);
        observe(c, TAP_NEURONS, job->layer, c->values, neurons);
        if (step->compare_outputs && selector_skips(&job->selector))
            run_down(job, c->side_result);
        left = DO_JUDGE | DO_ROUND;
    } else if (job->is_routed && step->observer && layer_has_relu_experts(l)) {
        run_values(job, DO_ACTIVATE | DO_COMBINE);
        observe(c, TAP_NEURONS, job->layer, c->values, (size_t)layer_offered_neurons(l));
        left = DO_JUDGE | DO_WEIGH | DO_ROUND;
    }
    run_values(job, left);
    run_down(job, job->result);
}
