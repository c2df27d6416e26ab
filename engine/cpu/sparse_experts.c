/* Skipping neurons inside ReLU experts.
 *
 * A pair is one token's use of one expert. Scores, values and marks lie by pair, so that a token's
 * are those of one dense layer, made of its routed experts end to end. */
#include "engine/cpu/cpu.h"
#include "engine/device/verdict.h"

enum { LEAD_ROWS = 2 * ADD_ROWS }; /* from the row that is added to the one that is prefetched */

static int offered_neurons(const struct ffn_job *job)
{
    return layer_offered_neurons(&job->cpu->model->layers[job->layer]);
}

/* Where the neurons of one of a task's pairs begin, among all the step's. */
static size_t pair_start(const struct task *t, int member)
{
    return (size_t)t->values.picks[member] * t->slice.neurons;
}

static void predict(const struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    const struct predictor *p = &job->selector.predictor;
    linear_run(c, &p->project, c->projected);
    operand_set(c, c->projected, c->step->tokens, p->project.matrix.rows);
    for (int i = 0; i < job->task_count; i++) {
        const struct task *t = &c->tasks[i];
        struct product *scoring = &c->products[i];
        *scoring =
            (struct product){linear_rows(&p->score, t->slice.first, t->slice.neurons),
                             operand_for(c, p->score.matrix.type), t->values, .tokens = t->tokens};
        scoring->in.picks = t->picks;
        scoring->out.base = c->expert_scores;
    }
    products_run(c, c->products, job->task_count);
    operand_set(c, c->ffn.input, c->step->tokens, c->shape->width);
}

/* Lists the neurons that any of a task's tokens wants or audits. */
static void list_item(void *context, int item, int thread)
{
    (void)thread;
    const struct ffn_job *job = context;
    const struct cpu *c = job->cpu;
    struct task *t = &c->tasks[item];
    int size = t->slice.neurons, count = 0;
    int32_t *listed = memset(c->listed + pair_start(t, 0), 0, size * sizeof *listed);
    for (int member = 0; member < t->tokens; member++) {
        int first = (int)pair_start(t, member);
        for (int run = first; run < first + size; run += RUN_NEURONS)
            records_choose_run(job, 0, run, c->expert_scores, c->marks);
        for (int n = 0; n < size; n++)
            listed[n] |= c->marks[first + n];
    }
    for (int n = 0; n < size; n++) {
        bool is_listed = listed[n];
        listed[count] = n;
        count += is_listed;
    }
    t->listed = listed;
    t->listed_count = count;
}

void sparse_experts_choose(const struct ffn_job *job)
{
    const struct cpu *c = job->cpu;
    if (c->step->decoding) /* pairs that the home computes have none */
        memset(c->chosen_in_run, 0,
               (size_t)c->step->tokens * offered_neurons(job) / RUN_NEURONS * sizeof(int));
    if (job->selector.kind != SELECTOR_PREDICTOR || !job->task_count)
        return;
    predict(job);
    if (c->step->decoding)
        pool_run(c->pool, job->task_count, list_item, (void *)job);
}

void sparse_experts_judge(const struct ffn_job *job, const struct task *t, int member)
{
    const struct cpu *c = job->cpu;
    const struct selector s = job->selector;
    int token = t->picks[member];
    if (token < c->step->dense_tokens && !c->step->decoding)
        return;
    size_t first = pair_start(t, member), of_token = (size_t)token * offered_neurons(job);
    const float *scores = s.kind == SELECTOR_PREDICTOR ? c->expert_scores : c->values;
    for (size_t run = first; run < first + t->slice.neurons; run += RUN_NEURONS) {
        uint8_t marks[RUN_NEURONS];
        float *values = c->values + run;
        int added = 0;
        for (int i = 0; i < RUN_NEURONS; i++) {
            bool is_known = !t->listed || c->marks[run + i];
            marks[i] = is_known * judge(&s, 0, is_wanted(&s, 0, scores[run + i]), values[i]);
            values[i] = marks[i] & MARK_ADDED ? values[i] : 0;
            added += values[i] != 0;
        }
        if (c->step->decoding)
            c->chosen_in_run[run / RUN_NEURONS] = added;
        if (c->step->marks)
            memcpy(step_marks(c, token, job->layer) + c->model->layers[job->layer].experts.count +
                       (run - of_token),
                   marks, sizeof marks);
    }
}

/* Appends the rows of those of an expert's neurons, from `first` to `end`, that have a value. */
static int list_rows(const struct workspace *space, int count, const struct matrix *down,
                     const float *values, int first, int end)
{
    for (int n = first; n < end; n++) {
        space->rows[count] = matrix_row(down, n);
        space->amounts[count] = values[n];
        count += values[n] != 0;
    }
    return count;
}

static void add_rows(const struct ffn_job *job, const struct workspace *space, int count,
                     float *sum)
{
    const struct matrix *down = &job->ffn->down.matrix;
    size_t bytes = row_bytes(down->type, down->width);
    for (int i = count; count && i < count + ADD_ROWS + LEAD_ROWS; i++) {
        space->rows[i] = space->rows[count - 1];
        space->amounts[i] = 0;
    }
    for (int i = 0; i < MIN(count, LEAD_ROWS); i++)
        for (size_t at = 0; at < bytes; at += 64)
            __builtin_prefetch(space->rows[i] + at, 0, 2);
    for (int at = 0; at < count; at += ADD_ROWS) {
        const uint8_t **rows = space->rows + at;
        struct row_list list = {rows, rows + LEAD_ROWS, bytes, down->type, ADD_ROWS, down->width};
        job->cpu->kernels->add(&list, space->amounts + at, sum);
    }
}

static void decoding_item(void *context, int item, int thread)
{
    const struct item_sums *sums = context;
    const struct ffn_job *job = sums->job;
    const struct cpu *c = job->cpu;
    int size = job->ffn->slice_neurons, used = offered_neurons(job) / size;
    for (int token = 0; token < c->step->tokens; token++) {
        if (item >= sums->counts[token])
            continue;
        int first = sums->starts[token][item], end = sums->starts[token][item + 1], count = 0;
        for (int slot = first / size; slot * size < end; slot++) {
            int pair = token * used + slot;
            if (c->ffn.routes[pair].expert < 0)
                continue;
            struct matrix down = experts_slice(job, c->ffn.routes[pair].expert).down;
            count = list_rows(&c->workspaces[thread], count, &down, c->values + pair * size,
                              MAX(first - slot * size, 0), MIN(end - slot * size, size));
        }
        add_rows(job, &c->workspaces[thread], count, item_sums_begin(sums, token, item));
    }
}

/* A batch goes an expert at a time, whose rows then stay in the cache. */
struct batch {
    const struct ffn_job *job;
    const struct task *task;
    size_t length; /* of a token's sum */
};

static void batch_item(void *context, int member, int thread)
{
    const struct batch *b = context;
    const struct cpu *c = b->job->cpu;
    const struct task *t = b->task;
    int count = list_rows(&c->workspaces[thread], 0, &t->slice.down, token_row(t->values, member),
                          0, t->slice.neurons);
    add_rows(b->job, &c->workspaces[thread], count, c->sums + t->picks[member] * b->length);
}

static void order_item(void *context, int token, int thread)
{
    (void)thread;
    const struct batch *b = context;
    const struct cpu *c = b->job->cpu;
    sum_put_in_order(c->kernels, b->job->ffn->down.matrix.type, c->sums + token * b->length, 0,
                     c->shape->width, b->job->result + (size_t)token * c->shape->width);
}

void sparse_experts_add_down(const struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    if (c->step->decoding) {
        struct item_sums sums = item_sums_cut(job, offered_neurons(job));
        pool_run(c->pool, sums.items, decoding_item, &sums);
        item_sums_join(&sums);
        return;
    }
    struct batch b = {job, .length = (size_t)sum_length(c->kernels, c->shape->width)};
    memset(c->sums, 0, c->step->tokens * b.length * sizeof *c->sums);
    for (b.task = c->tasks; b.task < c->tasks + job->task_count; b.task++)
        pool_run(c->pool, b.task->tokens, batch_item, &b);
    tokens_run(c, c->step->tokens, order_item, &b);
}
