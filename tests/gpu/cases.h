/* Small random models that between them use every weight type, selector and feature of a family.
 * The emulator's tests and `make gpu-check` both run them. */
#pragma once

#include "cuda/gpu.h"
#include "tests/support/synthetic.h"

struct gpu_case {
    char name[48];
    struct synthetic spec;
    enum kv_type kv;
    enum selector_kind selector;
    bool residual_predictor; /* as PowerInfer's: it reads the residual, and is rectified */
    bool watching;
    bool guest_selectors; /* the device is opened without them */
    int depth, batch;     /* positions before the first step, and that step's tokens */
};

/* False past the last. */
bool gpu_case_get(int index, struct gpu_case *out);

/* Likewise, layers of real size: only these fill a real card, and would show a race on it. */
bool gpu_case_get_large(int index, struct gpu_case *out);

/* A case, built. Its job places nothing until subject_place(). */
struct subject {
    struct gpu_case description;
    struct model *model, *predictors;
    struct selector *selectors;
    float *gate_weight;
    struct placement placement;
    struct gpu_job job;
};

/* NULL on failure. */
struct subject *subject_open(const struct gpu_case *c, struct pool *pool, struct error *err);
void subject_close(struct subject *s);

/* Gives the GPU the attention of the layers from `first_layer` on, and about `share` of their
 * neurons. The job's budget becomes exactly what that takes. */
void subject_place(struct subject *s, int first_layer, double share, bool head);
