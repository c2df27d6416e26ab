/* What `hearth plan` finds out, and the two ways of printing it. */
#pragma once

#include "app/planning/plan_problem.h"

/* Another file of the same model. Its figures are NAN if it does not fit. */
struct quantisation {
    const char *tag;
    uint64_t bytes;
    double gpu_share, disk_share, tokens_per_s;
};

struct report {
    const char *title, *weights;
    double sparsity;      /* as it was asked for */
    const char *gpu_note; /* why this computer's GPU is not used, or NULL */
    bool from_shape;      /* only a config.json, or a file's header, was read */
    struct plan_problem problem;
    struct plan plan;
    struct placement placement;
    int longest_context;
    struct quantisation *quantisations; /* of a repository on the hub, smallest first */
    size_t quantisation_count;
    /* Predicted for each method, with the selectors and without; NAN where it does not fit. */
    double tokens_per_s[PLAN_METHOD_COUNT], dense_tokens_per_s[PLAN_METHOD_COUNT];
};

/* Of the weights, the share that a tier's account holds. */
double report_share(const struct plan *p, const struct account *tier);

void report_print(const struct report *r);
bool report_print_json(const struct report *r, struct error *err);
