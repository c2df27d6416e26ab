/* The down rows of records, times many tokens. They go a task at a time, so that each is read once
 * and scratch stays small: first they are turned into panels, then those meet the values. */
#include "engine/cpu/cpu.h"

struct slab {
    const struct ffn_job *job;
    const struct task *task;
    enum weight_type type;
    int length; /* of a token's sum */
    float *result;
};

/* One run of neurons. Integer rows are to share scales, so they are first brought to one length. */
static void unpack_item(void *context, int group, int thread)
{
    (void)thread;
    const struct slab *s = context;
    const struct cpu *c = s->job->cpu;
    int first = s->task->slice.first + group * RUN_NEURONS;
    const struct matrix *m = &ffn_holding(s->job, first)->down.matrix;
    const uint8_t *rows[RUN_NEURONS];
    float factors[RUN_NEURONS];
    for (int i = 0; i < RUN_NEURONS; i++) {
        float length = m->type == WEIGHT_F16 ? 1 : s->job->ffn->down_norm[first + i];
        rows[i] = matrix_row(m, first + i);
        factors[i] = length > 1e-30F ? 1 / length : 0;
    }
    struct row_list list = {.rows = rows, .type = m->type, .count = RUN_NEURONS, .width = m->width};
    c->kernels->unpack_columns(&list, factors, group % PANEL_GROUPS,
                               c->down_panels + group / PANEL_GROUPS * s->length / PANEL_ROWS);
}

static void multiply_item(void *context, int panel, int thread)
{
    const struct slab *s = context;
    const struct cpu *c = s->job->cpu;
    const struct task *t = s->task;
    struct workspace *space = &c->workspaces[thread];
    for (int i = 0; i < t->tokens; i++) {
        space->inputs[i] = token_row(s->type == WEIGHT_F16 ? t->values : t->rounded, i);
        space->outs[i] = c->sums + (size_t)i * s->length;
    }
    int groups = t->slice.neurons / RUN_NEURONS;
    for (int group = 0; group < groups; group += PANEL_GROUPS)
        c->kernels->multiply(&(struct panel_product){
            .panel = c->down_panels + group / PANEL_GROUPS * s->length / PANEL_ROWS + panel,
            .type = s->type,
            .from_columns = true,
            .overwrites = t == c->tasks && !group,
            .first_group = group,
            .groups = MIN(PANEL_GROUPS, groups - group),
            .first_output = panel * PANEL_ROWS,
            .outputs = PANEL_ROWS,
            .inputs = space->inputs,
            .outs = space->outs,
            .tokens = t->tokens,
            .ahead = (const uint8_t *)c->down_panels,
        });
}

static void order_item(void *context, int token, int thread)
{
    (void)thread;
    const struct slab *s = context;
    const struct cpu *c = s->job->cpu;
    sum_put_in_order(c->kernels, s->type, c->sums + (size_t)token * s->length, 0, c->shape->width,
                     s->result + (size_t)token * c->shape->width);
}

void records_add_down(const struct ffn_job *job, float *result)
{
    struct cpu *c = job->cpu;
    struct slab s = {job, .type = job->ffn->down.matrix.type,
                     .length = sum_length(c->kernels, c->shape->width), .result = result};
    int outputs = s.type == WEIGHT_F16 ? c->shape->width : s.length;
    for (s.task = c->tasks; s.task < c->tasks + job->task_count; s.task++) {
        pool_run(c->pool, s.task->slice.neurons / RUN_NEURONS, unpack_item, &s);
        pool_run(c->pool, outputs / PANEL_ROWS, multiply_item, &s);
    }
    if (job->task_count)
        pool_run(c->pool, c->step->tokens, order_item, &s);
}
