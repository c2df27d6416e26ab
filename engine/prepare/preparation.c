#include "engine/prepare/preparation.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/vectors.h"
#include "engine/prepare/fitted.h"

/* A gate selector that watches has this share of the firing level as its threshold. So it misses a
 * firing only where up is over twice its usual size. */
#define WATCHING_SHARE 0.5F

void preparation_close(struct preparation *p)
{
    if (!p)
        return;
    free(p->selectors);
    kl_levels_close(&p->levels);
    rules_close(&p->rules);
    profile_close(p->profile);
    free(p);
}

const struct profile *preparation_profile(const struct preparation *p)
{
    return p->profile;
}

bool preparation_is_fitted(const struct preparation *p)
{
    return p->selectors != NULL;
}

static bool is_sparse(const struct preparation *p, double budget)
{
    return p->selectors && budget > 0;
}

static double height_for(const struct preparation *p, double budget)
{
    return kl_levels_height(p->levels.summary, &p->rules, budget);
}

const struct selector *preparation_selectors(struct preparation *p, double budget)
{
    if (!is_sparse(p, budget))
        return NULL;
    kl_levels_apply(p->levels.summary, &p->rules, height_for(p, budget), p->selectors);
    return p->selectors;
}

void preparation_exact_selectors(const struct preparation *p, bool watching,
                                 struct selector *selectors)
{
    for (int l = 0; l < p->profile->layer_count; l++) {
        const struct layer_profile *seen = &p->profile->layers[l];
        const struct ffn *ffn = &p->model->layers[l].ffn;
        struct selector *s = &selectors[l];
        *s = (struct selector){.firing_level = seen->summary.firing_level};
        if (ffn_has_records(ffn)) /* which have their own lengths, in another order */
            continue;
        s->down_norm = seen->down_norms;
        if (watching && ffn->gated && seen->gate_weights) {
            s->kind = SELECTOR_GATE;
            s->watching = true;
            s->threshold = WATCHING_SHARE * s->firing_level;
            s->gate_weight = seen->gate_weights;
        }
    }
}

static bool skips_nothing(const struct preparation *p, double budget)
{
    return !p->rules.exact && height_for(p, budget) == -INFINITY;
}

/* A height, as so much of the way from one rung to the next. */
struct blend {
    size_t rung;
    double upper;
};

static struct blend blend_for(const struct preparation *p, double budget)
{
    double height = fmin(fmax(height_for(p, budget), 0), KL_LEVELS_RUNGS - 1);
    int rung = MIN((int)height, KL_LEVELS_RUNGS - 2);
    return (struct blend){rung, height - rung};
}

static double mix(struct blend b, double lower, double upper)
{
    return lower + b.upper * (upper - lower);
}

static double dense_bytes(const struct model *m, int index)
{
    return layer_read_bytes(&m->layers[index], 1, 1, 1);
}

struct layer_forecast preparation_layer_forecast(const struct preparation *p, double budget,
                                                 int layer)
{
    if (!is_sparse(p, budget))
        return (struct layer_forecast){NAN, NAN, NAN, NAN, NAN};
    if (skips_nothing(p, budget))
        return (struct layer_forecast){1, 1, 1, p->profile->layers[layer].summary.firing_share,
                                       dense_bytes(p->model, layer)};
    size_t layers = p->model->shape.layers;
    struct blend b = blend_for(p, budget);
    const struct layer_forecast *low = &p->levels.layers[b.rung * layers + layer];
    const struct layer_forecast *high = low + layers;
    return (struct layer_forecast){
        .computed = mix(b, low->computed, high->computed),
        .added = mix(b, low->added, high->added),
        .recall = mix(b, low->recall, high->recall),
        .precision = mix(b, low->precision, high->precision),
        .bytes = mix(b, low->bytes, high->bytes),
    };
}

struct forecast preparation_forecast(const struct preparation *p, double budget)
{
    if (!is_sparse(p, budget))
        return (struct forecast){NAN, NAN, NAN, 0};
    double read = 0, all = 0, height = height_for(p, budget);
    for (int l = 0; l < p->model->shape.layers; l++) {
        read += preparation_layer_forecast(p, budget, l).bytes;
        all += dense_bytes(p->model, l);
    }
    const struct kl_levels_summary *s = p->levels.summary;
    return (struct forecast){kl_levels_interpolate(s->kl, height),
                             kl_levels_interpolate(s->kl_p99, height), read / all, (int)s->tokens};
}

void preparation_chosen_rates(const struct preparation *p, double budget, int layer, float *rates)
{
    int neurons = layer_units(&p->model->layers[layer]);
    if (!is_sparse(p, budget) || skips_nothing(p, budget)) {
        vector_fill(rates, neurons, 1);
        return;
    }
    size_t layers = p->model->shape.layers, units = model_extremes(p->model).units;
    struct blend b = blend_for(p, budget);
    const uint16_t *low = p->levels.chosen + (b.rung * layers + layer) * units;
    const uint16_t *high = low + layers * units;
    for (int n = 0; n < neurons; n++)
        rates[n] = (float)(mix(b, low[n], high[n]) / (double)p->levels.summary->tokens);
}
