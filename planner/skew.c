#include "planner/skew.h"

#include <math.h>
#include <stdbool.h>

enum { HALVINGS = 24, SAMPLES = 128 };

/* The odds of a neuron's being active fall as a power of the odds of its rank. */
struct slope {
    double steepness, level;
};

static double rate_at(struct slope s, int index, int count)
{
    double rank_odds = (index + 0.5) / (count - index - 0.5);
    return 1 / (1 + exp(s.steepness * log(rank_odds) - s.level));
}

/* The activity of the hottest `share` of `count` neurons, as a share of `count`. */
static double activity(struct slope s, double share, int count)
{
    double sum = 0, end = share * count;
    for (int i = 0; i < end; i++)
        sum += rate_at(s, i, count) * fmin(1, end - i);
    return sum / count;
}

static struct slope with_mean(double steepness, double mean, int count)
{
    double low = -80, high = 80;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        *(activity((struct slope){steepness, middle}, 1, count) < mean ? &low : &high) = middle;
    }
    return (struct slope){steepness, high};
}

void skew_rates(struct skew skew, double *rates, int count)
{
    double flat = 0, steep = 8;
    for (int i = 0; i < HALVINGS; i++) {
        struct slope s = with_mean((flat + steep) / 2, skew.mean, SAMPLES);
        bool too_flat = activity(s, skew.hot_share, SAMPLES) < SKEW_HOT_ACTIVITY * skew.mean;
        *(too_flat ? &flat : &steep) = s.steepness;
    }
    struct slope s = with_mean(flat, skew.mean, count);
    for (int i = 0; i < count; i++)
        rates[i] = rate_at(s, i, count);
}
