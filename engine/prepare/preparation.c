#include "engine/prepare/preparation.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/prepare/fitted.h"

void preparation_close(struct preparation *p)
{
    if (!p)
        return;
    free(p->selectors);
    shortlist_close(&p->shortlist);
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

static struct shortlist_rung head_level(const struct preparation *p, double budget)
{
    return shortlist_level(&p->shortlist, p->model, is_sparse(p, budget) ? budget : 0);
}

const struct shortlist *preparation_shortlist(struct preparation *p, double budget)
{
    p->shortlist.level = head_level(p, budget);
    return p->shortlist.level.cutoff > 0 ? &p->shortlist : NULL;
}

struct head_forecast preparation_head_forecast(const struct preparation *p, double budget)
{
    struct shortlist_rung level = head_level(p, budget);
    if (level.cutoff == 0)
        return (struct head_forecast){0};
    return (struct head_forecast){shortlist_bytes(&p->shortlist, p->model, level.exact_rows),
                                  level.exact_rows, p->shortlist.archive.file.size};
}

static double height_for(const struct preparation *p, double budget)
{
    return kl_levels_height(p->levels.summary, &p->rules, budget - head_level(p, budget).kl);
}

const struct selector *preparation_selectors(struct preparation *p, double budget)
{
    if (!is_sparse(p, budget))
        return NULL;
    kl_levels_apply(p->levels.summary, &p->rules, height_for(p, budget), p->selectors);
    return p->selectors;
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
    const struct layer *l = &m->layers[index];
    size_t all =
        matrix_bytes(&l->gate.matrix) + matrix_bytes(&l->up.matrix) + matrix_bytes(&l->down.matrix);
    return m->shape.experts ? (double)all * m->shape.experts_used / m->shape.experts +
                                  (double)matrix_bytes(&l->router)
                            : (double)all;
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
    return (struct forecast){kl_levels_interpolate(s->kl, height) + head_level(p, budget).kl,
                             kl_levels_interpolate(s->kl_p99, height), read / all, (int)s->tokens};
}

void preparation_chosen_rates(const struct preparation *p, double budget, int layer, float *rates)
{
    if (!is_sparse(p, budget) || !p->levels.chosen || skips_nothing(p, budget)) {
        profile_routing_rates(p->profile, p->model, layer, rates);
        return;
    }
    size_t layers = p->model->shape.layers, neurons = p->model->shape.neurons;
    struct blend b = blend_for(p, budget);
    const uint16_t *low = p->levels.chosen + (b.rung * layers + layer) * neurons;
    const uint16_t *high = low + layers * neurons;
    for (size_t n = 0; n < neurons; n++)
        rates[n] = (float)(mix(b, low[n], high[n]) / (double)p->levels.summary->tokens);
}
