/* How often each token is picked, against shares that were worked out on paper. */
#include <criterion/criterion.h>
#include <math.h>

#include "engine/run/logits.h"
#include "engine/run/sampler.h"

enum { TOKENS = 5, DRAWS = 20000 };

static const double shares[TOKENS] = {0.1, 0.4, 0.05, 0.3, 0.15};

static void expect_picks(struct sampling sampling, const double weights[TOKENS])
{
    float logits[TOKENS + 1] = {[TOKENS] = 100}; /* a row of the head that has no token */
    double total = 0;
    for (int i = 0; i < TOKENS; i++) {
        logits[i] = (float)log(shares[i]);
        total += weights[i];
    }
    struct sampler *s = sampler_open(&sampling, TOKENS, &(struct error){0});
    int counts[TOKENS] = {0};
    for (int i = 0; i < DRAWS; i++)
        counts[sampler_pick(s, logits, (int32_t[]){1, 1, TOKENS}, 3)]++;
    for (int i = 0; i < TOKENS; i++) {
        double share = weights[i] / total, spread = sqrt(DRAWS * share * (1 - share));
        cr_expect(fabs(counts[i] - DRAWS * share) <= 4 * spread, "token %d: %d", i, counts[i]);
    }
    sampler_close(s);
}

Test(sampler, each_setting_shapes_the_distribution)
{
    expect_picks((struct sampling){1, 0, 1, 0, 1, 1}, shares);
    expect_picks((struct sampling){0, 0, 1, 0, 1, 2}, (double[]){0, 1, 0, 0, 0});
    expect_picks((struct sampling){0.5F, 0, 1, 0, 1, 3}, (double[]){100, 1600, 25, 900, 225});
    expect_picks((struct sampling){1, 2, 1, 0, 1, 4}, (double[]){0, 4, 0, 3, 0});
    expect_picks((struct sampling){1, 0, 0.8F, 0, 1, 5}, (double[]){0, 40, 0, 30, 15});
    expect_picks((struct sampling){1, 3, 0.8F, 0, 1, 6}, (double[]){0, 4, 0, 3, 0});
    expect_picks((struct sampling){1, 0, 1, 0.2F, 1, 7}, (double[]){10, 40, 0, 30, 15});
    expect_picks((struct sampling){1, 0, 1, 0, 2, 8}, (double[]){10, 16, 5, 30, 15});
    expect_picks((struct sampling){1, 99, 0, 0, 1, 9}, (double[]){0, 1, 0, 0, 0});
}

Test(sampler, logits_that_are_not_numbers_are_never_picked)
{
    struct sampler *s =
        sampler_open(&(struct sampling){1, 0, 0.9F, 0, 1, 1}, 3, &(struct error){0});
    cr_expect_eq(sampler_pick(s, (float[]){NAN, 0, -INFINITY}, NULL, 0), 1);
    cr_expect_eq(sampler_pick(s, (float[]){NAN, NAN, NAN}, NULL, 0), 0);
    sampler_close(s);
}

Test(sampler, divergence_is_in_nats_and_ignores_an_offset)
{
    float even[] = {7, 7}, uneven[] = {logf(9), 0};
    cr_expect_float_eq(logits_divergence(even, uneven, 2), log(5.0 / 3), 1e-6);
    cr_expect_float_eq(logits_log_sum(uneven, 2), log(10), 1e-6);
}
