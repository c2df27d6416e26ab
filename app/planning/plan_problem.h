/* One model on one computer, as numbers from which any of the placements can be solved. */
#pragma once

#include "app/planning/workload.h"

struct plan_problem {
    struct planning_request request; /* with the context and the selectors that are planned for */
    struct machine machine;          /* its rates are guesses until plan_problem_measure() */
    bool ram_is_measured;
    char machine_name[96];
    struct layer_activity *activity;
    struct workload workload;
    struct selector *typical_selectors;
};

/* Borrows what `request` points to. `s` needs plan_problem_close() even on failure. */
bool plan_problem_open(struct plan_problem *s, const struct planning_request *request,
                       struct error *err);
void plan_problem_close(struct plan_problem *s);

/* Whether RAM alone would hold everything. */
bool plan_problem_fits_in_ram(const struct plan_problem *s);
/* The longest context, up to the model's own, that leaves the weights in the tiers that `p` uses.
 */
int plan_problem_longest_context(struct plan_problem *s, const struct plan *p);
bool plan_problem_measure(struct plan_problem *s, struct error *err);

/* Opens `p`, which needs plan_close() even on failure. */
bool plan_problem_solve(const struct plan_problem *s, enum plan_method method, struct plan *p,
                        struct error *err);
/* `out->layers` is for the caller to free. */
bool plan_problem_placement(const struct plan_problem *s, const struct plan *p,
                            struct placement *out, struct error *err);
