/* A model's sizes and rules, as a pack's table of contents holds them. */
#pragma once

#include <jansson.h>

#include "engine/model/model.h"

/* A new reference; NULL if memory ran out. */
json_t *description_of(const struct model *m);

/* Each is false if a field is of the wrong kind. What it gives is not yet checked. */
bool description_read_shape(const json_t *description, struct shape *s);
bool description_read_layer(const json_t *description, int layer, struct layer *l);
