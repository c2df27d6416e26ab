/* Reading logits as a distribution over the vocabulary. */
#pragma once

#include <stdint.h>

/* The log of the sum of exp(logits): a token's log-probability is its logit less this. */
double logits_log_sum(const float *logits, int vocabulary);
/* The KL divergence, in nats, from the distribution of `reference` to that of `other`. */
double logits_divergence(const float *reference, const float *other, int vocabulary);
int32_t logits_best(const float *logits, int vocabulary);
