#include <criterion/criterion.h>
#include <math.h>

#include "engine/base/random.h"
#include "planner/curve.h"
#include "planner/skew.h"

enum { STEPS = 500 };

Test(curve, follows_a_steep_sum_closely)
{
    double rates[STEPS], sum = 0;
    for (int i = 0; i < STEPS; i++)
        rates[i] = 1 / (1 + i * 0.2);
    struct curve c = curve_fit(rates, STEPS);
    for (int i = 0; i < STEPS; i++) {
        cr_assert_float_eq(curve_at(&c, i), sum, 0.01 * curve_total(&c), "step %d", i);
        sum += rates[i];
    }
    cr_assert_float_eq(curve_at(&c, STEPS), sum, 1e-9);
}

Test(curve, is_concave_whatever_the_rates)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        uint64_t random = seed;
        double rates[STEPS];
        int steps = 1 + (int)(random_next(&random) % STEPS);
        for (int i = 0; i < steps; i++)
            rates[i] = seed % 10 ? random_unit(&random) : 0;
        struct curve c = curve_fit(rates, steps);
        cr_assert_eq(c.ends[c.pieces - 1], steps);
        for (int piece = 1; piece < c.pieces; piece++)
            cr_assert(curve_line(&c, piece).slope <= curve_line(&c, piece - 1).slope, "seed %lu",
                      seed);
    }
}

Test(skew, has_the_stated_mean_and_hot_share)
{
    static const struct skew skews[] = {{0.03, 0.17}, {0.2, 0.26}, {0.42, 0.7}, {0.0625, 0.45}};
    for (const struct skew *s = skews; s < skews + 4; s++) {
        double rates[STEPS], all = 0, hot = 0;
        skew_rates(*s, rates, STEPS);
        for (int i = 0; i < STEPS; i++) {
            cr_assert(rates[i] >= 0 && rates[i] <= (i ? rates[i - 1] : 1));
            all += rates[i];
            hot += i < s->hot_share * STEPS ? rates[i] : 0;
        }
        cr_assert_float_eq(all / STEPS, s->mean, 1e-4);
        cr_assert_float_eq(hot / all, 0.8, 0.02);
    }
}
