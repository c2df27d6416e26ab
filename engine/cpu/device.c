#include <stdlib.h>
#include <sys/mman.h>

#include "engine/cpu/cpu.h"
#include "engine/disk/tier.h"

enum { MAX_SLAB_NEURONS = 4096 };

static struct cpu *cpu_of(struct device *d)
{
    return (struct cpu *)d;
}

static size_t step_bytes(const struct cpu *c)
{
    return (size_t)c->step->tokens * c->shape->width * sizeof(float);
}

static bool is_sound(const struct cpu *c, struct error *err)
{
    if (c->failed)
        *err = c->failure;
    return !c->failed;
}

/* Whether a stage of the layer, or with the layer count the head, may go ahead. */
static bool make_ready(struct cpu *c, int layer)
{
    if (c->disk)
        disk_tier_warm(c->disk, layer);
    return !c->failed;
}

static void load(struct device *d, const struct step *step, const float *residual)
{
    struct cpu *c = cpu_of(d);
    c->step = step;
    c->failed = false;
    c->batch = step->tokens > 1 || step->observer || step->compare_outputs;
    c->rope_table_of = NULL;
    if (residual)
        memcpy(c->residual, residual, step_bytes(c));
}

static bool store(struct device *d, float *residual, struct error *err)
{
    memcpy(residual, cpu_of(d)->residual, step_bytes(cpu_of(d)));
    return is_sound(cpu_of(d), err);
}

static void attention(struct device *d, int layer)
{
    if (make_ready(cpu_of(d), layer))
        attention_run(cpu_of(d), layer);
}

static void select_neurons(struct device *d, int layer)
{
    if (!cpu_of(d)->failed)
        ffn_select(cpu_of(d), layer);
}

static void ffn(struct device *d, int layer, int first, int end)
{
    if (!cpu_of(d)->failed)
        ffn_run(cpu_of(d), layer, first, end);
}

static void add(struct device *d, int layer, const float *partial)
{
    if (!cpu_of(d)->failed)
        ffn_finish(cpu_of(d), layer, partial);
}

static bool head(struct device *d, int first, int count, float *logits, struct error *err)
{
    if (make_ready(cpu_of(d), cpu_of(d)->shape->layers))
        head_run(cpu_of(d), first, count, logits);
    return is_sound(cpu_of(d), err);
}

static void send(struct device *d, int layer)
{
    (void)d;
    (void)layer;
}

static bool collect(struct device *d, struct handoff *out, struct error *err)
{
    (void)err;
    *out = cpu_of(d)->ffn;
    return true;
}

static const float *assist(struct device *d, int layer, const struct handoff *in, int first,
                           int end, struct error *err)
{
    struct cpu *c = cpu_of(d);
    c->ffn = *in;
    if (make_ready(c, layer))
        ffn_run(c, layer, first, end);
    return is_sound(c, err) ? c->result : NULL;
}

static bool kv_save(struct device *d, int layer, int positions, void *out, struct error *err)
{
    (void)err;
    struct cpu *c = cpu_of(d);
    size_t bytes = kv_head_bytes(c->kv_type, c->shape->head_dim, positions);
    for (int h = 0; h < c->shape->kv_heads; h++)
        memcpy((uint8_t *)out + h * bytes, kv_head(c, layer, h), bytes);
    return true;
}

static bool kv_restore(struct device *d, int layer, int positions, const void *in,
                       struct error *err)
{
    (void)err;
    struct cpu *c = cpu_of(d);
    size_t bytes = kv_head_bytes(c->kv_type, c->shape->head_dim, positions);
    for (int h = 0; h < c->shape->kv_heads; h++)
        memcpy(kv_head(c, layer, h), (const uint8_t *)in + h * bytes, bytes);
    return true;
}

static void close_device(struct device *d)
{
    struct cpu *c = cpu_of(d);
    if (c)
        disk_tier_close(c->disk);
    if (c && c->memory)
        munmap(c->memory, c->memory_bytes);
    free(c);
}

static const struct device_ops cpu_ops = {
    .load = load,
    .store = store,
    .attention = attention,
    .select = select_neurons,
    .ffn = ffn,
    .add = add,
    .head = head,
    .send = send,
    .collect = collect,
    .assist = assist,
    .kv_save = kv_save,
    .kv_restore = kv_restore,
    .close = close_device,
};

/* The next part of the device's memory; NULL while that is only being measured. */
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

static void lay_out_ffn(struct cpu *c, size_t tokens)
{
    const struct shape *s = c->shape;
    size_t neurons = (size_t)s->neurons, sum = (size_t)sum_length(c->kernels, s->width);
    c->unnormed = s->parallel ? take_floats(c, tokens * s->width) : c->residual;
    c->ffn_input = take_floats(c, tokens * s->width);
    c->projected = take_floats(c, tokens * MAX_PREDICTOR_RANK);
    c->scores = take_floats(c, tokens * neurons);
    c->routing = take_floats(c, tokens * s->experts);
    c->gates = take_floats(c, neurons);
    c->marks = take(c, neurons, 1);
    c->chosen_in_run = take(c, neurons / RUN_NEURONS, sizeof(int));
    c->item_sums = take_floats(c, MAX_FFN_ITEMS * sum);
    c->down_panels =
        take(c, c->slab_neurons / PANEL_WIDTH * sum / PANEL_ROWS, sizeof(struct panel));
    for (size_t i = 0; i < COUNT_OF(c->sums); i++) {
        c->hidden[i] = take(c, tokens * c->slab_neurons, sizeof(float));
        c->sums[i] = take_floats(c, tokens * sum);
    }
    c->dense_result = take_floats(c, tokens * s->width);
    for (size_t i = 0; i < COUNT_OF(c->taps); i++)
        c->taps[i] = take_floats(c, tokens * neurons);
    c->picks = take(c, tokens, sizeof(int));
}

static void lay_out(struct cpu *c, int batch)
{
    const struct shape *s = c->shape;
    size_t tokens = (size_t)padded_tokens(c, batch), threads = (size_t)pool_threads(c->pool);
    size_t q_width = (size_t)s->heads * s->head_dim, kv_width = (size_t)s->kv_heads * s->head_dim;
    size_t widest = MAX(MAX(q_width, (size_t)s->width), MAX_PREDICTOR_RANK);
    c->memory_bytes = 0;
    c->kv = take(c, (size_t)s->layers * s->kv_heads,
                 kv_head_bytes(c->kv_type, s->head_dim, c->context));
    c->rope_table = take_floats(c, tokens * s->head_dim);
    c->spans = take(c, (size_t)s->heads * MAX_KV_SPANS, sizeof(struct partial_softmax));
    c->residual = take_floats(c, tokens * s->width);
    c->normed = take_floats(c, tokens * s->width);
    c->result = take_floats(c, tokens * s->width);
    c->q = take_floats(c, tokens * q_width);
    c->mix = take_floats(c, tokens * q_width);
    c->k = take_floats(c, tokens * kv_width);
    c->v = take_floats(c, tokens * kv_width);
    c->operand.rounded = take(c, tokens * widest / GROUP_WEIGHTS * ROUNDED_VECTORS, sizeof(float));
    c->operand.floats = take(c, tokens * widest, sizeof(float));
    lay_out_ffn(c, tokens);
    c->head_marks = take(c, (size_t)s->vocabulary, sizeof(bool));
    c->head_tokens = take(c, (size_t)s->vocabulary, sizeof(int32_t));
    c->workspaces = take(c, threads, sizeof(struct workspace));
    for (size_t i = 0; i < threads; i++) {
        float *tiles = take_floats(c, tokens * PANEL_ROWS * 2);
        int32_t *neurons = take(c, (size_t)s->neurons, sizeof(int32_t));
        if (!c->memory)
            continue;
        c->workspaces[i].tiles[0] = tiles;
        c->workspaces[i].tiles[1] = tiles + tokens * PANEL_ROWS;
        c->workspaces[i].neurons = neurons;
    }
}

/* Enough runs for the threads to share evenly. */
static int slab_neurons(int threads)
{
    return MIN(threads * PANEL_WIDTH, MAX_SLAB_NEURONS);
}

struct device *cpu_open(const struct model *model, const struct session_options *options,
                        struct error *err)
{
    const struct kernels *kernels = kernels_choose(err);
    if (!kernels)
        return NULL;
    struct cpu *c = malloc(sizeof *c);
    if (!c) {
        fail_memory(err);
        return NULL;
    }
    *c = (struct cpu){.device = {&cpu_ops},
                      .model = model,
                      .shape = &model->shape,
                      .kernels = kernels,
                      .pool = options->pool,
                      .context = options->context,
                      .kv_type = options->kv,
                      .slab_neurons = slab_neurons(pool_threads(options->pool))};
    lay_out(c, options->batch);
    void *memory = mmap(NULL, c->memory_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        fail(err, "not enough memory for a context of %d tokens; ask for less with --context",
             options->context);
        close_device(&c->device);
        return NULL;
    }
    /* With huge pages, the first position of every head would make the whole cache resident. */
    madvise(memory, c->memory_bytes, MADV_NOHUGEPAGE);
    c->memory = memory;
    lay_out(c, options->batch);
    if (!disk_tier_is_needed(model, options->placement) ||
        (c->disk = disk_tier_open(model, options->placement, options->disk_cache_bytes, err)))
        return &c->device;
    close_device(&c->device);
    return NULL;
}

/* Less than lay_out() reserves: a chat never touches the parts for profiling and comparing. */
size_t cpu_scratch_bytes(const struct model *model, int batch, int threads)
{
    const struct shape *s = &model->shape;
    size_t tokens = round_up((size_t)batch, MAX_LANES), slab = (size_t)slab_neurons(threads);
    size_t sum = round_up((size_t)s->width, MAX_LANES * GROUP_WEIGHTS);
    size_t heads = (size_t)(s->heads + s->kv_heads) * s->head_dim;
    bool floats = model->layers[0].down.matrix.type == WEIGHT_F16;
    size_t per_token = (7 * sum + 3 * heads + slab + 2 * (size_t)s->experts) * sizeof(float);
    size_t per_thread = sizeof(struct workspace) + (tokens * 2 * PANEL_ROWS + s->neurons) * 4;
    size_t panels = slab * sum * (floats ? 8 : 3) / 2;
    size_t decoding =
        (MAX_FFN_ITEMS * sum + 3 * ((size_t)s->vocabulary + s->neurons)) * sizeof(float) +
        sizeof(struct partial_softmax) * s->heads * MAX_KV_SPANS + (size_t)s->layers * s->neurons;
    return tokens * per_token + threads * per_thread + panels + decoding;
}

const char *cpu_level(struct error *err)
{
    const struct kernels *kernels = kernels_choose(err);
    return kernels ? kernels->name : NULL;
}
