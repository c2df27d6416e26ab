#include "app/evaluate/scorer.h"

#include <stdlib.h>

#include "app/evaluate/logit_store.h"
#include "app/output/console.h"
#include "engine/base/numbers.h"
#include "engine/run/logits.h"

struct scorer {
    struct runtime *tested, *reference;
    struct scores *scores;
    int vocabulary;
    struct logit_store store;
    float *prompt_logits; /* [vocabulary] */
    const char *stage;
    int done, total; /* exercises */
    bool failed;
    struct error *err;
};

/* One run over an exercise's continuations. Where they start alike, each position is computed once
 * and serves them all. */
struct pass {
    struct scorer *scorer;
    const struct exercise *exercise;
    bool is_reference;
    float *logprobs[MAX_CHOICES]; /* each from `first_scored` on */
    int shared[MAX_CHOICES];      /* tokens in common with the continuation being run */
    int next[MAX_CHOICES];        /* the first token not scored yet */
    int start;                    /* the position of the first token of the current call */
    size_t rows;                  /* of logits seen */
};

static bool compare_logits(struct pass *p, const float *logits)
{
    struct scorer *s = p->scorer;
    if (p->is_reference)
        return logit_store_put(&s->store, p->rows++, logits, s->err);
    const float *reference = logit_store_get(&s->store, p->rows++, s->err);
    if (!reference)
        return false;
    s->scores->divergences[s->scores->compared++] =
        (float)logits_divergence(reference, logits, s->vocabulary);
    s->scores->same_top +=
        logits_best(reference, s->vocabulary) == logits_best(logits, s->vocabulary);
    return true;
}

static void take_logits(void *context, int index, const float *logits)
{
    struct pass *p = context;
    struct scorer *s = p->scorer;
    const struct exercise *x = p->exercise;
    int target = p->start + index + 1;
    double log_sum = NAN;
    for (int i = 0; i < x->count && !s->failed; i++) {
        const struct token_list *tokens = &x->continuations[i].tokens;
        if (p->next[i] != target || p->shared[i] < target || target == tokens->count)
            continue;
        if (isnan(log_sum)) {
            log_sum = logits_log_sum(logits, s->vocabulary);
            s->failed = s->reference && !compare_logits(p, logits);
        }
        p->logprobs[i][p->next[i]++ - x->first_scored] =
            (float)(logits[tokens->ids[target]] - log_sum);
    }
}

static bool run_continuation(struct pass *p, struct session *session,
                             const struct token_list *tokens)
{
    const struct exercise *x = p->exercise;
    struct scorer *s = p->scorer;
    for (int i = 0; i < x->count; i++) {
        const struct token_list *other = &x->continuations[i].tokens;
        p->shared[i] = tokens_in_common(tokens->ids, tokens->count, other->ids, other->count);
    }
    p->start = x->prompt_tokens - 1;
    take_logits(p, 0, s->prompt_logits);

    int cached_count, fed = tokens->count - 1;
    const int32_t *cached = session_tokens(session, &cached_count);
    session_truncate(session, tokens_in_common(cached, cached_count, tokens->ids, fed));
    session_tokens(session, &p->start); /* recurrent state may have gone further back */
    struct scoring scoring = {.dense_tokens = MAX(x->prompt_tokens - p->start, 0),
                              .compare_outputs = s->reference && !p->is_reference,
                              .logits = take_logits,
                              .context = p};
    return (p->start == fed ||
            session_score(session, tokens->ids + p->start, fed - p->start, &scoring, s->err)) &&
           !s->failed;
}

/* Starts and ends with only the dense prompt in the cache. */
static bool run_pass(struct scorer *s, const struct exercise *x, bool is_reference)
{
    struct runtime *runtime = is_reference ? s->reference : s->tested;
    struct pass p = {s, x, .is_reference = is_reference};
    float *logprobs =
        (is_reference ? s->scores->reference_logprobs : s->scores->logprobs) + s->scores->count;
    for (int i = 0; i < x->count; logprobs += exercise_scored_tokens(x, i++)) {
        p.logprobs[i] = logprobs;
        p.next[i] = x->first_scored;
    }
    session_reset_tallies(runtime->session);
    bool ok = true;
    for (int i = 0; ok && i < x->count; i++)
        if (p.next[i] < x->continuations[i].tokens.count)
            ok = run_continuation(&p, runtime->session, &x->continuations[i].tokens);
    for (int l = 0; !is_reference && l < runtime->model->model->shape.layers; l++)
        tally_add(&s->scores->tallies[l], &session_tallies(runtime->session)[l]);
    session_truncate(runtime->session, x->prompt_tokens);
    return ok;
}

static bool read_prompt(struct scorer *s, const struct exercise *x, struct session *session)
{
    session_expect_partings(session, &x->prompt_tokens, 1);
    if (!session_sync(session, x->continuations->tokens.ids, x->prompt_tokens, NULL, s->err))
        return false;
    memcpy(s->prompt_logits, session_logits(session), s->vocabulary * sizeof(float));
    return true;
}

static bool run_reference(struct scorer *s, const struct exercise *x)
{
    double sparsity = s->reference->sparsity;
    runtime_set_sparsity(s->reference, 0);
    bool ok = read_prompt(s, x, s->reference->session) && run_pass(s, x, true);
    runtime_set_sparsity(s->reference, sparsity);
    return ok;
}

static bool run_exercise(struct scorer *s, const struct exercise *x)
{
    struct session *session = s->tested->session;
    if (s->reference && !run_reference(s, x))
        return false;
    /* Sparsity leaves a prompt alone, so one reading of it serves both runs. */
    if ((s->reference != s->tested && !read_prompt(s, x, session)) || !run_pass(s, x, false))
        return false;
    for (int i = 0; i < x->count; i++)
        s->scores->count += exercise_scored_tokens(x, i);
    return true;
}

/* The session reports within one call, and the user wants to know about the whole data set. */
static bool report(void *context, const char *stage, double done, double total)
{
    (void)stage, (void)done, (void)total;
    const struct scorer *s = context;
    return progress_report(console_progress(), s->stage, s->done, s->total, &(struct error){0});
}

static bool allocate_scores(struct scorer *s, const struct dataset *dataset)
{
    size_t count = 0;
    for (const struct exercise *x = dataset->exercises; x < dataset->exercises + dataset->count;
         x++) {
        for (int i = 0; i < x->count; i++) {
            const struct token_list *tokens = &x->continuations[i].tokens;
            for (int at = 0; at < tokens->count; at++)
                if (tokens->ids[at] >= s->vocabulary)
                    return fail(
                        s->err,
                        "the tokenizer has tokens that the model lacks; download both again");
            count += exercise_scored_tokens(x, i);
        }
    }
    struct scores *scores = s->scores;
    scores->logprobs = calloc(count, sizeof(float));
    scores->reference_logprobs = calloc(count, sizeof(float));
    scores->divergences = calloc(count, sizeof(float));
    scores->tallies = calloc(s->tested->model->model->shape.layers, sizeof(struct tally));
    s->prompt_logits = calloc(s->vocabulary, sizeof(float));
    return (scores->logprobs && scores->reference_logprobs && scores->divergences &&
            scores->tallies && s->prompt_logits) ||
           fail_memory(s->err);
}

static void set_progress(const struct scorer *s, const struct progress *progress)
{
    session_set_progress(s->tested->session, progress);
    if (s->reference)
        session_set_progress(s->reference->session, progress);
}

bool scorer_run(const struct dataset *dataset, struct runtime *tested, struct runtime *reference,
                const char *stage, struct scores *scores, struct error *err)
{
    int vocabulary = tested->model->model->shape.vocabulary;
    struct scorer s = {tested,
                       reference,
                       scores,
                       vocabulary,
                       .store = {vocabulary * sizeof(float), STORE_MEMORY_BYTES,
                                 .folder = tested->model->stored.cache},
                       .stage = stage,
                       .total = dataset->count,
                       .err = err};
    struct progress progress = {report, &s};
    set_progress(&s, &progress);
    bool ok = allocate_scores(&s, dataset);
    for (; ok && s.done < dataset->count; s.done++)
        ok = run_exercise(&s, &dataset->exercises[s.done]);
    set_progress(&s, NULL);
    console_progress_end();
    logit_store_close(&s.store);
    free(s.prompt_logits);
    return ok;
}

struct runtime *scorer_open_runtime(const struct settings *settings, struct loaded_model *model,
                                    int tokens, struct error *err)
{
    struct settings sized = *settings;
    sized.context = tokens;
    struct runtime *runtime = runtime_open(&sized, model, NULL, err);
    if (runtime && runtime->context < tokens) {
        fail(err, "%s has room for %d tokens, and this needs %d; give a smaller --context",
             model->title, runtime->context, tokens);
        runtime_close(runtime);
        return NULL;
    }
    return runtime;
}

void scores_free(struct scores *s)
{
    free(s->logprobs);
    free(s->reference_logprobs);
    free(s->divergences);
    free(s->tallies);
    *s = (struct scores){0};
}
