/* What each threshold of a predictor computes and what it loses, on held-back text. */
#pragma once

#include "engine/prepare/evidence.h"

enum { TRADEOFF_POINTS = 256 };

struct tradeoff_point {
    float chosen;        /* the share of the neurons */
    float missed;        /* the share of the firings */
    float output_loss;   /* the squared sizes of what is left out, relative to the FFN's output */
    float residual_loss; /* the same, relative to the residual */
};

/* Thresholds rise with the points. Point 0 chooses everything. */
struct tradeoff {
    float lowest, step;
    struct tradeoff_point points[TRADEOFF_POINTS];
};

/* `scores` lie as the evidence's sizes do. Each neuron's are multiplied by its `scales`, unless
 * that is NULL. */
void tradeoff_measure(struct tradeoff *t, const struct evidence *e, struct floats scores,
                      const float *scales);
float tradeoff_threshold(const struct tradeoff *t, int point);

/* The last point that keeps the recall and the output cosine that go with a KL budget. */
int tradeoff_limit(const struct tradeoff *t, double budget);
/* Of the points up to `last`, the one with the least residual_loss + price * chosen. */
int tradeoff_cheapest(const struct tradeoff *t, double price, int last);
/* The last point whose residual_loss is at most `loss`. */
int tradeoff_within(const struct tradeoff *t, double loss);
