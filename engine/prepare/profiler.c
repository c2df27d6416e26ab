#include "engine/prepare/profiler.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/vectors.h"
#include "engine/prepare/importance.h"
#include "engine/prepare/sweep.h"

enum {
    SEQUENCE_TOKENS = 512,
    /* Sizes are counted in bins, 16 to the octave from 2^-20 to 2^12. Bin 0 holds exact zeros. */
    SIZE_BINS = 512,
    SIZE_BIN_SHIFT = 19,
    LOWEST_SIZE_BIN = (127 - 20) << 4,
    NEURONS_PER_ITEM = 32,
};

#define QUIET_ENERGY 0.02 /* of a smooth layer: what the neurons that do not fire carry */

struct neuron_counts {
    double size_sum, up_square_sum;
    double square_sum; /* of its value, on the leading tokens too */
    uint32_t gate_open;
    uint16_t sizes[SIZE_BINS];
};

struct profiler {
    const struct model *model;
    struct pool *pool;
    const struct sample *sample;
    bool weighs_rounding; /* the source is floats, so the importance of columns is wanted */

    /* Of the layer in hand, by the places that its neurons are stored in. */
    struct neuron_counts *neurons;
    float *down_norms;
    uint16_t *firings;               /* [units], by the source's numbers; then experts' neurons */
    bool *routed_fired;              /* [position][offered neurons], until the routes are told */
    float *column_squares;           /* [mixer input | mix | FFN input] */
    const struct sighting *sighting; /* of neurons, for the pool's threads */
};

static int size_bin(float size)
{
    int bin = (int)(float_to_bits(size) >> SIZE_BIN_SHIFT) - LOWEST_SIZE_BIN;
    return size == 0 ? 0 : MIN(MAX(bin, 1), SIZE_BINS - 1);
}

static float bin_floor(int bin)
{
    return float_from_bits((uint32_t)(bin + LOWEST_SIZE_BIN) << SIZE_BIN_SHIFT);
}

static size_t column_count(const struct shape *shape, const struct layer *l)
{
    return 2 * (size_t)shape->width + mixer_mix_width(&l->mixer);
}

static int counted_tokens(const struct sample *sample)
{
    return sample->sequences * MAX(sample->length - LEAD_TOKENS, 0);
}

static void count_neurons(void *context, int item, int thread)
{
    (void)thread;
    const struct profiler *p = context;
    const struct sighting *s = p->sighting;
    for (int t = 0; t < s->tokens; t++) {
        const float *values = s->values + t * s->stride;
        bool counted = s->position + t >= LEAD_TOKENS;
        for (int n = item * NEURONS_PER_ITEM; n < (item + 1) * NEURONS_PER_ITEM; n++) {
            struct neuron_counts *counts = &p->neurons[n];
            if (s->tap == TAP_GATE) {
                counts->gate_open += counted && values[n] != 0;
            } else if (s->tap == TAP_UP) {
                counts->up_square_sum += counted ? values[n] * values[n] : 0;
            } else {
                float size = fabsf(values[n]) * p->down_norms[n];
                counts->square_sum += values[n] * values[n];
                counts->sizes[size_bin(size)] += counted;
                counts->size_sum += counted ? size : 0;
            }
        }
    }
}

static void keep_routed_firings(const struct profiler *p, const struct sighting *s)
{
    size_t neurons = layer_offered_neurons(&p->model->layers[s->layer]);
    for (int t = 0; t < s->tokens; t++)
        for (size_t n = 0; n < neurons; n++)
            p->routed_fired[(s->position + t) * neurons + n] = s->values[t * s->stride + n] != 0;
}

static void count_routes(void *context, int layer, int token, int position,
                         const struct route *routes)
{
    (void)token;
    const struct profiler *p = context;
    const struct experts *e = &p->model->layers[layer].experts;
    size_t size = layer_has_relu_experts(&p->model->layers[layer]) ? e->ffn.slice_neurons : 0;
    for (int i = 0; i < e->used && position >= LEAD_TOKENS; i++) {
        p->firings[routes[i].expert]++;
        for (size_t n = 0; n < size; n++)
            p->firings[e->count + routes[i].expert * size + n] +=
                p->routed_fired[(position * e->used + i) * size + n];
    }
}

/* Records know these lengths. In matrices they are those of down's columns. */
static void find_down_norms(const struct ffn *f, float *norms)
{
    if (ffn_has_records(f)) {
        memcpy(norms, f->down_norm, f->neurons * sizeof *norms);
        return;
    }
    float *row = norms + f->neurons;
    vector_fill(norms, f->neurons, 0);
    for (int index = 0; index < ffn_slice_count(f); index++) {
        struct slice s = ffn_slice(f, index);
        for (int r = 0; r < s.down.rows; r++) {
            row_decode(s.down.type, matrix_row(&s.down, r), s.neurons, row);
            for (int n = 0; n < s.neurons; n++)
                norms[s.first + n] += row[n] * row[n];
        }
    }
    for (int n = 0; n < f->neurons; n++)
        norms[n] = sqrtf(norms[n]);
}

static void add_squares(float *sums, int width, const struct sighting *s)
{
    for (int t = 0; t < s->tokens; t++) {
        const float *values = s->values + t * s->stride;
        for (int i = 0; i < width; i++)
            sums[i] += values[i] * values[i];
    }
}

static void see(void *context, const struct sighting *s)
{
    struct profiler *p = context;
    const struct layer *l = &p->model->layers[s->layer];
    int width = p->model->shape.width, mix = mixer_mix_width(&l->mixer);
    if (s->tap == TAP_MIXER_INPUT) {
        add_squares(p->column_squares, width, s);
    } else if (s->tap == TAP_MIXER_MIX) {
        add_squares(p->column_squares + width, mix, s);
    } else if (s->tap == TAP_FFN_INPUT) {
        add_squares(p->column_squares + width + mix, width, s);
    } else if (s->tap == TAP_NEURONS && l->experts.count) {
        keep_routed_firings(p, s);
    } else if (s->tap == TAP_GATE || s->tap == TAP_UP || s->tap == TAP_NEURONS) {
        if (s->tap == TAP_NEURONS && s->first == 0)
            find_down_norms(&l->ffn, p->down_norms);
        p->sighting = s;
        pool_run(p->pool, profiled_neurons(l) / NEURONS_PER_ITEM, count_neurons, p);
    }
}

/* The first bin whose sizes count as firing. On a few tokens a neuron can be thousands of times its
 * usual size, and would carry all of the layer's energy: none counts for more than `largest`. */
static int firing_bin(const struct profiler *p, const struct ffn *f, double largest)
{
    if (activation_is_sparse(f->activation))
        return 1;
    double energy[SIZE_BINS] = {0}, total = 0;
    for (int n = 0; n < f->neurons; n++)
        for (int bin = 1; bin < SIZE_BINS; bin++)
            energy[bin] += p->neurons[n].sizes[bin];
    for (int bin = 1; bin < SIZE_BINS; bin++) {
        energy[bin] *= fmin((double)bin_floor(bin) * bin_floor(bin + 1), largest * largest);
        total += energy[bin];
    }
    int bin = 1;
    for (double below = 0; bin < SIZE_BINS - 1; below += energy[bin++])
        if (below + energy[bin] / 2 >= QUIET_ENERGY * total)
            break;
    return bin;
}

/* The harmonic root mean square: a few tokens with huge residuals hardly move it. */
static float residual_size(const struct profiler *p, const float *residual)
{
    int width = p->model->shape.width;
    double sum = 0;
    for (int t = 0; t < p->sample->sequences * p->sample->length; t++, residual += width)
        if (t % p->sample->length >= LEAD_TOKENS)
            sum += 1 / fmax(vector_square(residual, width), 1e-30);
    return (float)sqrt(counted_tokens(p->sample) / sum);
}

/* The least share of the units that gives HOT_FIRINGS of all. */
static float hot_share(const struct layer_profile *l)
{
    int too_few = 0, enough = l->units;
    while (too_few + 1 < enough) {
        int middle = (too_few + enough) / 2;
        *(profile_share_of_hottest(l, middle) < HOT_FIRINGS ? &too_few : &enough) = middle;
    }
    return (float)enough / (float)MAX(l->units, 1);
}

/* A layer's arrays of [neurons], in the order of its record. profile.c reads the same. */
enum { MEAN_SIZES, DOWN_NORMS, GATE_WEIGHTS, NEURON_IMPORTANCE, ARRAYS };

static void summarize_neurons(const struct profiler *p, const struct ffn *f,
                              struct layer_summary *summary, float *arrays)
{
    int first_bin = firing_bin(p, f, summary->residual_size), neurons = f->neurons;
    double tokens = counted_tokens(p->sample), gates_open = 0;
    for (int n = 0; n < neurons; n++) {
        const struct neuron_counts *counts = &p->neurons[n];
        int source = ffn_source_neuron(f, n);
        for (int bin = first_bin; bin < SIZE_BINS; bin++)
            p->firings[source] += counts->sizes[bin];
        arrays[MEAN_SIZES * neurons + source] = (float)(counts->size_sum / tokens);
        arrays[DOWN_NORMS * neurons + source] = p->down_norms[n];
        /* Never 0, or an exact selector could miss. */
        arrays[GATE_WEIGHTS * neurons + source] =
            fmaxf((float)sqrt(counts->up_square_sum / tokens) * p->down_norms[n], 1e-9F);
        arrays[NEURON_IMPORTANCE * neurons + source] = (float)(counts->square_sum / tokens);
        gates_open += counts->gate_open;
    }
    summary->firing_level = first_bin > 1 ? bin_floor(first_bin) : 0;
    summary->gate_share = (float)(gates_open / tokens / neurons);
}

static int firing_counts(const struct layer *l)
{
    return layer_units(l) + profiled_expert_neurons(l);
}

static float firing_share(const struct profiler *p, const struct layer *l)
{
    bool inside = layer_has_relu_experts(l);
    double firings = 0;
    for (int n = inside ? l->experts.count : 0; n < firing_counts(l); n++)
        firings += p->firings[n];
    int offered = inside ? layer_offered_neurons(l) : layer_units(l);
    return (float)(firings / counted_tokens(p->sample) / MAX(offered, 1));
}

static bool finish(void *context, int layer, const float *residual, struct buffer *out,
                   struct error *err)
{
    struct profiler *p = context;
    const struct layer *l = &p->model->layers[layer];
    struct layer_profile seen = {.units = layer_units(l), .firings = p->firings};
    struct layer_summary *summary = &seen.summary;
    summary->residual_size = residual_size(p, residual);
    if (!isfinite(summary->residual_size) || !(summary->residual_size > 0))
        return fail(err, "layer %d gives values that are not numbers; download the model again",
                    layer);
    size_t neurons = profiled_neurons(l), columns = column_count(&p->model->shape, l);
    float *arrays = calloc(ARRAYS * neurons + 1, sizeof *arrays);
    if (!arrays)
        return fail_memory(err);
    if (neurons)
        summarize_neurons(p, &l->ffn, summary, arrays);
    summary->firing_share = firing_share(p, l);
    summary->hot_share = hot_share(&seen);

    buffer_append(out, summary, sizeof *summary);
    buffer_append(out, arrays, NEURON_IMPORTANCE * neurons * sizeof *arrays);
    if (p->weighs_rounding) {
        vector_scale(p->column_squares, (int)columns,
                     1.0F / (float)(p->sample->sequences * p->sample->length));
        buffer_append(out, p->column_squares, columns * sizeof(float));
        buffer_append(out, arrays + NEURON_IMPORTANCE * neurons, neurons * sizeof *arrays);
    }
    buffer_append(out, p->firings, firing_counts(l) * sizeof *p->firings);
    free(arrays);
    memset(p->neurons, 0, neurons * sizeof *p->neurons);
    memset(p->firings, 0, firing_counts(l) * sizeof *p->firings);
    memset(p->column_squares, 0, columns * sizeof(float));
    return true;
}

/* Uses up `residual`, the last layer's. */
static bool add_importance(const struct profiler *p, float *residual, struct archive_writer *out,
                           struct error *err)
{
    const struct shape *shape = &p->model->shape;
    size_t row = shape->width * sizeof(float);
    int tokens = p->sample->sequences * p->sample->length;
    float *values = calloc(shape->layers, row);
    if (!values)
        return fail_memory(err);
    for (int t = 0; t < tokens; t++, residual += shape->width) {
        head_input(p->model, residual, residual);
        for (int i = 0; i < shape->width; i++)
            values[i] += residual[i] * residual[i] / (float)tokens;
    }
    bool ok = archive_add_blob(out, "head importance", values, row, err) &&
              importance_of_residual(p->model, values, err) &&
              archive_add_blob(out, "down importance", values, shape->layers * row, err);
    free(values);
    return ok;
}

static bool write_profile(struct profiler *p, const struct sweep *sweep, const char *path,
                          struct error *err)
{
    const struct corpus *corpus = sweep->recipe->corpus;
    json_t *metadata = json_pack("{s:s, s:s, s:i, s:b}", "corpus", corpus->name, "corpus_identity",
                                 corpus->identity, "tokens", counted_tokens(p->sample),
                                 "keeps_order", p->model->activation_counts && corpus->bundled);
    if (!metadata)
        return fail_memory(err);
    struct archive_writer *out = archive_create(path, PROFILE_KIND, err);
    float *residual = out ? sweep_run(sweep, out, err) : NULL;
    bool ok =
        residual && add_importance(p, residual, out, err) && archive_commit(out, metadata, err);
    free(residual);
    archive_writer_close(out);
    json_decref(metadata);
    return ok;
}

bool profiler_run(const struct recipe *r, const struct model *model, const char *checkpoints,
                  const char *path, struct error *err)
{
    const struct shape *shape = &model->shape;
    struct sample sample;
    int length = MIN(SEQUENCE_TOKENS, shape->max_positions);
    if (!sample_open(&sample, r->corpus, &r->corpus->fitting, r->tokenizer, PROFILE_TOKENS / length,
                     length, err))
        return false;
    struct extremes most = model_extremes(model);
    size_t units = MAX(most.units, 1), counts = 1;
    for (int l = 0; l < shape->layers; l++)
        counts = MAX(counts, (size_t)firing_counts(&model->layers[l]));
    struct profiler p = {
        .model = model,
        .pool = r->pool,
        .sample = &sample,
        .weighs_rounding = !source_info(r->source)->quantized,
        .neurons = calloc(units, sizeof *p.neurons),
        .down_norms = calloc(2 * units, sizeof(float)), /* with room for a row of a slice */
        .firings = calloc(counts, sizeof *p.firings),
        .routed_fired = calloc(length, most.neurons + 1),
        .column_squares = calloc(2 * (size_t)shape->width + most.projected, sizeof(float)),
    };
    struct sweep sweep = {r, model, "profiling", checkpoints, &sample,
                          1, see,   finish,      &p,          most.experts ? count_routes : NULL};
    bool ok = ((p.neurons && p.down_norms && p.firings && p.routed_fired && p.column_squares) ||
               fail_memory(err)) &&
              write_profile(&p, &sweep, path, err);
    free(p.neurons);
    free(p.down_norms);
    free(p.firings);
    free(p.routed_fired);
    free(p.column_squares);
    sample_close(&sample);
    return ok;
}

uint64_t profiler_profile_bytes(const struct recipe *r)
{
    const struct source_info *info = source_info(r->source);
    uint64_t bytes = 0;
    for (const struct layer *l = info->layers; l < info->layers + info->shape.layers; l++) {
        size_t neurons = profiled_neurons(l),
               floats = info->shape.width + NEURON_IMPORTANCE * neurons;
        if (!info->quantized)
            floats += column_count(&info->shape, l) + neurons;
        bytes += floats * sizeof(float) + firing_counts(l) * sizeof(uint16_t);
    }
    return bytes;
}

/* Each layer's record in pages of its own, and the residual, whose old copy outlives the new. */
uint64_t profiler_checkpoint_bytes(const struct recipe *r)
{
    const struct shape *shape = &source_info(r->source)->shape;
    return profiler_profile_bytes(r) + (uint64_t)shape->layers * 2 * ARCHIVE_PAGE_BYTES +
           (uint64_t)2 * PROFILE_TOKENS * shape->width * sizeof(float);
}
