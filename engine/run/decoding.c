/* Decoding: a few tokens are tried in one pass, and accepted one by one. */
#include <assert.h>

#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "engine/run/session_state.h"

void end_trial(struct session *s)
{
    for (int layer = 0; s->accepted && s->accepted < s->tried && layer < s->model->shape.layers;
         layer++) {
        struct device *d = forward_home(&s->forward, layer);
        if (s->model->layers[layer].mixer.recurrence.heads)
            d->ops->rewind(d, &s->state, layer, s->accepted);
    }
    s->state.copy ^= s->accepted > 0;
    s->tried = s->accepted = 0;
}

int session_room(const struct session *s)
{
    int room = MIN(MIN(s->options.batch, MAX_DECODE_TOKENS), s->options.context - s->count);
    return MIN(room, expert_tiers_room(&s->experts, s->count));
}

const float *session_try(struct session *s, const int32_t *tokens, int count, struct error *err)
{
    end_trial(s);
    if (!check_tokens(s, tokens, count, s->count, err))
        return NULL;
    assert(count >= 1 && count <= session_room(s));
    s->logits = NULL;
    memmove(s->tokens + s->count, tokens, count * sizeof *tokens);
    forward_embed(&s->forward, s->tokens + s->count, count, s->count, s->residual);
    struct step step = {s->count, count, .decoding = true, .marks = s->mark_rows};
    struct stretch all = {0, s->model->shape.layers, 0, count, s->residual};
    if (!expert_tiers_follow(&s->experts, s->count, s->tallies, err) ||
        !run_step(s, step, all, err) || !forward_head(&s->forward, 0, count, s->logit_rows, err) ||
        !share_output(s, err) || !check_weights(s, err))
        return NULL;
    mark_experts(s, s->mark_rows, 0, all.end_layer);
    count_pass(s, s->mark_rows, 0, count);
    s->tried = count;
    s->passes.count++;
    s->passes.guessed += count - 1;
    return s->logit_rows;
}

void session_accept(struct session *s)
{
    int token = s->accepted++;
    s->count++;
    s->passes.accepted += token > 0;
    s->logits = s->logit_rows + (size_t)token * s->model->shape.vocabulary;
    s->marks = s->mark_rows + token * marks_per_token(s);
    tally_token(s, s->mark_rows, token, 0, s->model->shape.layers);
    expert_tiers_count(&s->experts, routes_of(s, token));
}

bool session_decode(struct session *s, int32_t token, struct error *err)
{
    bool was_tried = s->accepted < s->tried && s->tokens[s->count] == token;
    speculation_hear(s->speculation, s->count, token);
    if (!was_tried) {
        end_trial(s);
        if (!check_tokens(s, &token, 1, s->count, err))
            return false;
        s->tokens[s->count] = token;
        int count = 1 + speculation_guess(s->speculation, s->tokens, s->count + 1,
                                          session_room(s) - 1, s->progress);
        double start = clock_seconds();
        if (!session_try(s, s->tokens + s->count, count, err))
            return false;
        speculation_time_pass(s->speculation, count, clock_seconds() - start);
    }
    session_accept(s);
    return true;
}
