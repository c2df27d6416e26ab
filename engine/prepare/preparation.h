/* A prepared model's profile and fitted selectors, which serve any quality budget at once. */
#pragma once

#include "engine/model/selector.h"
#include "engine/prepare/profile.h"

struct preparation;

void preparation_close(struct preparation *p);

const struct profile *preparation_profile(const struct preparation *p);
/* False while there is only a profile. */
bool preparation_is_fitted(const struct preparation *p);

/* [layers] that spend at most `budget`, a mean KL divergence from dense. They are good until the
 * next call, which allocates nothing. NULL, which is dense, if the budget is 0 or nothing is
 * fitted. */
const struct selector *preparation_selectors(struct preparation *p, double budget);

/* Fills `selectors` [layers] with ones that leave nothing out, but know what fires. With
 * `watching`, a smooth layer's gate selector shows what it would have chosen. The profile is
 * enough. */
void preparation_exact_selectors(const struct preparation *p, bool watching,
                                 struct selector *selectors);

/* What fitting measured on held-back text. Between the budgets that it ran, and beyond them, the
 * figures are interpolated or are the nearest ones. All is NAN while nothing is fitted. */
struct layer_forecast {
    double computed, added; /* shares of the neurons; see `chosen` and `added` in a tally */
    double recall, precision;
    double bytes; /* of FFN and predictor weights, for one token */
};

struct layer_forecast preparation_layer_forecast(const struct preparation *p, double budget,
                                                 int layer);

struct forecast {
    double kl, kl_p99;
    double ffn_share; /* bytes read, as a share of what dense FFNs read */
    int tokens;       /* that were scored */
};

struct forecast preparation_forecast(const struct preparation *p, double budget);

/* Fills `rates` [neurons], in stored order, with the share of tokens that choose each neuron. That
 * is 1 with no selectors, or a budget of 0. */
void preparation_chosen_rates(const struct preparation *p, double budget, int layer, float *rates);
