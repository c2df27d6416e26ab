/* Matrices times tokens, shared among the threads: by `dot` for a few, and in panels for more. */
#include "engine/cpu/cpu.h"

enum {
    LISTED_ROWS = 128,
    ITEMS_PER_THREAD = 3,
    PANEL_TOKENS = 7, /* from so many on, unpacking a panel pays */
};

/* Some rows of a product, on one thread. */
struct piece {
    const struct product *product;
    int first, end; /* places in its list, if it has one */
    bool adds;
    bool follows; /* the thread has read another piece just before, and so prefetched the start */
    const struct piece *next; /* what the thread will read after it, or NULL if that is not known */
};

/* The row that is taken at a turn. */
static int row_number(const struct piece *p, int turn, bool two_streams)
{
    int half = (p->end - p->first + 1) >> 1;
    int place = p->first + (two_streams ? (turn >> 1) + (turn & 1) * half : turn);
    return p->product->listed ? p->product->listed[place] : place;
}

/* Past its end come the rows of the next piece. */
static void list_rows(const struct cpu *c, const struct piece *p, int turn, int count,
                      const uint8_t **rows)
{
    const struct matrix *m = &p->product->linear.matrix;
    int here = MIN(count, p->end - p->first - turn);
    if (p->product->listed || c->prefetching.two_streams) {
        for (int i = 0; i < here; i++)
            rows[i] = matrix_row(m, row_number(p, turn + i, c->prefetching.two_streams));
    } else {
        const uint8_t *row = matrix_row(m, p->first + turn);
        for (size_t i = 0, stride = m->stride; i < (size_t)here; i++, row += stride)
            rows[i] = row;
    }
    if (here < count && p->next)
        list_rows(c, p->next, 0, count - here, rows + here);
    for (int i = here; !p->next && i < count; i++)
        rows[i] = rows[here - 1];
}

static void put_sums(const struct cpu *c, const struct piece *p, int turn, int count, float *sums,
                     float *out)
{
    const float *bias = p->product->linear.bias;
    bool in_order = !p->product->listed && !c->prefetching.two_streams && !bias;
    if (in_order && p->adds && count % MAX_LANES == 0) {
        c->kernels->accumulate(out + p->first + turn, sums, 1, count);
    } else if (in_order && !p->adds) {
        memcpy(out + p->first + turn, sums, count * sizeof *sums);
    } else {
        for (int i = 0; i < count; i++) {
            int row = row_number(p, turn + i, c->prefetching.two_streams);
            out[row] = sums[i] + (p->adds ? out[row] : bias ? bias[row] : 0);
        }
    }
}

static void dot_piece(const struct cpu *c, const struct piece *p, const struct workspace *space)
{
    const struct matrix *m = &p->product->linear.matrix;
    size_t bytes = row_bytes(m->type, m->width);
    int lead =
        (int)MIN(round_up(divide_up((size_t)c->prefetching.ahead_bytes, bytes), 2), LISTED_ROWS);
    for (int turn = 0; turn < p->end - p->first; turn += LISTED_ROWS) {
        const uint8_t *rows[2 * LISTED_ROWS];
        float sums[MAX_DECODE_TOKENS * LISTED_ROWS];
        int count = MIN(LISTED_ROWS, p->end - p->first - turn);
        list_rows(c, p, turn, count + lead, rows);
        for (int i = 0; !turn && !p->follows && i < lead; i++)
            for (size_t at = 0; at < bytes; at += 64)
                __builtin_prefetch(rows[i] + at, 0, 2);
        struct row_list list = {rows, rows + lead, bytes, m->type, count, m->width};
        c->kernels->dot(&list, space->inputs, p->product->tokens, sums);
        for (int t = 0; t < p->product->tokens; t++)
            put_sums(c, p, turn, count, sums + t * count, space->outs[t]);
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
    const uint8_t *ahead = first + count < p->end || !p->next
                               ? matrix_row(m, first + count)
                               : matrix_row(&p->next->product->linear.matrix, p->next->first);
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
            .ahead = ahead + group / PANEL_GROUPS * share,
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
    if (c->step->decoding || p->product->listed || p->product->tokens < PANEL_TOKENS)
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
};

static void run_work(struct work w, pool_task *task)
{
    int per_thread = ITEMS_PER_THREAD * (w.cpu->step->decoding ? 1 : 4);
    w.items = MIN(per_thread * pool_threads(w.cpu->pool), w.runs);
    pool_run(w.cpu->pool, w.items, task, &w);
}

static int product_rows(const struct product *p)
{
    return p->listed ? p->listed_count : p->linear.matrix.rows;
}

static struct piece cut_piece(const struct product *p, int first_run, int end_run)
{
    return (struct piece){.product = p,
                          .first = MAX(first_run, 0) * PANEL_ROWS,
                          .end = MIN(end_run * PANEL_ROWS, product_rows(p))};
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
        struct piece next = {0};
        if (firsts[i + 1] < stop)
            next = cut_piece(&w->products[i + 1], 0, stop - firsts[i + 1]);
        p.follows = firsts[i] > start;
        p.next = next.end ? &next : NULL;
        run_piece(w->cpu, &p, thread);
    }
}

void products_run(struct cpu *c, const struct product *products, int count)
{
    int *firsts = c->first_runs;
    for (int i = 0; i < count; i++)
        firsts[i + 1] = firsts[i] + (int)divide_up((size_t)product_rows(&products[i]), PANEL_ROWS);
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
        p.follows = i > 0;
        struct piece next = {&w->products[i + 1], .first = p.first, .end = p.end};
        p.next = i + 1 < w->count ? &next : NULL;
        run_piece(w->cpu, &p, thread);
    }
}

void products_add(struct cpu *c, const struct product *products, int count)
{
    int runs = count ? (int)divide_up((size_t)products->linear.matrix.rows, PANEL_ROWS) : 0;
    run_work((struct work){c, products, count, .runs = runs}, adding_item);
}
