/* The multi-token layer as a guesser. A mistake in it changes no reply, so its guesses are compared
 * with those of a version in PyTorch. */
#include "engine/base/json.h"
#include "engine/base/numbers.h"
#include "engine/run/guessers.h"
#include "tests/support/families.h"
#include "tests/support/model_files.h"
#include "tests/support/scratch.h"

#define FOLDER "tests/fixtures/multi-token/"

enum { CONTEXT = 100, DEPTH = 3 };

static struct error err;
static struct pool *pool;
static json_t *answers;
static struct model *model;
static struct session *session;
static struct guesser *guesser;
static struct speculation *speculation;

static void close_model(void)
{
    session_close(session);
    speculation_close(speculation);
    model_close(model);
    session = NULL, speculation = NULL, model = NULL;
}

static void open_model(const char *path)
{
    close_model();
    struct session_options options = {.context = CONTEXT, .kv = KV_F16, .pool = pool};
    model = pack_and_open(path, NULL, pool);
    cr_assert_not_null(model->multi_token.join.matrix.data);
    cr_assert((session = session_open(model, &options, &err)) &&
                  (guesser = multi_token_open(model, CONTEXT, pool, &err)) &&
                  (speculation = speculation_open(guesser, &err)),
              "%s", err.message);
    session_set_speculation(session, speculation);
}

static void set_up(void)
{
    cr_assert((pool = pool_open(2, &err)) &&
              (answers = json_read(FOLDER "answers.json", 1 << 20, &err)));
}

static void tear_down(void)
{
    close_model();
    json_decref(answers);
    pool_close(pool);
}

TestSuite(multi_token, .init = set_up, .fini = tear_down);

static int integer_in(const json_t *object, const char *key)
{
    return (int)json_integer_value(json_object_get(object, key));
}

static int read_tokens(const json_t *object, int32_t tokens[CONTEXT])
{
    size_t i;
    json_t *token;
    json_array_foreach (json_object_get(object, "tokens"), i, token)
        tokens[i] = (int32_t)json_integer_value(token);
    return (int)i;
}

/* The guesses after `known` tokens, from the `first` on: a lookup might have given the others. */
static void expect_chain(const json_t *answer, int known, int first)
{
    int32_t tokens[CONTEXT];
    read_tokens(answer, tokens);
    json_t *chain = json_array_get(json_object_get(answer, "guesses"),
                                   (size_t)(known - integer_in(answer, "first_known")));
    for (int depth = 0; depth < DEPTH; depth++) {
        double chance, lead;
        int32_t *token = &tokens[known + depth];
        cr_assert_eq(json_unpack(json_array_get(chain, depth), "[iFF]", token, &chance, &lead), 0);
        if (depth < first)
            continue;
        struct guess g = guesser->guess(guesser, tokens, known + depth, known, NULL);
        /* Our confidence leaves out the least likely tokens, which hold up to a fiftieth. */
        cr_assert((g.token == *token || lead < 0.02) && fabs(g.confidence / chance - 1) <= 0.03,
                  "after %d tokens, guess %d is %d at %g, not %d at %g", known, depth, g.token,
                  g.confidence, *token, chance);
    }
}

/* Reads a prompt, and goes on in steps of several lengths that each end in a wrong token. */
static void expect_guesses(const char *path, const char *name)
{
    const json_t *answer = json_object_get(answers, name);
    int32_t tokens[CONTEXT], tried[MAX_DECODE_TOKENS];
    int count = read_tokens(answer, tokens), known = integer_in(answer, "first_known");
    open_model(path);
    cr_assert(session_sync(session, tokens, known - 1, NULL, &err), "%s", err.message);
    for (int turn = 0, right; known + (right = turn % 4 + 1) <= count; turn++, known += right) {
        if (turn % 9 < 4) /* for a while it is not asked */
            expect_chain(answer, known, turn % DEPTH);
        memcpy(tried, tokens + known - 1, right * sizeof *tried);
        tried[right] = tokens[known - 1 + right] ^ 1;
        tried[right] %= model->shape.vocabulary;
        cr_assert(session_try(session, tried, right + 1, &err), "%s", err.message);
        for (int i = 0; i < right; i++)
            session_accept(session);
    }
}

Test(multi_token, its_guesses_are_those_of_pytorch)
{
    expect_guesses(FOLDER "trained", "trained");
    expect_guesses(FOLDER "trained.gguf", "trained");
    expect_guesses(FOLDER "mixture", "mixture");
    expect_guesses(FOLDER "mixture.gguf", "mixture");
}

Test(multi_token, it_sees_all_of_a_prompt_that_is_longer_than_its_own_batch)
{
    const json_t *answer = json_object_get(answers, "trained");
    int32_t tokens[CONTEXT];
    int count = read_tokens(answer, tokens);
    open_model(FOLDER "trained");
    cr_assert(session_sync(session, tokens, count - 1, NULL, &err), "%s", err.message);
    expect_chain(answer, count, 0);
}

Test(multi_token, it_follows_a_session_back_to_a_snapshot)
{
    const json_t *answer = json_object_get(answers, "trained");
    int32_t tokens[CONTEXT], other[CONTEXT] = {0};
    int count = read_tokens(answer, tokens), parting = 30, reused;
    memcpy(other, tokens, (parting + 1) * sizeof *other);
    open_model(FOLDER "trained");
    session_expect_partings(session, &parting, 1);
    cr_assert(session_sync(session, other, 70, NULL, &err) &&
              session_sync(session, tokens, count - 1, &reused, &err));
    cr_assert_eq(reused, parting);
    expect_chain(answer, count, 0);
}

Test(multi_token, it_guesses_again_after_a_context_is_restored)
{
    int32_t tokens[CONTEXT];
    read_tokens(json_object_get(answers, "trained"), tokens);
    open_model(FOLDER "trained");
    cr_assert(session_sync(session, tokens, 40, NULL, &err) &&
              session_save(session, scratch_path("context"), NULL, &err));
    open_model(FOLDER "trained");
    cr_assert(session_restore(session, scratch_path("context"), &err), "%s", err.message);
    cr_assert_eq(guesser->guess(guesser, tokens, 41, 41, NULL).token, -1);
    cr_assert(session_sync(session, tokens, 42, NULL, &err));
    cr_assert_geq(guesser->guess(guesser, tokens, 43, 43, NULL).token, 0);
}

static int32_t likeliest(const float *logits)
{
    int32_t best = 0;
    for (int32_t i = 1; i < model->shape.vocabulary; i++)
        best = logits[i] > logits[best] ? i : best;
    return best;
}

Test(multi_token, greedy_replies_accept_as_many_guesses_as_pytorch_says)
{
    open_model(FOLDER "trained.gguf");
    speculation_force(speculation, DEPTH);
    int expected = 0;
    size_t index;
    json_t *reply;
    json_array_foreach (json_object_get(answers, "replies"), index, reply) {
        int32_t tokens[CONTEXT];
        int count = read_tokens(reply, tokens), prompt = integer_in(reply, "prompt_tokens");
        session_truncate(session, 0);
        cr_assert(session_sync(session, tokens, prompt - 1, NULL, &err), "%s", err.message);
        for (int i = prompt; i < count; i++) {
            cr_assert(session_decode(session, tokens[i - 1], &err), "%s", err.message);
            cr_assert_eq(likeliest(session_logits(session)), tokens[i], "reply %zu", index);
        }
        expected += integer_in(reply, "accepted");
    }
    int accepted = (int)session_passes(session).accepted;
    cr_log_info("%d guesses were accepted, and %d in PyTorch", accepted, expected);
    cr_assert(expected > 100 && abs(accepted - expected) <= 2, "%d, not %d", accepted, expected);
}

Test(multi_token, a_layer_that_is_unlike_ours_is_left_out)
{
    const char *path = scratch_copy(FOLDER "mixture.gguf", "model.gguf");
    patch_text(path, "blk.2.attn_k_norm", "blk.2.attn_x_norm");
    model = pack_and_open(path, NULL, pool);
    cr_assert(model->shape.layers == 2 && !model->multi_token.join.matrix.data);
}
