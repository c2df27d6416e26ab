/* What is assumed of a model that has not been profiled or fitted. */
#pragma once

#include "engine/model/selector.h"
#include "planner/skew.h"

#define TYPICAL_EXPERT_FIRING 0.1 /* of the routed neurons of ReLU experts */

struct typical {
    const char *kind; /* of layer, for people */
    enum selector_kind selector;
    struct skew firing, chosen;
};

/* The layer that stands for a model: its first with experts, or else with an FFN. */
const struct layer *typical_of(const struct model *model);

/* `sparsity` is the KL budget. At 0, what is chosen is as at `safe`. */
struct typical typical_layer(const struct layer *l, double sparsity);

/* Has the sizes of a real selector, but weights that must not be read. */
struct selector typical_selector(const struct layer *l, double sparsity);
