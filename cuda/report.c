/* What observers, tallies and marks get from the GPU. */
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

void gpu_keep_neurons(struct gpu_device *d, enum tap tap, int first, int count)
{
    size_t stride = d->scratch.stride;
    float **kept = &d->neuron_taps[tap - TAP_GATE];
    if (!*kept && !(*kept = calloc(stride * d->shape->neurons, sizeof **kept)))
        card_fail(d->gpu, GPU_FAILED, "out of memory");
    else
        gpu_fetch(d, *kept + first * stride, d->scratch.values, count * stride * sizeof **kept);
}

/* An expert's values were computed for its own tokens only, and lie packed at the start. */
static void spread_expert_values(struct gpu_device *d, float *values)
{
    size_t tokens = d->step->tokens, experts = d->shape->experts;
    const float *weights =
        look_at(d, d->scratch.expert_weights, experts * tokens * sizeof *weights);
    for (int n = 0; weights && n < d->shape->neurons; n++) {
        const float *own = weights + n / (d->shape->neurons / experts) * tokens;
        float *row = values + (size_t)n * d->scratch.stride;
        size_t members = 0;
        for (size_t t = 0; t < tokens; t++)
            members += own[t] >= 0;
        for (size_t t = tokens; t--;)
            row[t] = own[t] >= 0 ? row[--members] : 0;
    }
}

void gpu_show_neurons(struct gpu_device *d, int layer)
{
    const struct observer *observer = d->step->observer;
    if (observer && d->shape->experts && !d->gpu->failed)
        spread_expert_values(d, d->neuron_taps[TAP_NEURONS - TAP_GATE]);
    for (enum tap tap = TAP_GATE; observer && tap <= TAP_NEURONS && !d->gpu->failed; tap++)
        if (d->neuron_taps[tap - TAP_GATE])
            observer->see(observer->context, tap, layer, d->neuron_taps[tap - TAP_GATE],
                          d->scratch.stride, d->step->tokens);
}

void gpu_report_cosines(struct gpu_device *d, int layer)
{
    const struct step *step = d->step;
    size_t width = d->shape->width, count = step->tokens * width;
    float *sparse = host_room(d, 2 * count * sizeof *sparse);
    if (!sparse || !gpu_fetch(d, sparse, d->scratch.sum, count * sizeof *sparse) ||
        !gpu_fetch(d, sparse + count, d->scratch.spare, count * sizeof *sparse))
        return;
    for (int t = step->dense_tokens; t < step->tokens; t++) {
        step->tallies[layer].cosine_sum +=
            vector_cosine(sparse + t * width, sparse + count + t * width, (int)width);
        step->tallies[layer].cosine_tokens++;
    }
}

/* Other devices mark the layer's other neurons. */
static void copy_marks(const struct gpu_device *d, int token, int layer, const uint8_t *marks)
{
    const struct gpu_layer *l = &d->layers[layer];
    size_t start = ((size_t)token * d->shape->layers + layer) * d->shape->neurons;
    memcpy(d->step->marks + start + l->first, marks + l->first, l->end - l->first);
}

void gpu_report_batch_marks(struct gpu_device *d, int layer)
{
    const struct step *step = d->step;
    if (!step->marks || !step_tallies(step) || !step_is_batch(step) || !d->layers[layer].end)
        return;
    size_t neurons = d->shape->neurons;
    const uint8_t *marks = look_at(d, d->scratch.marks, step->tokens * neurons);
    for (int t = step->dense_tokens; marks && t < step->tokens; t++)
        copy_marks(d, t, layer, marks + t * neurons);
}

static uint64_t one_row_bytes(const struct matrix *m)
{
    return m->rows ? row_bytes(m->type, m->width) : 0;
}

static uint64_t bytes_read(const struct gpu_device *d, int layer, const uint32_t *counters,
                           uint64_t offered)
{
    const struct layer *l = &d->job.model->layers[layer];
    /* A batch audits every neuron, which decoding would not read. */
    uint64_t audited = step_is_batch(d->step) ? 0 : counters[COUNT_AUDITED];
    uint64_t computed =
        d->shape->experts ? counters[COUNT_CHOSEN] : offered - counters[COUNT_UNSEEN] + audited;
    uint64_t gates = gpu_selector(d, layer).kind == SELECTOR_GATE ? offered : computed;
    return gates * one_row_bytes(&l->gate.matrix) + computed * one_row_bytes(&l->up.matrix) +
           counters[COUNT_ADDED] * one_row_bytes(&l->down.matrix);
}

static uint64_t scoring_bytes(const struct gpu_device *d, int layer)
{
    struct selector s = gpu_selector(d, layer);
    if (s.kind == SELECTOR_PREDICTOR)
        return matrix_bytes(&s.predictor.project.matrix) + matrix_bytes(&s.predictor.score.matrix);
    return matrix_bytes(&d->job.model->layers[layer].router);
}

static struct tally layer_tally(const struct gpu_device *d, int layer, const struct layer_counts *c)
{
    uint64_t tokens = d->step->tokens - d->step->dense_tokens;
    uint64_t offered = tokens * (d->layers[layer].end - d->layers[layer].first);
    return (struct tally){
        .tokens = tokens,
        .offered = offered,
        .chosen = c->counters[COUNT_CHOSEN],
        .added = c->counters[COUNT_ADDED],
        .hits = c->counters[COUNT_HITS],
        .dropped = c->counters[COUNT_DROPPED],
        .unseen = c->counters[COUNT_UNSEEN],
        .audited = c->counters[COUNT_AUDITED],
        .audited_fired = c->counters[COUNT_AUDITED_FIRED],
        .gpu_chosen = c->counters[COUNT_CHOSEN],
        .bytes = bytes_read(d, layer, c->counters, offered) + tokens * scoring_bytes(d, layer),
        .gpu_seconds = (double)(c->stopwatch.end - ~c->stopwatch.inverted_start) * 1e-9,
    };
}

void gpu_report_step(struct gpu_device *d)
{
    const struct step *step = d->step;
    int layers = d->shape->layers;
    if (d->reported || !step_tallies(step))
        return;
    d->reported = true;
    const struct layer_counts *counts =
        step->tallies ? look_at(d, d->scratch.counts, layers * sizeof *counts) : NULL;
    for (int i = 0; counts && i < layers; i++) {
        if (d->layers[i].attended) {
            struct tally tally = layer_tally(d, i, &counts[i]);
            tally_add(&step->tallies[i], &tally);
        }
    }
    size_t neurons = d->shape->neurons;
    const uint8_t *marks =
        step->marks && !step_is_batch(step) ? look_at(d, d->scratch.marks, layers * neurons) : NULL;
    for (int i = 0; marks && i < layers; i++)
        copy_marks(d, 0, i, marks + i * neurons);
}
