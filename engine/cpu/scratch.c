/* The CPU device's buffers, which all lie in one mapping. */
#include "engine/cpu/cpu.h"

/* The sizes that only scratch needs, over all layers. */
struct needs {
    size_t tasks, rounded_bytes; /* of one FFN; the second for one token */
    size_t queries, keys;        /* floats for one token, in `q` and in `k` */
    size_t values, gates, mix;   /* and in the buffers so named */
    size_t record_neurons;       /* that one token may skip among */
    size_t routed_neurons;       /* the same, in experts */
    bool parallel, shares, half_records;
};

static void need_ffn(struct needs *n, const struct ffn *f, int used, int slab_neurons)
{
    if (!f->neurons)
        return;
    int size = f->slice_neurons ? f->slice_neurons : slab_neurons;
    size_t tasks = divide_up((size_t)f->neurons, (size_t)size);
    n->tasks = MAX(n->tasks, tasks);
    n->rounded_bytes = MAX(n->rounded_bytes, (used ? (size_t)used : tasks) * rounded_bytes(size));
    if (ffn_has_records(f)) {
        n->record_neurons = MAX(n->record_neurons, (size_t)f->neurons);
        n->half_records |= f->down.matrix.type == WEIGHT_F16;
    }
}

static struct needs find_needs(const struct cpu *c)
{
    struct needs n = {0};
    for (const struct layer *l = c->model->layers; l < c->model->layers + c->shape->layers; l++) {
        const struct attention *a = &l->mixer.attention;
        const struct recurrence *r = &l->mixer.recurrence;
        size_t heads = (size_t)a->heads * a->head_dim, kv = (size_t)a->kv_heads * a->head_dim;
        size_t recurrent = (size_t)r->heads * r->value_dim;
        n.queries = MAX(n.queries, heads + recurrence_log_floats(r));
        n.keys = MAX(n.keys, kv + (size_t)recurrence_channels(r));
        n.values = MAX(n.values, kv);
        n.gates = MAX(n.gates, (a->gate.matrix.data ? heads : 0) + recurrent);
        n.mix = MAX(n.mix, heads + recurrent);
        n.parallel |= l->parallel;
        n.shares |= l->ffn.neurons && l->experts.count;
        need_ffn(&n, &l->ffn, 0, c->slab_neurons);
        need_ffn(&n, &l->experts.ffn, l->experts.used, c->slab_neurons);
        n.routed_neurons = MAX(n.routed_neurons, (size_t)(layer_marks(l) - layer_units(l)));
    }
    n.record_neurons = MAX(n.record_neurons, n.routed_neurons);
    return n;
}

static void *take(struct cpu *c, size_t count, size_t item_bytes)
{
    size_t at = c->memory_bytes;
    c->memory_bytes += round_up(count * item_bytes, 64);
    return c->memory ? c->memory + at : NULL;
}

static float *take_floats(struct cpu *c, size_t count)
{
    return take(c, count, sizeof(float));
}

static void lay_out_mixers(struct cpu *c, const struct needs *n, size_t tokens)
{
    size_t spans = (size_t)MAX_DECODE_TOKENS * c->most.heads * MAX_KV_SPANS;
    c->q = take_floats(c, tokens * n->queries);
    c->k = take_floats(c, tokens * n->keys);
    c->v = take_floats(c, tokens * n->values);
    c->gate = take_floats(c, tokens * n->gates);
    c->mix = take_floats(c, tokens * n->mix);
    c->rope_table = take_floats(c, tokens * c->most.head_dim);
    c->spans = take(c, spans, sizeof *c->spans);
    c->span_mixes = take_floats(c, spans * c->most.head_dim);
}

static void lay_out_ffn(struct cpu *c, const struct needs *n, size_t tokens, bool for_chat)
{
    const struct extremes *x = &c->most;
    size_t width = (size_t)c->shape->width, choosing = for_chat ? MAX_DECODE_TOKENS : tokens;
    c->unnormed = take_floats(c, n->parallel * tokens * width);
    c->ffn_input = take_floats(c, tokens * width);
    c->side_result = take_floats(c, (n->shares || !for_chat) * tokens * width);
    c->projected = take_floats(c, choosing * MAX_PREDICTOR_RANK);
    c->scores = take_floats(c, MAX(choosing * x->units, tokens * x->experts));
    c->routes = take(c, tokens * x->experts_used, sizeof *c->routes);
    c->picks = take(c, tokens * x->experts_used, sizeof *c->picks);
    c->pairs = take(c, tokens * x->experts_used, sizeof *c->pairs);
    c->weights = take_floats(c, tokens * x->experts_used);
    c->tasks = take(c, n->tasks, sizeof *c->tasks);
    c->gates = take_floats(c, tokens * x->neurons);
    c->values = take_floats(c, tokens * x->neurons);
    c->expert_scores = take_floats(c, choosing * n->routed_neurons);
    c->rounded_values = take(c, tokens, n->rounded_bytes);
    c->wanted = take(c, (size_t)x->units, 1);
}

static void lay_out_records(struct cpu *c, const struct needs *n, size_t tokens, bool for_chat)
{
    size_t sum = n->record_neurons ? round_up((size_t)c->shape->width, PANEL_WIDTH) : 0;
    size_t used_of_panel = offsetof(struct panel, offsets) + 4096; /* by bytes, in whole pages */
    c->listed = take(c, MAX_DECODE_TOKENS * n->routed_neurons, sizeof *c->listed);
    c->marks = take(c, MAX_DECODE_TOKENS, n->record_neurons);
    c->chosen_in_run = take(c, MAX_DECODE_TOKENS * n->record_neurons / RUN_NEURONS, sizeof(int));
    c->item_sums = take_floats(c, (size_t)MAX_DECODE_TOKENS * MAX_FFN_ITEMS * sum);
    c->down_panels = take(c, c->slab_neurons / PANEL_WIDTH * sum / PANEL_ROWS,
                          for_chat && !n->half_records ? used_of_panel : sizeof(struct panel));
    c->sums = take_floats(c, tokens * sum);
}

void scratch_lay_out(struct cpu *c, int batch, int threads, bool for_chat)
{
    /* Enough runs of records for the threads to share evenly. */
    c->slab_neurons = MIN(threads * PANEL_WIDTH, MAX_SLAB_NEURONS);
    struct needs n = find_needs(c);
    size_t tokens = (size_t)MAX(batch, MAX_DECODE_TOKENS), width = (size_t)c->shape->width;
    size_t products =
        2 * n.tasks + 4; /* two for each task and the disk's edge, or a mixer's four */
    int widest = (int)MAX(MAX(width, n.mix), for_chat ? 0 : MAX_PREDICTOR_RANK);
    widest = MAX(widest, c->model->multi_token.join.matrix.width);
    c->memory_bytes = 0;
    c->residual = take_floats(c, tokens * width);
    c->normed = take_floats(c, tokens * width);
    c->result = take_floats(c, tokens * width);
    c->rounded = take(c, tokens, rounded_bytes(widest));
    c->products = take(c, products, sizeof *c->products);
    c->first_runs = take(c, products + 1, sizeof *c->first_runs);
    lay_out_mixers(c, &n, tokens);
    lay_out_ffn(c, &n, tokens, for_chat);
    lay_out_records(c, &n, tokens, for_chat);
    c->workspaces = take(c, (size_t)threads, sizeof(struct workspace));
    for (int i = 0; i < threads; i++) {
        struct workspace unused, *space = c->memory ? &c->workspaces[i] : &unused;
        space->inputs = take(c, tokens, sizeof *space->inputs);
        space->outs = take(c, tokens, sizeof *space->outs);
        space->factors = take_floats(c, 2 * tokens);
        space->neurons = take(c, n.record_neurons, sizeof *space->neurons);
        space->rows = take(c, n.routed_neurons + 3 * ADD_ROWS, sizeof *space->rows);
        space->amounts = take_floats(c, n.routed_neurons + 3 * ADD_ROWS);
    }
}

size_t cpu_scratch_bytes(const struct model *model, int batch, int threads)
{
    struct cpu c = {.model = model, .shape = &model->shape, .most = model_extremes(model)};
    scratch_lay_out(&c, batch, threads, true);
    return c.memory_bytes;
}
