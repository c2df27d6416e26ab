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
    MOST_SLOT_BYTES = 32 << 20,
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

static struct input take_input(struct scratch *s, size_t tokens, int width)
{
    size_t groups = tokens * padded_groups(width);
    struct input input = {.values = take_floats(s, tokens * width), .width = width};
    input.codes = take(s, groups, GROUP_WEIGHTS);
    input.scales = take_floats(s, groups);
    input.sums = take(s, groups, sizeof *input.sums);
    return input;
}

static int inner_width(const struct gpu_job *job)
{
    const struct shape *shape = &job->model->shape;
    int width = MAX(MAX(shape->width, shape->heads * shape->head_dim), LEAST_INNER_WIDTH);
    for (int i = 0; job->selectors && i < shape->layers; i++)
        width = MAX(width, job->selectors[i].predictor.project.matrix.rows);
    for (int i = 0; job->model->predictors && i < shape->layers; i++)
        width = MAX(width, job->model->predictors[i].project.matrix.rows);
    return width;
}

static void take_for_attention(struct scratch *s, const struct shape *shape, size_t batch)
{
    size_t qkv_rows = (size_t)(shape->heads + 2 * shape->kv_heads) * shape->head_dim;
    s->vectors = take_floats(s, batch * MAX(qkv_rows, (size_t)s->inner_width));
    s->mix_count = (int)MAX(batch, MAX_SPLITS);
    s->mixes = take_floats(s, (size_t)s->mix_count * shape->heads * shape->head_dim);
    s->softmaxes = take(s, (size_t)s->mix_count * shape->heads, sizeof *s->softmaxes);
}

/* A chunk is a quarter of a layer, or an expert, unless that is too large. */
static void take_for_chunks(struct scratch *s, const struct gpu_job *job)
{
    const struct shape *shape = &job->model->shape;
    size_t group_bytes = 1;
    for (int i = 0; i < shape->layers; i++)
        group_bytes = MAX(group_bytes, gpu_neuron_bytes(job, i, GROUP_WEIGHTS));
    size_t neurons = shape->neurons / (shape->experts ? shape->experts : 4);
    size_t groups = divide_up(MIN(neurons, MOST_CHUNK_NEURONS), GROUP_WEIGHTS);
    groups = MAX(MIN(groups, MOST_SLOT_BYTES / group_bytes), 1);

    s->chunk = (int)groups * GROUP_WEIGHTS;
    s->stride = (int)round_up(job->batch, 4);
    s->gate = take_floats(s, shape->gated ? (size_t)s->chunk * s->stride : 0);
    s->up = take_floats(s, (size_t)s->chunk * s->stride);
    s->values = take_floats(s, (size_t)s->chunk * s->stride);
    /* At the least, a slot takes a few of the widest rows that a predictor can have. */
    s->slot_bytes = MAX(groups * group_bytes, 16 * (size_t)s->inner_width + 1024);
    for (int i = 0; i < STREAM_SLOTS; i++)
        s->slots[i] = take(s, s->slot_bytes, 1);
}

static void take_for_choices(struct scratch *s, const struct shape *shape, size_t batch)
{
    size_t neurons = shape->neurons, experts = shape->experts;
    s->score_count = MAX(batch * (experts ? experts : neurons), (size_t)shape->vocabulary);
    s->scores = take_floats(s, s->score_count);
    s->gate_weight = take_floats(s, shape->gated && !experts ? neurons : 0);
    s->expert_weights = take_floats(s, experts * batch);
    s->expert_lists = take(s, experts * batch, sizeof *s->expert_lists);
    s->expert_counts = take(s, experts, sizeof *s->expert_counts);
    s->marks = take(s, MAX(batch, (size_t)shape->layers), neurons);
    s->counts = take(s, shape->layers, sizeof *s->counts);

    size_t active = experts ? neurons / experts * shape->experts_used : neurons;
    s->partial_count =
        (int)MAX(MIN(active / LEAST_BLOCK_NEURONS, MOST_PROCESSORS), divide_up(active, WIDE_BLOCK));
    s->partials = take_floats(s, (size_t)s->partial_count * shape->width);
}

void scratch_open(struct scratch *s, struct gpu *g, const struct gpu_job *job)
{
    const struct shape *shape = &job->model->shape;
    size_t batch = job->batch;
    *s = (struct scratch){.gpu = g, .inner_width = inner_width(job)};
    s->residual = take_floats(s, batch * shape->width);
    s->sum = take_floats(s, batch * shape->width);
    s->spare = take_floats(s, batch * shape->width);
    s->normed = take_input(s, batch, s->inner_width);
    s->ffn_input = take_input(s, batch, shape->width);
    s->unnormed = take_input(s, shape->experts ? 0 : batch, shape->width);
    s->arrivals = take(s, 1, sizeof *s->arrivals);
    take_for_attention(s, shape, batch);
    take_for_chunks(s, job);
    take_for_choices(s, shape, batch);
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
    return gpu_scratch_bytes(job) + vram_weights_job_bytes(job);
}
