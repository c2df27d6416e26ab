#include <criterion/criterion.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/pack/quantize.h"
#include "engine/prepare/vocabulary_fit.h"
#include "engine/run/session.h"
#include "tests/support/scratch.h"
#include "tests/support/synthetic.h"

enum {
    WIDTH = 128,
    WORDS = 2003,
    TOKENS = 512,
    HELD_BACK = TOKENS / 8,
    PROMPT = TOKENS - HELD_BACK
};

static struct model *model;
static struct pool *pool;
static struct session *session;
static struct shortlist shortlist;
static struct error err;
static int32_t tokens[TOKENS];
static uint16_t inputs[TOKENS][WIDTH];
static int input_count;
static float exact[HELD_BACK][WORDS], got[HELD_BACK][WORDS];

static void keep_inputs(void *context, enum tap tap, int layer, const float *values, size_t stride,
                        int count)
{
    (void)context;
    (void)layer;
    for (int t = 0; tap == TAP_HEAD_INPUT && t < count; t++)
        row_quantize(WEIGHT_F16, values + t * stride, NULL, WIDTH,
                     (uint8_t *)inputs[input_count++]);
}

static void keep_logits(void *context, int index, const float *logits)
{
    if (index >= PROMPT)
        memcpy((float *)context + (size_t)(index - PROMPT) * WORDS, logits, sizeof exact[0]);
}

static void score(struct scoring scoring)
{
    scoring.logits = keep_logits;
    session_truncate(session, 0);
    session_reset_tallies(session);
    cr_assert(session_score(session, tokens, TOKENS, &scoring, &err), "%s", err.message);
}

static void set_up(void)
{
    struct synthetic spec = synthetic_relu();
    spec.shape = (struct shape){.layers = 1,
                                .width = WIDTH,
                                .vocabulary = WORDS,
                                .neurons = 64,
                                .heads = 2,
                                .norm = NORM_LAYER,
                                .activation = ACTIVATION_RELU};
    spec.type = WEIGHT_F16;
    cr_assert((model = synthetic_open(&spec, &err)) && (pool = pool_open(2, &err)));
    session = session_open(model, &(struct session_options){.context = TOKENS, .pool = pool}, &err);
    cr_assert(session, "%s", err.message);
    uint64_t random = 1;
    for (int i = 0; i < TOKENS; i++)
        tokens[i] = (int32_t)(random_next(&random) % WORDS);
    score((struct scoring){.observer = &(struct observer){keep_inputs, NULL}, .context = exact});
    struct matrix seen = {(uint8_t *)inputs, sizeof inputs[0], WEIGHT_F16, TOKENS, WIDTH};
    cr_assert(shortlist_fit(model, &seen, 1, scratch_path("sketch"), NULL, &err) &&
                  shortlist_open(&shortlist, scratch_path("sketch"), &model->shape, &err),
              "%s", err.message);
    session_set_shortlist(session, &shortlist);
}

static void tear_down(void)
{
    shortlist_close(&shortlist);
    session_close(session);
    pool_close(pool);
    synthetic_close(model);
}

TestSuite(shortlist, .init = set_up, .fini = tear_down);

static double log_total(const float *logits)
{
    double total = 0;
    for (int i = 0; i < WORDS; i++)
        total += exp((double)logits[i]);
    return log(total);
}

static double mean_kl(void)
{
    double kl = 0;
    for (int t = 0; t < HELD_BACK; t++) {
        double p_total = log_total(exact[t]), q_total = log_total(got[t]);
        for (int i = 0; i < WORDS; i++)
            kl += exp(exact[t][i] - p_total) * (exact[t][i] - p_total - got[t][i] + q_total);
    }
    return kl / HELD_BACK;
}

static bool is_exact(int t, int token)
{
    return fabsf(got[t][token] - exact[t][token]) <= 1e-3F;
}

Test(shortlist, the_measured_kl_is_what_a_session_pays)
{
    shortlist.level = shortlist.rungs[SHORTLIST_RUNGS - 1];
    score((struct scoring){.dense_tokens = PROMPT, .context = got});
    cr_assert_gt(shortlist.level.kl, 1e-4);
    /* The sequence's own tokens, a fifth of all, are exact too. */
    double ratio = mean_kl() / shortlist.level.kl;
    cr_assert(ratio > 0.4 && ratio < 1.05, "%g", ratio);
}

Test(shortlist, frequent_and_own_tokens_are_exact_and_later_ones_are_not)
{
    shortlist.level.cutoff = 1;
    score((struct scoring){.dense_tokens = PROMPT, .context = got});
    int foreseen = 0, exact_count = 0;
    for (int t = 0; t < HELD_BACK - 1; t++) {
        for (int i = 0; i < shortlist.frequent_count; i++)
            cr_assert(is_exact(t, shortlist.frequent[i]));
        for (int i = 0; i <= PROMPT + t; i++)
            cr_assert(is_exact(t, tokens[i]));
        foreseen += is_exact(t, tokens[PROMPT + t + 1]);
    }
    for (int i = 0; i < WORDS; i++)
        exact_count += is_exact(0, i);
    cr_assert(foreseen < HELD_BACK / 2 && exact_count < WORDS / 3, "%d %d", foreseen, exact_count);
}

Test(shortlist, scoring_gives_what_decoding_gives_and_counts_the_same_bytes)
{
    shortlist.level.cutoff = 1e-3;
    score((struct scoring){.dense_tokens = PROMPT, .context = got});
    double scored_bytes = (double)session_bytes_read(session);
    session_truncate(session, PROMPT);
    session_reset_tallies(session);
    int differing = 0;
    for (int t = 0; t < HELD_BACK; t++) {
        cr_assert(session_decode(session, tokens[PROMPT + t], &err));
        for (int i = 0; i < WORDS; i++)
            differing += !(fabsf(session_logits(session)[i] - got[t][i]) <= 0.05F);
    }
    cr_assert_lt(differing, HELD_BACK * WORDS / 500); /* those on the edge of the cutoff */
    cr_assert_float_eq((double)session_bytes_read(session) / scored_bytes, 1, 0.01);
    session_set_shortlist(session, NULL);
    score((struct scoring){.dense_tokens = PROMPT, .context = got});
    cr_assert_gt((double)session_bytes_read(session), scored_bytes);
}

Test(shortlist, the_token_after_a_prompt_gets_the_exact_head)
{
    shortlist.level.cutoff = 1;
    session_truncate(session, 0);
    cr_assert(session_sync(session, tokens, PROMPT + 1, NULL, &err));
    memcpy(got[0], session_logits(session), sizeof got[0]);
    for (int i = 0; i < WORDS; i++)
        cr_assert(is_exact(0, i));
}

Test(shortlist, a_head_on_disk_gives_the_very_same_logits)
{
    shortlist.level.cutoff = 1e-2;
    struct scoring scoring = {.dense_tokens = PROMPT, .context = got};
    score(scoring);
    static float resident[HELD_BACK][WORDS];
    memcpy(resident, got, sizeof got);
    session_close(session);
    static struct layer_placement layer;
    static const struct placement placement = {&layer, .disk_head = true};
    model->path = scratch_path("pack");
    cr_assert(file_write(model->path, model->file.data, model->file.size, &err));
    memset((uint8_t *)model->head.matrix.data, 0, matrix_bytes(&model->head.matrix));
    struct session_options options = {.context = TOKENS, .pool = pool, .placement = &placement};
    cr_assert(session = session_open(model, &options, &err), "%s", err.message);
    score((struct scoring){.context = got});
    for (int i = 0; i < HELD_BACK * WORDS; i++)
        cr_assert(is_exact(i / WORDS, i % WORDS));
    session_set_shortlist(session, &shortlist);
    score(scoring);
    for (int t = 0; t < HELD_BACK; t++)
        for (int i = 0; i < WORDS; i++)
            cr_assert(got[t][i] == resident[t][i]);
    cr_assert_gt(session_tallies(session)->disk_bytes, 0);
}

Test(shortlist, a_level_keeps_within_its_share_of_the_budget)
{
    struct shortlist_rung rungs[SHORTLIST_RUNGS];
    for (int i = 0; i < SHORTLIST_RUNGS; i++)
        rungs[i] = (struct shortlist_rung){1e-8 * pow(4, i), 1e-5 * pow(4, i), WORDS / pow(2, i)};
    shortlist.rungs = rungs;
    struct shortlist_rung safe = shortlist_level(&shortlist, model, 0.02);
    cr_assert(safe.kl > 0.002 && safe.kl <= 0.003, "%g", safe.kl);
    cr_assert_gt(shortlist_level(&shortlist, model, 0.1).cutoff, safe.cutoff);
    cr_assert_eq(shortlist_level(&shortlist, model, 0).cutoff, 0);
    cr_assert_eq(shortlist_level(&shortlist, model, 2e-4).kl, 0); /* it would read too much */
}

Test(shortlist, one_for_another_shape_is_refused)
{
    struct shape other = model->shape;
    other.vocabulary--;
    struct shortlist v;
    cr_assert_not(shortlist_open(&v, scratch_path("sketch"), &other, &err));
    shortlist_close(&v);
}
