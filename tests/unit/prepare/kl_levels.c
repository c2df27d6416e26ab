#include "engine/prepare/kl_levels.h"

#include <criterion/criterion.h>
#include <math.h>

#include "tests/unit/prepare/support.h"

/* A floor of 0.003, with 0.003, 0.015 and 0.075 on top of it. */
static const struct kl_levels_summary calm = {
    .margin = 0.8, .kl = {0.006, 0.018, 0.078}, .kl_p99 = {0.03, 0.1, 0.4}};
static const struct rules unguarded;

Test(levels, every_budget_is_kept_with_a_margin_and_more_buys_more)
{
    double last = -INFINITY;
    for (int step = 0; step < 30; step++) {
        double budget = 0.006 * pow(1.2, step),
               height = kl_levels_height(&calm, &unguarded, budget);
        double kl = kl_levels_interpolate(calm.kl, height);
        cr_expect(kl <= 0.9 * budget && kl >= 0.5 * budget, "%g of %g", kl, budget);
        cr_expect_gt(height, last);
        last = height;
    }
}

Test(levels, a_budget_under_the_floor_of_rounding_skips_nothing)
{
    cr_expect_eq(kl_levels_height(&calm, &unguarded, 0.003), -INFINITY);
    cr_expect_eq(kl_levels_interpolate(calm.kl, -INFINITY), 0);
}

Test(levels, a_few_ruined_tokens_lower_the_level_though_the_mean_is_the_same)
{
    struct kl_levels_summary ruined = calm;
    ruined.kl_p99[1] = 0.9;
    ruined.kl_p99[2] = 4;
    double height = kl_levels_height(&ruined, &unguarded, SAFE);
    cr_expect_lt(height, kl_levels_height(&calm, &unguarded, SAFE));
    cr_expect_leq(kl_levels_interpolate(ruined.kl_p99, height), 12 * SAFE);
}

Test(levels, a_predictor_keeps_its_recall_even_where_kl_is_cheap)
{
    const struct kl_levels_summary cheap = {.margin = 0.8, .kl = {1e-5, 4e-5, 3e-4}};
    cr_expect_float_eq(kl_levels_height(&cheap, &(struct rules){.guarded = true}, SAFE), 1, 1e-9);
    cr_expect_gt(kl_levels_height(&cheap, &unguarded, SAFE), 2);
}
