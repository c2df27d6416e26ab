/* What one layer's neurons really did on held-back text, to judge a predictor by.
 *
 * A pair is one token's use of one expert, and pairs are sorted by expert. A dense layer counts as
 * one expert that every token uses. */
#pragma once

#include "engine/model/shape.h"
#include "engine/prepare/algebra.h"
#include "engine/prepare/sweep.h"

struct evidence_pair {
    int route;        /* its place among the routes, before the sorting */
    int first_neuron; /* of its expert */
    /* 1 / the squared length of each. A pair whose weights are 0 is left out. */
    float output_weight, residual_weight;
};

struct evidence {
    int tokens, sequence_tokens;
    float firing_level;
    struct floats sizes;                  /* [an expert's neurons][pair] */
    struct floats inputs;                 /* [pair][width] */
    struct evidence_pair *pairs;          /* [pair] */
    int experts, starts[MAX_EXPERTS + 1]; /* the first pair of each, and the end */

    /* While the layer runs. */
    struct route *routes;  /* [token][experts used] */
    float *output_weights; /* [token] */
    float *scratch;
};

/* `e` needs evidence_close() whatever happens. */
bool evidence_open(struct evidence *e, const struct model *model, const struct sample *sample,
                   struct error *err);
void evidence_close(struct evidence *e);

/* `token` counts from the first that is held back. */
void evidence_see(struct evidence *e, const struct layer *l, const struct sighting *s, int token);
void evidence_route(struct evidence *e, const struct layer *l, int token,
                    const struct route *routes);
/* Ends a layer, given what its predictor would read and the layer's result: both [token][width]. */
void evidence_finish(struct evidence *e, const struct layer *l, struct floats inputs,
                     const float *residual);

/* Sets `scores`, which lie as the sizes do, to their neurons' `biases` (or 0) plus `shift`. */
void evidence_start_scores(const struct evidence *e, const float *biases, float shift,
                           struct floats scores);
/* Adds the products of their neurons' `rows` [neurons][rank] with `hidden` [pair][rank]. */
void evidence_add_scores(const struct evidence *e, const struct algebra *a, struct floats rows,
                         struct floats hidden, struct floats scores);
