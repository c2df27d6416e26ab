#include "engine/run/forward.h"

#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "engine/cpu/device.h"

/* From this many tokens on, sending cold weights to the GPU beats computing them on the CPU. */
enum { STREAMING_TOKENS = 32 };

struct device *forward_home(const struct forward *f, int layer)
{
    return f->gpu && f->placement->layers[layer].gpu_attention ? f->gpu : f->cpu;
}

void forward_begin(struct forward *f, const struct step *step, float *residual)
{
    f->step = step;
    f->residual = residual;
    f->holder = NULL;
    f->cpu->ops->load(f->cpu, step, NULL);
}

bool forward_end(struct forward *f, struct error *err)
{
    struct device *holder = f->holder;
    f->holder = NULL;
    return !holder || holder->ops->store(holder, f->residual, err);
}

static bool move_residual(struct forward *f, struct device *to, struct error *err)
{
    if (f->holder == to)
        return true;
    if (!forward_end(f, err))
        return false;
    to->ops->load(to, f->step, f->residual);
    f->holder = to;
    return true;
}

static void charge_cpu(const struct forward *f, int layer, double since)
{
    if (f->step->tallies && f->step->dense_tokens < f->step->tokens)
        f->step->tallies[layer].cpu_seconds += clock_seconds() - since;
}

/* The GPU's neurons are queued before the CPU starts on its own, so the two work at once. */
static bool share_ffn(struct forward *f, int layer, struct error *err)
{
    struct device *gpu = f->gpu;
    struct handoff handoff;
    gpu->sharing->send(gpu, layer);
    gpu->ops->ffn(gpu, layer, false);
    if (!gpu->sharing->collect(gpu, &handoff, err))
        return false;
    double start = clock_seconds();
    const float *partial = cpu_assist(f->cpu, layer, &handoff, err);
    if (!partial) {
        forward_end(f, &(struct error){0}); /* nothing may stay queued for this step */
        return false;
    }
    charge_cpu(f, layer, start);
    gpu->ops->add(gpu, layer, partial);
    return true;
}

static bool needs_help(const struct forward *f, int layer)
{
    const struct step *step = f->step;
    struct layer_placement place = f->placement->layers[layer];
    /* Of experts, the GPU fetches those that many tokens use, and hands over the rest. */
    bool streams = step->observer || step->compare_outputs ||
                   (step->tokens >= STREAMING_TOKENS && !f->model->layers[layer].experts.count);
    streams &= !step_predicts_in_experts(step, f->model, layer);
    return place.disk_neurons || /* only the CPU reads the disk */
           (!streams && place.gpu_neurons < layer_divisible(&f->model->layers[layer])->neurons);
}

bool forward_layer(struct forward *f, int layer, struct error *err)
{
    struct device *d = forward_home(f, layer);
    if (!move_residual(f, d, err))
        return false;
    double start = clock_seconds();
    d->ops->mix(d, layer);
    if (layer_units(&f->model->layers[layer])) {
        d->ops->select(d, layer);
        if (d == f->gpu && needs_help(f, layer))
            return share_ffn(f, layer, err);
        d->ops->ffn(d, layer, true);
        d->ops->add(d, layer, NULL);
    }
    if (d == f->cpu)
        charge_cpu(f, layer, start);
    return true;
}

bool forward_head(struct forward *f, int first, int count, float *logits, struct error *err)
{
    struct device *d = f->gpu && f->placement->gpu_head ? f->gpu : f->cpu;
    if (!move_residual(f, d, err) || !d->ops->head(d, first, count, logits, err))
        return false;
    cpu_finish_logits(f->cpu, logits, (size_t)count * f->model->shape.vocabulary);
    return true;
}
