#include <criterion/criterion.h>
#include <math.h>

#include "app/planning/planning.h"
#include "app/planning/typical.h"
#include "cuda/gpu.h"
#include "tests/support/synthetic.h"

static struct error err;

static struct planning_request request_for(const struct model *model)
{
    return (struct planning_request){.model = model,
                                     .context = 100,
                                     .batch = 32,
                                     .kv = KV_Q8,
                                     .vram_bytes = BUDGET_AUTOMATIC,
                                     .ram_bytes = BUDGET_AUTOMATIC};
}

static void check_every_budget(struct synthetic spec)
{
    spec.mixed_types = true;
    struct model *model = synthetic_open(&spec, &err);
    struct selector selectors[8];
    int last = model->shape.layers - 1;
    for (int l = 0; l <= last; l++)
        selectors[l] = typical_selector(&model->layers[l], 0.02);
    struct planning_request request = request_for(model);
    request.machine = "pc-low";
    request.selectors = selectors;
    request.sparsity = 0.02;
    struct gpu_job job = {model, selectors, request.context, request.batch, .kv = request.kv};
    int used = 0;
    for (uint64_t trial = 0; trial < 16; trial++) {
        request.vram_bytes = gpu_scratch_bytes(&job) - 1 + trial * model->file.size / 13;
        request.method = (enum plan_method)(trial % PLAN_METHOD_COUNT);
        struct planning p;
        cr_assert(planning_run(&request, &p, &err), "%s", err.message);
        job.placement = &p.placement;
        cr_assert_leq(p.vram_bytes, request.vram_bytes);
        if (p.placement.layers[last].gpu_attention)
            cr_assert_eq(p.vram_bytes, gpu_job_bytes(&job), "trial %lu", trial);
        used += p.vram_bytes > 0;
        planning_close(&p);
    }
    cr_assert_geq(used, 6);
    synthetic_close(model);
}

Test(planning, counts_to_the_byte_what_a_gpu_allocates)
{
    check_every_budget(synthetic_swiglu());
    check_every_budget(synthetic_relu());
    check_every_budget(synthetic_experts());
    check_every_budget(synthetic_hybrid());
    struct synthetic uneven = synthetic_swiglu();
    uneven.slice_neurons = 64;
    uneven.one_block = true;
    uneven.shape.layers = 5;
    check_every_budget(uneven);
}

/* Measuring would need the pool, and there is none. */
Test(planning, with_room_and_no_gpu_nothing_is_measured)
{
    struct synthetic spec = synthetic_swiglu();
    struct model *model = synthetic_open(&spec, &err);
    struct planning_request request = request_for(model);
    struct planning p;
    cr_assert(planning_run(&request, &p, &err), "%s", err.message);
    cr_assert(isnan(p.predicted_tokens_per_s) && !p.vram_bytes && !p.disk_cache_bytes);
    cr_assert(p.ram_bytes > model->file.size && p.ram_bytes <= p.ram_budget);
    planning_close(&p);
    synthetic_close(model);
}

Test(planning, only_a_context_that_was_not_chosen_shrinks)
{
    struct synthetic spec = synthetic_swiglu();
    struct model *model = synthetic_open(&spec, &err);
    struct planning_request request = request_for(model);
    request.machine = "pc-low";
    request.vram_bytes = 0;
    request.ram_bytes = 80e6;
    request.context = 1 << 18; /* 170 MB */
    struct planning p;
    cr_assert_not(planning_run(&request, &p, &err));
    request.context_may_shrink = true;
    cr_assert(planning_run(&request, &p, &err), "%s", err.message);
    cr_assert(p.context == 1 << 16 && p.batch == 32 && !p.disk_bytes, "%d", p.context);
    planning_close(&p);
    synthetic_close(model);
}
