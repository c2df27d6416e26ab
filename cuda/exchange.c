/* What crosses between the host and the card while a model runs, and every wait for the card.
 *
 * In the hand-off kernels write and read pinned memory themselves. That spares two copies, each
 * of which would take longer to start than to run. */
#include "cuda/state.h"
#include "engine/base/numbers.h"

static void wait_for_work(struct gpu_device *d)
{
    CARD_DO(d->gpu, cuStreamSynchronize, d->gpu->work);
    d->inbox_over = d->inbox_uses;
}

static size_t step_bytes(const struct gpu_device *d)
{
    return (size_t)d->step->tokens * d->shape->width * sizeof(float);
}

const float *gpu_receive(struct gpu_device *d, const float *vectors)
{
    if (d->inbox_over < d->inbox_uses)
        wait_for_work(d);
    memcpy(d->inbox.memory, vectors, step_bytes(d));
    d->inbox_uses++;
    return d->inbox.address;
}

bool gpu_fetch_runs(struct gpu_device *d, void *to, size_t stride, const void *from, size_t bytes,
                    size_t count)
{
    for (size_t start = 0; start < bytes * count; start += d->landing.bytes) {
        size_t end = MIN(start + d->landing.bytes, bytes * count);
        CARD_DO(d->gpu, cuMemcpyDtoHAsync_v2, d->landing.memory, (const uint8_t *)from + start,
                end - start, d->gpu->work);
        wait_for_work(d);
        if (d->gpu->failed)
            return false;
        for (size_t at = start, size; at < end; at += size) {
            size = MIN(bytes - at % bytes, end - at);
            memcpy((uint8_t *)to + at / bytes * stride + at % bytes,
                   (const uint8_t *)d->landing.memory + (at - start), size);
        }
    }
    return !d->gpu->failed;
}

bool gpu_fetch(struct gpu_device *d, void *to, const void *from, size_t bytes)
{
    return gpu_fetch_runs(d, to, bytes, from, bytes, 1);
}

void gpu_load(struct device *base, const struct step *step, const float *residual)
{
    struct gpu_device *d = as_gpu(base);
    const struct scratch *s = &d->scratch;
    d->step = step;
    d->reported = false;
    d->normed_for = -1;
    for (int i = 0; i < d->shape->layers; i++) {
        d->layers[i].attended = false;
        d->layers[i].first = d->layers[i].end = 0;
    }
    card_enter(d->gpu);
    if (step->tokens > d->job.batch || step->position + step->tokens > d->job.context)
        card_fail(d->gpu, GPU_FAILED, "the GPU was opened for a smaller batch or context");
    if (d->gpu->failed || !residual)
        return;
    gpu_receive(d, residual);
    CARD_DO(d->gpu, cuMemcpyHtoDAsync_v2, s->residual, d->inbox.memory, step_bytes(d),
            d->gpu->work);
    card_clear(d->gpu, s->counts, d->shape->layers * sizeof *s->counts);
    if (step->marks && !step_is_batch(step))
        card_clear(d->gpu, s->marks, (size_t)d->shape->layers * d->shape->neurons);
}

bool gpu_store(struct device *base, float *residual, struct error *err)
{
    struct gpu_device *d = as_gpu(base);
    gpu_fetch(d, residual, d->scratch.residual, step_bytes(d));
    gpu_report_step(d);
    return card_check(d->gpu, err);
}

void gpu_send(struct device *base, int layer)
{
    struct gpu_device *d = as_gpu(base);
    enum selector_kind kind = gpu_selector(d, layer).kind;
    size_t tokens = d->step->tokens;
    size_t scores = kind == SELECTOR_ROUTER      ? d->shape->experts
                    : kind == SELECTOR_PREDICTOR ? d->shape->neurons
                                                 : 0;
    struct hand_over_arguments a = {
        .input = d->scratch.ffn_input.values,
        .input_count = tokens * d->shape->width,
        .scores = d->scratch.scores,
        .score_count = tokens * scores,
        .out = d->outbox.address,
    };
    size_t blocks = divide_up(MAX(a.input_count, a.score_count), BLOCK);
    launch_hand_over(d->gpu, grid_line(MIN(blocks, 2 * (size_t)d->gpu->facts.processors)), &a);
    CARD_DO(d->gpu, cuEventRecord, d->sent, d->gpu->work);
    d->inbox_sent = d->inbox_uses;
    const float *out = d->outbox.memory;
    d->handoff = (struct handoff){out, scores ? out + a.input_count : NULL};
}

bool gpu_collect(struct device *base, struct handoff *out, struct error *err)
{
    struct gpu_device *d = as_gpu(base);
    struct gpu *g = d->gpu;
    /* Windows holds launches back until it is asked about them: the GPU's neurons must not wait
     * there while the CPU does its own. */
    int state = g->failed ? DRIVER_SUCCESS : g->driver.cuStreamQuery(g->work);
    if (state != DRIVER_NOT_READY)
        card_note(g, state, "cuStreamQuery");
    CARD_DO(g, cuEventSynchronize, d->sent);
    d->inbox_over = MAX(d->inbox_over, d->inbox_sent);
    *out = d->handoff;
    return card_check(g, err);
}

static uint8_t *head_cache(const struct gpu_device *d, int layer, int head)
{
    return d->layers[layer].cache +
           head * kv_head_bytes(d->job.kv, d->shape->head_dim, d->job.context);
}

static bool holds_cache(struct gpu_device *d, int layer)
{
    card_enter(d->gpu);
    return (d->layers[layer].cache && !d->job.one_layer_at_a_time) ||
           card_fail(d->gpu, GPU_FAILED, "the GPU does not hold the cache of layer %d", layer);
}

/* Zeros a tile from slot `used` on, where VRAM holds whatever was there: perhaps another chat. */
static void blank_unused(uint8_t *tile, enum kv_type type, size_t size, size_t used)
{
    /* Keys, and their scales, are lines of a number for each slot; the rest go slot by slot. */
    struct part {
        size_t lines, slot_bytes;
    } halves[4] = {{size, 2}, {1, 2 * size}},
      bytes[4] = {{size, 1}, {size / 16, 2}, {1, 4}, {1, size}};
    const struct part *parts = type == KV_F16 ? halves : bytes;
    for (const struct part *p = parts; p < parts + 4; p++)
        for (size_t line = 0; line < p->lines; line++, tile += KV_TILE * p->slot_bytes)
            memset(tile + used * p->slot_bytes, 0, (KV_TILE - used) * p->slot_bytes);
}

bool gpu_kv_save(struct device *base, int layer, int positions, void *out, struct error *err)
{
    struct gpu_device *d = as_gpu(base);
    size_t bytes = kv_head_bytes(d->job.kv, d->shape->head_dim, positions);
    if (!holds_cache(d, layer))
        return card_check(d->gpu, err);
    for (int head = 0; head < d->shape->kv_heads; head++) {
        uint8_t *tiles = (uint8_t *)out + head * bytes;
        if (gpu_fetch(d, tiles, head_cache(d, layer, head), bytes) && positions % KV_TILE)
            blank_unused(tiles + bytes - kv_tile_bytes(d->job.kv, d->shape->head_dim), d->job.kv,
                         d->shape->head_dim, positions % KV_TILE);
    }
    return card_check(d->gpu, err);
}

bool gpu_kv_restore(struct device *base, int layer, int positions, const void *in,
                    struct error *err)
{
    struct gpu_device *d = as_gpu(base);
    size_t bytes = kv_head_bytes(d->job.kv, d->shape->head_dim, positions);
    if (holds_cache(d, layer)) {
        uploader_follow_work(&d->uploader);
        for (int head = 0; head < d->shape->kv_heads; head++)
            uploader_send(&d->uploader, head_cache(d, layer, head),
                          (const uint8_t *)in + head * bytes, bytes);
        uploader_deliver(&d->uploader);
    }
    return card_check(d->gpu, err);
}
