#include "engine/run/logits.h"

#include <math.h>

int32_t logits_best(const float *logits, int vocabulary)
{
    int32_t best = 0;
    float most = -INFINITY;
    for (int32_t token = 0; token < vocabulary; token++) {
        if (logits[token] > most) {
            most = logits[token];
            best = token;
        }
    }
    return best;
}

double logits_log_sum(const float *logits, int vocabulary)
{
    float most = logits[logits_best(logits, vocabulary)];
    double sum = 0;
    for (int i = 0; i < vocabulary; i++)
        sum += expf(logits[i] - most);
    return most + log(sum);
}

double logits_divergence(const float *reference, const float *other, int vocabulary)
{
    float most = reference[logits_best(reference, vocabulary)];
    double sum = 0, gap = 0;
    for (int i = 0; i < vocabulary; i++) {
        double weight = expf(reference[i] - most);
        sum += weight;
        if (weight > 0)
            gap += weight * ((double)reference[i] - other[i]);
    }
    double divergence = gap / sum - (most + log(sum)) + logits_log_sum(other, vocabulary);
    return divergence < 0 ? 0 : divergence;
}
