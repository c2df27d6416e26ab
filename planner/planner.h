/* The planner: plain numbers in, a placement with its byte account and predicted time out.
 *
 * A layer's neurons are placed in steps of equal size, hottest first, as [ GPU | RAM | disk ].
 * A step of a mixture is an expert. A layer with no FFN has one step, of no bytes. "Attention" is
 * all that stays on a layer's home device: any mixer, the router and a shared expert. The layers
 * whose attention is on the GPU are the last ones, so the residual crosses once. */
#pragma once

#include "planner/curve.h"
#include "planner/machine.h"

enum plan_method {
    PLAN_BEST,    /* least predicted time per token */
    PLAN_IMPACT,  /* most firings on the GPU, each layer having none there or enough to pay */
    PLAN_LAYERS,  /* whole layers */
    PLAN_TENSORS, /* attention on the GPU, whole FFNs on either side */
    PLAN_METHOD_COUNT,
};

extern const char *const plan_method_names[PLAN_METHOD_COUNT];

struct layer_load {
    /* These three go where attention goes. */
    uint64_t attention_bytes, predictor_bytes, kv_bytes;
    double attention_read_bytes; /* of the three, for one token */
    bool tied; /* it has the same home as the layer before: a cache is shared across the two */

    int steps;
    int routed;            /* in a mixture, the steps that each token uses; otherwise 0 */
    uint64_t step_bytes;   /* what a step of neurons takes in RAM or VRAM */
    uint64_t pinned_bytes; /* the part of that which stays in RAM when the step is on disk */
    uint64_t short_bytes;  /* how much less the last step takes, though not in VRAM */
    double always_bytes;   /* what every token reads of a step */
    double chosen_bytes;   /* what it reads besides, were all of the step's neurons chosen */
    double disk_bytes, disk_reads; /* what fetching all of a step's neurons from disk takes */
    struct curve chosen, firing;
    struct curve fetched; /* the neurons that a token needs from disk, if that is where they are */
};

struct workload {
    int layer_count;
    struct layer_load *layers;
    uint64_t head_bytes;
    uint64_t ram_scratch_bytes;   /* always taken */
    uint64_t ram_predictor_bytes; /* likewise: those of experts, which only the CPU uses */
    uint64_t vram_scratch_bytes;  /* taken if anything is on the GPU */
    uint64_t disk_scratch_bytes;  /* RAM that is taken if anything is on disk */
};

struct layer_split {
    bool gpu_attention; /* without it gpu_steps is 0 */
    int gpu_steps, disk_steps;
};

/* Where the bytes of one tier go. */
struct account {
    uint64_t attention, kv, predictors, neurons, head, scratch;
};

uint64_t account_total(const struct account *a);

struct plan {
    struct layer_split *layers;
    bool gpu_head; /* only if the last layer's attention is there too */
    struct account vram, ram, disk;
    double seconds;         /* predicted, for one token */
    double disk_read_bytes; /* likewise */
    double gpu_firings;     /* the share of all firings that are on the GPU */
};

/* Everything in RAM, whether it fits or not. False if memory ran out. */
bool plan_open(struct plan *p, const struct workload *w);
void plan_clear(struct plan *p, const struct workload *w);
void plan_copy(struct plan *to, const struct plan *from, const struct workload *w);
void plan_close(struct plan *p);

/* Fills in the accounts and predictions of any placement. */
void plan_evaluate(struct plan *p, const struct workload *w, const struct machine *m);
bool plan_fits(const struct plan *p, const struct machine *m);

/* The smallest RAM budget for which `method` has a plan, given the machine's VRAM. */
uint64_t plan_least_ram(const struct workload *w, const struct machine *m, enum plan_method method);

/* Replaces the open plan `p` by one within the machine's budgets. The same numbers always give
 * the same plan. Fails if RAM is below plan_least_ram(). */
bool plan_solve(struct plan *p, const struct workload *w, const struct machine *m,
                enum plan_method method, struct error *err);
