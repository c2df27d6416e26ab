#include "engine/prepare/profiler.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/vectors.h"
#include "engine/pack/quantize.h"
#include "engine/prepare/importance.h"
#include "engine/prepare/sweep.h"

enum {
    PROFILE_TOKENS = 4096,
    SEQUENCE_TOKENS = 512,
    /* Sizes are counted in bins, 16 to the octave from 2^-20 to 2^12. Bin 0 holds exact zeros. */
    SIZE_BINS = 512,
    SIZE_BIN_SHIFT = 19,
    LOWEST_SIZE_BIN = (127 - 20) << 4,
    NEURONS_PER_ITEM = 32,
};

#define QUIET_ENERGY 0.02 /* of a smooth layer: what the neurons that do not fire carry */
#define HOT_FIRINGS 0.8

struct neuron_counts {
    double size_sum, up_square_sum;
    uint32_t gate_open;
    uint16_t sizes[SIZE_BINS];
};

struct profiler {
    const struct model *model;
    struct pool *pool;
    const struct sample *sample;
    bool keep_order; /* the draft is sorted by statistics that came with the model */

    /* Of the layer in hand, by the places that its neurons are stored in. */
    struct neuron_counts *neurons;
    uint32_t *routed;         /* [experts] */
    float *column_squares;    /* [attention input | attention mix | FFN input] */
    struct sighting sighting; /* of neurons, for the pool's threads */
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

static int column_count(const struct shape *shape)
{
    return 2 * shape->width + shape->heads * shape->head_dim;
}

static int counted_tokens(const struct sample *sample)
{
    return sample->sequences * MAX(sample->length - LEAD_TOKENS, 0);
}

static void count_neurons(void *context, int item, int thread)
{
    (void)thread;
    const struct profiler *p = context;
    const struct sighting *s = &p->sighting;
    const float *down_norm = p->model->layers[s->layer].down_norm;
    for (int n = item * NEURONS_PER_ITEM; n < (item + 1) * NEURONS_PER_ITEM; n++) {
        struct neuron_counts *counts = &p->neurons[n];
        const float *values = s->values + n * s->stride;
        if (s->tap == TAP_GATE) {
            for (int t = 0; t < s->tokens; t++)
                counts->gate_open += values[t] != 0;
        } else if (s->tap == TAP_UP) {
            counts->up_square_sum += vector_square(values, s->tokens);
        } else {
            float sum = 0;
            for (int t = 0; t < s->tokens; t++) {
                float size = fabsf(values[t]) * down_norm[n];
                counts->sizes[size_bin(size)]++;
                sum += size;
            }
            counts->size_sum += sum;
        }
    }
}

/* The neurons of an expert that a token was not sent to are all zero. */
static void count_routes(struct profiler *p)
{
    const struct shape *shape = &p->model->shape;
    const struct sighting *s = &p->sighting;
    for (int e = 0; e < shape->experts; e++) {
        int size = shape->neurons / shape->experts;
        for (int t = 0; t < s->tokens; t++) {
            int n = e * size;
            while (n < (e + 1) * size && s->values[n * s->stride + t] == 0)
                n++;
            p->routed[e] += n < (e + 1) * size;
        }
    }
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
    const struct shape *shape = &p->model->shape;
    int mix = shape->heads * shape->head_dim;
    if (s->tap == TAP_ATTENTION_INPUT) {
        add_squares(p->column_squares, shape->width, s);
    } else if (s->tap == TAP_ATTENTION_MIX) {
        add_squares(p->column_squares + shape->width, mix, s);
    } else if (s->tap == TAP_FFN_INPUT) {
        add_squares(p->column_squares + shape->width + mix, shape->width, s);
    } else if (s->tap == TAP_GATE || s->tap == TAP_UP || s->tap == TAP_NEURONS) {
        int lead = MIN(MAX(LEAD_TOKENS - s->position, 0), s->tokens);
        p->sighting = *s;
        p->sighting.values += lead;
        p->sighting.tokens -= lead;
        pool_run(p->pool, shape->neurons / NEURONS_PER_ITEM, count_neurons, p);
        if (s->tap == TAP_NEURONS)
            count_routes(p);
    }
}

/* The first bin whose sizes count as firing. On a few tokens a neuron can be thousands of times its
 * usual size, and would carry all of the layer's energy: none counts for more than `largest`. */
static int firing_bin(const struct profiler *p, double largest)
{
    const struct shape *shape = &p->model->shape;
    if (activation_is_sparse(shape->activation))
        return 1;
    double energy[SIZE_BINS] = {0}, total = 0;
    for (int n = 0; n < shape->neurons; n++)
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

struct ranked {
    uint32_t routed; /* to its expert */
    int expert;
    uint32_t firings;
    int place;
};

static int hotter_first(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->routed != b->routed)
        return a->routed > b->routed ? -1 : 1;
    if (a->expert != b->expert)
        return a->expert - b->expert;
    if (a->firings != b->firings)
        return a->firings > b->firings ? -1 : 1;
    return a->place - b->place;
}

/* The least share of the neurons that gives HOT_FIRINGS of all. It sorts `ranks` to see. */
static float hot_share(struct ranked *ranks, int neurons, double firings)
{
    for (int n = 0; n < neurons; n++)
        ranks[n].routed = ranks[n].expert = 0;
    qsort(ranks, neurons, sizeof *ranks, hotter_first);
    int hot = 0;
    for (double sum = 0; sum < HOT_FIRINGS * firings; hot++)
        sum += ranks[hot].firings;
    return (float)hot / neurons;
}

/* A layer's record as it is made; profile.c reads the same parts in the same order. */
struct record {
    struct layer_summary summary;
    uint32_t *firings, *routed;
    float *mean_sizes, *up_sizes;
    int32_t *order;
};

static void summarize(const struct profiler *p, int layer, struct record *r, struct ranked *ranks)
{
    const struct shape *shape = &p->model->shape;
    const int32_t *source = p->model->layers[layer].source_index;
    int first_bin = firing_bin(p, r->summary.residual_size),
        expert_size = shape->neurons / MAX(shape->experts, 1);
    double tokens = counted_tokens(p->sample), all_firings = 0, gates_open = 0;
    for (int n = 0; n < shape->neurons; n++) {
        const struct neuron_counts *counts = &p->neurons[n];
        uint32_t firings = 0;
        for (int bin = first_bin; bin < SIZE_BINS; bin++)
            firings += counts->sizes[bin];
        r->firings[source[n]] = firings;
        r->mean_sizes[source[n]] = (float)(counts->size_sum / tokens);
        r->up_sizes[source[n]] = (float)sqrt(counts->up_square_sum / tokens);
        r->routed[source[n] / expert_size] = p->routed[n / expert_size];
        ranks[n] = (struct ranked){p->routed[n / expert_size], n / expert_size, firings, n};
        all_firings += firings;
        gates_open += counts->gate_open;
    }
    if (!p->keep_order)
        qsort(ranks, shape->neurons, sizeof *ranks, hotter_first);
    for (int n = 0; n < shape->neurons; n++)
        r->order[n] = source[ranks[n].place];
    r->summary.firing_level = first_bin > 1 ? bin_floor(first_bin) : 0;
    r->summary.firing_share = (float)(all_firings / tokens / shape->neurons);
    r->summary.gate_share = (float)(gates_open / tokens / shape->neurons);
    r->summary.hot_share = hot_share(ranks, shape->neurons, all_firings);
}

static bool finish(void *context, int layer, const float *residual, struct buffer *out,
                   struct error *err)
{
    struct profiler *p = context;
    const struct shape *shape = &p->model->shape;
    size_t neurons = shape->neurons, experts = MAX(shape->experts, 1);
    struct record r = {.summary.residual_size = residual_size(p, residual)};
    if (!isfinite(r.summary.residual_size) || !(r.summary.residual_size > 0))
        return fail(err, "layer %d gives values that are not numbers; download the model again",
                    layer);
    size_t array_bytes = (4 * neurons + experts) * sizeof(uint32_t);
    uint32_t *arrays = malloc(array_bytes);
    struct ranked *ranks = calloc(neurons, sizeof *ranks);
    bool ok = (arrays && ranks) || fail_memory(err);
    if (ok) {
        r.firings = arrays;
        r.mean_sizes = (float *)(arrays + neurons);
        r.up_sizes = (float *)(arrays + 2 * neurons);
        r.order = (int32_t *)(arrays + 3 * neurons);
        r.routed = arrays + 4 * neurons;
        summarize(p, layer, &r, ranks);
        for (int i = 0; i < column_count(shape); i++)
            p->column_squares[i] /= (float)(p->sample->sequences * p->sample->length);
        buffer_append(out, &r.summary, sizeof r.summary);
        buffer_append(out, arrays, array_bytes);
        buffer_append(out, p->column_squares, column_count(shape) * sizeof(float));
    }
    free(arrays);
    free(ranks);
    memset(p->neurons, 0, neurons * sizeof *p->neurons);
    memset(p->routed, 0, experts * sizeof *p->routed);
    memset(p->column_squares, 0, column_count(shape) * sizeof(float));
    return ok;
}

/* Keeps what the head reads, and sets `squares` [width] to its mean square. Uses up `residual`. */
static bool add_head_inputs(const struct profiler *p, float *residual, float *squares,
                            struct archive_writer *out, struct error *err)
{
    int width = p->model->shape.width, tokens = p->sample->sequences * p->sample->length;
    size_t stride = row_bytes(WEIGHT_F16, width);
    uint8_t *rows = malloc(tokens * stride);
    if (!rows)
        return fail_memory(err);
    struct matrix inputs = {rows, stride, WEIGHT_F16, 0, width};
    vector_fill(squares, width, 0);
    for (int t = 0; t < tokens; t++, residual += width) {
        head_input(p->model, residual, residual);
        for (int i = 0; i < width; i++)
            squares[i] += residual[i] * residual[i] / (float)tokens;
        if (t % p->sample->length >= LEAD_TOKENS)
            row_quantize(WEIGHT_F16, residual, NULL, width, rows + inputs.rows++ * stride);
    }
    bool ok = archive_add_matrix(out, "head inputs", &inputs, err);
    free(rows);
    return ok;
}

static bool add_importance(const struct profiler *p, float *residual, struct archive_writer *out,
                           struct error *err)
{
    const struct shape *shape = &p->model->shape;
    size_t row = shape->width * sizeof(float);
    float *values = malloc(shape->layers * row);
    if (!values)
        return fail_memory(err);
    bool ok = add_head_inputs(p, residual, values, out, err) &&
              archive_add_blob(out, "head importance", values, row, err) &&
              importance_of_residual(p->model, values, err) &&
              archive_add_blob(out, "down importance", values, shape->layers * row, err);
    free(values);
    return ok;
}

static bool write_profile(struct profiler *p, const struct sweep *sweep, const char *path,
                          struct error *err)
{
    const struct corpus *corpus = sweep->recipe->corpus;
    json_t *metadata = json_pack("{s:s, s:s, s:i}", "corpus", corpus->name, "corpus_identity",
                                 corpus->identity, "tokens", counted_tokens(p->sample));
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
    struct profiler p = {
        .model = model,
        .pool = r->pool,
        .sample = &sample,
        .keep_order = model->activation_counts && r->corpus->bundled,
        .neurons = calloc(shape->neurons, sizeof *p.neurons),
        .routed = calloc(MAX(shape->experts, 1), sizeof *p.routed),
        .column_squares = calloc(column_count(shape), sizeof(float)),
    };
    struct sweep sweep = {r, model, "profiling", checkpoints, &sample, 1, see, finish, &p};
    bool ok = ((p.neurons && p.routed && p.column_squares) || fail_memory(err)) &&
              write_profile(&p, &sweep, path, err);
    free(p.neurons);
    free(p.routed);
    free(p.column_squares);
    sample_close(&sample);
    return ok;
}
