/* Matrices times one token or many, and the norms before them. */
#include "engine/cpu/cpu.h"

enum { MAX_JOBS = 3, DOT_ROWS = 128, DOT_AHEAD_BYTES = 1024, ITEMS_PER_THREAD = 6 };

void observe(const struct cpu *c, enum tap tap, int layer, const float *values, size_t stride)
{
    const struct observer *o = c->step->observer;
    if (o)
        o->see(o->context, tap, layer, values, stride, c->step->tokens);
}

void operand_set(struct cpu *c, const float *values, int tokens, int width)
{
    c->operand = (struct operand){.values = values,
                                  .tokens = tokens,
                                  .width = width,
                                  .batch = c->batch,
                                  .rounded = c->operand.rounded,
                                  .floats = c->operand.floats};
}

/* Puts each of `count` runs of 32 values into a lane of its own, and zeros into the other lanes. */
static void transpose(const float *const *runs, int count, int lanes, float *out)
{
    if (count < lanes)
        memset(out, 0, (size_t)lanes * GROUP_WEIGHTS * sizeof(float));
    for (int lane = 0; lane < count; lane++) {
#pragma GCC unroll 8
        for (int i = 0; i < GROUP_WEIGHTS; i++)
            out[i * lanes + lane] = runs[lane][i];
    }
}

static void round_token(struct cpu *c)
{
    const struct operand *o = &c->operand;
    int lanes = c->kernels->lanes, groups = o->width / GROUP_WEIGHTS;
    for (int first = 0; first < groups; first += lanes) {
        const float *runs[MAX_LANES];
        float values[GROUP_WEIGHTS * MAX_LANES];
        int count = MIN(lanes, groups - first);
        for (int lane = 0; lane < count; lane++)
            runs[lane] = o->values + (first + lane) * GROUP_WEIGHTS;
        transpose(runs, count, lanes, values);
        c->kernels->round(values, lanes, o->rounded + first * ROUNDED_VECTORS * sizeof(float));
    }
}

struct batch_form {
    const struct cpu *cpu;
    enum weight_type type;
};

static void prepare_tokens(void *context, int vector, int thread)
{
    (void)thread;
    const struct batch_form *form = context;
    const struct cpu *c = form->cpu;
    const struct operand *o = &c->operand;
    int lanes = c->kernels->lanes, groups = o->width / GROUP_WEIGHTS;
    int count = MIN(lanes, o->tokens - vector * lanes);
    for (int group = 0; group < groups; group++) {
        const float *runs[MAX_LANES];
        for (int lane = 0; lane < count; lane++) {
            int token = o->picks ? o->picks[vector * lanes + lane] : vector * lanes + lane;
            runs[lane] = o->values + (size_t)token * o->width + group * GROUP_WEIGHTS;
        }
        size_t at = ((size_t)vector * groups + group) * batch_group_bytes(c, form->type);
        float values[GROUP_WEIGHTS * MAX_LANES];
        transpose(runs, count, lanes,
                  form->type == WEIGHT_F16 ? (float *)(o->floats + at) : values);
        if (form->type != WEIGHT_F16)
            c->kernels->round(values, lanes, o->rounded + at);
    }
}

void operand_prepare(struct cpu *c, enum weight_type type)
{
    struct operand *o = &c->operand;
    bool *ready = type == WEIGHT_F16 ? &o->has_floats : &o->has_rounded;
    if (*ready)
        return;
    *ready = true;
    if (o->batch)
        pool_run(c->pool, padded_tokens(c, o->tokens) / c->kernels->lanes, prepare_tokens,
                 &(struct batch_form){c, type});
    else if (type != WEIGHT_F16)
        round_token(c);
}

const void *operand_for_dot(const struct cpu *c, enum weight_type type)
{
    return type == WEIGHT_F16 ? (const void *)c->operand.values : c->operand.rounded;
}

/* Takes rows in turn from the range's two halves. Two streams, each prefetched only a little way
 * ahead, keep the processor's own prefetchers at work too, which is a quarter faster than one. */
void linear_dot(const struct cpu *c, const struct linear *l, int first, int end, float *out)
{
    const struct matrix *m = &l->matrix;
    size_t bytes = row_bytes(m->type, m->width);
    int lead = 2 * (int)MIN(divide_up(DOT_AHEAD_BYTES, bytes), DOT_ROWS / 2);
    int total = end - first, half = (total + 1) / 2;
    for (int at = 0; at < total; at += DOT_ROWS) {
        const uint8_t *rows[2 * DOT_ROWS];
        int numbers[2 * DOT_ROWS], count = MIN(DOT_ROWS, total - at);
        for (int i = 0; i < count + lead; i++) {
            numbers[i] = first + MIN((at + i) / 2 + i % 2 * half, total - 1);
            rows[i] = matrix_row(m, numbers[i]);
        }
        float sums[DOT_ROWS];
        struct row_list list = {rows, rows + lead, bytes, m->type, count, m->width};
        c->kernels->dot(&list, operand_for_dot(c, m->type), sums);
        for (int i = 0; i < count; i++)
            out[numbers[i]] = sums[i] + (l->bias ? l->bias[numbers[i]] : 0);
    }
}

void linear_tile(const struct cpu *c, const struct linear *l, int first, struct panel *panel,
                 float *tile)
{
    const struct matrix *m = &l->matrix;
    const struct operand *o = &c->operand;
    int tokens = padded_tokens(c, o->tokens), groups = m->width / GROUP_WEIGHTS;
    const uint8_t *rows[PANEL_ROWS];
    for (int i = 0; i < PANEL_ROWS; i++) {
        int row = MIN(first + i, m->rows - 1);
        rows[i] = matrix_row(m, row);
        for (int token = 0; token < tokens; token++)
            tile[i * tokens + token] = l->bias ? l->bias[row] : 0;
    }
    struct row_list list = {.rows = rows, .type = m->type, .count = PANEL_ROWS, .width = m->width};
    const uint8_t *input = m->type == WEIGHT_F16 ? o->floats : o->rounded;
    size_t group_bytes = batch_group_bytes(c, m->type);
    for (int group = 0; group < groups; group += PANEL_GROUPS) {
        c->kernels->unpack_rows(&list, group, panel);
        c->kernels->multiply(&(struct product){
            .panel = panel,
            .type = m->type,
            .groups = MIN(PANEL_GROUPS, groups - group),
            .live_outputs = UINT32_MAX >> MAX(first + PANEL_ROWS - m->rows, 0),
            .input = input + group * group_bytes,
            .input_stride = groups * group_bytes,
            .token_vectors = tokens / c->kernels->lanes,
            .out = tile,
        });
    }
}

/* The jobs' rows, end to end, in runs of PANEL_ROWS. */
struct linear_work {
    struct cpu *cpu;
    const struct linear_job *jobs;
    int count, items;
    int first_run[MAX_JOBS + 1];
};

static void dot_item(void *context, int item, int thread)
{
    (void)thread;
    const struct linear_work *w = context;
    int start = tapered_start(item, w->items, w->first_run[w->count]);
    int stop = tapered_start(item + 1, w->items, w->first_run[w->count]);
    for (int j = 0; j < w->count; j++) {
        const struct linear *l = w->jobs[j].linear;
        int first = MAX(start - w->first_run[j], 0) * PANEL_ROWS;
        int end = MIN((stop - w->first_run[j]) * PANEL_ROWS, l->matrix.rows);
        linear_dot(w->cpu, l, first, end, w->jobs[j].out);
    }
}

static void tile_item(void *context, int run, int thread)
{
    const struct linear_work *w = context;
    const struct cpu *c = w->cpu;
    struct workspace *space = &c->workspaces[thread];
    int j = 0;
    while (run >= w->first_run[j + 1])
        j++;
    const struct linear *l = w->jobs[j].linear;
    int first = (run - w->first_run[j]) * PANEL_ROWS,
        count = MIN(PANEL_ROWS, l->matrix.rows - first);
    linear_tile(c, l, first, &space->panel, space->tiles[0]);
    int stride = padded_tokens(c, c->operand.tokens);
    for (int token = 0; token < c->operand.tokens; token++) {
        float *out = w->jobs[j].out + (size_t)token * l->matrix.rows + first;
        for (int i = 0; i < count; i++)
            out[i] = space->tiles[0][i * stride + token];
    }
}

void linear_run(struct cpu *c, const struct linear_job *jobs, int count)
{
    struct linear_work w = {c, jobs, count, ITEMS_PER_THREAD * pool_threads(c->pool), {0}};
    for (int j = 0; j < count; j++) {
        const struct matrix *m = &jobs[j].linear->matrix;
        operand_prepare(c, m->type);
        w.first_run[j + 1] = w.first_run[j] + (int)divide_up((size_t)m->rows, PANEL_ROWS);
    }
    if (c->operand.batch)
        pool_run(c->pool, w.first_run[count], tile_item, &w);
    else
        pool_run(c->pool, w.items, dot_item, &w);
}

struct norm_work {
    const struct cpu *cpu;
    const struct norm *norm;
    const float *values;
    float *out;
};

static void norm_item(void *context, int token, int thread)
{
    (void)thread;
    const struct norm_work *w = context;
    const struct shape *s = w->cpu->shape;
    size_t at = (size_t)token * s->width;
    w->cpu->kernels->normalize(s, w->norm, w->values + at, s->width, w->out + at);
}

void norm_run(struct cpu *c, const struct norm *norm, const float *values, int tokens, float *out)
{
    pool_run(c->pool, tokens, norm_item, &(struct norm_work){c, norm, values, out});
}
