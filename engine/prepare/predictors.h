/* Fitting and sizing a predictor for each layer, and the file that holds them. */
#pragma once

#include "engine/prepare/steps.h"
#include "engine/prepare/tradeoff.h"

#define PREDICTORS_KIND "predictors 1"

/* Whether any layer of the model might get one, under a recipe's `selector`. */
bool predictors_wanted(const struct model *model, enum selector_kind selector);

/* Writes the file, atomically. A layer gets a predictor if the recipe forces that, if the model
 * brought its own, or if it then reads fewer bytes. `checkpoints` is as in a sweep. */
bool predictors_fit(const struct recipe *r, const struct model *model,
                    const struct profile *profile, const char *checkpoints, const char *path,
                    struct error *err);

/* Borrows a layer's predictor from the open file. `*tradeoff` is NULL if the layer has none. */
bool predictors_read(const struct archive *a, const struct model *model, int layer,
                     struct predictor *predictor, const struct tradeoff **tradeoff,
                     struct error *err);
