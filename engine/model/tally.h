/* Devices mark what happened to each unit of a layer, a neuron or an expert. Tallies count the
 * marks, and so say how well a selector did. */
#pragma once

#include "engine/model/selector.h"

enum {
    MARK_CHOSEN = 1,   /* by the selector, or by the router */
    MARK_FIRED = 2,    /* a routed expert always does */
    MARK_AUDITED = 4,  /* its value was not wanted, and was computed only to look */
    MARK_COMPUTED = 8, /* its value was wanted */
    MARK_ADDED = 16,   /* its down row went into the result */
    MARK_WATCHED = 32, /* a selector that is watching would have added it */
    MARK_IN_VRAM = 64, /* where an expert lived at the time, routed or not; neither is RAM */
    MARK_ON_DISK = 128,
    MARK_USED = MARK_CHOSEN | MARK_COMPUTED | MARK_ADDED,
};

/* Counts of (token, unit) pairs in one layer. Where experts skip neurons, most count the neurons of
 * the routed experts instead. */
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
    uint64_t watched;       /* a selector that is watching would have added them */
    uint64_t watched_hits;  /* the same, and fired */
    uint64_t chosen_units;  /* as `chosen`, but of a mixture always experts */
    uint64_t gpu_chosen;    /* the part of those that a GPU computed */
    uint64_t disk_chosen;   /* and the part that had its home on disk */
    uint64_t bytes;         /* of FFN and predictor weights that decoding reads, audits included */

    /* Devices add to these themselves. */
    uint64_t disk_bytes;
    uint64_t moves;                  /* of experts, into a faster tier */
    double cpu_seconds, gpu_seconds; /* in the whole layer */
    /* Only where every neuron is computed and the choice applied afterwards: sums over tokens of
     * the cosine between the FFN's sparse and dense results. See `compare_outputs` in a step. */
    double cosine_sum;
    uint64_t cosine_tokens;
};

/* The tally of one token's `marks` [layer_marks()], but for where a dense layer's lie. `s` is from
 * selector_for_layer(). A batch audits every neuron, which decoding would not read, so it leaves
 * `audits_read` false. */
struct tally tally_marks(const uint8_t *marks, const struct layer *l, const struct selector *s,
                         bool audits_read);
/* How many of `count` marks have all of `bits`. */
uint64_t marks_count(const uint8_t *marks, int count, unsigned bits);

void tally_add(struct tally *sum, const struct tally *part);
/* Shares from 0 to 1, or NAN where nothing was measured. */
double tally_computed(const struct tally *t);
double tally_firing(const struct tally *t);
double tally_recall(const struct tally *t);
double tally_precision(const struct tally *t);
/* What a selector that is watching would have computed, and its recall. */
double tally_watched(const struct tally *t);
double tally_watched_recall(const struct tally *t);
