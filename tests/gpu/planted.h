/* A random model of OPT's kind whose firing can be predicted, because its up matrix is the product
 * of its predictor's two. Its neurons fire as the planner assumes that OPT's do. */
#pragma once

#include "engine/model/selector.h"

struct planted {
    struct model *model;
    struct selector *selectors; /* [layers] */
    struct matrix project, score;
    float *bias;
};

/* Of OPT-6.7B's shape with 4-bit weights, or else a toy. Close it even on failure. */
bool planted_open(struct planted *p, bool small, struct error *err);
void planted_close(struct planted *p);
