/* A prepared model's profile and fitted selectors, which serve any quality budget at once. */
#pragma once

#include "engine/model/selector.h"
#include "engine/prepare/profile.h"

struct preparation;
struct shortlist;

void preparation_close(struct preparation *p);

const struct profile *preparation_profile(const struct preparation *p);
/* False while there is only a profile. */
bool preparation_is_fitted(const struct preparation *p);

/* [layers] that spend at most `budget`, a mean KL divergence from dense. They are good until the
 * next call, which allocates nothing. NULL, which is dense, if the budget is 0 or nothing is
 * fitted. The vocabulary's part of the budget is left unspent. */
const struct selector *preparation_selectors(struct preparation *p, double budget);

/* The other part: the hot and cold vocabulary, good until the next call. NULL is the exact head. */
const struct shortlist *preparation_shortlist(struct preparation *p, double budget);

/* What a token is expected to read for its logits. All is 0 for the exact head. */
struct head_forecast {
    double read_bytes, exact_rows;
    size_t sketch_bytes; /* that stay resident */
};

struct head_forecast preparation_head_forecast(const struct preparation *p, double budget);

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

/* Fills `rates` [neurons], in stored order, with the share of tokens that choose each neuron. With
 * no selectors or a budget of 0, that is profile_routing_rates(). */
void preparation_chosen_rates(const struct preparation *p, double budget, int layer, float *rates);
