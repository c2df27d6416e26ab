/* Matrices times tokens, shared among the threads: by `dot` for a few, and in panels for more. */
#include "engine/cpu/cpu.h"

enum {
    LISTED_ROWS = 128,
    AHEAD_BYTES = 4096,
    ITEMS_PER_THREAD = 6,
    PANEL_TOKENS = 7, /* from so many on, unpacking a panel pays */
};

/* Some rows of a product, on one thread. */
struct piece {
    const struct product *product;
    const int32_t *listed; /* if not NULL, `first` and `end` count places in this */
    int first, end;
    bool adds;
    const uint8_t *next; /* what the thread will read after it, or NULL if that is not known */
};

static int row_number(const struct piece *p, int place)
{
    return p->listed ? p->listed[place] : place;
}

/* A place past the piece's end is that far into whatever follows. */
static const uint8_t *row_at(const struct piece *p, int place)
{
    const struct matrix *m = &p->product->linear.matrix;
    if (place < p->end)
        return matrix_row(m, row_number(p, place));
    return p->next ? p->next + (size_t)(place - p->end) * m->stride : row_at(p, p->end - 1);
}

static void dot_piece(const struct cpu *c, const struct piece *p, const struct workspace *space)
{
    const struct linear *l = &p->product->linear;
    size_t bytes = row_bytes(l->matrix.type, l->matrix.width);
    int lead = (int)MIN(round_up(divide_up(AHEAD_BYTES, bytes), 2), LISTED_ROWS);
    for (int at = p->first; at < p->end; at += LISTED_ROWS) {
        const uint8_t *rows[2 * LISTED_ROWS];
        float sums[MAX_DECODE_TOKENS * LISTED_ROWS];
        int count = MIN(LISTED_ROWS, p->end - at);
        for (int i = 0; i < count + lead; i++)
            rows[i] = row_at(p, at + i);
        struct row_list list = {rows, rows + lead, bytes, l->matrix.type, count, l->matrix.width};
        c->kernels->dot(&list, space->inputs, p->product->tokens, sums);
        for (int t = 0; t < p->product->tokens; t++) {
            float *out = space->outs[t];
            for (int i = 0; i < count; i++) {
                int row = row_number(p, at + i);
                out[row] = sums[t * count + i] + (p->adds ? out[row] : l->bias ? l->bias[row] : 0);
            }
        }
    }
}

/* While one run of rows is multiplied, the next is prefetched. */
static void multiply_rows(const struct cpu *c, const struct piece *p, int first,
                          struct workspace *space)
{
    const struct linear *l = &p->product->linear;
    const struct matrix *m = &l->matrix;
    int groups = m->width / GROUP_WEIGHTS, count = MIN(PANEL_ROWS, p->end - first);
    const uint8_t *rows[PANEL_ROWS];
    for (int i = 0; i < PANEL_ROWS; i++)
        rows[i] = matrix_row(m, first + MIN(i, count - 1));
    struct row_list list = {.rows = rows, .type = m->type, .count = PANEL_ROWS, .width = m->width};
    size_t share = PANEL_ROWS * m->stride / divide_up((size_t)groups, PANEL_GROUPS);
    for (int group = 0; group < groups; group += PANEL_GROUPS) {
        c->kernels->unpack_rows(&list, group, &space->panel);
        c->kernels->multiply(&(struct panel_product){
            .panel = &space->panel,
            .type = m->type,
            .overwrites = !group && !p->adds,
            .first_group = group,
            .groups = MIN(PANEL_GROUPS, groups - group),
            .first_output = first,
            .outputs = count,
            .inputs = space->inputs,
            .outs = space->outs,
            .tokens = p->product->tokens,
            .ahead = row_at(p, first + count) + group / PANEL_GROUPS * share,
            .ahead_bytes = share,
        });
    }
    for (int t = 0; l->bias && t < p->product->tokens; t++)
        for (int row = first; row < first + count; row++)
            space->outs[t][row] += l->bias[row];
}

static void run_piece(const struct cpu *c, const struct piece *p, int thread)
{
    if (p->first >= p->end)
        return;
    struct workspace *space = &c->workspaces[thread];
    for (int t = 0; t < p->product->tokens; t++) {
        space->inputs[t] = token_row(p->product->in, t);
        space->outs[t] = token_row(p->product->out, t);
    }
    if (c->step->decoding || p->listed || p->product->tokens < PANEL_TOKENS)
        dot_piece(c, p, space);
    else
        for (int first = p->first; first < p->end; first += PANEL_ROWS)
            multiply_rows(c, p, first, space);
}

/* Items are ranges of runs of PANEL_ROWS. */
struct work {
    const struct cpu *cpu;
    const struct product *products;
    int count, runs, items;
    const int32_t *listed;
};

static void run_work(struct work w, pool_task *task)
{
    int per_thread = ITEMS_PER_THREAD * (w.cpu->step->decoding ? 1 : 2);
    w.items = MIN(per_thread * pool_threads(w.cpu->pool), w.runs);
    pool_run(w.cpu->pool, w.items, task, &w);
}

static struct piece cut_piece(const struct product *p, int first_run, int end_run)
{
    return (struct piece){.product = p,
                          .first = MAX(first_run, 0) * PANEL_ROWS,
                          .end = MIN(end_run * PANEL_ROWS, p->linear.matrix.rows)};
}

/* The products' rows lie end to end. */
static void apart_item(void *context, int item, int thread)
{
    const struct work *w = context;
    const int *firsts = w->cpu->first_runs;
    int start = tapered_start(item, w->items, w->runs);
    int stop = tapered_start(item + 1, w->items, w->runs);
    for (int i = 0; i < w->count && firsts[i] < stop; i++) {
        struct piece p = cut_piece(&w->products[i], start - firsts[i], stop - firsts[i]);
        if (firsts[i + 1] < stop)
            p.next = w->products[i + 1].linear.matrix.data;
        run_piece(w->cpu, &p, thread);
    }
}

void products_run(struct cpu *c, const struct product *products, int count)
{
    int *firsts = c->first_runs;
    for (int i = 0; i < count; i++)
        firsts[i + 1] =
            firsts[i] + (int)divide_up((size_t)products[i].linear.matrix.rows, PANEL_ROWS);
    run_work((struct work){c, products, count, .runs = firsts[count]}, apart_item);
}

/* The same rows of every product. */
static void adding_item(void *context, int item, int thread)
{
    const struct work *w = context;
    for (int i = 0; i < w->count; i++) {
        struct piece p = cut_piece(&w->products[i], tapered_start(item, w->items, w->runs),
                                   tapered_start(item + 1, w->items, w->runs));
        p.adds = true;
        if (i + 1 < w->count)
            p.next = matrix_row(&w->products[i + 1].linear.matrix, p.first);
        run_piece(w->cpu, &p, thread);
    }
}

void products_add(struct cpu *c, const struct product *products, int count)
{
    int runs = count ? (int)divide_up((size_t)products->linear.matrix.rows, PANEL_ROWS) : 0;
    run_work((struct work){c, products, count, .runs = runs}, adding_item);
}

static void listed_item(void *context, int item, int thread)
{
    const struct work *w = context;
    struct piece p = {w->products, w->listed, tapered_start(item, w->items, w->runs),
                      .end = tapered_start(item + 1, w->items, w->runs)};
    run_piece(w->cpu, &p, thread);
}

void products_run_listed(struct cpu *c, const struct product *p, const int32_t *rows, int count)
{
    run_work((struct work){c, p, 1, .runs = count, .listed = rows}, listed_item);
}
