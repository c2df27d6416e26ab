#include "cuda/scratch.h"

#include <assert.h>

#include "cuda/vram_weights.h"
#include "engine/base/numbers.h"

enum {
    PAGE_BYTES = 2 << 20, /* the driver hands out large buffers in whole pages */
    MOST_PROCESSORS = 192,
    LEAST_BLOCK_NEURONS = 8,
    LEAST_INNER_WIDTH = 128,
    MOST_CHUNK_NEURONS = 4096,
    MOST_CHUNK_BYTES = 32 << 20,
    DENSE_CHUNKS = 4,
    EXPERT_CHUNKS = 16, /* however many experts there are, so that launches do not grow with them */
};

/* Each buffer is an allocation of its own, so that a stray access meets nothing useful. */
static void *take(struct scratch *s, size_t count, size_t item_bytes)
{
    size_t bytes = count * item_bytes;
    bytes = round_up(bytes, bytes > PAGE_BYTES / 2 ? PAGE_BYTES : 16);
    s->bytes += bytes;
    if (!s->gpu || !bytes)
        return NULL;
    assert(s->buffer_count < MAX_SCRATCH_BUFFERS);
    return s->buffers[s->buffer_count++] = card_allocate(s->gpu, bytes);
}

static float *take_floats(struct scratch *s, size_t count)
{
    return take(s, count, sizeof(float));
}

static struct input take_input(struct scratch *s, size_t rows, int width)
{
    size_t groups = rows * padded_groups(width);
    struct input input = {.values = take_floats(s, rows * width), .width = width};
    input.codes = take(s, groups, GROUP_WEIGHTS);
    input.scales = take_floats(s, groups);
    input.sums = take(s, groups, sizeof *input.sums);
    return input;
}

static size_t neurons_bytes(const struct ffn *f, int neurons)
{
    struct vram_weights counter = {0};
    hold_neurons(&counter, f, 0, neurons);
    return counter.used;
}

int scratch_chunk_neurons(const struct ffn *f, bool routed)
{
    int cut = ffn_cut_neurons(f);
    size_t cuts = divide_up(f->neurons, (size_t)cut * (routed ? EXPERT_CHUNKS : DENSE_CHUNKS));
    if (!routed)
        cuts = MIN(MIN(cuts, (size_t)MOST_CHUNK_NEURONS / cut),
                   MOST_CHUNK_BYTES / neurons_bytes(f, cut));
    return (int)MAX(cuts, 1) * cut;
}

int scratch_record_blocks(int neurons)
{
    return MAX(MIN(neurons / LEAST_BLOCK_NEURONS, MOST_PROCESSORS),
               (int)divide_up(neurons, WIDE_BLOCK));
}

struct report scratch_report(const struct scratch *s, const struct shape *shape, int decoded_tokens)
{
    size_t rows = (size_t)shape->layers * decoded_tokens;
    struct report r = {.routes = shape->layers * sizeof(struct stopwatch)};
    r.marks = r.routes + rows * s->most.experts_used * sizeof(struct route);
    r.logits = r.marks + rows * s->marked_neurons;
    return r;
}

/* The most that any layer needs of what is not simply a multiple of the width. */
struct needs {
    size_t vectors; /* floats for a token */
    size_t mix;     /* of attention, likewise */
    size_t values;  /* of neurons in a launch, each slice's padded as an input is */
    size_t partials;
    bool selector_input, shared;
};

static void need_values(struct needs *n, size_t pairs, int size)
{
    n->values = MAX(n->values, pairs * padded_groups(size) * GROUP_WEIGHTS);
}

static void need_ffn(struct needs *n, const struct scratch *s, const struct ffn *f)
{
    int chunk = scratch_chunk_neurons(f, false), size = f->slice_neurons;
    size_t partials = size ? ffn_slice_count(f) : scratch_record_blocks(f->neurons);
    n->partials = MAX(n->partials, MAX_DECODE_TOKENS * partials);
    if (size)
        need_values(n, MAX((size_t)s->tokens * (chunk / size), MAX_DECODE_TOKENS * partials), size);
    else
        need_values(n, s->tokens, chunk);
}

static void need_layer(struct needs *n, struct scratch *s, const struct layer *l)
{
    const struct attention *a = &l->mixer.attention;
    const struct recurrence *r = &l->mixer.recurrence;
    const struct experts *e = &l->experts;
    size_t mix = (size_t)a->heads * a->head_dim, columns = (size_t)r->heads * r->value_dim;
    n->mix = MAX(n->mix, mix);
    n->vectors = MAX(n->vectors, 2 * mix + 2 * (size_t)a->kv_heads * a->head_dim);
    n->vectors = MAX(n->vectors, 2 * columns + recurrence_channels(r) + recurrence_log_floats(r));
    s->inner_width = MAX(s->inner_width, (int)(mix + columns));
    if (l->ffn.neurons)
        need_ffn(n, s, &l->ffn);
    if (e->count) {
        need_values(n, (size_t)s->tokens * e->used, e->ffn.slice_neurons);
        n->partials = MAX(n->partials, (size_t)s->tokens * e->used);
    }
    s->marked_neurons = MAX(s->marked_neurons, gpu_marked_neurons(l));
    n->selector_input |= e->count ? e->router_norm.weight != NULL : l->ffn.neurons > 0;
    n->shared |= e->count && l->ffn.neurons;
    const struct ffn *f = layer_divisible(l);
    if (f->neurons)
        s->slot_bytes = MAX(s->slot_bytes, neurons_bytes(f, scratch_chunk_neurons(f, e->count)));
}

static struct needs find_needs(struct scratch *s, const struct gpu_job *job)
{
    const struct model *m = job->model;
    struct needs n = {0};
    s->inner_width = LEAST_INNER_WIDTH;
    need_values(&n, s->tokens, m->shape.per_layer_width);
    for (int i = 0; i < m->shape.layers; i++) {
        const struct ffn *f = &m->layers[i].ffn;
        need_layer(&n, s, &m->layers[i]);
        /* A smooth gate in matrices is its own selector, and a long batch's scores are large. */
        bool may_predict =
            m->predictors || !f->slice_neurons || !f->gated || activation_is_sparse(f->activation);
        size_t tokens = may_predict ? s->tokens : MAX_DECODE_TOKENS;
        s->predicted = MAX(s->predicted, tokens * f->neurons);
        if (job->selectors)
            s->inner_width = MAX(s->inner_width, job->selectors[i].predictor.project.matrix.rows);
        if (m->predictors)
            s->inner_width = MAX(s->inner_width, m->predictors[i].project.matrix.rows);
    }
    /* A predictor that is not held may be as wide as the model, and a slot takes a few rows. */
    s->inner_width = MAX(s->inner_width, m->shape.width);
    s->slot_bytes = MAX(s->slot_bytes, 16 * (size_t)s->inner_width + 1024);
    n.vectors = MAX(n.vectors, (size_t)s->inner_width);
    return n;
}

static void take_for_neurons(struct scratch *s, const struct needs *n)
{
    size_t tokens = s->tokens, pairs = tokens * s->most.experts_used;
    s->scores = take_floats(s, MAX(tokens * s->most.experts, s->predicted));
    s->gate_weight = take_floats(s, s->marked_neurons);
    s->down_norm = take_floats(s, s->marked_neurons);
    s->output_gate = take_floats(s, n->shared ? tokens : 0);
    s->gate = take_floats(s, n->values);
    s->up = take_floats(s, n->values);
    s->values = take_input(s, n->values / (4 * (size_t)GROUP_WEIGHTS), 4 * GROUP_WEIGHTS);

    s->routes = take(s, pairs, sizeof *s->routes);
    s->kept = take(s, pairs, sizeof *s->kept);
    s->left = take(s, pairs, sizeof *s->left);
    /* In a batch each expert's last task may be short. Decoding has a task for each pair. */
    s->task_count =
        MAX((int)(pairs / TILE) + s->most.experts, MAX_DECODE_TOKENS * s->most.experts_used);
    s->tasks = take(s, s->task_count, sizeof *s->tasks);
    s->pairs = take(s, (size_t)s->task_count * TILE, sizeof *s->pairs);
    for (int i = 0; i < STREAM_SLOTS; i++)
        s->slots[i] = take(s, s->slot_bytes, 1);
}

void scratch_open(struct scratch *s, struct gpu *g, const struct gpu_job *job)
{
    const struct shape *shape = &job->model->shape;
    size_t tokens = MAX(job->batch, MAX_DECODE_TOKENS);
    *s = (struct scratch){.gpu = g, .tokens = (int)tokens, .most = model_extremes(job->model)};
    struct needs n = find_needs(s, job);
    s->residual = take_floats(s, tokens * shape->width);
    s->sum = take_floats(s, tokens * shape->width);
    s->spare = take_floats(s, tokens * shape->width);
    s->per_layer = take_floats(s, tokens * shape->layers * shape->per_layer_width);
    s->normed = take_input(s, tokens, shape->width);
    s->inner = take_input(s, tokens, s->inner_width);
    s->ffn_input = take_input(s, tokens, shape->width);
    s->selector_input = take_input(s, n.selector_input ? tokens : 0, shape->width);
    s->shared_input = take_input(s, n.shared ? tokens : 0, shape->width);
    s->arrivals = take(s, MAX_DECODE_TOKENS, sizeof *s->arrivals);

    /* The two largest are never in use at once. */
    s->vectors = s->partials = take_floats(s, MAX(tokens * n.vectors, n.partials * shape->width));
    size_t splits = MIN(divide_up(job->context, SPAN), MAX_SPLITS);
    s->mix_count = (int)MAX(tokens, MAX_DECODE_TOKENS * splits);
    s->mixes = take_floats(s, s->mix_count * n.mix);
    s->softmaxes = take(s, (size_t)s->mix_count * s->most.heads, sizeof *s->softmaxes);
    take_for_neurons(s, &n);

    struct report r = scratch_report(s, shape, MAX_DECODE_TOKENS);
    size_t decoded =
        r.logits + sizeof(float) * MAX(MAX_DECODE_TOKENS * (size_t)shape->vocabulary, tokens);
    s->report = take(s, MAX(decoded, r.routes + tokens * s->marked_neurons), 1);
}

void scratch_close(struct scratch *s)
{
    while (s->buffer_count)
        card_free(s->gpu, s->buffers[--s->buffer_count]);
}

uint64_t gpu_scratch_bytes(const struct gpu_job *job)
{
    struct scratch sizes;
    scratch_open(&sizes, NULL, job);
    return sizes.bytes;
}

uint64_t gpu_job_bytes(const struct gpu_job *job)
{
    return gpu_scratch_bytes(job) + vram_weights_job_bytes(job) + vram_state_job_bytes(job);
}
