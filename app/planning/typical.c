#include "app/planning/typical.h"

#include "app/cli/settings.h"
#include "engine/base/numbers.h"

#define HOT_EXPERTS 0.45
enum { WIDTH_PER_RANK = 16 };

/* 80% of a smooth layer's neurons at `safe` and 61% at `fast`, as in docs/sparsity.md. */
static double smooth_share(double sparsity)
{
    double towards_fast = log(sparsity / SPARSITY_SAFE) / log(SPARSITY_FAST / SPARSITY_SAFE);
    return fmin(0.95, fmax(0.3, 0.8 - 0.19 * towards_fast));
}

struct typical typical_layer(const struct shape *shape, double sparsity)
{
    if (shape->experts) {
        struct skew routed = {(double)shape->experts_used / shape->experts, HOT_EXPERTS};
        return (struct typical){"mixture-of-experts", SELECTOR_ROUTER, routed, routed};
    }
    if (!activation_is_sparse(shape->activation))
        return (struct typical){"smooth", shape->gated ? SELECTOR_GATE : SELECTOR_UP,
                                .firing = {0.39, 0.70}, .chosen = {smooth_share(sparsity), 0.75}};
    if (shape->activation != ACTIVATION_RELU)
        return (struct typical){"double or squared ReLU", SELECTOR_PREDICTOR,
                                .firing = {0.10, 0.26}, .chosen = {0.20, 0.35}};
    if (shape->gated)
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

struct selector typical_selector(const struct model *model, double sparsity)
{
    const struct shape *shape = &model->shape;
    const float *anywhere = model->final_norm.weight;
    struct selector s = {.kind = typical_layer(shape, sparsity).selector};
    if (s.kind == SELECTOR_GATE)
        s.gate_weight = anywhere;
    if (s.kind == SELECTOR_PREDICTOR) {
        int rank = (int)round_up((size_t)shape->width / WIDTH_PER_RANK, GROUP_WEIGHTS);
        s.predictor.project = placeholder(anywhere, rank, shape->width);
        s.predictor.score = placeholder(anywhere, shape->neurons, rank);
    }
    return s;
}
