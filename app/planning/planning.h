/* Deciding where a model's weights live: from settings, a model and a computer to a placement. */
#pragma once

#include "engine/base/pool.h"
#include "engine/device/device.h"
#include "planner/planner.h"

struct gpu;
struct preparation;

#define BUDGET_AUTOMATIC UINT64_MAX

struct planning_request {
    const struct model *model;
    const struct preparation *preparation; /* NULL: typical firing curves are assumed */
    const struct selector *selectors;      /* [layers], as a GPU's job gets them; or NULL */
    double sparsity;                       /* the KL budget in use; 0 is dense. Only records skip */
    bool foresee_selectors; /* if there are none yet, plan as if typical ones were fitted */
    /* If not 0, the weights are taken to be this many times their size: another quantisation's. */
    double weight_scale;

    int context, batch;      /* a batch of 0 is left to the plan */
    bool context_may_shrink; /* the user did not choose it, and RAM may be short */
    int longest_context;     /* if it is more, the context grows toward it while that is cheap */
    enum kv_type kv;
    enum plan_method method;
    uint64_t vram_bytes, ram_bytes; /* budgets; BUDGET_AUTOMATIC takes what is free */

    /* A preset's name or a file, to preview another computer. NULL plans for this one. */
    const char *machine;
    struct gpu *gpu;          /* this computer's, holding no model yet; NULL if there is none */
    bool supposes_gpu;        /* with none, plan for a common card that has `vram_bytes` */
    struct pool *pool;        /* for measuring */
    const char *cache_folder; /* for measurements and plans; NULL keeps none */
};

struct planning {
    struct placement placement;
    int context, batch;             /* the request's, or what the plan made of them */
    uint64_t vram_bytes, ram_bytes; /* what the placement takes; 0 VRAM leaves the GPU unused */
    uint64_t disk_bytes;            /* the weights that are not resident */
    uint64_t vram_budget, ram_budget;
    uint64_t disk_cache_bytes;     /* for the session: 0 unless records are on disk */
    double predicted_tokens_per_s; /* NAN where there was nothing to decide or measure */
    char machine_name[96];
};

/* With no GPU and room in RAM this measures and solves nothing. A RAM budget that is too small is
 * refused with the least that would do. `out` needs planning_close() only on success. */
bool planning_run(const struct planning_request *request, struct planning *out, struct error *err);
/* Accepts {0}. */
void planning_close(struct planning *p);
