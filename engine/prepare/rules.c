#include "engine/prepare/rules.h"

#include <math.h>
#include <stdlib.h>

#include "engine/base/json.h"

#define SMOOTH_ALLOWANCE 0.05

static enum selector_kind plain_kind(const struct layer *l, enum selector_kind forced)
{
    if (!layer_units(l))
        return SELECTOR_DENSE;
    return !l->experts.count && l->ffn.gated && forced != SELECTOR_UP ? SELECTOR_GATE : SELECTOR_UP;
}

static bool open_layer(struct rules *r, const struct profile *profile, int index,
                       enum selector_kind forced, struct error *err)
{
    const struct layer *l = &r->model->layers[index];
    const struct ffn *ffn = layer_divisible(l);
    const struct layer_profile *seen = &profile->layers[index];
    struct layer_rule *rule = &r->layers[index];
    if (predictors_wanted(r->model, forced) &&
        !predictors_read(&r->predictors, r->model, index, &rule->selector.predictor,
                         &rule->tradeoff, err))
        return false;
    rule->selector.kind = rule->tradeoff ? SELECTOR_PREDICTOR : plain_kind(l, forced);
    rule->selector.firing_level = seen->summary.firing_level;
    rule->selector.down_norm = ffn_has_records(ffn) ? NULL : seen->down_norms;
    rule->residual_size = seen->summary.residual_size;
    if (rule->selector.kind == SELECTOR_GATE) {
        float *weights = r->gate_weights + (size_t)index * model_extremes(r->model).units;
        for (int n = 0; n < ffn->neurons; n++)
            weights[n] = seen->gate_weights[ffn_source_neuron(ffn, n)];
        rule->selector.gate_weight = weights;
    }
    bool sparse = activation_is_sparse(ffn->activation);
    r->guarded |= sparse && rule->tradeoff;
    r->exact &= !ffn->neurons || (sparse && !rule->tradeoff);
    return true;
}

bool rules_open(struct rules *r, const struct model *model, const struct profile *profile,
                enum selector_kind forced, const char *predictors_path, struct error *err)
{
    const struct shape *shape = &model->shape;
    *r = (struct rules){
        .model = model,
        .layers = calloc(shape->layers, sizeof *r->layers),
        .exact = true,
        .gate_weights = calloc((size_t)shape->layers * model_extremes(model).units, sizeof(float)),
    };
    if (!r->layers || !r->gate_weights)
        return fail_memory(err);
    if (predictors_wanted(model, forced)) {
        if (!archive_open(&r->predictors, predictors_path, PREDICTORS_KIND, err))
            return false;
        if (!json_member_is(r->predictors.metadata, "model", model->identity))
            return fail(err, "%s is for other weights; prepare the model again", predictors_path);
    }
    for (int l = 0; l < shape->layers; l++)
        if (!open_layer(r, profile, l, forced, err))
            return false;
    return true;
}

void rules_close(struct rules *r)
{
    archive_close(&r->predictors);
    free(r->layers);
    free(r->gate_weights);
    *r = (struct rules){0};
}

/* In a smooth layer the neurons that score lowest are not the cheapest to lose, so the best point
 * for a price can leap across the range. Such a layer gets an allowance instead. */
static float predictor_threshold(const struct layer *l, const struct tradeoff *t, double level,
                                 double budget)
{
    const struct ffn *ffn = layer_divisible(l);
    double price = level * level * (ffn->gated ? 3 : 2) * layer_offered_neurons(l); /* all rows' */
    return tradeoff_threshold(t, activation_is_sparse(ffn->activation)
                                     ? tradeoff_cheapest(t, price, tradeoff_limit(t, budget))
                                     : tradeoff_within(t, SMOOTH_ALLOWANCE * price));
}

struct selector rules_selector(const struct rules *r, int layer, double level, double budget)
{
    const struct layer *l = &r->model->layers[layer];
    const struct ffn *ffn = layer_divisible(l);
    const struct layer_rule *rule = &r->layers[layer];
    struct selector s = rule->selector;
    float size = activation_is_sparse(ffn->activation) ? 0 : (float)(level * rule->residual_size);
    /* A gate's choice is final. Dropping small down rows after it would read a little less for the
     * same KL, but breaks the order of reads, and decodes a tenth slower. */
    if (s.kind == SELECTOR_GATE)
        s.threshold = size;
    else
        s.down_threshold = size;
    if (s.kind == SELECTOR_PREDICTOR)
        s.threshold = predictor_threshold(l, rule->tradeoff, level, budget);
    return s;
}
