/* One thread's part of decoding records: a pipeline from a list of neurons to the sum of their
 * rows.
 *
 * Memory must never idle. So every row that will be needed joins one queue as soon as that is
 * known, and for each row that a kernel uses, it prefetches the next from the queue. */
#include "engine/cpu/cpu.h"
#include "engine/device/verdict.h"

enum {
    LEAD_NEURONS = ADD_ROWS,
    FETCH_ROWS = 128, /* more than can ever wait: three for each neuron of the lead and a step */
    WAITING_ROWS = 3 * ADD_ROWS,
};

struct pipeline {
    const struct record_pass *pass;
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

/* The chosen neurons, in turn from their two halves: two streams keep the processor's own
 * prefetchers at work. The audited ones follow, so that they cannot change which rows are added
 * together. */
static int list_neurons(const struct record_pass *p, int first, int end, int32_t *neurons)
{
    int chosen = 0, count = 0;
    for (int n = first; n < end; n += RUN_NEURONS)
        chosen += p->chosen_in_run[n / RUN_NEURONS];
    for (int n = first, half = (chosen + 1) / 2; count < chosen; n++) {
        neurons[count < half ? 2 * count : 2 * (count - half) + 1] = n;
        count += p->marks[n] == MARK_CHOSEN;
    }
    const uint8_t *mark = p->marks + first, *last = p->marks + end;
    for (; (mark = memchr(mark, MARK_AUDITED, (size_t)(last - mark))); mark++)
        neurons[count++] = (int32_t)(mark - p->marks);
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
    const struct ffn *l = ffn_holding(p->job, n);
    if (l->gate.matrix.data && !p->pass->gates)
        queue_row(p, matrix_row(&l->gate.matrix, n), true);
    queue_row(p, matrix_row(&l->up.matrix, n), true);
    queue_row(p, matrix_row(&l->down.matrix, n), p->adds_all && p->pass->marks[n] == MARK_CHOSEN);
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
        const struct ffn *holder = ffn_holding(p->job, neurons[i]);
        rows[i] = matrix_row(of_gate ? &holder->gate.matrix : &holder->up.matrix, neurons[i]);
    }
    const struct linear *l = of_gate ? &p->job->ffn->gate : &p->job->ffn->up;
    struct row_list list = list_rows(p, &l->matrix, rows, count, ahead);
    c->kernels->dot(&list, of_gate ? &p->pass->gate_input : &p->pass->up_input, 1, out);
    for (int i = 0; l->bias && i < count; i++)
        out[i] += l->bias[neurons[i]];
}

static void compute_values(struct pipeline *p, const int32_t *neurons, int count, float *values)
{
    const struct ffn *f = p->job->ffn;
    const struct kernels *k = p->job->cpu->kernels;
    const float *known = p->pass->gates;
    float gates[ADD_ROWS];
    if (f->gated && !known) {
        dot_neurons(p, true, neurons, count, gates);
        k->activate(f->activation, f->activation_threshold, gates, count);
    }
    dot_neurons(p, false, neurons, count, values);
    if (!f->gated)
        k->activate(f->activation, f->activation_threshold, values, count);
    for (int i = 0; f->gated && i < count; i++)
        values[i] = gated_up(f, values[i]) * (known ? known[neurons[i]] : gates[i]);
}

static void add_waiting(struct pipeline *p)
{
    for (; p->waiting < ADD_ROWS; p->waiting++) {
        p->downs[p->waiting] = p->downs[0];
        p->amounts[p->waiting] = 0;
    }
    const uint8_t *ahead[ADD_ROWS];
    struct row_list list = list_rows(p, &p->job->ffn->down.matrix, p->downs, ADD_ROWS, ahead);
    p->job->cpu->kernels->add(&list, p->amounts, p->sum);
    memmove(p->downs, p->downs + ADD_ROWS, (WAITING_ROWS - ADD_ROWS) * sizeof p->downs[0]);
    memmove(p->amounts, p->amounts + ADD_ROWS, (WAITING_ROWS - ADD_ROWS) * sizeof p->amounts[0]);
    p->waiting -= ADD_ROWS;
}

static void advance(struct pipeline *p, int at)
{
    const struct ffn_job *job = p->job;
    uint8_t *marks = p->pass->marks;
    float values[ADD_ROWS];
    int count = MIN(ADD_ROWS, p->count - at);
    for (int i = 0; p->adds_all && i < count; i++)
        queue_neuron(p, at + LEAD_NEURONS + i);
    compute_values(p, p->neurons + at, count, values);
    for (int i = 0; i < count; i++) {
        int n = p->neurons[at + i];
        bool wanted = is_wanted(&job->selector, n, p->pass->evidence[n]);
        marks[n] = judge(&job->selector, n, wanted, values[i]);
        bool added = marks[n] & MARK_ADDED;
        p->downs[p->waiting] = matrix_row(&ffn_holding(job, n)->down.matrix, n);
        p->amounts[p->waiting] = values[i];
        if (!p->adds_all) {
            queue_row(p, p->downs[p->waiting], added);
            queue_neuron(p, at + 2 * LEAD_NEURONS + i);
        }
        p->waiting += added;
    }
    if (p->waiting >= (p->adds_all ? 1 : 2) * ADD_ROWS)
        add_waiting(p);
}

/* Whether a chosen neuron is all but sure to be added. */
static bool adds_all(const struct selector *s, enum activation activation)
{
    if (s->kind == SELECTOR_GATE)
        return activation != ACTIVATION_DOUBLE_RELU; /* where up can still make it zero */
    return !selector_skips(s) || (s->down_threshold == 0 && !activation_is_sparse(activation));
}

void records_sum(const struct record_pass *pass, int first, int end, struct workspace *space,
                 float *sum)
{
    const struct ffn_job *job = pass->job;
    const struct matrix *up = &job->ffn->up.matrix, *down = &job->ffn->down.matrix;
    struct pipeline p = {
        .pass = pass,
        .job = job,
        .neurons = space->neurons,
        .count = list_neurons(pass, first, end, space->neurons),
        .adds_all = adds_all(&job->selector, job->ffn->activation),
        .sum = sum,
        .fetch_bytes = MAX(row_bytes(up->type, up->width), row_bytes(down->type, down->width)),
    };
    for (int i = 0; i < (p.adds_all ? 1 : 2) * LEAD_NEURONS; i++)
        queue_neuron(&p, i);
    p.fetched = p.adds_all ? p.queued * 3 / 4 : p.queued / 2; /* too late for the first ones */
    for (unsigned i = 0; i < p.fetched; i++)
        for (size_t at = 0; at < p.fetch_bytes; at += 64)
            __builtin_prefetch(p.fetches[i] + at);

    for (int at = 0; at < p.count; at += ADD_ROWS)
        advance(&p, at);
    while (p.waiting > 0)
        add_waiting(&p);
}
