/* What the engine can run: the limits on a model and its layers, and the parts that they need. */
#pragma once

#include "engine/model/parts.h"

enum {
    MAX_LAYERS = 256,
    MAX_WIDTH = 1 << 15,
    MAX_NEURONS = 1 << 20,
    MAX_EXPERTS = 512,
    MAX_VOCABULARY = 1 << 20,
    MAX_POSITIONS = 1 << 24,
};

/* Each says whether the engine can run such sizes and rules. `path` is for messages. */
bool shape_check(const struct shape *s, const char *path, struct error *err);
bool layer_check(const struct layer *l, const char *path, struct error *err);
/* Whether a layer that has passed that suits the model, and any layer whose cache it reads. */
bool layer_fits_among(const struct shape *s, const struct layer *layers, int layer);

/* Whether a layer that can have the part cannot do without it. */
bool part_is_required(const struct layer *l, enum part part);
bool part_may_have_bias(const struct shape *s, enum part part);

/* Whether `order` [neurons] names every neuron once. */
bool order_is_sound(const int32_t *order, int neurons);
