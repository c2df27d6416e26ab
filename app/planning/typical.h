/* What is assumed of a model that has not been profiled or fitted. */
#pragma once

#include "engine/model/selector.h"
#include "planner/skew.h"

struct typical {
    const char *kind; /* of layer, for people */
    enum selector_kind selector;
    struct skew firing, chosen;
};

/* `sparsity` is the KL budget, and is not 0 unless the model has experts. */
struct typical typical_layer(const struct shape *shape, double sparsity);

/* Has the sizes of a real selector, but weights that must not be read. */
struct selector typical_selector(const struct model *model, double sparsity);
