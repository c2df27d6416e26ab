/* The output head: from the residual to logits, exactly or through the hot and cold vocabulary. */
#include "engine/cpu/cpu.h"
#include "engine/vocabulary/shortlist.h"

enum { LISTED_ROWS = 64, AHEAD_BYTES = 4096, ITEMS_PER_THREAD = 4 };

/* The exact logits of some tokens. */
struct listing {
    const struct cpu *cpu;
    const int32_t *tokens;
    int count, items;
    float *logits;
};

static void listed_item(void *context, int item, int thread)
{
    (void)thread;
    const struct listing *l = context;
    const struct linear *head = &l->cpu->model->head;
    const struct matrix *m = &head->matrix;
    size_t bytes = row_bytes(m->type, m->width);
    int lead = (int)MIN(divide_up(AHEAD_BYTES, bytes), LISTED_ROWS);
    int end = tapered_start(item + 1, l->items, l->count);
    for (int at = tapered_start(item, l->items, l->count); at < end; at += LISTED_ROWS) {
        const uint8_t *rows[2 * LISTED_ROWS];
        float values[LISTED_ROWS];
        int count = MIN(LISTED_ROWS, end - at);
        for (int i = 0; i < count + lead; i++)
            rows[i] = matrix_row(m, l->tokens[MIN(at + i, end - 1)]);
        struct row_list list = {rows, rows + lead, bytes, m->type, count, m->width};
        l->cpu->kernels->dot(&list, operand_for_dot(l->cpu, m->type), values);
        for (int i = 0; i < count; i++) {
            int32_t token = l->tokens[at + i];
            l->logits[token] = values[i] + (head->bias ? head->bias[token] : 0);
        }
    }
}

static void make_exact(struct cpu *c, int count, float *logits)
{
    struct listing l = {c, c->head_tokens, count, ITEMS_PER_THREAD * pool_threads(c->pool), logits};
    pool_run(c->pool, l.items, listed_item, &l);
}

static void set_one_token(struct cpu *c, const float *values, int width)
{
    operand_set(c, values, 1, width);
    c->operand.batch = false;
}

static void estimate(struct cpu *c, const float *input, float *logits)
{
    const struct shortlist *v = c->step->shortlist;
    int rank = v->score.matrix.width;
    set_one_token(c, input, c->shape->width);
    linear_run(c, &(struct linear_job){&v->project, c->projected}, 1);
    set_one_token(c, c->projected, rank);
    linear_run(c, &(struct linear_job){&v->score, logits}, 1);
    shortlist_shift(logits, c->shape->vocabulary, c->projected[rank]);
}

/* Lists and marks the frequent tokens, and those of the sequence up to `position`. */
static int list_known(struct cpu *c, int position)
{
    const struct shortlist *v = c->step->shortlist;
    memset(c->head_marks, 0, (size_t)c->shape->vocabulary);
    int count = 0;
    for (int i = 0; i < v->frequent_count + position + 1; i++) {
        int32_t token =
            i < v->frequent_count ? v->frequent[i] : c->step->sequence[i - v->frequent_count];
        if (!c->head_marks[token])
            c->head_tokens[count++] = token;
        c->head_marks[token] = true;
    }
    return count;
}

/* A batch comes here a token at a time, so that scoring gives just what decoding would. */
static void run_hot_and_cold(struct cpu *c, const float *input, int position, float *logits)
{
    const struct shortlist *v = c->step->shortlist;
    estimate(c, input, logits);
    set_one_token(c, input, c->shape->width);
    operand_prepare(c, c->model->head.matrix.type);
    int known = list_known(c, position);
    make_exact(c, known, logits);
    int likely = shortlist_list_likely(logits, c->head_marks, c->shape->vocabulary, v->level.cutoff,
                                       c->head_tokens);
    make_exact(c, likely, logits);
    *c->step->head_bytes += (uint64_t)shortlist_bytes(v, c->model, known + likely);
}

void head_run(struct cpu *c, int first, int count, float *logits)
{
    const struct model *m = c->model;
    int width = c->shape->width;
    const struct observer *o = c->step->observer;
    norm_run(c, &m->final_norm, c->residual + (size_t)first * width, count, c->normed);
    if (o)
        o->see(o->context, TAP_HEAD_INPUT, c->shape->layers, c->normed, width, count);
    if (c->step->shortlist) {
        for (int i = 0; i < count; i++)
            run_hot_and_cold(c, c->normed + (size_t)i * width, c->step->position + first + i,
                             logits + (size_t)i * c->shape->vocabulary);
        return;
    }
    operand_set(c, c->normed, count, width);
    c->operand.batch = count > 1;
    linear_run(c, &(struct linear_job){&m->head, logits}, 1);
}
