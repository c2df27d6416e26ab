#include "app/planning/activity.h"

#include <math.h>
#include <stdlib.h>

#include "app/planning/typical.h"
#include "engine/base/numbers.h"
#include "engine/prepare/preparation.h"

/* Room for any layer. */
struct rates {
    float *units;
    int32_t *order;
    double *steps;
};

int activity_steps(const struct layer *l)
{
    const struct ffn *f = layer_divisible(l);
    return f->neurons ? (int)divide_up(f->neurons, ffn_cut_neurons(f)) : 1;
}

static bool is_fitted(const struct planning_request *request)
{
    return request->preparation && preparation_is_fitted(request->preparation);
}

bool activity_skips_neurons(const struct planning_request *request)
{
    return request->sparsity > 0 && request->selectors &&
           ffn_has_records(&typical_of(request->model)->ffn);
}

bool activity_is_assumed(const struct planning_request *request)
{
    const struct layer *l = typical_of(request->model);
    if (l->experts.count)
        return layer_skips_in_experts(l) ? !is_fitted(request) : !request->preparation;
    return activity_skips_neurons(request) && !is_fitted(request);
}

/* From the rates of the layer's units. */
static struct curve measured_curve(const struct rates *r, const struct layer *l)
{
    int steps = activity_steps(l), size = l->experts.count ? 1 : ffn_cut_neurons(&l->ffn);
    for (int step = 0; step < steps; step++) {
        r->steps[step] = 0;
        for (int n = step * size; n < MIN((step + 1) * size, layer_units(l)); n++)
            r->steps[step] += (double)r->units[n] / size;
    }
    return curve_fit(r->steps, steps);
}

static struct curve skewed_curve(const struct rates *r, const struct layer *l, struct skew skew)
{
    skew_rates(skew, r->steps, activity_steps(l));
    return curve_fit(r->steps, activity_steps(l));
}

/* The busiest experts get the fastest slots, and records that are yet to be made will be sorted. */
static struct curve profiled_firing(const struct planning_request *request, const struct rates *r,
                                    int layer)
{
    const struct layer *l = &request->model->layers[layer];
    const struct profile *profile = preparation_profile(request->preparation);
    const int32_t *order = l->ffn.source_index;
    if (l->experts.count || (ffn_has_records(&l->ffn) && !request->model->path)) {
        profile_order(&profile->layers[layer], r->order);
        order = r->order;
    }
    profile_firing_rates(profile, layer, order, r->units);
    return measured_curve(r, l);
}

static double expert_read_share(const struct planning_request *request, int layer)
{
    const struct layer *l = &request->model->layers[layer];
    if (!layer_skips_in_experts(l) || !request->selectors)
        return 1;
    double bytes =
        is_fitted(request) && request->sparsity > 0
            ? preparation_layer_forecast(request->preparation, request->sparsity, layer).bytes
            : layer_read_bytes(l, 1, 1, TYPICAL_EXPERT_FIRING);
    return bytes / layer_read_bytes(l, 1, 1, 1);
}

static struct layer_activity find_layer(const struct planning_request *request,
                                        const struct rates *r, int layer)
{
    const struct layer *l = &request->model->layers[layer];
    struct layer_activity a = {
        .added_share = 1, .read_share = 1, .chosen = curve_level(1, activity_steps(l))};
    if (!layer_units(l)) {
        a.firing = a.chosen = curve_level(0, 1);
        return a;
    }
    struct typical typical = typical_layer(l, request->sparsity);
    if (request->preparation)
        a.firing = profiled_firing(request, r, layer);
    else if (l->experts.count || ffn_has_records(&l->ffn))
        a.firing = skewed_curve(r, l, typical.firing);
    else /* matrices keep the source's order, which has nothing to do with heat */
        a.firing = curve_level(typical.firing.mean, activity_steps(l));

    if (l->experts.count) {
        a.selector = SELECTOR_ROUTER;
        a.chosen = a.firing;
        a.read_share = expert_read_share(request, layer);
    } else if (activity_skips_neurons(request) && !is_fitted(request)) {
        a.selector = request->selectors[layer].kind;
        a.chosen = skewed_curve(r, l, typical.chosen);
    } else if (activity_skips_neurons(request)) {
        a.selector = request->selectors[layer].kind;
        preparation_chosen_rates(request->preparation, request->sparsity, layer, r->units);
        a.chosen = measured_curve(r, l);
        struct layer_forecast f =
            preparation_layer_forecast(request->preparation, request->sparsity, layer);
        a.added_share = f.computed > 0 ? fmin(1, f.added / f.computed) : 1;
    }
    return a;
}

/* Typical curves take a while to find, and most layers are like the one before. */
static bool repeats(const struct planning_request *request, int layer)
{
    const struct layer *l = &request->model->layers[layer];
    return layer > 0 && !request->preparation && layer_units(l) == layer_units(l - 1) &&
           l->experts.used == l[-1].experts.used && activity_steps(l) == activity_steps(l - 1);
}

struct layer_activity *activity_find(const struct planning_request *request)
{
    size_t units = model_extremes(request->model).units + 1;
    int layers = request->model->shape.layers;
    struct rates r = {calloc(units, sizeof *r.units), calloc(units, sizeof *r.order),
                      calloc(units, sizeof *r.steps)};
    struct layer_activity *all = r.units && r.order && r.steps ? calloc(layers, sizeof *all) : NULL;
    for (int i = 0; all && i < layers; i++)
        all[i] = repeats(request, i) ? all[i - 1] : find_layer(request, &r, i);
    free(r.units);
    free(r.order);
    free(r.steps);
    return all;
}
