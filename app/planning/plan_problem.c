#include "app/planning/plan_problem.h"

#include <stdio.h>
#include <stdlib.h>

#include "app/planning/machine_file.h"
#include "app/planning/measurements.h"
#include "app/planning/plan_cache.h"
#include "app/planning/typical.h"
#include "cuda/gpu.h"
#include "engine/base/memory.h"
#include "engine/base/numbers.h"
#include "engine/cpu/device.h"
#include "engine/run/session.h"
#include "planner/cost.h"

/* A split that is predicted to gain less than this is not worth its hand-offs' uncertainty. */
#define LEAST_SPLIT_GAIN 1.15
#define USUAL_RAM_GB_PER_S 20
enum {
    SHORT_CONTEXT = 512,
    LEAST_CONTEXT = 256,
    RAM_PER_KV = 8,
    LEAST_BATCH = 64,
    RAM_PER_BATCH = 64,
    MEMORY_PER_LONG_KV = 10,
    STREAMING_BATCH = 2048, /* weights that are not on the card cross to it once for each batch */
    MEMORY_PER_STREAMING = 12,
};

/* Keeps the leading bits, so that a cached plan outlives small changes in what is free. */
static uint64_t steadied(uint64_t bytes)
{
    uint64_t grain = 1;
    while (grain * 256 <= bytes)
        grain *= 2;
    return bytes / grain * grain;
}

static bool find_other_machine(struct plan_problem *s, struct error *err)
{
    const struct planning_request *request = &s->request;
    struct rating rating;
    if (!machine_file_find(request->machine, &rating, err))
        return false;
    s->machine = machine_from_rating(&rating);
    snprintf(s->machine_name, sizeof s->machine_name, "%s", rating.name);
    if (request->ram_bytes != BUDGET_AUTOMATIC)
        s->machine.ram_bytes = request->ram_bytes;
    if (request->vram_bytes != BUDGET_AUTOMATIC && rating.vram_bytes)
        s->machine.vram_bytes = request->vram_bytes;
    return true;
}

static bool find_this_machine(struct plan_problem *s, struct error *err)
{
    const struct planning_request *request = &s->request;
    struct rating usual = rating_default();
    usual.ram_gb_per_s = USUAL_RAM_GB_PER_S;
    s->machine = machine_from_rating(&usual);
    s->machine.ram_bytes = request->ram_bytes != BUDGET_AUTOMATIC
                               ? request->ram_bytes
                               : steadied(memory_available("") / 20 * 19);
    snprintf(s->machine_name, sizeof s->machine_name, "this computer");
    if (!request->gpu && request->supposes_gpu) {
        s->machine.vram_bytes = request->vram_bytes;
        s->machine.vram_bytes_per_s =
            rating_card_gb_per_s(request->vram_bytes) * 1e9 * MACHINE_VRAM_EFFICIENCY;
        snprintf(s->machine_name, sizeof s->machine_name, "this computer, if it had a card");
    }
    if (!request->gpu)
        return true;
    snprintf(s->machine_name, sizeof s->machine_name, "this computer (%.72s)",
             gpu_facts(request->gpu)->name);
    uint64_t free_bytes;
    if (!gpu_available_bytes(request->gpu, &free_bytes, err))
        return false;
    s->machine.vram_bytes =
        request->vram_bytes <= free_bytes ? request->vram_bytes : steadied(free_bytes);
    return true;
}

static bool foresee_selectors(struct plan_problem *s)
{
    struct planning_request *request = &s->request;
    if (request->selectors || !request->foresee_selectors || request->sparsity <= 0)
        return true;
    s->typical_selectors = calloc((size_t)request->model->shape.layers, sizeof(struct selector));
    for (int i = 0; s->typical_selectors && i < request->model->shape.layers; i++)
        s->typical_selectors[i] = typical_selector(&request->model->layers[i], request->sparsity);
    request->selectors = s->typical_selectors;
    return s->typical_selectors != NULL;
}

static void fill_workload(struct plan_problem *s)
{
    workload_fill(&s->workload, &s->request, s->activity, s->machine.vram_bytes > 0);
}

/* What both memories can hold between them. Attention moves whole, so VRAM may have a gap. */
static uint64_t room_bytes(const struct plan_problem *s)
{
    const struct workload *w = &s->workload;
    uint64_t lost = 0;
    for (int i = 0; i < w->layer_count; i++)
        lost = MAX(lost, w->vram_scratch_bytes + cost_attention_bytes(&w->layers[i]));
    return s->machine.ram_bytes + s->machine.vram_bytes - MIN(lost, s->machine.vram_bytes);
}

/* Where weights have to go to disk, neither a long context nor a prompt's large steps are worth
 * much of the memory. Even modest ones yield to the weights that every token reads. */
static bool shrink(struct plan_problem *s)
{
    struct planning_request *request = &s->request;
    const struct workload *w = &s->workload;
    uint64_t room = room_bytes(s);
    if (workload_bytes(w) <= room)
        return false;
    bool cramped = workload_core_bytes(w) > room;
    bool context = request->context_may_shrink && request->context / 2 >= LEAST_CONTEXT;
    bool batch = !s->machine.vram_bytes && request->batch > LEAST_BATCH;
    bool long_context =
        context && request->context > SHORT_CONTEXT && workload_kv_bytes(w) > room / RAM_PER_KV;
    bool large_batch =
        batch && cpu_scratch_bytes(request->model, request->batch, 1) > room / RAM_PER_BATCH;
    if (!long_context && (large_batch || (batch && cramped)))
        request->batch = MAX(request->batch / 2, LEAST_BATCH);
    else if (long_context || (context && cramped))
        request->context /= 2;
    else
        return false;
    return true;
}

static bool fits_on_card(const struct plan_problem *s)
{
    const struct workload *w = &s->workload;
    uint64_t bytes = w->head_bytes + w->vram_scratch_bytes;
    for (const struct layer_load *l = w->layers; l < w->layers + w->layer_count; l++)
        bytes += cost_layer_vram(l, (struct layer_split){true, l->steps, 0});
    return bytes <= s->machine.vram_bytes;
}

enum fit { FIT_NOWHERE, FIT_WITH_DISK, FIT_IN_MEMORY, FIT_ON_CARD };

static enum fit find_fit(struct plan_problem *s)
{
    fill_workload(s);
    if (fits_on_card(s))
        return FIT_ON_CARD;
    if (workload_bytes(&s->workload) <= room_bytes(s))
        return FIT_IN_MEMORY;
    return workload_core_bytes(&s->workload) <= room_bytes(s) ? FIT_WITH_DISK : FIT_NOWHERE;
}

/* It must cost little of the memory that it lies in, and push no weights into a slower tier. */
static void grow_context(struct plan_problem *s, enum fit fit)
{
    struct planning_request *request = &s->request;
    uint64_t memory = s->machine.vram_bytes ? s->machine.vram_bytes : s->machine.ram_bytes;
    int least = request->context;
    for (request->context = request->longest_context; request->context > least;
         request->context /= 2)
        if (find_fit(s) == fit && workload_kv_bytes(&s->workload) < memory / MEMORY_PER_LONG_KV)
            return;
    request->context = least;
}

static void grow_batch(struct plan_problem *s)
{
    struct planning_request *request = &s->request;
    const struct workload *w = &s->workload;
    int least = request->batch;
    fill_workload(s);
    uint64_t most_ram = w->ram_scratch_bytes + s->machine.ram_bytes / MEMORY_PER_STREAMING;
    for (request->batch = MIN(STREAMING_BATCH, request->context); request->batch > least;
         request->batch /= 2)
        if (find_fit(s) == FIT_IN_MEMORY && w->ram_scratch_bytes <= most_ram &&
            w->vram_scratch_bytes <= s->machine.vram_bytes / MEMORY_PER_STREAMING)
            return;
    request->batch = least;
}

bool plan_problem_open(struct plan_problem *s, const struct planning_request *request,
                       struct error *err)
{
    *s = (struct plan_problem){.request = *request};
    if (!request->batch)
        s->request.batch = MIN(session_usual_batch(request->model), request->context);
    if (!(request->machine ? find_other_machine(s, err) : find_this_machine(s, err)))
        return false;
    s->workload.layers = calloc((size_t)request->model->shape.layers, sizeof(struct layer_load));
    if (!s->workload.layers || !foresee_selectors(s) || !(s->activity = activity_find(&s->request)))
        return fail_memory(err);
    fill_workload(s);
    if (s->machine.vram_bytes && s->machine.vram_bytes <= s->workload.vram_scratch_bytes)
        s->machine.vram_bytes = 0;
    for (fill_workload(s); shrink(s); fill_workload(s))
        continue;
    enum fit fit = find_fit(s);
    if (fit >= FIT_IN_MEMORY && s->request.context == request->context)
        grow_context(s, fit);
    if (fit == FIT_IN_MEMORY && s->machine.vram_bytes && !request->batch)
        grow_batch(s);
    fill_workload(s);
    return true;
}

void plan_problem_close(struct plan_problem *s)
{
    free(s->workload.layers);
    free(s->activity);
    free(s->typical_selectors);
    *s = (struct plan_problem){0};
}

bool plan_problem_fits_in_ram(const struct plan_problem *s)
{
    return workload_bytes(&s->workload) <= s->machine.ram_bytes;
}

int plan_problem_longest_context(struct plan_problem *s, const struct plan *p)
{
    enum fit wanted = p->disk.neurons ? FIT_WITH_DISK : find_fit(s);
    int planned = s->request.context, enough = planned;
    for (int too_long = s->request.model->shape.max_positions + 1; enough + 1 < too_long;) {
        s->request.context = enough + (too_long - enough) / 2;
        *(find_fit(s) >= wanted ? &enough : &too_long) = s->request.context;
    }
    s->request.context = planned;
    fill_workload(s);
    return enough;
}

bool plan_problem_measure(struct plan_problem *s, struct error *err)
{
    double usual = s->machine.ram_bytes_per_s;
    bool ok = s->request.machine ||
              measurements_take(&s->request, !plan_problem_fits_in_ram(s), &s->machine, err);
    s->ram_is_measured = s->machine.ram_bytes_per_s != usual;
    return ok;
}

/* In whole megabytes, so that what the user is told to type is enough. */
static bool refuse(const struct plan_problem *s, uint64_t least, struct error *err)
{
    bool chosen = s->request.ram_bytes != BUDGET_AUTOMATIC;
    size_t megabytes = divide_up(least, 1000000);
    fail(err,
         "%s %llu MB of RAM, and this model needs at least %zu MB even with its neurons on disk",
         chosen ? "--ram allows" : "there are only",
         (unsigned long long)(s->machine.ram_bytes / 1000000), megabytes);
    if (chosen)
        return fail(err, "%s; use --ram %zuM or more", err->message, megabytes);
    return fail(err, "%s; free some memory, or choose a smaller model or --context", err->message);
}

static bool keep_whole(const struct plan_problem *s, const struct machine *m, struct plan *p,
                       struct error *err)
{
    const struct workload *w = &s->workload;
    struct plan whole;
    if (!plan_open(&whole, w))
        return fail_memory(err);
    whole.gpu_head = true;
    for (int i = 0; i < w->layer_count; i++)
        whole.layers[i] = (struct layer_split){true, w->layers[i].steps, 0};
    plan_evaluate(&whole, w, m);
    if (plan_fits(&whole, m) && whole.seconds < LEAST_SPLIT_GAIN * p->seconds)
        plan_copy(p, &whole, w);
    plan_close(&whole);
    return true;
}

bool plan_problem_solve(const struct plan_problem *s, enum plan_method method, struct plan *p,
                        struct error *err)
{
    if (!plan_open(p, &s->workload))
        return fail_memory(err);
    struct machine machine = s->machine;
    machine.ram_bytes = MIN(machine.ram_bytes, workload_bytes(&s->workload)); /* the rest is moot */
    if (plan_cache_solve(s->request.cache_folder, p, &s->workload, &machine, method, err))
        return method != PLAN_BEST || !fits_on_card(s) || keep_whole(s, &machine, p, err);
    uint64_t least = plan_least_ram(&s->workload, &machine, method);
    return least != UINT64_MAX && least > machine.ram_bytes && refuse(s, least, err);
}

bool plan_problem_placement(const struct plan_problem *s, const struct plan *p,
                            struct placement *out, struct error *err)
{
    *out = (struct placement){calloc((size_t)s->workload.layer_count, sizeof *out->layers),
                              p->gpu_head};
    for (int i = 0; out->layers && i < s->workload.layer_count; i++) {
        struct layer_split split = p->layers[i];
        const struct ffn *ffn = layer_divisible(&s->request.model->layers[i]);
        int step = ffn_cut_neurons(ffn), resident = s->workload.layers[i].steps - split.disk_steps;
        out->layers[i] =
            (struct layer_placement){split.gpu_attention, MIN(split.gpu_steps * step, ffn->neurons),
                                     MAX(ffn->neurons - resident * step, 0)};
    }
    return out->layers || fail_memory(err);
}
