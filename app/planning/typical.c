#include "app/planning/typical.h"

#include "app/cli/settings.h"
#include "engine/base/numbers.h"

#define HOT_EXPERTS 0.59 /* measured on Granite 3.1 1B, over chat, code and two languages */
enum { WIDTH_PER_RANK = 16 };

/* 80% of a smooth layer's neurons at `safe` and 61% at `fast`, as in docs/planning.md. */
static double smooth_share(double sparsity)
{
    double towards_fast =
        sparsity > 0 ? log(sparsity / SPARSITY_SAFE) / log(SPARSITY_FAST / SPARSITY_SAFE) : 0;
    return fmin(0.95, fmax(0.3, 0.8 - 0.19 * towards_fast));
}

const struct layer *typical_of(const struct model *model)
{
    const struct layer *found = model->layers;
    for (const struct layer *l = found; l < model->layers + model->shape.layers; l++) {
        if (l->experts.count)
            return l;
        if (!found->ffn.neurons)
            found = l;
    }
    return found;
}

struct typical typical_layer(const struct layer *l, double sparsity)
{
    const struct ffn *ffn = &l->ffn;
    if (l->experts.count) {
        struct skew routed = {(double)l->experts.used / l->experts.count, HOT_EXPERTS};
        return (struct typical){"mixture-of-experts", SELECTOR_ROUTER, routed, routed};
    }
    if (!activation_is_sparse(ffn->activation))
        return (struct typical){"smooth", ffn->gated ? SELECTOR_GATE : SELECTOR_UP,
                                .firing = {0.39, 0.70}, .chosen = {smooth_share(sparsity), 0.75}};
    if (ffn->activation != ACTIVATION_RELU)
        return (struct typical){"double or squared ReLU", SELECTOR_PREDICTOR,
                                .firing = {0.10, 0.26}, .chosen = {0.20, 0.35}};
    if (ffn->gated)
        return (struct typical){"gated ReLU", SELECTOR_PREDICTOR, .firing = {0.20, 0.26},
                                .chosen = {0.30, 0.40}};
    return (struct typical){"ReLU", SELECTOR_PREDICTOR, .firing = {0.03, 0.17},
                            .chosen = {0.09, 0.30}};
}

static struct linear placeholder(const void *anywhere, int rows, int width)
{
    return (struct linear){{anywhere, row_bytes(WEIGHT_Q8, width), WEIGHT_Q8, rows, width},
                           anywhere};
}

struct selector typical_selector(const struct layer *l, double sparsity)
{
    const struct ffn *ffn = &l->ffn;
    const float *anywhere = ffn->norm.weight;
    int width = ffn->up.matrix.width;
    struct selector s = {.kind = ffn_has_records(ffn) ? typical_layer(l, sparsity).selector
                                                      : SELECTOR_DENSE};
    if (s.kind == SELECTOR_GATE)
        s.gate_weight = anywhere;
    if (s.kind == SELECTOR_PREDICTOR) {
        int rank = (int)round_up((size_t)width / WIDTH_PER_RANK, GROUP_WEIGHTS);
        s.predictor.project = placeholder(anywhere, rank, width);
        s.predictor.score = placeholder(anywhere, ffn->neurons, rank);
    }
    return s;
}
