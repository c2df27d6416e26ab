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

const uint8_t *gpu_land(struct gpu_device *d, const void *from, size_t bytes)
{
    CARD_DO(d->gpu, cuMemcpyDtoHAsync_v2, d->landing.memory, from, bytes, d->gpu->work);
    wait_for_work(d);
    return d->gpu->failed ? NULL : d->landing.memory;
}

bool gpu_fetch_runs(struct gpu_device *d, void *to, size_t stride, const void *from, size_t bytes,
                    size_t count)
{
    for (size_t start = 0; start < bytes * count; start += d->landing.bytes) {
        size_t end = MIN(start + d->landing.bytes, bytes * count);
        const uint8_t *landed = gpu_land(d, (const uint8_t *)from + start, end - start);
        if (!landed)
            return false;
        for (size_t at = start, size; at < end; at += size) {
            size = MIN(bytes - at % bytes, end - at);
            memcpy((uint8_t *)to + at / bytes * stride + at % bytes, landed + (at - start), size);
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
    d->position = step->position;
    d->report = scratch_report(s, d->shape, step->decoding ? step->tokens : 0);
    d->reported = false;
    d->normed_for = -1;
    for (int i = 0; i < d->shape->layers; i++) {
        d->layers[i].mixed = false;
        d->layers[i].marked = 0;
    }
    card_enter(d->gpu);
    if (step->tokens > s->tokens || step->position + step->tokens > d->job.context)
        card_fail(d->gpu, GPU_FAILED, "the GPU was opened for a smaller batch or context");
    if (d->gpu->failed || !residual)
        return;
    gpu_receive(d, residual);
    CARD_DO(d->gpu, cuMemcpyHtoDAsync_v2, s->residual, d->inbox.memory, step_bytes(d),
            d->gpu->work);
    if (d->shape->per_layer_width) {
        size_t bytes = sizeof(float) * step->tokens * d->shape->layers * d->shape->per_layer_width;
        void *pinned =
            memcpy((char *)d->inbox.memory + step_bytes(d), step->per_layer_inputs, bytes);
        CARD_DO(d->gpu, cuMemcpyHtoDAsync_v2, s->per_layer, pinned, bytes, d->gpu->work);
    }
    card_clear(d->gpu, s->report, step->tallies ? d->report.routes : 0);
}

bool gpu_store(struct device *base, float *residual, struct error *err)
{
    struct gpu_device *d = as_gpu(base);
    gpu_fetch(d, residual, d->scratch.residual, step_bytes(d));
    gpu_report_step(d, NULL, 0);
    return card_check(d->gpu, err);
}

void gpu_send(struct device *base, int layer)
{
    struct gpu_device *d = as_gpu(base);
    const struct scratch *s = &d->scratch;
    const struct layer *l = gpu_source(d, layer);
    size_t tokens = d->step->tokens;
    struct hand_over_arguments a = {.input = (const uint32_t *)s->ffn_input.values,
                                    .input_words = tokens * d->shape->width,
                                    .out = d->outbox.address};
    const float *out = d->outbox.memory;
    d->handoff = (struct handoff){.input = out, .first_neuron = d->layers[layer].neurons.count};
    if (gpu_selector(d, layer).kind == SELECTOR_PREDICTOR) {
        a.choices = (const uint32_t *)s->scores;
        a.choice_words = tokens * l->ffn.neurons;
        d->handoff.scores = out + a.input_words;
    } else if (l->experts.count && d->step->decoding) {
        a.choices = (const uint32_t *)s->left;
        a.choice_words = tokens * l->experts.used * sizeof *s->left / sizeof *a.choices;
        d->handoff.routes = (const struct route *)(out + a.input_words);
    } else if (l->experts.count) {
        gpu_list_experts(d, layer, false);
        d->handoff.routes = d->lists.left;
    }
    size_t blocks = divide_up(MAX(a.input_words, a.choice_words), BLOCK);
    launch_hand_over(d->gpu, grid_line(MIN(blocks, 2 * (size_t)d->gpu->facts.processors)), &a);
    CARD_DO(d->gpu, cuEventRecord, d->sent, d->gpu->work);
    d->inbox_sent = d->inbox_uses;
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

bool gpu_state_read(struct device *base, void *to, const uint8_t *from, size_t bytes,
                    struct error *err)
{
    struct gpu_device *d = as_gpu(base);
    card_enter(d->gpu);
    if (d->job.one_layer_at_a_time)
        return fail(err, "the GPU keeps no state while it holds one layer at a time");
    gpu_fetch(d, to, from, bytes);
    return card_check(d->gpu, err);
}

bool gpu_state_write(struct device *base, uint8_t *to, const void *from, size_t bytes,
                     struct error *err)
{
    struct gpu_device *d = as_gpu(base);
    if (d->job.one_layer_at_a_time) /* every layer then starts from nothing, at position 0 */
        return true;
    card_enter(d->gpu);
    uploader_follow_work(&d->uploader);
    uploader_send(&d->uploader, to, from, bytes);
    uploader_deliver(&d->uploader);
    return card_check(d->gpu, err);
}
