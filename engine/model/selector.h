/* Selectors decide which of a layer's neurons a token computes; tallies say how well they did.
 *
 * A neuron's size is |its value| * down_norm. It fires if its size is above `firing_level`. */
#pragma once

#include "engine/model/model.h"

enum selector_kind {
    SELECTOR_DENSE,
    SELECTOR_PREDICTOR, /* chosen if its predicted score >= threshold */
    SELECTOR_GATE,      /* chosen if |activation(gate)| * gate_weight > threshold */
    SELECTOR_UP,        /* every value is computed; chosen if size > down_threshold */
    SELECTOR_ROUTER,    /* a layer with experts always uses this, whatever is asked */
};

enum { MAX_PREDICTOR_RANK = 8192 };

/* scores = score . f(project . input), each with its bias. */
struct predictor {
    struct linear project; /* [rank][width]; the rank is a multiple of 32 */
    struct linear score;   /* [neurons][rank] */
    bool rectified;        /* f is ReLU; otherwise it is the identity */
    bool reads_residual;   /* the input is taken before the FFN's norm, not after */
};

/* One layer's rule at one level of sparsity. {0} is dense. It borrows all that it points to. */
struct selector {
    enum selector_kind kind;
    float threshold;
    /* For `up` and a predictor: a computed neuron no larger than this is not added after all. A
     * gate's choice is final. */
    float down_threshold;
    float firing_level;       /* 0 for sparse activations, and for smooth ones until profiled */
    const float *gate_weight; /* [neurons] */
    struct predictor predictor;
};

/* Counts of (token, neuron) pairs in one layer. */
struct tally {
    uint64_t tokens;
    uint64_t offered;       /* all of them */
    uint64_t chosen;        /* by the selector */
    uint64_t added;         /* their down rows went into the result */
    uint64_t hits;          /* added, and fired */
    uint64_t dropped;       /* seen to fire while computing, yet not added */
    uint64_t unseen;        /* their values were not computed for the result */
    uint64_t audited;       /* unseen, but computed only to look */
    uint64_t audited_fired; /* audited, and fired */
    uint64_t gpu_chosen;    /* the part of `chosen` that a GPU computed */
    uint64_t bytes;         /* of FFN and predictor weights that decoding reads, audits included */
    uint64_t disk_bytes;
    double cpu_seconds, gpu_seconds; /* in the whole layer */
    /* Only where every neuron is computed and the choice applied afterwards: sums over tokens of
     * the cosine between the FFN's sparse and dense results. See `compare_outputs` in a step. */
    double cosine_sum;
    uint64_t cosine_tokens;
};

const char *selector_name(enum selector_kind kind);
/* Whether the selector provably leaves out no neuron that fires. */
bool selector_is_exact(const struct selector *s, const struct shape *shape);

void tally_add(struct tally *sum, const struct tally *part);
/* Shares from 0 to 1, or NAN where nothing was measured. */
double tally_computed(const struct tally *t);
double tally_firing(const struct tally *t);
double tally_recall(const struct tally *t);
double tally_precision(const struct tally *t);

/* What happened to one neuron for one token. */
enum { MARK_CHOSEN = 1, MARK_FIRED = 2, MARK_AUDITED = 4 };
