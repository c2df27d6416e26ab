/* A profile: how often each unit of a layer fires, and how large the layer's values are. A unit is
 * a neuron, or in a mixture an expert: see layer_units(). */
#pragma once

#include "engine/pack/archive.h"
#include "engine/pack/pack.h"

enum { PROFILE_TOKENS = 4096 }; /* at most */
#define HOT_FIRINGS 0.8         /* the share of a layer's firings that its hot units give */

struct layer_summary {
    float firing_level;  /* see struct selector */
    float firing_share;  /* of the units, or in ReLU experts of the routed neurons */
    float hot_share;     /* the skew: this share of the units gives 80% of the firings */
    float gate_share;    /* gated layers: of the neurons, those whose gate is not zero */
    float residual_size; /* the usual length of the residual after the layer */
};

/* Arrays go by the source's numbers: see ffn_source_neuron(). Those of [neurons] are NULL in a
 * layer with experts. */
struct layer_profile {
    struct layer_summary summary;
    int units;
    const uint16_t *firings;        /* [units]: on how many of the profile's tokens */
    const uint16_t *neuron_firings; /* the same for each neuron of ReLU experts; or NULL */
    const float *mean_sizes;        /* [neurons]: over all of its tokens */
    const float *down_norms;        /* [neurons]: the length of what each adds, for a value of 1 */
    const float *gate_weights;    /* [neurons]: in gated layers, that times the usual size of up */
    struct pack_layer importance; /* with no order; only down's if the source is already rounded */
};

struct profile {
    int layer_count, tokens;
    const char *corpus_name, *corpus_identity;
    bool keeps_order; /* records are sorted by statistics that came with the model, not by ours */
    struct layer_profile *layers;
    const float *head_importance; /* [width] */
    struct archive archive;       /* which all of this points into */
};

/* Maps a profile of a model with these `layers` [shape->layers]. NULL on failure. */
struct profile *profile_open(const char *path, const struct shape *shape,
                             const struct layer *layers, struct error *err);
void profile_close(struct profile *p);

/* Fills `order` [units] with the layer's units, hottest first. */
void profile_order(const struct layer_profile *l, int32_t *order);
/* Fills `rates` [units] with the share of tokens on which each unit fires. `order` [units] names
 * the unit in each place; NULL is the source's order. */
void profile_firing_rates(const struct profile *p, int layer, const int32_t *order, float *rates);

/* The share of the layer's firings that its hottest `units` give. */
double profile_share_of_hottest(const struct layer_profile *l, int units);
