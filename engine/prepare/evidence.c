#include "engine/prepare/evidence.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/vectors.h"
#include "engine/prepare/profiler.h"

bool evidence_open(struct evidence *e, const struct model *model, const struct sample *sample,
                   struct error *err)
{
    struct extremes most = model_extremes(model);
    int tokens = sample->sequences * sample->length, pairs = tokens * MAX(most.experts_used, 1);
    *e = (struct evidence){
        .tokens = tokens,
        .sequence_tokens = sample->length,
        .sizes = floats_new(most.neurons, tokens),
        .inputs = floats_new(pairs, model->shape.width),
        .pairs = calloc(pairs, sizeof *e->pairs),
        .routes = calloc(pairs, sizeof *e->routes),
        .output_weights = calloc(tokens, sizeof(float)),
        .scratch = calloc(MAX(pairs, model->shape.width), sizeof(float)),
    };
    return (e->sizes.data && e->inputs.data && e->pairs && e->routes && e->output_weights &&
            e->scratch) ||
           fail_memory(err);
}

void evidence_close(struct evidence *e)
{
    free(e->sizes.data);
    free(e->inputs.data);
    free(e->pairs);
    free(e->routes);
    free(e->output_weights);
    free(e->scratch);
}

/* Gives the arrays this layer's sizes, and returns the pairs of one token. */
static int fit_to_layer(struct evidence *e, const struct layer *l)
{
    int used = MAX(l->experts.used, 1), pairs = e->tokens * used;
    e->experts = MAX(l->experts.count, 1);
    e->sizes = (struct floats){e->sizes.data, layer_offered_neurons(l) / used, pairs, pairs};
    e->inputs.rows = pairs;
    return used;
}

static float inverse_square(const float *values, int width)
{
    return (float)(1 / (vector_square(values, width) + 1e-20));
}

void evidence_see(struct evidence *e, const struct layer *l, const struct sighting *s, int token)
{
    int used = fit_to_layer(e, l), size = e->sizes.rows;
    for (int t = 0; s->tap == TAP_FFN_OUTPUT && t < s->tokens; t++)
        e->output_weights[token + t] = inverse_square(s->values + t * s->stride, e->inputs.width);
    for (int n = 0; s->tap == TAP_NEURONS && n < size; n++)
        for (int pair = 0; pair < s->tokens * used; pair++)
            floats_row(e->sizes, n)[token * used + pair] =
                fabsf(s->values[pair / used * s->stride + pair % used * size + n]);
}

void evidence_route(struct evidence *e, const struct layer *l, int token,
                    const struct route *routes)
{
    memcpy(e->routes + token * l->experts.used, routes, l->experts.used * sizeof *routes);
}

static void sort_pairs(struct evidence *e, int used, struct floats inputs, const float *residual)
{
    int count = 0;
    for (int expert = 0; expert < e->experts; e->starts[++expert] = count) {
        for (int route = 0; route < e->inputs.rows; route++) {
            if (e->routes[route].expert != expert)
                continue;
            int token = route / used;
            bool leads = token % e->sequence_tokens < LEAD_TOKENS;
            floats_fill(floats_rows(e->inputs, count, 1), floats_row(inputs, token));
            e->pairs[count++] = (struct evidence_pair){
                route, expert * e->sizes.rows, e->output_weights[token],
                leads ? 0 : inverse_square(residual + (size_t)token * inputs.width, inputs.width)};
        }
    }
}

static float down_norm(const struct ffn *f, int expert, int neuron, float *scratch)
{
    if (ffn_has_records(f))
        return f->down_norm[neuron];
    struct matrix down = ffn_slice(f, expert).down;
    row_decode(down.type, matrix_row(&down, neuron), down.width, scratch);
    return (float)sqrt(vector_square(scratch, down.width));
}

void evidence_finish(struct evidence *e, const struct layer *l, struct floats inputs,
                     const float *residual)
{
    int used = fit_to_layer(e, l);
    for (int token = 0; !l->experts.count && token < e->tokens; token++)
        e->routes[token] = (struct route){0, 1};
    sort_pairs(e, used, inputs, residual);
    for (int n = 0; n < e->sizes.rows; n++) {
        float *sizes = floats_row(e->sizes, n);
        memcpy(e->scratch, sizes, e->sizes.width * sizeof *sizes);
        for (int pair = 0; pair < e->sizes.width; pair++)
            sizes[pair] = e->scratch[e->pairs[pair].route] * e->routes[e->pairs[pair].route].weight;
        for (int expert = 0; expert < e->experts; expert++)
            vector_scale(sizes + e->starts[expert], e->starts[expert + 1] - e->starts[expert],
                         down_norm(layer_divisible(l), expert, n, e->scratch));
    }
}

void evidence_start_scores(const struct evidence *e, const float *biases, float shift,
                           struct floats scores)
{
    for (int n = 0; n < scores.rows; n++)
        for (int pair = 0; pair < scores.width; pair++)
            floats_row(scores, n)[pair] =
                (biases ? biases[e->pairs[pair].first_neuron + n] : 0) + shift;
}

void evidence_add_scores(const struct evidence *e, const struct algebra *a, struct floats rows,
                         struct floats hidden, struct floats scores)
{
    for (int expert = 0; expert < e->experts; expert++) {
        int first = e->starts[expert], count = e->starts[expert + 1] - first;
        if (count)
            algebra_add_products(a, floats_rows(rows, expert * scores.rows, scores.rows),
                                 floats_rows(hidden, first, count),
                                 floats_columns(scores, first, count));
    }
}
