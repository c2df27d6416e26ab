/* One thread's part of decoding an FFN: a pipeline from a list of neurons to the sum of their rows.
 *
 * Memory must never idle. So every row that will be needed joins one queue as soon as that is
 * known, and for each row that a kernel uses, it prefetches the next from the queue. */
#include "engine/cpu/verdict.h"

enum {
    LEAD_NEURONS = ADD_ROWS,
    FETCH_ROWS = 128, /* more than can ever wait: three for each neuron of the lead and a step */
    WAITING_ROWS = 3 * ADD_ROWS,
};

struct pipeline {
    const struct ffn_job *job;
    const int32_t *neurons;
    int count;
    bool adds_all; /* so down rows need not wait for their values to be fetched */
    float *sum;

    const uint8_t *fetches[FETCH_ROWS];
    unsigned queued, fetched;
    size_t fetch_bytes;

    const uint8_t *downs[WAITING_ROWS];
    float amounts[WAITING_ROWS];
    int waiting;
};

/* The chosen neurons, in turn from their two halves for the reason given at linear_dot. The audited
 * ones follow, so that they cannot change which rows are added together. */
static int list_neurons(const struct cpu *c, int first, int end, int32_t *neurons)
{
    int chosen = 0, count = 0;
    for (int n = first; n < end; n += RUN_NEURONS)
        chosen += c->chosen_in_run[n / RUN_NEURONS];
    for (int n = first, half = (chosen + 1) / 2; count < chosen; n++) {
        neurons[count < half ? 2 * count : 2 * (count - half) + 1] = n;
        count += c->marks[n] == MARK_CHOSEN;
    }
    const uint8_t *mark = c->marks + first, *last = c->marks + end;
    for (; (mark = memchr(mark, MARK_AUDITED, (size_t)(last - mark))); mark++)
        neurons[count++] = (int32_t)(mark - c->marks);
    return count;
}

static void queue_row(struct pipeline *p, const uint8_t *row, bool needed)
{
    p->fetches[p->queued % FETCH_ROWS] = row;
    p->queued += needed;
}

static void queue_neuron(struct pipeline *p, int index)
{
    if (index >= p->count)
        return;
    int n = p->neurons[index];
    const struct layer *l = layer_holding(p->job, n);
    if (l->gate.matrix.data && !p->job->gates_first)
        queue_row(p, matrix_row(&l->gate.matrix, n), true);
    queue_row(p, matrix_row(&l->up.matrix, n), true);
    queue_row(p, matrix_row(&l->down.matrix, n),
              p->adds_all && p->job->cpu->marks[n] == MARK_CHOSEN);
}

static struct row_list list_rows(struct pipeline *p, const struct matrix *m,
                                 const uint8_t *const *rows, int count, const uint8_t **ahead)
{
    for (int i = 0; i < count; i++)
        ahead[i] = p->fetched < p->queued ? p->fetches[p->fetched++ % FETCH_ROWS] : rows[i];
    return (struct row_list){rows, ahead, p->fetch_bytes, m->type, count, m->width};
}

static void dot_neurons(struct pipeline *p, bool of_gate, const int32_t *neurons, int count,
                        float *out)
{
    const struct cpu *c = p->job->cpu;
    const uint8_t *rows[ADD_ROWS], *ahead[ADD_ROWS];
    for (int i = 0; i < count; i++) {
        const struct layer *holder = layer_holding(p->job, neurons[i]);
        rows[i] = matrix_row(of_gate ? &holder->gate.matrix : &holder->up.matrix, neurons[i]);
    }
    const struct linear *l = of_gate ? &p->job->layer->gate : &p->job->layer->up;
    struct row_list list = list_rows(p, &l->matrix, rows, count, ahead);
    c->kernels->dot(&list, operand_for_dot(c, list.type), out);
    for (int i = 0; l->bias && i < count; i++)
        out[i] += l->bias[neurons[i]];
}

static void compute_values(struct pipeline *p, const int32_t *neurons, int count, float *values)
{
    const struct ffn_job *job = p->job;
    const struct cpu *c = job->cpu;
    const struct shape *s = c->shape;
    float gates[ADD_ROWS];
    if (s->gated && !job->gates_first) {
        dot_neurons(p, true, neurons, count, gates);
        c->kernels->activate(s, gates, count);
    }
    dot_neurons(p, false, neurons, count, values);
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

static void add_waiting(struct pipeline *p)
{
    for (; p->waiting < ADD_ROWS; p->waiting++) {
        p->downs[p->waiting] = p->downs[0];
        p->amounts[p->waiting] = 0;
    }
    const uint8_t *ahead[ADD_ROWS];
    struct row_list list = list_rows(p, &p->job->layer->down.matrix, p->downs, ADD_ROWS, ahead);
    p->job->cpu->kernels->add(&list, p->amounts, p->sum);
    memmove(p->downs, p->downs + ADD_ROWS, (WAITING_ROWS - ADD_ROWS) * sizeof p->downs[0]);
    memmove(p->amounts, p->amounts + ADD_ROWS, (WAITING_ROWS - ADD_ROWS) * sizeof p->amounts[0]);
    p->waiting -= ADD_ROWS;
}

static void advance(struct pipeline *p, int at, struct tally *tally)
{
    const struct ffn_job *job = p->job;
    uint8_t *marks = job->cpu->marks;
    float values[ADD_ROWS];
    int count = MIN(ADD_ROWS, p->count - at);
    for (int i = 0; p->adds_all && i < count; i++)
        queue_neuron(p, at + LEAD_NEURONS + i);
    compute_values(p, p->neurons + at, count, values);
    for (int i = 0; i < count; i++) {
        int n = p->neurons[at + i];
        struct verdict v = judge(job, n, marks[n] == MARK_CHOSEN, values[i], tally);
        marks[n] = v.marks;
        p->downs[p->waiting] = matrix_row(&layer_holding(job, n)->down.matrix, n);
        p->amounts[p->waiting] = values[i];
        if (!p->adds_all) {
            queue_row(p, p->downs[p->waiting], v.added);
            queue_neuron(p, at + 2 * LEAD_NEURONS + i);
        }
        p->waiting += v.added;
    }
    if (p->waiting >= (p->adds_all ? 1 : 2) * ADD_ROWS)
        add_waiting(p);
}

/* Whether a chosen neuron is all but sure to be added. */
static bool adds_all(const struct selector *s, enum activation activation)
{
    if (s->kind == SELECTOR_GATE)
        return activation != ACTIVATION_DOUBLE_RELU; /* where up can still make it zero */
    return s->down_threshold < 0 || (s->down_threshold == 0 && !activation_is_sparse(activation));
}

void neurons_sum(const struct ffn_job *job, int first, int end, struct workspace *space, float *sum)
{
    const struct matrix *up = &job->layer->up.matrix, *down = &job->layer->down.matrix;
    struct pipeline p = {
        .job = job,
        .neurons = space->neurons,
        .count = list_neurons(job->cpu, first, end, space->neurons),
        .adds_all = adds_all(&job->selector, job->cpu->shape->activation),
        .sum = sum,
        .fetch_bytes = MAX(row_bytes(up->type, up->width), row_bytes(down->type, down->width)),
    };
    for (int i = 0; i < (p.adds_all ? 1 : 2) * LEAD_NEURONS; i++)
        queue_neuron(&p, i);
    p.fetched = p.adds_all ? p.queued * 3 / 4 : p.queued / 2; /* too late for the first ones */
    for (unsigned i = 0; i < p.fetched; i++)
        for (size_t at = 0; at < p.fetch_bytes; at += 64)
            __builtin_prefetch(p.fetches[i] + at);

    struct tally tally = {0};
    for (int at = 0; at < p.count; at += ADD_ROWS)
        advance(&p, at, &tally);
    while (p.waiting > 0)
        add_waiting(&p);
    tally_add(&space->tally, &tally);
}
