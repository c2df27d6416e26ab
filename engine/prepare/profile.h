/* A profile: how often each neuron fires, and how large the values in each layer are. */
#pragma once

#include "engine/pack/archive.h"
#include "engine/pack/pack.h"

struct layer_summary {
    float firing_level;  /* see struct selector */
    float firing_share;  /* of the neurons, on an average token */
    float hot_share;     /* the skew: this share of the neurons gives 80% of the firings */
    float gate_share;    /* gated layers: of the neurons, those whose gate is not zero */
    float residual_size; /* the usual length of the residual after the layer */
};

/* Arrays of [neurons] go by the source's numbers: index them with a layer's `source_index`. */
struct layer_profile {
    struct layer_summary summary;
    const uint32_t *firings; /* [neurons]: on how many of the profile's tokens */
    const float *mean_sizes; /* [neurons]: over all of its tokens */
    const float *up_sizes;   /* [neurons]: in gated layers, the root mean square of up */
    const uint32_t *routed;  /* [experts]: the tokens sent to each, by the source's numbers */
    struct pack_layer pack;  /* the hottest-first order, and the importance of columns */
};

struct profile {
    int layer_count, neurons, experts;
    int tokens;
    const char *corpus_name, *corpus_identity;
    struct layer_profile *layers;
    const float *head_importance; /* [width] */
    struct matrix head_inputs;    /* [tokens][width]: what the head read */
    struct archive archive;       /* which all of this points into */
};

/* Maps a profile of a model of this shape. NULL on failure, with `err` set. */
struct profile *profile_open(const char *path, const struct shape *shape, struct error *err);
void profile_close(struct profile *p);

/* Fills `rates` [neurons] with the share of tokens on which each neuron fires, in the order that
 * `model` stores them. */
void profile_firing_rates(const struct profile *p, const struct model *model, int layer,
                          float *rates);
/* Likewise the share of tokens that are routed to each neuron's expert; 1 without experts. */
void profile_routing_rates(const struct profile *p, const struct model *model, int layer,
                           float *rates);

/* The hot/cold curve: `shares[i]` becomes the share of the layer's firings that its hottest
 * (i + 1) / points of neurons give. */
void profile_curve(const struct profile *p, int layer, double *shares, int points);
