/* Opening a device: its memory, and the weights that stay on the card. */
#include <stdlib.h>

#include "cuda/state.h"
#include "engine/base/numbers.h"

enum { LEAST_BUFFER_BYTES = 2 * MAX_WIDTH, MOST_BUFFER_BYTES = 4 << 20 };

static void shelve_layer(struct gpu_device *d, struct vram_weights *vram_weights, int layer)
{
    struct gpu_layer *l = &d->layers[layer];
    l->cache = vram_weights_take(vram_weights, gpu_kv_bytes(&d->job));
    l->attention = shelve_attention(vram_weights, &d->job, layer);
    l->selector = shelve_selector(vram_weights, &d->job, layer);
    l->neurons =
        shelve_neurons(vram_weights, &d->job.model->layers[layer], 0, l->place.gpu_neurons);
}

/* What stays in VRAM need not stay in RAM too. Only a pack's pages can come back. */
static void release_rows(const struct model *model, const struct matrix *m, int count)
{
    if (model->path && m->data && count)
        mapping_release(m->data, m->stride * count);
}

static void release_layer(const struct gpu_device *d, int layer)
{
    const struct layer *l = &d->job.model->layers[layer];
    const struct linear *attention[] = {&l->q, &l->k, &l->v, &l->output};
    const struct linear *neurons[] = {&l->gate, &l->up};
    for (size_t i = 0; i < COUNT_OF(attention); i++)
        release_rows(d->job.model, &attention[i]->matrix, attention[i]->matrix.rows);
    /* Down rows lie between the up rows. */
    for (size_t i = 0; i < COUNT_OF(neurons); i++)
        release_rows(d->job.model, &neurons[i]->matrix, d->layers[layer].place.gpu_neurons);
}

void gpu_visit(struct gpu_device *d, int layer)
{
    if (!d->job.one_layer_at_a_time || d->visitor == layer)
        return;
    uploader_follow_work(&d->uploader);
    shelve_layer(d, &(struct vram_weights){d->weights, d->head_bytes, &d->uploader}, layer);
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

static const float *gpu_assist(struct device *base, int layer, const struct handoff *in, int first,
                               int end, struct error *err)
{
    (void)base, (void)in, (void)first, (void)end;
    fail(err, "layer %d has neurons on the GPU, but not its attention", layer);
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
    free(d->host);
    free(d->selectors);
    free(d->layers);
    free(d);
}

static const struct device_ops gpu_ops = {
    .load = gpu_load,
    .store = gpu_store,
    .attention = gpu_attention,
    .select = gpu_select,
    .ffn = gpu_ffn,
    .add = gpu_add,
    .head = gpu_head,
    .send = gpu_send,
    .collect = gpu_collect,
    .assist = gpu_assist,
    .kv_save = gpu_kv_save,
    .kv_restore = gpu_kv_restore,
    .close = gpu_device_close,
};

static bool job_fits(struct gpu *g, const struct gpu_job *job)
{
    struct scratch sizes;
    scratch_open(&sizes, NULL, job);
    if (sizes.inner_width > MAX_WIDTH || job->model->shape.experts > MAX_EXPERTS)
        return card_fail(g, GPU_UNSUPPORTED,
                         "the GPU's kernels take widths up to %d and up to %d experts, and this "
                         "model has more",
                         MAX_WIDTH, MAX_EXPERTS);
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
    *d = (struct gpu_device){.base = {&gpu_ops}, .gpu = g, .job = *job, .shape = shape};
    d->visitor = -1;
    d->layers = calloc(shape->layers, sizeof *d->layers);
    d->selectors = calloc(shape->layers, sizeof *d->selectors);
    d->host_bytes = shape->layers * MAX((size_t)shape->neurons, sizeof(struct layer_counts));
    d->host = malloc(d->host_bytes);
    if (!d->layers || !d->selectors || !d->host) {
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

/* The bytes of each pinned buffer. The uploader's and the landing are alike. */
struct pinned_sizes {
    size_t buffer, inbox, outbox;
};

static struct pinned_sizes pinned_sizes(const struct gpu_job *job)
{
    const struct shape *shape = &job->model->shape;
    struct scratch scratch;
    scratch_open(&scratch, NULL, job);
    size_t buffer = MIN(MAX(scratch.slot_bytes / 2, LEAST_BUFFER_BYTES), MOST_BUFFER_BYTES);
    size_t scores = shape->experts ? shape->experts : shape->neurons;
    return (struct pinned_sizes){round_up(buffer, UPLOADER_ALIGNMENT),
                                 sizeof(float) * job->batch * shape->width,
                                 sizeof(float) * job->batch * (shape->width + scores)};
}

uint64_t gpu_pinned_bytes(const struct gpu_job *job)
{
    struct pinned_sizes sizes = pinned_sizes(job);
    return (UPLOADER_BUFFERS + 1) * sizes.buffer + sizes.inbox + sizes.outbox;
}

static bool allocate(struct gpu_device *d, const struct gpu_job *job)
{
    struct gpu *g = d->gpu;
    struct pinned_sizes sizes = pinned_sizes(job);
    d->weights = card_allocate(g, vram_weights_job_bytes(job));
    scratch_open(&d->scratch, g, job);
    uploader_open(&d->uploader, g, job->pool, sizes.buffer);
    d->inbox = card_pin(g, sizes.inbox);
    d->outbox = card_pin(g, sizes.outbox);
    d->landing = card_pin(g, sizes.buffer);
    d->sent = card_event(g);
    for (int i = 0; i < STREAM_SLOTS; i++)
        d->slot_freed[i] = card_event(g);
    card_clear(g, d->scratch.arrivals, sizeof *d->scratch.arrivals);
    return !g->failed;
}

static bool upload(struct gpu_device *d, const struct gpu_job *job, const struct progress *progress,
                   struct error *err)
{
    double total = (double)vram_weights_job_bytes(job);
    struct vram_weights vram_weights = {.start = d->weights, .uploader = &d->uploader};
    if (job->placement->gpu_head)
        d->head = shelve_head(&vram_weights, job->model);
    release_rows(job->model, &job->model->head.matrix, d->head.rows.count);
    d->head_bytes = vram_weights.used;
    for (int i = 0; i < d->shape->layers && !job->one_layer_at_a_time && !d->gpu->failed; i++) {
        if (!d->layers[i].place.gpu_attention)
            continue;
        if (!progress_report(progress, "loading the GPU", (double)vram_weights.used, total, err))
            return false;
        shelve_layer(d, &vram_weights, i);
        release_layer(d, i);
    }
    CARD_DO(d->gpu, cuStreamSynchronize, d->gpu->copies);
    return card_check(d->gpu, err);
}

struct device *gpu_device_open(struct gpu *g, const struct gpu_job *job,
                               const struct progress *progress, struct error *err)
{
    card_begin(g);
    struct gpu_device *d = job_fits(g, job) ? device_create(g, job) : NULL;
    if (!d)
        card_fail(g, GPU_FAILED, "out of memory");
    if (d && allocate(d, job) && upload(d, job, progress, err))
        return &d->base;
    card_check(g, err);
    gpu_device_close(d ? &d->base : NULL);
    return NULL;
}
