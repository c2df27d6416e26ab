/* Experts that follow the text between RAM and disk. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/disk/tier.h"
#include "engine/run/expert_tiers.h"
#include "engine/run/session.h"
#include "tests/support/scratch.h"
#include "tests/support/synthetic.h"

enum { LAYERS = 3, EXPERTS = 16, SIZE = 32, TOKENS = 160 };

static struct error err;

static struct model *open_mixture(void)
{
    struct synthetic spec = synthetic_experts();
    spec.experts = EXPERTS;
    spec.neurons = EXPERTS * SIZE;
    struct model *m = synthetic_open(&spec, &err);
    cr_assert(m, "%s", err.message);
    m->path = scratch_path("pack");
    cr_assert(file_write(m->path, m->file.data, m->file.size, &err));
    return m;
}

static struct layer_placement half_on_disk[LAYERS] = {{.disk_neurons = EXPERTS / 2 * SIZE},
                                                      {.disk_neurons = EXPERTS / 2 * SIZE},
                                                      {.disk_neurons = EXPERTS / 2 * SIZE}};
static const struct placement placement = {.layers = half_on_disk};

static void route_all(struct expert_tiers *t, int first, int second, int times)
{
    struct route routes[LAYERS][2];
    for (int layer = 0; layer < LAYERS; layer++) {
        routes[layer][0] = (struct route){first, 1};
        routes[layer][1] = (struct route){second, 1};
    }
    while (times-- > 0)
        expert_tiers_count(t, routes[0]);
}

/* One use is worth 1 - 2^(-1/32), or 0.021: so two do not make a gain of 0.05, and three do. */
Test(experts, the_most_used_moves_in_for_the_least_used_but_only_for_a_clear_gain)
{
    struct model *m = open_mixture();
    struct expert_tiers t;
    struct tally tallies[LAYERS] = {0};
    cr_assert(expert_tiers_open(&t, m, &(struct session_options){.placement = &placement}, &err));
    route_all(&t, 0, 12, 2);
    cr_assert(expert_tiers_follow(&t, 2, tallies, &err));
    cr_expect(t.tiers[12] == TIER_DISK && tallies[0].moves == 0);
    route_all(&t, 0, 12, 1);
    cr_assert(expert_tiers_follow(&t, 7, tallies, &err));
    cr_expect_eq(t.tiers[12], TIER_DISK, "the next round is not due");
    cr_assert(expert_tiers_follow(&t, 8, tallies, &err));
    cr_expect(t.tiers[12] == TIER_RAM && t.tiers[0] == TIER_RAM && t.tiers[1] == TIER_DISK);
    cr_expect_eq(tallies[0].moves, 1);
    expert_tiers_close(&t);
    synthetic_close(m);
}

/* The text dwells on one token, and then on another. */
static struct tally decode(const struct model *m, struct session_options options, float *logits)
{
    options.context = TOKENS;
    options.pool = pool_open(2, &err);
    struct session *s = session_open(m, &options, &err);
    cr_assert(s, "%s", err.message);
    for (int i = 0; i < TOKENS; i++) {
        cr_assert(session_decode(s, i < TOKENS / 2 ? 3 : 9, &err), "%s", err.message);
        logits[i] = session_logits(s)[i];
    }
    struct tally sum = {0};
    for (int layer = 0; layer < LAYERS; layer++) {
        tally_add(&sum, &session_tallies(s)[layer]);
        cr_expect_eq(marks_count(session_marks(s) + layer * EXPERTS, EXPERTS, MARK_ON_DISK),
                     options.placement ? EXPERTS / 2 : 0);
    }
    session_close(s);
    pool_close(options.pool);
    return sum;
}

Test(experts, following_misses_less_and_changes_no_bit)
{
    struct model *m = open_mixture();
    float want[TOKENS], got[2][TOKENS];
    decode(m, (struct session_options){0}, want);
    struct tally fixed =
        decode(m, (struct session_options){.placement = &placement, .fixed_experts = true}, got[0]);
    struct tally follow = decode(m, (struct session_options){.placement = &placement}, got[1]);
    cr_expect_arr_eq(got[0], want, sizeof want);
    cr_expect_arr_eq(got[1], want, sizeof want);
    cr_expect(fixed.moves == 0 && follow.moves > 0);
    cr_expect_lt(follow.disk_chosen, fixed.disk_chosen / 2);
    cr_expect_lt(follow.disk_bytes, fixed.disk_bytes / 2);
    synthetic_close(m);
}

Test(experts, one_that_was_foreseen_is_read_once_and_a_wrong_guess_only_costs_its_bytes)
{
    struct model *m = open_mixture();
    struct disk_tier *t = disk_tier_open(m, &placement, 0, &err);
    const struct ffn *f = &m->layers[1].experts.ffn;
    size_t bytes = ffn_stored_bytes(f, SIZE);
    for (int32_t wanted = 12; wanted <= 13; wanted++) {
        uint8_t marks[EXPERTS] = {0};
        marks[wanted] = 1;
        disk_tier_foresee(t, 1, &(int32_t){12}, 1);
        disk_tier_fetch(t, 1, marks);
        cr_assert_eq(disk_tier_await(t, EXPERTS, &err), EXPERTS);
        cr_expect_eq(disk_tier_finish(t), wanted == 12 ? bytes : 2 * bytes);
        cr_expect_arr_eq(ffn_blob(disk_tier_view(t, 1), wanted), ffn_blob(f, wanted), bytes);
    }
    disk_tier_close(t);
    synthetic_close(m);
}
