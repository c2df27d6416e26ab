/* How often each step of a layer's neurons fires and is chosen: measured, or else typical. */
#pragma once

#include "app/planning/planning.h"

struct layer_activity {
    enum selector_kind selector; /* in use: dense at a budget of 0 */
    struct curve firing, chosen;
    double added_share; /* of the chosen neurons, those whose down row is read */
    double read_share;  /* of a routed expert's bytes, when it is in memory */
};

/* Steps are cut where ffn_cut_neurons() allows. A layer with no FFN has one, which is empty. */
int activity_steps(const struct layer *l);

/* Whether dense FFNs are planned to leave neurons out. */
bool activity_skips_neurons(const struct planning_request *request);
/* Whether choices come from typical_layer(), and not from a fit or a profile. */
bool activity_is_assumed(const struct planning_request *request);

/* [layers], for the caller to free. NULL if memory ran out. */
struct layer_activity *activity_find(const struct planning_request *request);
