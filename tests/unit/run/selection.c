/* Skipping neurons: what is computed, what is counted, and what must not change a result. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "tests/unit/run/reference.h"
#include "tests/unit/run/rig.h"

enum { TOKENS = 24, MOST_LAYERS = 8, MOST_NEURONS = 4096 };

struct rules {
    struct selector layers[MOST_LAYERS];
    float ones[MOST_NEURONS];
};

/* The predictor scores with the up rows, or for experts the head's, on a projection by the q rows:
 * poor, but well defined. */
static void set_rules(struct rig *r, struct selector rule, struct rules *rules)
{
    cr_assert(r->model->shape.layers <= MOST_LAYERS &&
              r->model->layers->ffn.neurons <= MOST_NEURONS);
    for (int n = 0; n < MOST_NEURONS; n++)
        rules->ones[n] = 1;
    for (int i = 0; i < r->model->shape.layers; i++) {
        rules->layers[i] = rule;
        rules->layers[i].gate_weight = rules->ones;
        if (rule.kind != SELECTOR_PREDICTOR)
            continue;
        rules->layers[i].predictor.project = r->model->layers[i].mixer.attention.q;
        rules->layers[i].predictor.score =
            r->model->layers[i].experts.count ? r->model->head : r->model->layers[i].ffn.up;
    }
    session_set_selectors(r->session, rules->layers);
}

static struct rig open_typed(struct synthetic spec, enum weight_type type, int threads)
{
    spec.type = type;
    spec.shape.vocabulary = spec.experts ? spec.neurons : spec.shape.vocabulary;
    spec.head_dim = 16;
    spec.heads = spec.kv_heads = spec.shape.width / 16;
    return rig_open(spec, threads, (struct session_options){0});
}

static struct tally total(const struct rig *r)
{
    struct tally sum = {0};
    for (int i = 0; i < r->model->shape.layers; i++)
        tally_add(&sum, &session_tallies(r->session)[i]);
    return sum;
}

static void expect_close(uint64_t a, uint64_t b, const char *what)
{
    cr_expect(fabs((double)a - (double)b) <= 0.005 * (double)b + 3, "%s: %lu against %lu", what, a,
              b);
}

/* A neuron at a threshold may fall either way, so the bound is a small part of what skipping does.
 */
static void check_rule(struct synthetic spec, struct selector rule)
{
    struct rig r = open_typed(spec, WEIGHT_F16, 2);
    struct rules rules;
    set_rules(&r, rule, &rules);
    session_set_audit(r.session, 1);
    int count = TOKENS * r.vocabulary;
    float *dense = reference_logits(r.model, NULL, r.tokens, TOKENS);
    float *want = reference_logits(r.model, rules.layers, r.tokens, TOKENS);
    double effect = relative_error(dense, want, count);
    cr_assert(effect > 0.03, "the rule skips too little to test: %g", effect);

    float *decoded = rig_decode(&r, TOKENS);
    struct tally one = total(&r);
    float *scored = rig_score(&r, TOKENS);
    struct tally many = total(&r);
    cr_expect(relative_error(decoded, want, count) <= effect / 5);
    cr_expect(relative_error(scored, want, count) <= effect / 5);
    cr_expect_eq(one.offered,
                 (uint64_t)TOKENS * r.model->shape.layers * layer_offered_neurons(r.model->layers));
    cr_expect_eq(one.offered, many.offered);
    cr_expect_eq(one.audited, one.unseen);
    expect_close(one.chosen, many.chosen, "chosen");
    expect_close(one.added, many.added, "added");
    expect_close(one.hits, many.hits, "hits");
    expect_close(one.audited_fired, many.audited_fired, "missed");
    free(dense), free(want), free(decoded), free(scored);
    rig_close(&r);
}

Test(selection, the_gate_selector_follows_its_rule)
{
    check_rule(synthetic_swiglu(), (struct selector){SELECTOR_GATE, .threshold = 0.25F});
    struct synthetic matrices = synthetic_swiglu();
    matrices.slice_neurons = 96;
    check_rule(matrices, (struct selector){SELECTOR_GATE, .threshold = 0.25F});
}

/* The first layer's input does not depend on the rule, so there the two must count alike. */
Test(selection, a_selector_that_watches_changes_nothing_and_tells_what_it_would_do)
{
    struct synthetic spec = synthetic_swiglu();
    for (spec.slice_neurons = 0; spec.slice_neurons <= 96; spec.slice_neurons += 96) {
        struct rig r = open_typed(spec, WEIGHT_Q4, 2);
        struct rules rules;
        struct selector rule = {SELECTOR_GATE, .threshold = 0.25F, .firing_level = 0.1F};
        float *dense = rig_decode(&r, TOKENS);
        set_rules(&r, rule, &rules);
        session_set_audit(r.session, 1);
        free(rig_decode(&r, TOKENS));
        struct tally applied = *session_tallies(r.session);
        rule.watching = true;
        set_rules(&r, rule, &rules);
        float *watched = rig_decode(&r, TOKENS);
        const struct tally *t = session_tallies(r.session);
        cr_expect_arr_eq(watched, dense, sizeof(float) * TOKENS * r.vocabulary);
        cr_expect(tally_computed(t) == 1 && tally_recall(t) == 1 && tally_recall(&applied) < 0.99);
        cr_expect_float_eq(tally_watched(t), tally_computed(&applied), 1e-9);
        cr_expect_float_eq(tally_watched_recall(t), tally_recall(&applied), 1e-9);
        free(dense), free(watched);
        rig_close(&r);
    }
}

Test(selection, the_up_selector_follows_its_rule)
{
    check_rule(synthetic_relu(), (struct selector){SELECTOR_UP, .down_threshold = 0.5F});
}

Test(selection, a_predictor_follows_its_rule)
{
    struct selector rule = {SELECTOR_PREDICTOR, .threshold = -0.5F};
    check_rule(synthetic_relu(), rule);
    rule.predictor = (struct predictor){.rectified = true, .reads_residual = true};
    check_rule(synthetic_swiglu(), rule);
    rule.down_threshold = 0.1F; /* as where it is forced on a smooth layer */
    check_rule(synthetic_swiglu(), rule);
}

Test(selection, a_predictor_follows_its_rule_inside_experts)
{
    struct synthetic spec = synthetic_relu_experts();
    check_rule(spec, (struct selector){SELECTOR_PREDICTOR, .threshold = -0.5F});
    spec.activation = ACTIVATION_DOUBLE_RELU;
    spec.gated = spec.biases = true;
    check_rule(spec, (struct selector){SELECTOR_PREDICTOR, .threshold = 0});
}

Test(selection, experts_read_every_up_row_but_only_the_down_rows_of_what_fires)
{
    struct synthetic spec = synthetic_relu_experts();
    spec.firing_share = 0.1F;
    struct rig r = open_typed(spec, WEIGHT_Q4, 2);
    free(rig_decode(&r, TOKENS));
    struct tally t = total(&r);
    cr_expect_eq(t.chosen_units, t.tokens * spec.experts_used);
    cr_expect_eq(t.offered, t.chosen_units * spec.neurons / spec.experts);
    cr_expect_float_eq(tally_firing(&t), 0.1, 0.03);
    cr_expect(t.added == t.hits && tally_recall(&t) == 1);
    cr_expect_eq(t.bytes, (t.offered + t.hits) * row_bytes(WEIGHT_Q4, r.model->shape.width));
    rig_close(&r);
}

Test(selection, choosing_every_neuron_equals_dense_for_every_type)
{
    for (enum weight_type type = 0; type < WEIGHT_TYPE_COUNT; type++) {
        struct rig r = open_typed(synthetic_swiglu(), type, 2);
        struct rules rules;
        float *dense = rig_decode(&r, 4);
        set_rules(&r, (struct selector){SELECTOR_PREDICTOR, .threshold = -INFINITY}, &rules);
        float *listed = rig_decode(&r, 4);
        cr_expect(relative_error(listed, dense, 4 * r.vocabulary) <= (type ? 0.02 : 1e-4));
        cr_expect_eq(tally_computed(session_tallies(r.session)), 1);
        free(dense), free(listed);
        rig_close(&r);
    }
}

static void expect_same_bits(struct synthetic spec, struct selector rule)
{
    float *first[2] = {0};
    for (int threads = 1; threads <= 7; threads += 3) {
        struct rig r = open_typed(spec, WEIGHT_Q4M, threads);
        struct rules rules;
        set_rules(&r, rule, &rules);
        session_set_audit(r.session, (float)(threads - 1) / 7);
        float *ways[] = {rig_decode(&r, TOKENS), rig_score(&r, TOKENS)};
        for (int way = 0; way < 2; way++) {
            first[way] = first[way] ? first[way] : ways[way];
            cr_expect_arr_eq(ways[way], first[way], sizeof(float) * TOKENS * r.vocabulary);
            if (threads > 1)
                free(ways[way]);
        }
        rig_close(&r);
    }
    free(first[0]), free(first[1]);
}

/* The first rule adds all that it chooses, and the second does not. */
Test(selection, neither_threads_nor_audits_change_a_bit)
{
    expect_same_bits(synthetic_swiglu(), (struct selector){SELECTOR_GATE, .threshold = 0.2F});
    expect_same_bits(synthetic_relu_experts(), (struct selector){.kind = SELECTOR_PREDICTOR});
    expect_same_bits(synthetic_swiglu(), (struct selector){SELECTOR_PREDICTOR, .threshold = -0.5F,
                                                           .down_threshold = 0.1F});
}

Test(selection, a_sampled_audit_is_fair)
{
    struct rig r = open_typed(synthetic_relu(), WEIGHT_Q8, 2);
    struct rules rules;
    set_rules(&r, (struct selector){SELECTOR_PREDICTOR, .threshold = 0}, &rules);
    struct tally audits[2];
    for (int i = 0; i < 2; i++) {
        session_set_audit(r.session, i ? 0.05F : 1);
        free(rig_decode(&r, 200));
        audits[i] = total(&r);
    }
    double expected = 0.05 * (double)audits[0].unseen,
           missed = 0.05 * (double)audits[0].audited_fired;
    cr_assert(missed > 100);
    cr_expect(fabs((double)audits[1].audited - expected) <= 4 * sqrt(expected));
    cr_expect(fabs((double)audits[1].audited_fired - missed) <= 4 * sqrt(missed));
    rig_close(&r);
}

Test(selection, marks_agree_with_tallies)
{
    struct rig r = open_typed(synthetic_swiglu(), WEIGHT_Q4, 2);
    struct rules rules;
    set_rules(&r, (struct selector){SELECTOR_GATE, .threshold = 0.25F, .firing_level = 0.1F},
              &rules);
    session_set_audit(r.session, 0.3F);
    free(rig_decode(&r, 1));
    uint64_t counts[256] = {0};
    for (int i = 0; i < r.model->shape.layers * r.model->layers->ffn.neurons; i++)
        counts[session_marks(r.session)[i]]++;
    struct tally t = total(&r);
    cr_expect(t.hits > 0 && t.audited_fired > 0);
    cr_expect_eq(counts[MARK_USED | MARK_FIRED], t.hits);
    cr_expect_eq(counts[MARK_USED], t.chosen - t.hits);
    cr_expect_eq(counts[MARK_AUDITED | MARK_FIRED], t.audited_fired);
    cr_expect_eq(counts[0], t.unseen - t.audited);
    size_t row = row_bytes(WEIGHT_Q4, r.model->shape.width);
    cr_expect_eq(t.bytes, (t.offered + t.chosen + t.audited + t.added) * row);
    rig_close(&r);
}

Test(selection, shares_are_worked_out_from_the_sample)
{
    struct tally t = {.offered = 1000,
                      .chosen = 200,
                      .added = 150,
                      .hits = 90,
                      .dropped = 2,
                      .unseen = 800,
                      .audited = 100,
                      .audited_fired = 1};
    cr_expect_float_eq(tally_recall(&t), 0.9, 1e-9);
    cr_expect_float_eq(tally_firing(&t), 0.1, 1e-9);
    cr_expect_float_eq(tally_precision(&t), 0.45, 1e-9);
    t.audited = t.audited_fired = 0;
    cr_expect(isnan(tally_recall(&t)), "nothing was audited, so nothing is known");
}
