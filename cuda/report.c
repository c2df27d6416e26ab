/* What observers, marks, routes and tallies get from the GPU. */
#include <stdlib.h>

#include "cuda/state.h"
#include "engine/base/numbers.h"
#include "engine/base/vectors.h"

static void *host_room(struct gpu_device *d, size_t bytes)
{
    if (bytes > d->host_bytes) {
        free(d->host);
        d->host = malloc(bytes);
        d->host_bytes = d->host ? bytes : 0;
    }
    if (!d->host)
        card_fail(d->gpu, GPU_FAILED, "out of memory");
    return d->host;
}

/* A copy that lasts until the next. NULL once the card has failed. */
static void *look_at(struct gpu_device *d, const void *address, size_t bytes)
{
    void *copy = host_room(d, bytes);
    return copy && gpu_fetch(d, copy, address, bytes) ? copy : NULL;
}

void gpu_show(struct gpu_device *d, enum tap tap, int layer, const float *values, int width,
              int tokens)
{
    const struct observer *observer = d->step->observer;
    if (observer && tokens &&
        (values = look_at(d, values, (size_t)tokens * width * sizeof *values)))
        observer->see(observer->context, tap, layer, values, width, tokens);
}

/* A short last slice comes with its padding, for which there must be room. */
static size_t tap_stride(const struct gpu_device *d)
{
    return 2 * (size_t)d->scratch.marked_neurons;
}

void gpu_keep_neurons(struct gpu_device *d, enum tap tap, int first, int count)
{
    float **kept = &d->neuron_taps[tap - TAP_GATE];
    if (!*kept && !(*kept = calloc(tap_stride(d) * d->scratch.tokens, sizeof **kept)))
        card_fail(d->gpu, GPU_FAILED, "out of memory");
    else
        gpu_fetch_runs(d, *kept + first, tap_stride(d) * sizeof **kept, d->scratch.values.values,
                       count * sizeof **kept, d->step->tokens);
}

void gpu_show_neurons(struct gpu_device *d, int layer)
{
    const struct observer *observer = d->step->observer;
    enum tap tap = gpu_source(d, layer)->ffn.gated ? TAP_GATE : TAP_NEURONS;
    for (; tap <= TAP_NEURONS && !d->gpu->failed; tap++)
        observer->see(observer->context, tap, layer, d->neuron_taps[tap - TAP_GATE], tap_stride(d),
                      d->step->tokens);
}

void gpu_report_cosines(struct gpu_device *d, int layer, const float *dense)
{
    const struct step *step = d->step;
    size_t width = d->shape->width, count = step->tokens * width;
    float *sparse = host_room(d, 2 * count * sizeof *sparse);
    if (!sparse || !gpu_fetch(d, sparse, d->scratch.sum, count * sizeof *sparse) ||
        !gpu_fetch(d, sparse + count, dense, count * sizeof *sparse))
        return;
    for (int t = step->dense_tokens; t < step->tokens; t++) {
        step->tallies[layer].cosine_sum +=
            vector_cosine(sparse + t * width, sparse + count + t * width, (int)width);
        step->tallies[layer].cosine_tokens++;
    }
}

/* A layer's place among the report's marks or routes, in tokens. */
static size_t report_row(const struct gpu_device *d, int layer)
{
    return d->step->decoding ? (size_t)layer * d->step->tokens : 0;
}

static size_t marks_offset(const struct gpu_device *d, int layer)
{
    return d->report.marks + report_row(d, layer) * d->scratch.marked_neurons;
}

static size_t routes_offset(const struct gpu_device *d, int layer)
{
    return d->report.routes +
           report_row(d, layer) * d->scratch.most.experts_used * sizeof(struct route);
}

uint8_t *gpu_marks(const struct gpu_device *d, int layer)
{
    return d->step->marks && step_is_scored(d->step) ? d->scratch.report + marks_offset(d, layer)
                                                     : NULL;
}

struct route *gpu_routes(const struct gpu_device *d, int layer)
{
    return d->step->decoding ? (struct route *)(d->scratch.report + routes_offset(d, layer))
                             : d->scratch.routes;
}

/* The helper marks the layer's other neurons, which among experts' lie anywhere. */
static void copy_marks(const struct gpu_device *d, int layer, const uint8_t *marks)
{
    const struct layer *l = gpu_source(d, layer);
    size_t neurons = gpu_marked_neurons(l), layers = d->shape->layers;
    for (int t = d->step->dense_tokens; t < d->step->tokens; t++) {
        uint8_t *row = d->step->marks + (t * layers + layer) * d->scratch.most.units;
        for (int n = 0; n < d->layers[layer].marked; n++)
            row[l->experts.count + n] |= marks[t * neurons + n];
    }
}

void gpu_report_routes(struct gpu_device *d, int layer, const struct route *routes)
{
    size_t used = gpu_source(d, layer)->experts.used, layers = d->shape->layers;
    for (int t = 0; used && d->step->routes && t < d->step->tokens; t++)
        memcpy(d->step->routes + (t * layers + layer) * d->scratch.most.experts_used,
               routes + t * used, used * sizeof *routes);
}

void gpu_report_batch_marks(struct gpu_device *d, int layer)
{
    if (d->step->decoding || !gpu_marks(d, layer) || !d->layers[layer].marked)
        return;
    size_t bytes = (size_t)d->step->tokens * gpu_marked_neurons(gpu_source(d, layer));
    const uint8_t *marks = look_at(d, gpu_marks(d, layer), bytes);
    if (marks)
        copy_marks(d, layer, marks);
}

static void report_layer(struct gpu_device *d, int layer, const uint8_t *report)
{
    const struct step *step = d->step;
    const struct stopwatch *watch = (const struct stopwatch *)report + layer;
    if (step->tallies && watch->end)
        step->tallies[layer].gpu_seconds += (double)(watch->end - ~watch->inverted_start) * 1e-9;
    if (!step->decoding)
        return;
    gpu_report_routes(d, layer, (const struct route *)(report + routes_offset(d, layer)));
    if (step->marks && d->layers[layer].marked)
        copy_marks(d, layer, report + marks_offset(d, layer));
}

void gpu_report_step(struct gpu_device *d, float *logits, size_t count)
{
    bool wanted = !d->reported && (d->step->decoding || step_is_scored(d->step));
    size_t bytes = count * sizeof *logits;
    const uint8_t *report =
        wanted || count ? gpu_land(d, d->scratch.report, d->report.logits + bytes) : NULL;
    d->reported = true;
    for (int i = 0; report && wanted && i < d->shape->layers; i++)
        if (d->layers[i].mixed)
            report_layer(d, i, report);
    if (report && count)
        memcpy(logits, report + d->report.logits, bytes);
}
