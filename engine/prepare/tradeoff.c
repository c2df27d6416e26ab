#include "engine/prepare/tradeoff.h"

#include <float.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"

enum { SAMPLED_FIRINGS = 4096 };

/* For each unit of KL. At the safe budget they come to 99% recall and a cosine of 0.998, which
 * leaves room for other text to reach 95% and 0.996. */
#define MISSED_PER_KL 0.5
#define OUTPUT_LOSS_PER_KL 0.2

static int ascending(const void *left, const void *right)
{
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static float scaled(const struct evidence *e, struct floats scores, const float *scales, int n,
                    int pair)
{
    return floats_row(scores, n)[pair] * (scales ? scales[e->pairs[pair].first_neuron + n] : 1);
}

/* Spreads the thresholds from well below the scores of the neurons that fired up to their median.
 */
static void choose_range(struct tradeoff *t, const struct evidence *e, struct floats scores,
                         const float *scales)
{
    float sample[SAMPLED_FIRINGS] = {0};
    uint64_t seen = 0, random = 0;
    for (int n = 0; n < scores.rows; n++)
        for (int pair = 0; pair < scores.width; pair++) {
            float score = scaled(e, scores, scales, n, pair);
            if (floats_row(e->sizes, n)[pair] <= e->firing_level || !isfinite(score))
                continue;
            uint64_t place = seen < SAMPLED_FIRINGS ? seen : random_next(&random) % (seen + 1);
            if (place < SAMPLED_FIRINGS)
                sample[place] = score;
            seen++;
        }
    size_t count = MIN(seen, SAMPLED_FIRINGS);
    qsort(sample, count, sizeof *sample, ascending);
    float low = sample[count / 500], median = sample[count / 2];
    float span = fmaxf(2 * (median - low), 1e-3F);
    t->lowest = median - span;
    t->step = span / TRADEOFF_POINTS;
}

struct bin {
    double pairs, firings, output_loss, residual_loss;
};

static void accumulate(struct tradeoff *t, const struct bin *bins, double tokens)
{
    struct bin all = {0}, below = {0};
    for (int i = 0; i < TRADEOFF_POINTS; i++) {
        all.pairs += bins[i].pairs;
        all.firings += bins[i].firings;
    }
    for (int i = 0; i < TRADEOFF_POINTS; i++) {
        t->points[i] = (struct tradeoff_point){
            .chosen = (float)(1 - below.pairs / fmax(all.pairs, 1)),
            .missed = (float)(below.firings / fmax(all.firings, 1)),
            .output_loss = (float)(below.output_loss / fmax(tokens, 1)),
            .residual_loss = (float)(below.residual_loss / fmax(tokens, 1)),
        };
        below.pairs += bins[i].pairs;
        below.firings += bins[i].firings;
        below.output_loss += bins[i].output_loss;
        below.residual_loss += bins[i].residual_loss;
    }
}

void tradeoff_measure(struct tradeoff *t, const struct evidence *e, struct floats scores,
                      const float *scales)
{
    choose_range(t, e, scores, scales);
    struct bin bins[TRADEOFF_POINTS] = {0};
    for (int n = 0; n < scores.rows; n++) {
        const float *sizes = floats_row(e->sizes, n);
        float slope = 1 / t->step, start = t->lowest / t->step;
        for (int pair = 0; pair < scores.width; pair++) {
            const struct evidence_pair *p = &e->pairs[pair];
            if (p->residual_weight == 0)
                continue;
            float place = scaled(e, scores, scales, n, pair) * slope - start;
            float energy = sizes[pair] * sizes[pair];
            struct bin *bin = &bins[place > 0 ? (int)MIN(place, TRADEOFF_POINTS - 1) : 0];
            bin->pairs++;
            if (energy > 0) {
                bin->firings += sizes[pair] > e->firing_level;
                bin->output_loss += energy * p->output_weight;
                bin->residual_loss += energy * p->residual_weight;
            }
        }
    }
    double tokens = 0;
    for (int pair = 0; pair < scores.width; pair++)
        tokens += (e->pairs[pair].residual_weight != 0) * (double)e->tokens / scores.width;
    accumulate(t, bins, tokens);
}

float tradeoff_threshold(const struct tradeoff *t, int point)
{
    return point ? t->lowest + (float)point * t->step : -FLT_MAX;
}

int tradeoff_limit(const struct tradeoff *t, double budget)
{
    int last = TRADEOFF_POINTS - 1;
    while (last > 0 && !(t->points[last].missed <= MISSED_PER_KL * budget &&
                         t->points[last].output_loss <= OUTPUT_LOSS_PER_KL * budget))
        last--;
    return last;
}

int tradeoff_cheapest(const struct tradeoff *t, double price, int last)
{
    int best = 0;
    double least = INFINITY;
    for (int i = 0; i <= last; i++) {
        double cost = t->points[i].residual_loss + price * t->points[i].chosen;
        if (cost < least) {
            least = cost;
            best = i;
        }
    }
    return best;
}

int tradeoff_within(const struct tradeoff *t, double loss)
{
    int last = TRADEOFF_POINTS - 1;
    while (last > 0 && !(t->points[last].residual_loss <= loss))
        last--;
    return last;
}
