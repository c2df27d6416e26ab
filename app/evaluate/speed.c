#include "app/evaluate/speed.h"

#include "app/output/console.h"
#include "engine/base/clock.h"
#include "engine/base/numbers.h"

enum { WARM_UP_PROMPT = 32, WARM_UP_DECODES = 4 };

/* A reply always follows a dense prompt, so decoding starts after one token at least. */
static int decoding_start(struct speed_trial trial)
{
    return MAX(trial.depth, 1);
}

int speed_trial_tokens(struct speed_trial trial)
{
    return MAX(trial.depth + trial.prompt, decoding_start(trial) + trial.generate);
}

/* The bundled text, as many times as it takes. */
static bool make_tokens(const struct tokenizer *tokenizer, int count, struct token_list *tokens,
                        struct error *err)
{
    const char *text = corpus_benchmark_text();
    int32_t bos = tokenizer_bos(tokenizer);
    bool ok = bos == NO_TOKEN || token_list_add(tokens, &bos, 1, err);
    while (ok && tokens->count < count) {
        int before = tokens->count;
        ok = tokenizer_encode(tokenizer, text, strlen(text), ENCODE_PLAIN, tokens, err) &&
             (tokens->count > before || fail(err, "the tokenizer makes no tokens of English text"));
    }
    return ok;
}

static bool decode(struct session *session, const int32_t *ids, int count, const char *stage,
                   struct error *err)
{
    for (int i = 0; i < count; i++)
        if (!progress_report(console_progress(), stage, i, count, err) ||
            !session_decode(session, ids[i], err))
            return false;
    return true;
}

/* Brings the weights into memory and starts the threads, so that neither is timed. */
static bool warm_up(struct session *session, const int32_t *ids, int available, struct error *err)
{
    int prompt = MIN(WARM_UP_PROMPT, (available + 1) / 2);
    bool ok =
        session_sync(session, ids, prompt, NULL, err) &&
        decode(session, ids + prompt, MIN(WARM_UP_DECODES, available - prompt), "Warming up", err);
    session_truncate(session, 0);
    return ok;
}

static bool time_prompt(struct session *session, const int32_t *ids, struct speed_trial trial,
                        struct speed *speed, struct error *err)
{
    if (trial.depth && !session_sync(session, ids, trial.depth, NULL, err))
        return false;
    double start = clock_seconds();
    if (!session_sync(session, ids, trial.depth + trial.prompt, NULL, err))
        return false;
    speed->prompt_tokens_per_s = trial.prompt / (clock_seconds() - start);
    return true;
}

static bool time_decoding(struct runtime *runtime, const int32_t *ids, struct speed_trial trial,
                          struct speed *speed, struct error *err)
{
    struct session *session = runtime->session;
    if (!session_sync(session, ids, decoding_start(trial), NULL, err))
        return false;
    session_set_progress(session, NULL);
    session_reset_tallies(session);
    double start = clock_seconds();
    if (!decode(session, ids + decoding_start(trial), trial.generate, "Decoding", err))
        return false;
    speed->tokens_per_s = trial.generate / (clock_seconds() - start);
    speed->bytes_per_token = (double)session_bytes_read(session) / trial.generate;
    struct tally all = {0};
    for (int l = 0; l < runtime->model->model->shape.layers; l++)
        tally_add(&all, &session_tallies(session)[l]);
    speed->disk_bytes_per_token = (double)all.disk_bytes / trial.generate;
    return true;
}

bool speed_measure(struct runtime *runtime, struct speed_trial trial, struct speed *speed,
                   struct error *err)
{
    int needed = speed_trial_tokens(trial);
    if (needed > runtime->context)
        return fail(err, "this takes %d tokens, but the context is %d; ask for fewer", needed,
                    runtime->context);
    *speed = (struct speed){NAN, NAN, NAN, NAN};
    struct session *session = runtime->session;
    struct token_list tokens = {0};
    session_truncate(session, 0);
    session_set_progress(session, console_progress());
    bool ok = make_tokens(runtime->model->tokenizer, needed, &tokens, err) &&
              warm_up(session, tokens.ids, needed, err) &&
              (!trial.prompt || time_prompt(session, tokens.ids, trial, speed, err)) &&
              (!trial.generate || time_decoding(runtime, tokens.ids, trial, speed, err));
    if (!trial.generate)
        session_reset_tallies(session);
    session_set_progress(session, NULL);
    console_progress_end();
    token_list_free(&tokens);
    return ok;
}
