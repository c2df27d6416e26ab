/* Opening a device: its memory, and the weights that stay on the card. */
#include <stdlib.h>

#include "cuda/state.h"
#include "engine/base/numbers.h"

enum { LEAST_BUFFER_BYTES = 2 * MAX_WIDTH, MOST_BUFFER_BYTES = 4 << 20 };

static bool norms_are_alike(const struct norm *a, const struct norm *b, int width)
{
    return a->weight && b->weight && !a->bias && !b->bias &&
           memcmp((const void *)a->weight, (const void *)b->weight, width * sizeof *a->weight) == 0;
}

static void upload_layer(struct gpu_device *d, struct vram_weights *vram, int layer)
{
    const struct layer *source = gpu_source(d, layer);
    struct gpu_layer *l = &d->layers[layer];
    l->held = hold_layer(vram, &d->job, layer);
    l->selector = hold_selector(vram, &d->job, layer);
    l->neurons = hold_neurons(vram, layer_divisible(source), 0, l->place.gpu_neurons);
    l->shares_input =
        norms_are_alike(&source->ffn.norm, &source->experts.ffn.norm, d->shape->width);
    for (int i = 0; i < source->experts.count; i++)
        l->slots[i] =
            (int16_t)(i * source->experts.ffn.slice_neurons < l->neurons.count ? i : NO_SLOT);
}

/* Only a pack's pages can come back. */
void gpu_release(const struct gpu_device *d, const uint8_t *data, size_t bytes)
{
    if (d->job.model->path && data && bytes)
        mapping_release(data, bytes);
}

static void release_neurons(const struct gpu_device *d, const struct ffn *f, int count)
{
    if (count)
        gpu_release(d, ffn_blob(f, 0), ffn_stored_bytes(f, count));
    if (ffn_has_records(f) && !ffn_has_gate_in_record(f))
        gpu_release(d, f->gate.matrix.data, f->gate.matrix.stride * count);
}

static void release_layer(const struct gpu_device *d, int layer)
{
    const struct layer *l = gpu_source(d, layer);
    for (enum part part = PART_FIRST_OF_LAYER; part < PART_END_OF_PLAIN; part++) {
        const struct matrix *m = layer_slot((struct layer *)l, part).matrix;
        if (m)
            gpu_release(d, m->data, matrix_bytes(m));
    }
    release_neurons(d, &l->ffn, d->layers[layer].held.shared.count);
    release_neurons(d, layer_divisible(l), d->layers[layer].neurons.count);
}

void gpu_visit(struct gpu_device *d, int layer)
{
    if (!d->job.one_layer_at_a_time || d->visitor == layer)
        return;
    uploader_follow_work(&d->uploader);
    upload_layer(d, &(struct vram_weights){d->weights, d->head_bytes, &d->uploader}, layer);
    uploader_deliver(&d->uploader);
    d->visitor = layer;
}

struct vram_weights gpu_slot_take(struct gpu_device *d)
{
    d->slot = (d->slot + 1) % STREAM_SLOTS;
    CARD_DO(d->gpu, cuStreamWaitEvent, d->gpu->copies, d->slot_freed[d->slot], 0);
    return (struct vram_weights){.start = d->scratch.slots[d->slot], .uploader = &d->uploader};
}

void gpu_slot_release(struct gpu_device *d)
{
    CARD_DO(d->gpu, cuEventRecord, d->slot_freed[d->slot], d->gpu->work);
}

uint8_t *gpu_layer_state(const struct gpu_device *d, const struct state *state, int layer)
{
    return d->job.one_layer_at_a_time ? d->state : state->layers[layer];
}

static uint8_t *gpu_state_memory(struct device *base, size_t bytes, struct error *err)
{
    struct gpu_device *d = as_gpu(base);
    if (bytes <= d->state_bytes || d->job.one_layer_at_a_time)
        return d->state;
    fail(err, "the GPU was opened for a smaller context");
    return NULL;
}

static void gpu_device_close(struct device *base)
{
    struct gpu_device *d = as_gpu(base);
    if (!d)
        return;
    struct gpu *g = d->gpu;
    card_drain(g);
    card_free(g, d->weights);
    card_free(g, d->state);
    scratch_close(&d->scratch);
    uploader_close(&d->uploader);
    for (int i = 0; i < STREAM_SLOTS; i++)
        card_free_event(g, d->slot_freed[i]);
    card_free_event(g, d->sent);
    card_unpin(g, &d->inbox);
    card_unpin(g, &d->outbox);
    card_unpin(g, &d->landing);
    for (int i = 0; i < 3; i++)
        free(d->neuron_taps[i]);
    free(d->lists.kept);
    free(d->lists.left);
    free(d->lists.tasks);
    free(d->lists.pairs);
    free(d->host);
    free(d->selectors);
    free(d->layers);
    free(d);
}

static const struct device_ops gpu_ops = {
    .load = gpu_load,
    .store = gpu_store,
    .mix = gpu_mix,
    .select = gpu_select,
    .ffn = gpu_ffn,
    .add = gpu_add,
    .head = gpu_head,
    .rewind = gpu_rewind,
    .state_memory = gpu_state_memory,
    .state_read = gpu_state_read,
    .state_write = gpu_state_write,
    .close = gpu_device_close,
};

static const struct sharing_ops gpu_sharing = {
    .send = gpu_send,
    .collect = gpu_collect,
    .holds_expert = gpu_holds_expert,
    .move_expert = gpu_move_expert,
    .finish_moves = gpu_finish_moves,
};

static bool is_within(struct gpu *g, int value, int most, const char *what)
{
    return value <= most || card_fail(g, GPU_UNSUPPORTED,
                                      "the GPU's kernels take %s up to %d, and this model has %d",
                                      what, most, value);
}

static bool job_is_supported(struct gpu *g, const struct gpu_job *job)
{
    struct scratch sizes;
    scratch_open(&sizes, NULL, job);
    int key_dim = 0;
    for (int i = 0; i < job->model->shape.layers; i++)
        key_dim = MAX(key_dim, job->model->layers[i].mixer.recurrence.key_dim);
    return is_within(g, sizes.inner_width, MAX_WIDTH, "widths") &&
           is_within(g, sizes.most.experts, MAX_EXPERTS, "a layer's experts") &&
           is_within(g, sizes.most.experts_used, MAX_EXPERTS_USED, "a token's experts") &&
           is_within(g, key_dim, MAX_KEY_DIM, "a recurrent head's keys");
}

static bool job_fits(struct gpu *g, const struct gpu_job *job)
{
    uint64_t needed = gpu_job_bytes(job);
    size_t available = 0, total = 0;
    /* Under WSL2 an allocation beyond what is free would succeed, and crawl. */
    if (!CARD_CALL(g, cuMemGetInfo_v2, &available, &total))
        return false;
    bool over_budget = needed > job->budget_bytes;
    if (over_budget || needed > available)
        return card_fail(g, GPU_OUT_OF_MEMORY, "the plan needs %.1f MB of VRAM, but %s %.1f MB",
                         (double)needed / 1e6, over_budget ? "the budget is" : "the card has only",
                         (double)(over_budget ? job->budget_bytes : available) / 1e6);
    return true;
}

static struct gpu_device *device_create(struct gpu *g, const struct gpu_job *job)
{
    const struct shape *shape = &job->model->shape;
    struct gpu_device *d = calloc(1, sizeof *d);
    if (!d)
        return NULL;
    *d = (struct gpu_device){
        .base = {&gpu_ops, &gpu_sharing}, .gpu = g, .job = *job, .shape = shape};
    d->visitor = -1;
    d->layers = calloc(shape->layers, sizeof *d->layers);
    d->selectors = calloc(shape->layers, sizeof *d->selectors);
    if (!d->layers || !d->selectors) {
        gpu_device_close(&d->base);
        return NULL;
    }
    for (int i = 0; i < shape->layers; i++)
        d->layers[i].place = job->placement->layers[i];
    if (job->selectors)
        memcpy(d->selectors, job->selectors, shape->layers * sizeof *d->selectors);
    d->job.selectors = d->selectors;
    d->job.placement = NULL;
    return d;
}

/* The bytes of each pinned buffer. */
struct pinned_sizes {
    size_t upload, landing, inbox, outbox;
};

static struct pinned_sizes pinned_sizes(const struct gpu_job *job)
{
    const struct shape *shape = &job->model->shape;
    struct scratch s;
    scratch_open(&s, NULL, job);
    size_t upload = MIN(MAX(s.slot_bytes / 2, LEAST_BUFFER_BYTES), MOST_BUFFER_BYTES);
    size_t report = scratch_report(&s, shape, MAX_DECODE_TOKENS).logits +
                    sizeof(float) * MAX_DECODE_TOKENS * shape->vocabulary;
    size_t choices = MAX(s.predicted * sizeof(float),
                         sizeof(struct route) * MAX_DECODE_TOKENS * s.most.experts_used);
    size_t vectors = sizeof(float) * s.tokens * shape->width;
    size_t own_inputs = sizeof(float) * s.tokens * shape->layers * shape->per_layer_width;
    return (struct pinned_sizes){round_up(upload, UPLOADER_ALIGNMENT), MAX(report, upload),
                                 vectors + own_inputs, vectors + choices};
}

uint64_t gpu_pinned_bytes(const struct gpu_job *job)
{
    struct pinned_sizes sizes = pinned_sizes(job);
    return UPLOADER_BUFFERS * sizes.upload + sizes.landing + sizes.inbox + sizes.outbox;
}

static bool allocate_lists(struct expert_lists *lists, const struct scratch *s)
{
    size_t pairs = (size_t)s->tokens * s->most.experts_used;
    if (!pairs)
        return true;
    lists->kept = calloc(pairs, sizeof *lists->kept);
    lists->left = calloc(pairs, sizeof *lists->left);
    lists->tasks = calloc(s->task_count, sizeof *lists->tasks);
    lists->pairs = calloc((size_t)s->task_count * TILE, sizeof *lists->pairs);
    return lists->kept && lists->left && lists->tasks && lists->pairs;
}

static bool allocate(struct gpu_device *d, const struct gpu_job *job)
{
    struct gpu *g = d->gpu;
    struct pinned_sizes sizes = pinned_sizes(job);
    d->weights = card_allocate(g, vram_weights_job_bytes(job));
    d->state_bytes = vram_state_job_bytes(job);
    d->state = card_allocate(g, d->state_bytes);
    scratch_open(&d->scratch, g, job);
    if (!allocate_lists(&d->lists, &d->scratch))
        card_fail(g, GPU_FAILED, "out of memory");
    uploader_open(&d->uploader, g, job->pool, sizes.upload);
    d->inbox = card_pin(g, sizes.inbox);
    d->outbox = card_pin(g, sizes.outbox);
    d->landing = card_pin(g, sizes.landing);
    d->sent = card_event(g);
    for (int i = 0; i < STREAM_SLOTS; i++)
        d->slot_freed[i] = card_event(g);
    card_clear(g, d->scratch.arrivals, MAX_DECODE_TOKENS * sizeof *d->scratch.arrivals);
    return !g->failed;
}

static bool upload(struct gpu_device *d, const struct gpu_job *job, const struct progress *progress,
                   struct error *err)
{
    double total = (double)vram_weights_job_bytes(job);
    struct vram_weights vram_weights = {.start = d->weights, .uploader = &d->uploader};
    if (job->placement->gpu_head) {
        d->head = hold_head(&vram_weights, job->model);
        gpu_release(d, job->model->head.matrix.data, matrix_bytes(&job->model->head.matrix));
    }
    d->head_bytes = vram_weights.used;
    for (int i = 0; i < d->shape->layers && !job->one_layer_at_a_time && !d->gpu->failed; i++) {
        if (!d->layers[i].place.gpu_attention)
            continue;
        if (!progress_report(progress, "loading the GPU", (double)vram_weights.used, total, err))
            return false;
        upload_layer(d, &vram_weights, i);
        release_layer(d, i);
    }
    CARD_DO(d->gpu, cuStreamSynchronize, d->gpu->copies);
    return card_check(d->gpu, err);
}

struct device *gpu_device_open(struct gpu *g, const struct gpu_job *job,
                               const struct progress *progress, struct error *err)
{
    card_begin(g);
    struct gpu_device *d =
        job_is_supported(g, job) && job_fits(g, job) ? device_create(g, job) : NULL;
    if (!d)
        card_fail(g, GPU_FAILED, "out of memory");
    if (d && allocate(d, job) && upload(d, job, progress, err))
        return &d->base;
    card_check(g, err);
    gpu_device_close(d ? &d->base : NULL);
    return NULL;
}
