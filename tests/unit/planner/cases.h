/* Seeded workloads and machines, with every number of the cost model in play. */
#pragma once

#include "planner/planner.h"

enum { CASE_MAX_LAYERS = 96 };

struct planning_case {
    struct layer_load layers[CASE_MAX_LAYERS];
    struct workload workload;
    struct machine machine;
};

/* The budgets range from nothing to everything, and RAM is short in about half of the cases. */
void case_random(struct planning_case *c, uint64_t seed, int layers, int most_steps);
/* OPT-175B at 4 bits. Layers differ in their firing rates if `varied`. */
void case_opt_175b(struct planning_case *c, bool varied);
