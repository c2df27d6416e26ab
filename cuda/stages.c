/* The stages around the FFN: attention, scoring neurons, the residual and the head.
 *
 * A decoded layer is six launches: q, k and v; attend; merge; the output; neurons; add. The last
 * block of the fourth and of the sixth also makes the next matrix's input. */
#include "cuda/state.h"
#include "engine/base/numbers.h"

/* Up to three matrices times the same input, and what is then done with the result. */
struct products {
    struct product list[3];
    struct input input;
    int tokens;
    bool rectified;
    const struct add_norm *then;
    struct stopwatch *stopwatch;
};

struct stopwatch *gpu_stopwatch(const struct gpu_device *d, int layer)
{
    return d->step->tallies ? &d->scratch.counts[layer].stopwatch : NULL;
}

static struct input narrowed(struct input input, int width)
{
    input.width = width;
    return input;
}

static struct product token_major(struct rows rows, float *out)
{
    return (struct product){.rows = rows, .out = out, .row_stride = 1, .token_stride = rows.count};
}

static void add_norm(struct gpu_device *d, int tokens, const struct add_norm *add_norm)
{
    launch_add_norm(d->gpu, grid_line(tokens), &(struct add_norm_arguments){*add_norm});
}

static void run_dot(struct gpu_device *d, const struct products *p)
{
    struct dot_arguments a = {
        .input = p->input, .rectified = p->rectified, .stopwatch = p->stopwatch};
    memcpy(a.products, p->list, sizeof a.products);
    if (p->then) {
        a.then = *p->then;
        a.arrivals = d->scratch.arrivals;
    }
    size_t rows = (size_t)p->list[0].rows.count + p->list[1].rows.count + p->list[2].rows.count;
    launch_dot(d->gpu, grid_line(MIN(divide_up(rows, 4), (size_t)d->gpu->facts.processors)), &a);
}

static void run_products(struct gpu_device *d, const struct products *p)
{
    if (p->tokens == 1) {
        run_dot(d, p);
        return;
    }
    struct multiply_arguments a = {.input = p->input,
                                   .members = {.tokens = p->tokens},
                                   .rectified = p->rectified,
                                   .stopwatch = p->stopwatch};
    memcpy(a.products, p->list, sizeof a.products);
    struct grid grid = {0, divide_up(p->tokens, TILE), 0};
    for (; grid.z < 3 && p->list[grid.z].rows.count; grid.z++)
        grid.x = MAX(grid.x, divide_up(p->list[grid.z].rows.count, TILE));
    launch_multiply(d->gpu, grid, &a);
    if (p->then)
        add_norm(d, p->tokens, p->then);
}

/* Reads the residual into an input. */
static struct add_norm normalizing(const struct gpu_device *d, struct normalizer norm,
                                   struct input input)
{
    return (struct add_norm){.result = d->scratch.residual,
                             .norm = norm,
                             .input = narrowed(input, d->shape->width),
                             .width = d->shape->width};
}

static void normalize(struct gpu_device *d, struct normalizer norm, struct input input)
{
    struct add_norm work = normalizing(d, norm, input);
    add_norm(d, d->step->tokens, &work);
}

static struct heads describe_heads(const struct gpu_device *d, int layer)
{
    const struct shape *s = d->shape;
    const struct layer *source = &d->job.model->layers[layer];
    const struct held_attention *held = &d->layers[layer].attention;
    size_t tokens = d->step->tokens;
    return (struct heads){
        .q = d->scratch.vectors,
        .k = d->scratch.vectors + tokens * held->q.count,
        .v = d->scratch.vectors + tokens * (held->q.count + held->k.count),
        .cache = d->layers[layer].cache,
        .head_bytes = kv_head_bytes(d->job.kv, s->head_dim, d->job.context),
        .tile_bytes = kv_tile_bytes(d->job.kv, s->head_dim),
        .kv = d->job.kv,
        .heads = s->heads,
        .kv_heads = s->kv_heads,
        .head_dim = s->head_dim,
        .position = d->step->position,
        .tokens = d->step->tokens,
        .window = source->window,
        .q_norm = held->q_norm,
        .k_norm = held->k_norm,
        .frequencies = held->frequencies,
        .rotary_dims = source->rotary.dims,
        .magnitude = source->rotary.magnitude,
        .scale = s->attention_scale,
    };
}

/* The past is split until every multiprocessor has its two blocks, or a split is one span. */
static struct grid attention_grid(const struct gpu_device *d, const struct heads *h)
{
    struct grid grid = {divide_up((size_t)h->tokens * h->heads / h->kv_heads, BLOCK_QUERIES),
                        h->kv_heads, 1};
    int past = h->position + h->tokens;
    size_t useful = divide_up(h->window ? MIN(h->window, past) : past, SPAN);
    size_t wanted = 2 * (size_t)d->gpu->facts.processors / (grid.x * grid.y);
    size_t room = MIN(d->scratch.mix_count / h->tokens, MAX_SPLITS);
    grid.z = MAX(MIN(MIN(useful, wanted), room), 1);
    return grid;
}

/* From q, k and v to the output matrix's input. */
static struct input attend(struct gpu_device *d, const struct heads *h)
{
    const struct scratch *s = &d->scratch;
    struct input mix = narrowed(s->normed, h->heads * h->head_dim);
    struct grid grid = attention_grid(d, h);
    bool appends = h->tokens == 1 && grid.x == 1;
    if (!appends)
        launch_kv_append(d->gpu,
                         grid_line(divide_up((size_t)h->tokens * h->kv_heads, BLOCK / WARP)),
                         &(struct kv_append_arguments){*h});
    launch_attend(d->gpu, grid, &(struct attend_arguments){*h, s->mixes, s->softmaxes, appends});
    launch_merge(d->gpu, (struct grid){h->tokens, divide_up(mix.width, 4 * (size_t)BLOCK), 1},
                 &(struct merge_arguments){s->mixes, s->softmaxes, (int)grid.z, h->head_dim, mix});
    return mix;
}

static void keep_unnormed(struct gpu_device *d, int layer)
{
    struct selector selector = gpu_selector(d, layer);
    if (selector.kind == SELECTOR_PREDICTOR && selector.predictor.reads_residual)
        normalize(d, (struct normalizer){0}, d->scratch.unnormed);
}

static void add_attention(struct gpu_device *d, int layer, struct input mix)
{
    const struct held_attention *held = &d->layers[layer].attention;
    const struct scratch *s = &d->scratch;
    struct add_norm then = {.result = s->sum,
                            .post_norm = held->post_norm,
                            .residual = s->residual,
                            .width = d->shape->width};
    if (d->shape->parallel) {
        normalize(d, held->ffn_norm, s->ffn_input);
        keep_unnormed(d, layer);
    } else {
        then.norm = held->ffn_norm;
        then.input = s->ffn_input;
    }
    run_products(d, &(struct products){.list = {token_major(held->output, s->sum)},
                                       .input = mix,
                                       .tokens = d->step->tokens,
                                       .then = &then,
                                       .stopwatch = gpu_stopwatch(d, layer)});
    if (!d->shape->parallel)
        keep_unnormed(d, layer);
}

void gpu_attention(struct device *base, int layer)
{
    struct gpu_device *d = as_gpu(base);
    if (!d->layers[layer].place.gpu_attention)
        card_fail(d->gpu, GPU_FAILED, "layer %d is not on the GPU", layer);
    if (d->gpu->failed)
        return;
    gpu_visit(d, layer);
    const struct held_attention *held = &d->layers[layer].attention;
    const struct scratch *s = &d->scratch;
    int tokens = d->step->tokens, width = d->shape->width;
    if (d->normed_for != layer)
        normalize(d, held->norm, s->normed);
    gpu_show(d, TAP_ATTENTION_INPUT, layer, s->normed.values, width, tokens);

    struct heads h = describe_heads(d, layer);
    run_products(d, &(struct products){.list = {token_major(held->q, (float *)h.q),
                                                token_major(held->k, (float *)h.k),
                                                token_major(held->v, (float *)h.v)},
                                       .input = narrowed(s->normed, width),
                                       .tokens = tokens,
                                       .stopwatch = gpu_stopwatch(d, layer)});
    struct input mix = attend(d, &h);
    gpu_show(d, TAP_ATTENTION_MIX, layer, mix.values, mix.width, tokens);
    add_attention(d, layer, mix);
    gpu_show(d, TAP_FFN_INPUT, layer, s->ffn_input.values, width, tokens);

    d->layers[layer].attended = true;
    d->normed_for = -1;
    d->partial_count = 0;
    d->has_sum = false;
}

/* Runs one matrix of a predictor: `held` if that is a copy of it, and otherwise through slots. */
static void run_predictor(struct gpu_device *d, struct products p, const struct linear *wanted,
                          const struct linear *source, struct rows held, float *out)
{
    const struct matrix *m = &wanted->matrix;
    if (m->data == source->matrix.data && wanted->bias == source->bias && m->rows == held.count &&
        m->width == held.width) {
        p.list[0] = token_major(held, out);
        run_products(d, &p);
        return;
    }
    const struct add_norm *then = p.then;
    size_t row_room = uploader_pitch(m->type, m->width) + sizeof(float);
    int most = (int)((d->scratch.slot_bytes - 2 * (size_t)VRAM_WEIGHTS_ALIGNMENT) / row_room);
    for (int first = 0; first < m->rows; first += most) {
        struct vram_weights slot = gpu_slot_take(d);
        struct rows rows = shelve_rows(&slot, wanted, first, MIN(most, m->rows - first));
        uploader_deliver(&d->uploader);
        p.list[0] = (struct product){rows, out + first, 1, m->rows};
        p.then = first + most >= m->rows ? then : NULL;
        run_products(d, &p);
        gpu_slot_release(d);
    }
}

static void predict(struct gpu_device *d, int layer, const struct predictor *predictor)
{
    const struct scratch *s = &d->scratch;
    const struct predictor *source = &d->selectors[layer].predictor;
    const struct held_selector *held = &d->layers[layer].selector;
    int rank = predictor->project.matrix.rows;
    if (rank > s->inner_width) {
        card_fail(d->gpu, GPU_FAILED, "the GPU was opened for predictors narrower than %d", rank);
        return;
    }
    struct add_norm hidden = {
        .result = s->vectors, .input = narrowed(s->normed, rank), .width = rank};
    struct products project = {.input = predictor->reads_residual ? s->unnormed : s->ffn_input,
                               .tokens = d->step->tokens,
                               .rectified = predictor->rectified,
                               .then = &hidden};
    struct products score = {
        .input = hidden.input, .tokens = d->step->tokens, .stopwatch = gpu_stopwatch(d, layer)};
    run_predictor(d, project, &predictor->project, &source->project, held->project, s->vectors);
    run_predictor(d, score, &predictor->score, &source->score, held->score, s->scores);
}

void gpu_select(struct device *base, int layer)
{
    struct gpu_device *d = as_gpu(base);
    struct selector selector = gpu_selector(d, layer);
    if (d->gpu->failed)
        return;
    if (selector.kind == SELECTOR_PREDICTOR)
        predict(d, layer, &selector.predictor);
    if (selector.kind == SELECTOR_ROUTER)
        run_products(d, &(struct products){.list = {token_major(d->layers[layer].attention.router,
                                                                d->scratch.scores)},
                                           .input = d->scratch.ffn_input,
                                           .tokens = d->step->tokens});
}

/* The norm of whatever reads the residual after a layer, if it is here to be applied at once. */
static const struct normalizer *next_norm(const struct gpu_device *d, int layer)
{
    if (layer + 1 == d->shape->layers)
        return d->head.rows.count && d->step->tokens == 1 ? &d->head.norm : NULL;
    const struct gpu_layer *next = &d->layers[layer + 1];
    return next->place.gpu_attention && !d->job.one_layer_at_a_time ? &next->attention.norm : NULL;
}

static void compare_outputs(struct gpu_device *d, int layer)
{
    const struct held_attention *held = &d->layers[layer].attention;
    add_norm(d, d->step->tokens,
             &(struct add_norm){.result = d->scratch.spare,
                                .bias = held->down_bias,
                                .post_norm = held->ffn_post_norm,
                                .added = d->scratch.spare,
                                .width = d->shape->width});
    gpu_report_cosines(d, layer);
}

void gpu_add(struct device *base, int layer, const float *partial)
{
    struct gpu_device *d = as_gpu(base);
    if (d->gpu->failed)
        return;
    const struct scratch *s = &d->scratch;
    const struct held_attention *held = &d->layers[layer].attention;
    const struct normalizer *next = next_norm(d, layer);
    int width = d->shape->width;
    struct add_norm then = next ? normalizing(d, *next, s->normed) : (struct add_norm){0};
    then.result = d->has_sum || d->partial_count ? s->sum : NULL;
    then.partial = partial ? gpu_receive(d, partial) : NULL;
    then.bias = held->down_bias;
    then.post_norm = held->ffn_post_norm;
    then.added = d->step->observer || d->step->compare_outputs ? s->sum : NULL;
    then.residual = s->residual;
    then.width = width;
    if (d->partial_count)
        launch_add(
            d->gpu, grid_line(width / GROUP_WEIGHTS),
            &(struct add_arguments){s->partials, d->partial_count, s->sum, s->arrivals, then});
    else
        add_norm(d, d->step->tokens, &then);
    d->normed_for = next ? layer + 1 : -1;
    gpu_show(d, TAP_FFN_OUTPUT, layer, s->sum, width, d->step->tokens);
    if (d->step->compare_outputs && d->step->tallies && d->has_sum && !partial)
        compare_outputs(d, layer);
    gpu_report_batch_marks(d, layer);
}

bool gpu_head(struct device *base, int first, int count, float *logits, struct error *err)
{
    struct gpu_device *d = as_gpu(base);
    const struct scratch *s = &d->scratch;
    int vocabulary = d->shape->vocabulary, width = d->shape->width;
    if (!d->head.rows.count)
        card_fail(d->gpu, GPU_FAILED, "the output head is not on the GPU");
    if (d->gpu->failed)
        return card_check(d->gpu, err);
    struct add_norm input = normalizing(d, d->head.norm, s->normed);
    input.result += (size_t)first * width;
    if (count && d->normed_for != d->shape->layers)
        add_norm(d, count, &input);
    gpu_show(d, TAP_HEAD_INPUT, d->shape->layers, s->normed.values, width, count);

    int most = count ? (int)MIN(s->score_count / count, (size_t)vocabulary) : 0;
    for (int row = 0; count && logits && row < vocabulary; row += most) {
        struct rows rows = rows_part(d->head.rows, row, MIN(most, vocabulary - row));
        run_products(d, &(struct products){.list = {token_major(rows, s->scores)},
                                           .input = input.input,
                                           .tokens = count});
        gpu_fetch_runs(d, logits + row, vocabulary * sizeof *logits, s->scores,
                       rows.count * sizeof *logits, count);
    }
    gpu_report_step(d);
    return card_check(d->gpu, err);
}
