/* The output head: from the residual to logits, exactly or through a shortlist of tokens. A head
 * on disk comes a window of rows at a time, and borrows the FFN's scratch. */
#include "engine/cpu/cpu.h"
#include "engine/disk/tier.h"
#include "engine/vocabulary/shortlist.h"

enum { LISTED_ROWS = 64, SKETCH_ROWS = 512, AHEAD_BYTES = 4096, ITEMS_PER_THREAD = 4 };

/* logits[row] for some rows of a head. */
struct listing {
    const struct cpu *cpu;
    const struct linear *head;
    const int32_t *rows;
    int count;
    float *logits;
};

static int item_count(const struct cpu *c)
{
    return ITEMS_PER_THREAD * pool_threads(c->pool);
}

static void listed_item(void *context, int item, int thread)
{
    (void)thread;
    const struct listing *l = context;
    const struct matrix *m = &l->head->matrix;
    size_t bytes = row_bytes(m->type, m->width);
    int lead = (int)MIN(divide_up(AHEAD_BYTES, bytes), LISTED_ROWS), items = item_count(l->cpu);
    int end = tapered_start(item + 1, items, l->count);
    for (int at = tapered_start(item, items, l->count); at < end; at += LISTED_ROWS) {
        const uint8_t *rows[2 * LISTED_ROWS];
        float values[LISTED_ROWS];
        int count = MIN(LISTED_ROWS, end - at);
        for (int i = 0; i < count + lead; i++)
            rows[i] = matrix_row(m, l->rows[MIN(at + i, end - 1)]);
        struct row_list list = {rows, rows + lead, bytes, m->type, count, m->width};
        l->cpu->kernels->dot(&list, operand_for_dot(l->cpu, m->type), values);
        for (int i = 0; i < count; i++) {
            int32_t row = l->rows[at + i];
            l->logits[row] = values[i] + (l->head->bias ? l->head->bias[row] : 0);
        }
    }
}

static int window_rows(const struct cpu *c)
{
    return c->disk ? disk_tier_window_rows(c->disk) : 0;
}

/* Its traffic is tallied with the last layer's. */
static bool read_window(struct cpu *c, int first, const uint8_t *wanted, struct linear *window)
{
    if (c->failed)
        return false;
    *window = disk_tier_fetch_window(c->disk, first, wanted);
    c->failed = disk_tier_await(c->disk, window->matrix.rows, &c->failure) < 0;
    uint64_t bytes = disk_tier_finish(c->disk);
    if (c->step->tallies)
        c->step->tallies[c->shape->layers - 1].disk_bytes += bytes;
    return !c->failed;
}

/* The logits of the first `count` of `head_tokens`. */
static void make_exact(struct cpu *c, int count, float *logits)
{
    int step = window_rows(c);
    if (!step) {
        struct listing all = {c, &c->model->head, c->head_tokens, count, logits};
        pool_run(c->pool, item_count(c), listed_item, &all);
    }
    for (int first = 0; step && first < c->shape->vocabulary; first += step) {
        struct linear window;
        int32_t *rows = c->workspaces[0].neurons;
        struct listing part = {c, &window, rows, 0, logits + first};
        memset(c->marks, 0, (size_t)step);
        for (int i = 0; i < count; i++) {
            int row = c->head_tokens[i] - first;
            if (row >= 0 && row < step)
                c->marks[rows[part.count++] = row] = MARK_CHOSEN;
        }
        if (read_window(c, first, c->marks, &window))
            pool_run(c->pool, item_count(c), listed_item, &part);
    }
}

static void set_operand(struct cpu *c, const float *values, int tokens, int width)
{
    operand_set(c, values, tokens, width);
    c->operand.batch = tokens > 1;
}

struct estimating {
    const struct cpu *cpu;
    float *logits;
};

/* The sketch's rows are so short that linear_dot's work for each would rival the kernel's. */
static void estimate_item(void *context, int item, int thread)
{
    (void)thread;
    const struct estimating *e = context;
    const struct cpu *c = e->cpu;
    const struct linear *score = &c->step->shortlist->score;
    const struct matrix *m = &score->matrix;
    int lead = (int)MIN(divide_up(AHEAD_BYTES, m->stride), LISTED_ROWS), items = item_count(c);
    int first = tapered_start(item, items, m->rows), end = tapered_start(item + 1, items, m->rows);
    const uint8_t *rows[SKETCH_ROWS + LISTED_ROWS];
    for (int at = first; at < end; at += SKETCH_ROWS) {
        int count = MIN(SKETCH_ROWS, end - at);
        rows[0] = matrix_row(m, at);
        for (int i = 1; i < count + lead; i++)
            rows[i] = rows[i - 1] + (at + i < m->rows ? m->stride : 0);
        struct row_list list = {rows, rows + lead, m->stride, m->type, count, m->width};
        c->kernels->dot(&list, operand_for_dot(c, m->type), e->logits + at);
        shortlist_complete(e->logits + at, score->bias + at, c->projected[m->width], count);
    }
}

static void estimate(struct cpu *c, const float *input, float *logits)
{
    const struct shortlist *s = c->step->shortlist;
    set_operand(c, input, 1, c->shape->width);
    linear_run(c, &(struct linear_job){&s->project, c->projected}, 1);
    set_operand(c, c->projected, 1, s->score.matrix.width);
    operand_prepare(c, s->score.matrix.type);
    pool_run(c->pool, item_count(c), estimate_item, &(struct estimating){c, logits});
}

/* Lists and marks the frequent tokens, and those of the sequence up to `position`. */
static int list_known(struct cpu *c, int position)
{
    const struct shortlist *s = c->step->shortlist;
    memset(c->head_marks, 0, (size_t)c->shape->vocabulary);
    int count = 0;
    for (int i = 0; i < s->frequent_count + position + 1; i++) {
        int32_t token =
            i < s->frequent_count ? s->frequent[i] : c->step->sequence[i - s->frequent_count];
        if (!c->head_marks[token])
            c->head_tokens[count++] = token;
        c->head_marks[token] = true;
    }
    return count;
}

/* A batch comes here a token at a time, so that scoring gives just what decoding would. */
static void run_shortlist(struct cpu *c, const float *input, int position, float *logits)
{
    const struct shortlist *s = c->step->shortlist;
    estimate(c, input, logits);
    set_operand(c, input, 1, c->shape->width);
    operand_prepare(c, c->model->head.matrix.type);
    int known = list_known(c, position);
    make_exact(c, known, logits);
    int likely = shortlist_list_likely(logits, c->head_marks, c->shape->vocabulary, s->level.cutoff,
                                       c->head_tokens);
    make_exact(c, likely, logits);
    *c->step->head_bytes += (uint64_t)shortlist_bytes(s, c->model, known + likely);
}

static void run_whole(struct cpu *c, int tokens, float *logits)
{
    int step = window_rows(c);
    size_t vocabulary = (size_t)c->shape->vocabulary;
    set_operand(c, c->normed, tokens, c->shape->width);
    if (!step)
        linear_run(c, &(struct linear_job){&c->model->head, logits}, 1);
    struct linear window;
    for (int first = 0; step && first < (int)vocabulary && read_window(c, first, NULL, &window);
         first += step) {
        size_t rows = (size_t)window.matrix.rows;
        linear_run(c, &(struct linear_job){&window, c->scores}, 1);
        for (int t = 0; t < tokens; t++)
            memcpy(logits + t * vocabulary + first, c->scores + t * rows, rows * sizeof(float));
    }
}

void head_run(struct cpu *c, int first, int count, float *logits)
{
    int width = c->shape->width;
    const struct observer *o = c->step->observer;
    norm_run(c, &c->model->final_norm, c->residual + (size_t)first * width, count, c->normed);
    if (o)
        o->see(o->context, TAP_HEAD_INPUT, c->shape->layers, c->normed, width, count);
    if (!c->step->shortlist)
        run_whole(c, count, logits);
    for (int i = 0; c->step->shortlist && i < count; i++)
        run_shortlist(c, c->normed + (size_t)i * width, c->step->position + first + i,
                      logits + (size_t)i * c->shape->vocabulary);
}
