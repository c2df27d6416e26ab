/* How often each step of a layer's neurons fires and is chosen: measured, or else typical. */
#pragma once

#include "app/planning/planning.h"

struct layer_activity {
    enum selector_kind selector; /* in use: dense at a budget of 0 */
    struct curve firing, chosen;
    double added_share; /* of the chosen neurons, those whose down row is read */
};

/* The neurons in a step: an expert's, or a group's. */
int activity_step_neurons(const struct shape *shape);

/* Whether choices come from typical_layer(), and not from a fit or a profile. */
bool activity_is_assumed(const struct planning_request *request);

/* [layers], for the caller to free. NULL if memory ran out. */
struct layer_activity *activity_find(const struct planning_request *request);
