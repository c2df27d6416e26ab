/* Selectors decide which of a layer's neurons a token computes.
 *
 * A neuron's size is |its value| * its down_norm. It fires if its size is above `firing_level`. */
#pragma once

#include "engine/model/model.h"

enum selector_kind {
    SELECTOR_DENSE,
    SELECTOR_PREDICTOR, /* chosen if its predicted score >= threshold */
    SELECTOR_GATE,      /* chosen if |activation(gate)| * gate_weight > threshold */
    SELECTOR_UP,        /* every value is computed; chosen if size > down_threshold */
    SELECTOR_ROUTER,    /* experts that are read whole always use this, whatever is asked */
};

enum { MAX_PREDICTOR_RANK = 8192 };

/* scores = score . f(project . input), each with its bias. Experts share the projection, and only
 * the routed ones are scored. It serves the CPU's: a GPU computes its own experts as `up` does. */
struct predictor {
    struct linear project; /* [rank][width]; the rank is a multiple of 32 */
    struct linear score;   /* [neurons][rank] */
    bool rectified;        /* f is ReLU; otherwise it is the identity */
    bool reads_residual;   /* the input is taken before the FFN's norm, not after */
};

/* One layer's rule at one level of sparsity. {0} is dense. It borrows all that it points to.
 *
 * A rule holds in either form of FFN, but only records save reading what it leaves out. */
struct selector {
    enum selector_kind kind;
    bool watching; /* it only shows what it would have chosen: every neuron is added */
    float threshold;
    /* For `up` and a predictor: a computed neuron no larger than this is not added after all. A
     * gate's choice is final. */
    float down_threshold;
    float firing_level;       /* 0 for sparse activations, and for smooth ones until profiled */
    const float *gate_weight; /* [neurons] */
    const float *down_norm;   /* [neurons]; NULL takes the records' own, or with matrices 1 */
    struct predictor predictor;
};

const char *selector_name(enum selector_kind kind);
/* The rule as a layer applies it; `asked` may be NULL for dense. Its down threshold is negative if
 * it skips nothing. */
struct selector selector_for_layer(const struct selector *asked, const struct layer *l);
/* Whether such a rule leaves anything out. */
static inline bool selector_skips(const struct selector *s)
{
    return s->down_threshold >= 0 && !s->watching;
}

/* Whether the selector provably leaves out no neuron that fires. */
bool selector_is_exact(const struct selector *s, const struct layer *l);
