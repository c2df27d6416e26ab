#include "app/model/gpu_loan.h"

#include <stdio.h>
#include <stdlib.h>

#include "cuda/gpu.h"
#include "data/paths.h"
#include "engine/base/numbers.h"

struct loan {
    const struct settings *settings;
    bool looked; /* for a card, which is done only once a step wants one */
    struct gpu *gpu;
    uint64_t budget_bytes;
    struct placement placement;
    struct device *device;
    const struct progress *progress;
    bool declined; /* a card has no room for the step in hand */
};

/* Behind a chat, the name of the stage is all that is shown. */
static bool report(void *context, const char *stage, double done, double total)
{
    const struct loan *loan = context;
    char text[128];
    snprintf(text, sizeof text, "%s%s", stage, loan->declined && *stage ? " on the CPU" : "");
    return progress_report(loan->progress, text, done, total, &(struct error){0});
}

/* Whoever runs the model next is told why a card cannot be used, so this says nothing. */
static void find_gpu(struct loan *loan, struct pool *pool)
{
    struct error ignored;
    enum gpu_fault fault;
    loan->looked = true;
    if (!(loan->gpu = gpu_open(loan->settings->gpu, loan->progress, &fault, &ignored)))
        return;
    uint64_t allowed = loan->settings->vram >= 0 ? (uint64_t)loan->settings->vram : UINT64_MAX;
    char *cache_folder = paths_machine_folder();
    /* The chat in front has taken all but the margin, which is the desktop's. */
    bool ok = (loan->settings->report ? gpu_spare_bytes : gpu_available_bytes)(
        loan->gpu, &loan->budget_bytes, &ignored);
    loan->budget_bytes = MIN(loan->budget_bytes, allowed);
    if (!ok || !gpu_self_check(loan->gpu, pool, loan->budget_bytes, cache_folder, &ignored)) {
        gpu_close(loan->gpu);
        loan->gpu = NULL;
    }
    free(cache_folder);
}

/* Gives a layer `wanted`, if the job then still fits. */
static bool try_layer(const struct gpu_job *job, int layer, struct layer_placement wanted)
{
    struct layer_placement *place = &job->placement->layers[layer], before = *place;
    *place = wanted;
    bool fits = gpu_job_bytes(job) <= job->budget_bytes;
    if (!fits)
        *place = before;
    return fits;
}

/* Batches stream whichever neurons are not placed, so attention comes first. False if that leaves
 * the GPU nothing to do. */
static bool place(struct placement *placement, const struct gpu_job *job)
{
    const struct shape *shape = &job->model->shape;
    int first = shape->layers;
    while (first > 0 && try_layer(job, first - 1, (struct layer_placement){true, 0, 0}))
        first--;
    while (first < shape->layers && model_shares_cache_across(job->model, first))
        placement->layers[first++].gpu_attention = false;
    if (first == shape->layers)
        return false;
    placement->gpu_head = !job->one_layer_at_a_time;
    if (gpu_job_bytes(job) > job->budget_bytes)
        placement->gpu_head = false;
    for (int layer = first; layer < shape->layers; layer++) {
        const struct layer *l = &job->model->layers[layer];
        /* The quality check is of predictors, which a card does not use for its own experts. */
        if (job->one_layer_at_a_time || !layer_skips_in_experts(l))
            try_layer(job, layer, (struct layer_placement){true, layer_divisible(l)->neurons, 0});
    }
    return true;
}

static void lend(void *context, const struct model *model, bool one_layer_at_a_time,
                 struct session_options *options)
{
    struct loan *loan = context;
    if (!loan->looked)
        find_gpu(loan, options->pool);
    loan->declined = loan->settings->gpu != GPU_OFF && loan->settings->vram >= 0;
    if (!loan->gpu)
        return;
    loan->placement = (struct placement){0};
    loan->placement.layers = calloc(model->shape.layers, sizeof *loan->placement.layers);
    struct gpu_job job = {
        .model = model,
        .context = options->context,
        .batch = options->batch,
        .kv = options->kv,
        .placement = &loan->placement,
        .one_layer_at_a_time = one_layer_at_a_time,
        .budget_bytes = loan->budget_bytes,
        .pool = options->pool,
    };
    if (loan->placement.layers && place(&loan->placement, &job))
        loan->device = gpu_device_open(loan->gpu, &job, NULL, &(struct error){0});
    loan->declined = !loan->device;
    options->gpu = loan->device;
    options->placement = loan->device ? &loan->placement : NULL;
}

static void take_back(void *context)
{
    struct loan *loan = context;
    if (loan->device)
        loan->device->ops->close(loan->device);
    free(loan->placement.layers);
    loan->device = NULL;
    loan->placement.layers = NULL;
}

bool gpu_loan_prepare(const struct recipe *recipe, enum prepared goal,
                      const struct settings *settings, const struct listener *listener,
                      struct error *err)
{
    /* Behind a chat, all that --vram allows is the chat's. */
    bool allowed = settings->gpu != GPU_OFF && !(settings->report && settings->vram >= 0);
    struct loan loan = {.settings = settings, .looked = !allowed, .progress = recipe->progress};
    struct accelerator accelerator = {lend, take_back, &loan};
    struct recipe lent = *recipe;
    lent.progress = &(struct progress){report, &loan};
    lent.accelerator = &accelerator;
    bool ok = prepare_run(&lent, goal, err);
    bool gpu_failed = !ok && !err->cancelled && loan.gpu && gpu_last_fault(loan.gpu) != GPU_FINE;
    gpu_close(loan.gpu);
    if (!gpu_failed)
        return ok;
    listener_notice(listener, "Preparing on the CPU alone: %s", err->message);
    return prepare_run(recipe, goal, err);
}
