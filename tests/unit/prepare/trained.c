/* What sparsity achieves on a really trained ReLU model, on text that nothing was fitted to. */

#include <criterion/criterion.h>
#include <math.h>

#include "tests/support/scratch.h"
#include "tests/unit/prepare/support.h"

static struct subject prepared(void)
{
    struct error err = {0};
    struct subject s = subject_trained();
    MUST(prepare_run(&s.recipe, PREPARED_SELECTORS, &err));
    cr_assert_eq(subject_reopen(&s), PREPARED_SELECTORS);
    return s;
}

static void expect_safe(const struct subject *s, const struct token_list *tokens, int chunks)
{
    const struct selector *selectors = preparation_selectors(s->preparation, SAFE);
    struct verdict v = judge(s, selectors, tokens, chunks, CHUNK_TOKENS);
    struct tally all = {0};
    int predictors = 0;
    for (int l = 0; l < s->model->shape.layers; l++) {
        cr_expect_geq(tally_recall(&v.layers[l]), 0.95, "layer %d: %g", l,
                      tally_recall(&v.layers[l]));
        tally_add(&all, &v.layers[l]);
        predictors += selectors[l].kind == SELECTOR_PREDICTOR;
    }
    double cosine = all.cosine_sum / (double)all.cosine_tokens;
    cr_expect_geq(predictors, 3);
    cr_expect_geq(cosine, 0.996, "%g", cosine);
    cr_expect_leq(tally_computed(&all), 3 * tally_firing(&all));
    cr_expect_leq(fabs(v.perplexity / v.dense_perplexity - 1), 0.005);
    cr_expect_leq(v.kl, SAFE);
}

Test(trained, safe_keeps_recall_cosine_and_perplexity)
{
    struct subject s = prepared();
    expect_safe(&s, &s.unseen, 6);

    struct verdict safe =
        judge(&s, preparation_selectors(s.preparation, SAFE), &s.unseen, 1, CHUNK_TOKENS);
    struct verdict fast =
        judge(&s, preparation_selectors(s.preparation, FAST), &s.unseen, 1, CHUNK_TOKENS);
    cr_expect_lt(fast.layers[2].chosen, safe.layers[2].chosen);
    cr_expect_leq(fast.kl, FAST);
    cr_expect_null(preparation_selectors(s.preparation, 0));
    subject_close(&s);
}

Test(trained, safe_holds_on_wikitext)
{
    struct error err = {0};
    struct mapping text;
    MUST(mapping_open(&text, shared_data_path("wikitext-2-test.txt"), &err));
    struct subject s = prepared();
    struct token_list tokens = {0};
    MUST(tokenizer_encode(s.recipe.tokenizer, (const char *)text.data, 20000, ENCODE_PLAIN, &tokens,
                          &err));
    expect_safe(&s, &tokens, 8);
    token_list_free(&tokens);
    mapping_close(&text);
    subject_close(&s);
}

enum { AUDITED_LAYER = 2 };

static struct tally decode(const struct subject *s, const struct selector *selectors, float audit)
{
    struct error err = {0};
    struct session *session = subject_session(s);
    session_set_selectors(session, selectors);
    session_set_audit(session, audit);
    for (int t = 0; t < 3 * CHUNK_TOKENS; t++) {
        if (t % CHUNK_TOKENS == 0)
            session_truncate(session, 0);
        MUST(session_decode(session, s->unseen.ids[t], &err));
    }
    struct tally tally = session_tallies(session)[AUDITED_LAYER];
    session_close(session);
    return tally;
}

/* Returns the panel's hit rate, having held it to a full audit of the same tokens. */
static double checked_hit_rate(const struct subject *s, const struct selector *selectors)
{
    struct tally sampled = decode(s, selectors, 0.01F), full = decode(s, selectors, 1);
    cr_assert_eq(full.audited, full.unseen);
    cr_assert_eq(sampled.hits, full.hits, "audits changed the result");
    cr_assert_lt(sampled.audited, full.audited / 50);

    /* The misses that the sample finds are about Poisson; allow four deviations. */
    double share = (double)sampled.audited / (double)sampled.unseen;
    double misses = (double)full.audited_fired, hits = (double)full.hits;
    double slack = 4 * sqrt(misses * share + 1) / share;
    cr_expect_float_eq(tally_recall(&full), hits / (hits + misses), 1e-12);
    cr_expect_geq(tally_recall(&sampled), hits / (hits + misses + slack));
    cr_expect_leq(tally_recall(&sampled), hits / (hits + fmax(misses - slack, 0)));
    return tally_recall(&sampled);
}

Test(trained, the_hit_rate_agrees_with_a_full_audit_and_falls_with_a_damaged_predictor)
{
    struct subject s = prepared();
    struct selector selectors[MAX_TEST_LAYERS];
    memcpy(selectors, preparation_selectors(s.preparation, SAFE),
           s.model->shape.layers * sizeof *selectors);
    cr_assert_eq(selectors[AUDITED_LAYER].kind, SELECTOR_PREDICTOR);
    cr_expect_gt(checked_hit_rate(&s, selectors), 0.93);

    /* Every other neuron gets a neighbour's row of weights. */
    struct matrix *score = &selectors[AUDITED_LAYER].predictor.score.matrix;
    uint8_t *damaged = calloc(1, score->stride * score->rows + WEIGHT_SLACK_BYTES);
    for (int n = 0; n < score->rows; n++)
        memcpy(damaged + n * score->stride, matrix_row(score, n | 1), score->stride);
    score->data = damaged;
    cr_expect_lt(checked_hit_rate(&s, selectors), 0.85);
    free(damaged);
    subject_close(&s);
}
