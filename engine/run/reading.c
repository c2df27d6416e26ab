/* Reading many tokens, a step at a time: prompts, scoring, and work that goes layer by layer. */
#include <stdlib.h>

#include "engine/base/guard.h"
#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/run/session_state.h"

/* Scoring makes logits for this many tokens at a time, and marks in steps of about this size. */
enum { HEAD_TOKENS = 64, STEP_MARK_BYTES = 64 << 20 };

bool check_tokens(const struct session *s, const int32_t *tokens, int count, int position,
                  struct error *err)
{
    if (count > s->options.context - position)
        return fail(err, "%ld tokens do not fit in a context of %d; raise it with --context",
                    (long)position + count, s->options.context);
    for (int i = 0; i < count; i++)
        if (tokens[i] < 0 || tokens[i] >= s->model->shape.vocabulary)
            return fail(err, "token %d is not among the model's %d; its tokenizer does not fit it",
                        tokens[i], s->model->shape.vocabulary);
    return true;
}

bool check_weights(const struct session *s, struct error *err)
{
    return !guard_has_tripped(&s->model->file) ||
           fail(err, "%s can no longer be read; check the disk, then start again", s->model->path);
}

bool share_output(struct session *s, struct error *err)
{
    struct guesser *listener = speculation_listener(s->speculation);
    if (listener && !forward_end(&s->forward, err))
        return false;
    if (listener)
        listener->hear(listener, s->tokens, s->step.position, s->step.tokens, s->residual);
    return true;
}

/* At the first position the copy that a step reads is to be all zeros. */
static bool clear_recurrence(struct session *s, int layer, struct error *err)
{
    size_t floats = recurrence_copy_floats(&s->model->layers[layer].mixer.recurrence);
    uint8_t *zeros = floats ? calloc(floats, sizeof(float)) : NULL;
    bool ok = !floats || (zeros ? state_import(s, layer, 0, zeros, err) : fail_memory(err));
    free(zeros);
    return ok;
}

bool run_step(struct session *s, struct step step, struct stretch stretch, struct error *err)
{
    bool is_prompt = step.dense_tokens == step.tokens;
    step.state = &s->state;
    step.selectors = is_prompt ? NULL : s->selectors;
    step.audit_share = s->audit_share;
    step.audit_seed = random_next(&s->audit_random);
    step.expert_tiers = s->experts.tiers;
    step.head_rows = s->head_rows;
    step.head_row_count = s->head_row_count;
    step.per_layer_inputs = s->per_layer;
    step.routes = s->routes;
    step.tallies = is_prompt ? NULL : s->tallies;
    s->step = step;
    int layers = stretch.end_layer - stretch.first_layer;
    for (int token = step.dense_tokens; step.marks && token < step.tokens; token++)
        memset(step.marks + token * marks_per_token(s) + stretch.first_layer * s->most.units, 0,
               (size_t)layers * s->most.units);
    for (int i = 0; !step.position && i < layers; i++)
        if (!clear_recurrence(s, stretch.first_layer + i, err))
            return false;
    state_will_write(s, step.position + step.tokens);
    forward_begin(&s->forward, &s->step, stretch.residual);
    if (s->model->shape.per_layer_width)
        forward_embed_per_layer(&s->forward, s->tokens + step.position, stretch.first_layer,
                                stretch.end_layer, s->per_layer);
    for (int i = 0; i < layers; i++) {
        double done = stretch.done + (double)step.tokens * i / layers;
        if (!progress_report(s->progress, "reading", done, stretch.total, err)) {
            forward_end(&s->forward,
                        &(struct error){0}); /* nothing may stay queued for this step */
            return false;
        }
        if (!forward_layer(&s->forward, stretch.first_layer + i, err))
            return false;
    }
    return true;
}

/* The tokens of one call. */
struct reading {
    const struct scoring *scoring;
    struct stretch stretch;
    uint8_t *marks; /* for a step's tokens, or NULL */
    float *logits;  /* [HEAD_TOKENS][vocabulary], if `scoring` wants them */
};

/* Steps up to `end` are as even as they can be, since a short one is slow. */
static struct step next_step(const struct session *s, const struct reading *r, int position,
                             int end)
{
    const struct scoring *scoring = r->scoring;
    size_t most = (size_t)s->options.batch, left = (size_t)(end - r->stretch.done);
    if (r->marks)
        most = MAX(MIN(most, STEP_MARK_BYTES / MAX(marks_per_token(s), 1)), 1);
    size_t even = round_up(divide_up(left, divide_up(left, most)), KV_TILE);
    int tokens = (int)MIN(even, MIN(most, left));
    int dense = MAX(MIN(scoring->dense_tokens - r->stretch.done, tokens), 0);
    return (struct step){
        .position = position,
        .tokens = tokens,
        .decoding = tokens <= MAX_DECODE_TOKENS && dense == tokens && !scoring->observer,
        .dense_tokens = dense,
        .compare_outputs = scoring->compare_outputs && dense < tokens,
        .observer = scoring->observer,
        .marks = dense < tokens ? r->marks : NULL,
    };
}

static bool report_logits(struct session *s, const struct reading *r, struct error *err)
{
    size_t vocabulary = (size_t)s->model->shape.vocabulary;
    for (int first = s->step.dense_tokens; first < s->step.tokens; first += HEAD_TOKENS) {
        int count = MIN(HEAD_TOKENS, s->step.tokens - first);
        if (!forward_head(&s->forward, first, count, r->logits, err))
            return false;
        for (int i = 0; i < count; i++)
            r->scoring->logits(r->scoring->context, r->stretch.done + first + i,
                               r->logits + i * vocabulary);
    }
    return true;
}

static void commit_step(struct session *s, struct reading *r)
{
    const struct scoring *scoring = r->scoring;
    struct stretch *at = &r->stretch;
    mark_experts(s, r->marks, at->first_layer, at->end_layer);
    for (int i = 0; i < s->step.tokens; i++) {
        if (scoring->routes)
            scoring->routes(scoring->context, at->done + i, routes_of(s, i));
        if (i < s->step.dense_tokens)
            continue;
        tally_token(s, r->marks, i, at->first_layer, at->end_layer);
        if (scoring->marks)
            scoring->marks(scoring->context, at->done + i, r->marks + i * marks_per_token(s));
    }
    s->state.copy ^= 1;
    at->done += s->step.tokens;
}

/* Appends the call's tokens up to `end`; and if `predicts`, leaves the logits that follow them. */
static bool append(struct session *s, const int32_t *tokens, struct reading *r, int end,
                   bool predicts, struct error *err)
{
    while (r->stretch.done < end) {
        struct step step = next_step(s, r, s->count, end);
        s->logits = NULL;
        memmove(s->tokens + s->count, tokens + r->stretch.done, step.tokens * sizeof *tokens);
        forward_embed(&s->forward, s->tokens + s->count, step.tokens, s->count, s->residual);
        if (!run_step(s, step, r->stretch, err) || (r->logits && !report_logits(s, r, err)))
            return false;
        bool last = predicts && r->stretch.done + step.tokens == end;
        if (!(last ? forward_head(&s->forward, step.tokens - 1, 1, s->logit_rows, err)
                   : forward_end(&s->forward, err)) ||
            !share_output(s, err) || !check_weights(s, err))
            return false;
        s->logits = last ? s->logit_rows : NULL;
        s->count += step.tokens;
        commit_step(s, r);
        for (int i = 0; i < step.tokens; i++) {
            expert_tiers_count(&s->experts, routes_of(s, i));
            if (i >= step.dense_tokens)
                count_pass(s, r->marks, i, 1);
        }
    }
    return true;
}

static struct stretch whole_model(const struct session *s, int tokens)
{
    return (struct stretch){0, s->model->shape.layers, 0, tokens, s->residual};
}

void session_expect_partings(struct session *s, const int *counts, int count)
{
    s->parting_count = MIN(count, MAX_SNAPSHOTS);
    for (int i = 0; i < s->parting_count; i++) /* the first, and the last ones */
        s->partings[i] = counts[i ? count - s->parting_count + i : 0];
}

bool session_sync(struct session *s, const int32_t *tokens, int count, int *reused,
                  struct error *err)
{
    int partings = state_snapshot_bytes(s, 1) ? s->parting_count : 0, kept = 0;
    s->parting_count = 0;
    if (count < 1)
        return fail(err, "the prompt is empty");
    if (!check_tokens(s, tokens, count, 0, err))
        return false;
    while (kept < MIN(count, s->count) && tokens[kept] == s->tokens[kept])
        kept++;
    session_truncate(s, kept == count && (kept < s->count || !s->logits) ? kept - 1 : kept);
    kept = s->count;
    if (reused)
        *reused = kept;
    struct reading r = {&(struct scoring){.dense_tokens = count},
                        .stretch = whole_model(s, count - kept)};
    /* Last layers that store nothing matter only for the token whose logits are wanted. */
    int *end_layer = &r.stretch.end_layer, layers = *end_layer;
    while (s->model->layers[*end_layer - 1].mixer.attention.cache_back)
        --*end_layer;
    for (const int *at = s->partings; at < s->partings + partings; at++)
        if (*at >= MAX(s->count, 1) && *at < count &&
            !(append(s, tokens + kept, &r, *at - kept, false, err) && state_snapshot(s, err)))
            return false;
    if (*end_layer < layers && !append(s, tokens + kept, &r, count - kept - 1, false, err))
        return false;
    *end_layer = layers;
    return append(s, tokens + kept, &r, count - kept, true, err);
}

static bool reading_open(const struct session *s, struct reading *r, struct error *err)
{
    size_t all_marks = s->options.batch * marks_per_token(s);
    size_t mark_bytes = MAX(MIN(all_marks, STEP_MARK_BYTES), marks_per_token(s)) + 1;
    if (r->scoring->dense_tokens < r->stretch.total && !(r->marks = calloc(mark_bytes, 1)))
        return fail_memory(err);
    size_t logit_bytes = sizeof(float) * HEAD_TOKENS * s->model->shape.vocabulary;
    return !r->scoring->logits || (r->logits = malloc(logit_bytes)) || fail_memory(err);
}

static void reading_close(struct reading *r)
{
    free(r->marks);
    free(r->logits);
}

bool session_score(struct session *s, const int32_t *tokens, int count,
                   const struct scoring *scoring, struct error *err)
{
    end_trial(s);
    struct reading r = {scoring, .stretch = whole_model(s, count)};
    bool ok = check_tokens(s, tokens, count, s->count, err) && reading_open(s, &r, err) &&
              append(s, tokens, &r, count, false, err);
    reading_close(&r);
    return ok;
}

bool session_embed(struct session *s, const int32_t *tokens, int count, float *residual,
                   struct error *err)
{
    session_truncate(s, 0);
    if (!check_tokens(s, tokens, count, 0, err))
        return false;
    forward_embed(&s->forward, tokens, count, 0, residual);
    return true;
}

bool session_run_layer(struct session *s, int layer, const int32_t *tokens, float *residual,
                       int count, const struct scoring *scoring, struct error *err)
{
    session_truncate(s, 0);
    struct reading r = {scoring, .stretch = {layer, layer + 1, .total = count}};
    bool ok = check_tokens(s, tokens, count, 0, err) && reading_open(s, &r, err);
    if (ok)
        memcpy(s->tokens, tokens, count * sizeof *tokens);
    while (ok && r.stretch.done < count) {
        r.stretch.residual = residual + (size_t)r.stretch.done * s->model->shape.width;
        ok = run_step(s, next_step(s, &r, r.stretch.done, count), r.stretch, err) &&
             forward_end(&s->forward, err);
        if (ok)
            commit_step(s, &r);
    }
    reading_close(&r);
    return ok;
}
