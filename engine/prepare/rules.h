/* Rules turn one level of sparsity into every layer's thresholds.
 *
 * The level is a price. Leaving a neuron out adds its squared size, relative to the residual, to
 * the error; reading one of its rows costs the level squared; each layer takes whichever is less.
 * So a layer whose output is small beside the residual gives up more of its neurons. */
#pragma once

#include "engine/prepare/predictors.h"

struct layer_rule {
    struct selector selector;        /* but for its thresholds */
    const struct tradeoff *tradeoff; /* of its predictor, or NULL */
    float residual_size;
};

struct rules {
    const struct model *model;
    struct layer_rule *layers;
    bool exact;          /* no layer can miss, and the level makes no difference */
    bool guarded;        /* some layer also keeps a recall and a cosine that depend on the budget */
    float *gate_weights; /* [layers][extremes.units] */
    struct archive predictors;
};

/* `predictors_path` is read only if predictors_wanted(). The rules borrow `model` and `profile`,
 * and need rules_close() whatever happens. */
bool rules_open(struct rules *r, const struct model *model, const struct profile *profile,
                enum selector_kind forced, const char *predictors_path, struct error *err);
/* Accepts {0}. */
void rules_close(struct rules *r);

/* A layer's selector at a level. `budget` sets the guard. */
struct selector rules_selector(const struct rules *r, int layer, double level, double budget);
