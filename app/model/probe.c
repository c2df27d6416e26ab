#include "app/model/probe.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/numbers.h"

/* A token is whole only when its piece has passed every layer, so pieces are as long as this much
 * memory allows. */
enum { PIECE_BYTES = 64 << 20, SHORTEST_PIECE = 16, LONGEST_PIECE = 128 };

struct probe {
    const struct runtime *runtime;
    const struct model *model;
    struct extremes most;
    size_t token_units;
    uint8_t *marks; /* [piece][layers][most.units] */
    float *sizes;
    int *seen; /* [layers]: the tokens of the piece that each has shown */
};

static void see_neurons(void *context, enum tap tap, int layer, const float *values, size_t stride,
                        int tokens)
{
    const struct probe *p = context;
    const struct layer *l = &p->model->layers[layer];
    if (tap != TAP_NEURONS || l->experts.count)
        return;
    const struct selector *exact = p->runtime->exact;
    const float *norms = selector_for_layer(exact ? &exact[layer] : NULL, l).down_norm;
    for (int t = 0; t < tokens; t++, values += stride) {
        float *sizes = p->sizes + p->seen[layer]++ * p->token_units + (size_t)layer * p->most.units;
        for (int n = 0; n < l->ffn.neurons; n++)
            sizes[n] = fabsf(values[n]) * (norms ? norms[n] : 1);
    }
}

static void see_routes(void *context, int index, const struct route *routes)
{
    const struct probe *p = context;
    float *sizes = p->sizes + index * p->token_units;
    for (int l = 0; l < p->model->shape.layers; l++, routes += p->most.experts_used)
        for (int i = 0; i < p->model->layers[l].experts.used; i++)
            sizes[l * p->most.units + routes[i].expert] = routes[i].weight;
}

static void see_marks(void *context, int index, const uint8_t *marks)
{
    const struct probe *p = context;
    memcpy(p->marks + index * p->token_units, marks, p->token_units);
}

static bool read_piece(struct probe *p, const int32_t *tokens, int first, int count,
                       const struct probe_listener *listener, struct error *err)
{
    struct scoring scoring = {.observer = &(struct observer){see_neurons, p},
                              .marks = see_marks,
                              .routes = p->most.experts ? see_routes : NULL,
                              .context = p};
    memset(p->seen, 0, p->model->shape.layers * sizeof *p->seen);
    memset(p->sizes, 0, count * p->token_units * sizeof *p->sizes);
    bool ok = session_score(p->runtime->session, tokens + first, count, &scoring, err);
    for (int t = 0; ok && t < count; t++) {
        size_t at = t * p->token_units;
        ok = listener->see(listener->context,
                           &(struct probed_token){first + t, p->marks + at, p->sizes + at}, err);
    }
    return ok;
}

bool probe_read(const struct runtime *r, const int32_t *tokens, int count,
                const struct probe_listener *listener, struct error *err)
{
    const struct model *model = r->model->model;
    struct probe p = {r, model, .most = model_extremes(model)};
    p.token_units = (size_t)model->shape.layers * p.most.units;
    size_t affordable = PIECE_BYTES / (p.token_units * (1 + sizeof *p.sizes) + 1);
    int piece = (int)MAX(SHORTEST_PIECE, MIN(affordable, LONGEST_PIECE));
    p.marks = calloc(piece, p.token_units);
    p.sizes = calloc(piece, p.token_units * sizeof *p.sizes);
    p.seen = calloc(model->shape.layers, sizeof *p.seen);
    bool ok = (p.marks && p.sizes && p.seen) || fail_memory(err);
    session_set_selectors(r->session, r->exact);
    for (int first = 0; ok && first < count; first += piece)
        ok = read_piece(&p, tokens, first, MIN(piece, count - first), listener, err);
    session_set_selectors(r->session, r->rules);
    free(p.marks);
    free(p.sizes);
    free(p.seen);
    return ok;
}
