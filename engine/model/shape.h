/* The limits on a model's shape, and its form in a pack. */
#pragma once

#include <jansson.h>

#include "engine/model/model.h"

enum {
    MAX_LAYERS = 256,
    MAX_WIDTH = 1 << 15,
    MAX_NEURONS = 1 << 20,
    MAX_EXPERTS = 512,
    MAX_VOCABULARY = 1 << 20,
    MAX_POSITIONS = 1 << 24,
};

/* Whether the engine can run this shape. `path` is for messages. */
bool shape_check(const struct shape *s, const char *path, struct error *err);

/* A new reference; NULL if memory ran out. */
json_t *shape_to_json(const struct shape *s);
/* False if a field is missing. The result is not yet checked. */
bool shape_from_json(struct shape *s, const json_t *object);

/* Whether `order` [neurons] names every neuron once, and keeps each expert's together. */
bool shape_allows_order(const struct shape *s, const int32_t *order);
