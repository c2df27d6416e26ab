#include "app/planning/activity.h"

#include <math.h>
#include <stdlib.h>

#include "app/cli/settings.h"
#include "app/planning/typical.h"
#include "engine/prepare/preparation.h"

struct rates {
    float *neurons; /* [neurons] */
    double *steps;  /* [step_count] */
    int step_count, step_neurons;
};

int activity_step_neurons(const struct shape *shape)
{
    return shape->experts ? shape->neurons / shape->experts : GROUP_WEIGHTS;
}

static bool is_fitted(const struct planning_request *request)
{
    return request->preparation && preparation_is_fitted(request->preparation);
}

static bool skips_neurons(const struct planning_request *request)
{
    return request->sparsity > 0 && request->selectors;
}

bool activity_is_assumed(const struct planning_request *request)
{
    if (request->model->shape.experts)
        return !request->preparation;
    return skips_neurons(request) && !is_fitted(request);
}

static struct curve measured_curve(const struct rates *r)
{
    for (int step = 0; step < r->step_count; step++) {
        double sum = 0;
        for (int i = 0; i < r->step_neurons; i++)
            sum += r->neurons[step * r->step_neurons + i];
        r->steps[step] = sum / r->step_neurons;
    }
    return curve_fit(r->steps, r->step_count);
}

static struct curve skewed_curve(const struct rates *r, struct skew skew)
{
    skew_rates(skew, r->steps, r->step_count);
    return curve_fit(r->steps, r->step_count);
}

static struct layer_activity typical_activity(const struct planning_request *request,
                                              const struct rates *r)
{
    double sparsity = request->sparsity > 0 ? request->sparsity : SPARSITY_SAFE;
    struct typical typical = typical_layer(&request->model->shape, sparsity);
    struct layer_activity a = {.added_share = 1};
    if (!request->preparation)
        a.firing = skewed_curve(r, typical.firing);
    a.chosen = activity_is_assumed(request) ? skewed_curve(r, typical.chosen)
                                            : curve_level(1, r->step_count);
    return a;
}

static void measure_layer(const struct planning_request *request, const struct rates *r, int layer,
                          struct layer_activity *a)
{
    profile_firing_rates(preparation_profile(request->preparation), request->model, layer,
                         r->neurons);
    a->firing = measured_curve(r);
    if (activity_is_assumed(request))
        return;
    double budget = skips_neurons(request) ? request->sparsity : 0;
    preparation_chosen_rates(request->preparation, budget, layer, r->neurons);
    a->chosen = measured_curve(r);
    struct layer_forecast forecast =
        preparation_layer_forecast(request->preparation, budget, layer);
    if (budget > 0 && forecast.computed > 0)
        a->added_share = fmin(1, forecast.added / forecast.computed);
}

struct layer_activity *activity_find(const struct planning_request *request)
{
    const struct shape *shape = &request->model->shape;
    struct rates r = {.step_neurons = activity_step_neurons(shape)};
    r.step_count = shape->neurons / r.step_neurons;
    r.neurons = calloc((size_t)shape->neurons, sizeof *r.neurons);
    r.steps = calloc((size_t)r.step_count, sizeof *r.steps);
    struct layer_activity *all =
        r.neurons && r.steps ? calloc((size_t)shape->layers, sizeof *all) : NULL;
    struct layer_activity typical =
        all ? typical_activity(request, &r) : (struct layer_activity){0};
    for (int i = 0; all && i < shape->layers; i++) {
        all[i] = typical;
        if (skips_neurons(request))
            all[i].selector = request->selectors[i].kind;
        if (shape->experts)
            all[i].selector = SELECTOR_ROUTER;
        if (request->preparation)
            measure_layer(request, &r, i, &all[i]);
    }
    free(r.neurons);
    free(r.steps);
    return all;
}
