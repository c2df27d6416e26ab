/* One model on one computer, as numbers from which any of the placements can be solved. */
#pragma once

#include "app/planning/workload.h"

struct study {
    struct planning_request request; /* with the context and the selectors that are planned for */
    struct machine machine;          /* its rates are guesses until study_measure() */
    bool ram_is_measured;
    char machine_name[96];
    struct layer_activity *activity;
    struct workload workload;
    struct selector *typical_selectors;
};

/* Borrows what `request` points to. `s` needs study_close() even on failure. */
bool study_open(struct study *s, const struct planning_request *request, struct error *err);
void study_close(struct study *s);

/* Whether RAM alone would hold everything. */
bool study_fits_in_ram(const struct study *s);
bool study_measure(struct study *s, struct error *err);

/* Opens `p`, which needs plan_close() even on failure. */
bool study_solve(const struct study *s, enum plan_method method, struct plan *p, struct error *err);
/* `out->layers` is for the caller to free. */
bool study_placement(const struct study *s, const struct plan *p, struct placement *out,
                     struct error *err);
