/* Whole models, from their files to their log-probabilities, against transformers. */
#include <stdlib.h>

#include "engine/base/json.h"
#include "engine/base/numbers.h"
#include "engine/run/logits.h"
#include "tests/support/families.h"
#include "tests/support/model_files.h"
#include "tests/support/scratch.h"

static struct error err;
static struct pool *pool;

static void open_pool(void)
{
    pool = pool_open(2, &err);
    cr_assert_not_null(pool);
}

static void close_pool(void)
{
    pool_close(pool);
}

TestSuite(answers, .init = open_pool, .fini = close_pool);

static struct session *open_session(const struct model *model, int context)
{
    struct session_options options = {.context = context, .kv = KV_F16, .pool = pool};
    struct session *session = session_open(model, &options, &err);
    cr_assert_not_null(session, "%s", err.message);
    return session;
}

static void expect_answers(const struct family_case *c, const struct model *model, bool one_by_one)
{
    struct session *session = open_session(model, c->count);
    double error = family_case_error(c, model, session, one_by_one);
    cr_log_info("%s, %s: off by %.4f", c->name, one_by_one ? "decoded" : "batched", error);
    cr_expect(error <= c->tolerance, "%s, %s: off by %g", c->name,
              one_by_one ? "decoded" : "batched", error);
    session_close(session);
}

static void expect_all_answers(enum ffn_form form)
{
    struct pack_settings settings = {.precision = PRECISION_F16, .form = form};
    struct family_case c;
    int index = 0;
    for (; family_case_at(index, &c); index++) {
        struct model *model = pack_and_open(c.path, &settings, pool);
        expect_answers(&c, model, false);
        expect_answers(&c, model, true);
        model_close(model);
    }
    cr_assert_gt(index, 50);
}

Test(answers, every_family_in_every_format_matches_transformers)
{
    expect_all_answers(FORM_MATRICES);
}

Test(answers, every_family_matches_transformers_as_records_too)
{
    expect_all_answers(FORM_RECORDS);
}

Test(answers, the_order_of_neurons_changes_nothing)
{
    const char *const names[] = {"llama-biased", "phi3", "gpt2"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct family_case c = family_case_named(names[i]);
        struct source *source = source_open(c.path, &err);
        int neurons = source_info(source)->layers->ffn.neurons;
        int32_t *order = calloc(neurons, sizeof *order);
        for (int n = 0; n < neurons; n++)
            order[n] = (7 * n + 3) % neurons;
        struct pack_layer layers[] = {{.order = order}, {.order = order}};
        struct pack_settings settings = {PRECISION_F16, FORM_RECORDS, .layers = layers};
        struct model *model = pack_and_open(c.path, &settings, pool);
        cr_assert_arr_eq(model->layers[1].ffn.source_index, order, neurons * sizeof *order);
        expect_answers(&c, model, true);
        model_close(model);
        source_close(source);
        free(order);
    }
}

/* Its prompts pass by the layers that store nothing, and its saved state has none of theirs. */
Test(answers, shared_caches_survive_a_prompt_a_cut_and_a_saved_context)
{
    struct family_case c = family_case_named("gemma4-e");
    struct model *model = pack_and_open(c.path, NULL, pool);
    static const int counts[] = {1, 9, 47, 291, 59};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        struct session *session = open_session(model, c.count);
        int reused;
        cr_assert(!i || session_restore(session, scratch_path("kv"), &err), "%s", err.message);
        cr_assert(session_sync(session, c.tokens, counts[i], &reused, &err), "%s", err.message);
        cr_expect(i == 0 || i == 4 || reused == counts[i - 1]);
        const float *logits = session_logits(session);
        double logprob =
            logits[c.tokens[counts[i]]] - logits_log_sum(logits, model->shape.vocabulary);
        cr_expect(fabs(logprob - c.logprobs[counts[i] - 1]) <= c.tolerance, "%d", counts[i]);
        cr_assert(session_save(session, scratch_path("kv"), NULL, &err), "%s", err.message);
        session_close(session);
    }
    model_close(model);
}

static int likeliest(const float *logits, int count)
{
    int best = 0;
    for (int i = 1; i < count; i++)
        best = logits[i] > logits[best] ? i : best;
    return best;
}

static void expect_greedy_reply(const struct family_case *c, const struct model *model, int prompt)
{
    struct session *session = open_session(model, c->count);
    cr_assert(session_sync(session, c->tokens, prompt, NULL, &err), "%s", err.message);
    for (int i = prompt; i < c->count; i++) {
        cr_assert_eq(likeliest(session_logits(session), model->shape.vocabulary), c->tokens[i],
                     "token %d", i);
        cr_assert(session_decode(session, c->tokens[i], &err), "%s", err.message);
    }
    session_close(session);
}

static void expect_real_answers(const char *name)
{
    struct model *model = pack_and_open(real_model_path(name), NULL, pool);
    json_t *answers = json_read("tests/fixtures/real_answers.json", 1 << 20, &err), *token;
    struct family_case c = {.answer = json_object_get(answers, name), .tolerance = 0.02};
    snprintf(c.name, sizeof c.name, "%s", name);
    size_t i;
    json_array_foreach (json_object_get(c.answer, "tokens"), i, token) {
        const json_t *logprob = json_array_get(json_object_get(c.answer, "logprobs"), i);
        c.tokens[c.count++] = (int32_t)json_integer_value(token);
        c.logprobs[i] = logprob ? json_number_value(logprob) : NAN;
    }
    int prompt = (int)json_integer_value(json_object_get(c.answer, "prompt_tokens"));
    cr_assert(prompt > 0 && c.count > prompt + 20);
    expect_answers(&c, model, false);
    expect_greedy_reply(&c, model, prompt);
    json_decref(answers);
    model_close(model);
}

Test(answers, real_smollm2_matches_transformers)
{
    expect_real_answers("SmolLM2-135M-Instruct");
}

Test(answers, real_gpt2_matches_transformers)
{
    expect_real_answers("gpt2");
}
