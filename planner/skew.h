/* Made-up rates of a stated skew, which stand in for a profile that does not exist yet. */
#pragma once

/* The share of all activity that a layer's hot neurons give. */
#define SKEW_HOT_ACTIVITY 0.8

struct skew {
    double mean;      /* the share of the neurons that are active on a token */
    double hot_share; /* the hottest this many of them give SKEW_HOT_ACTIVITY */
};

/* Fills `rates` [count], hottest first, from a log-logistic curve. Where the mean is too high for
 * so few hot neurons, it is the mean that is kept. */
void skew_rates(struct skew skew, double *rates, int count);
