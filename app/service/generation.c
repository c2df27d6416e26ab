#include "app/service/generation.h"

#include <stdlib.h>
#include <sys/random.h>

#include "app/model/facts.h"
#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "engine/text/reply_stream.h"

enum { REPLY_ROOM_PARTS = 8, MOST_REPLY_ROOM = 512, TOKENS_PER_MEMORY_CHECK = 16 };

struct generation {
    const struct generation_tools *tools;
    struct runtime *runtime;
    const struct request *request;
    struct reply_figures *figures;
    struct tally *tallies; /* [layers], over the reply */
    struct prompt prompt;
    struct token_list sequence; /* the prompt, then the reply so far */
    struct sampler *sampler;
    struct constraint *constraint; /* NULL for a free reply */
    struct reply_stream *stream;
    struct heat_cell *heat;
    struct progress progress;
    bool reading;            /* the prompt, as opposed to decoding */
    int read, to_read;       /* tokens of it, before and after those of this call */
    bool measured;           /* the session has tallies and marks for the latest logits */
    int decoded;             /* tokens */
    double decoded_bytes;    /* that they read */
    double decoded_seconds;  /* that they took, with sampling and reporting */
    double started, last_at; /* the reply, and its latest token */
};

static bool tell(struct generation *g, struct event event, struct error *err)
{
    event.figures = *g->figures;
    return listener_tell(g->runtime->listener, &event) || fail_cancelled(err);
}

static bool hear_layer(void *context, const char *stage, double done, double total)
{
    (void)stage;
    const struct generation *g = context;
    struct event event = {.kind = EVENT_PROGRESS,
                          .text = g->reading ? "reading the prompt" : "",
                          .done = g->read + done,
                          .total = g->read + total + g->to_read};
    return listener_tell(g->runtime->listener, &event);
}

static struct sampling choose_sampling(struct sampling asked, const struct sampling *advice)
{
    if (asked.seed == SEED_RANDOM && getrandom(&asked.seed, sizeof asked.seed, GRND_NONBLOCK) < 0)
        asked.seed = (uint64_t)(clock_seconds() * 1e9);
    return (struct sampling){
        .temperature = asked.temperature >= 0 ? asked.temperature : advice->temperature,
        .top_k = asked.top_k >= 0 ? asked.top_k : advice->top_k,
        .top_p = asked.top_p >= 0 ? asked.top_p : advice->top_p,
        .min_p = asked.min_p >= 0 ? asked.min_p : advice->min_p,
        .repeat_penalty = asked.repeat_penalty > 0 ? asked.repeat_penalty : advice->repeat_penalty,
        .seed = asked.seed,
    };
}

/* Fits the prompt, leaving room for the reply so far and, if old turns can give it, for more. */
static bool fit_prompt(struct generation *g, struct error *err)
{
    int context = g->runtime->context, made = g->figures->tokens;
    int room = MIN(context / REPLY_ROOM_PARTS + 1, MOST_REPLY_ROOM);
    if (g->request->max_tokens > 0)
        room = MIN(room, g->request->max_tokens - made);
    return prompt_fit(&g->prompt, g->runtime->model, g->request, context, context - made - room,
                      err);
}

static bool check_prompt(const struct generation *g, struct error *err)
{
    const struct loaded_model *m = g->runtime->model;
    const struct token_list *tokens = &g->prompt.rendered.tokens;
    int context = g->runtime->context, most = m->model->shape.max_positions;
    if (tokens->count == 0)
        return fail(err, "the prompt is empty");
    if (tokens->count >= context)
        return fail(err, "the prompt takes %d tokens, but the context holds %d, reply included; %s",
                    tokens->count, context,
                    tokens->count < most ? "shorten it, or raise --context" : "shorten it");
    for (int i = 0; i < tokens->count; i++)
        if (tokens->ids[i] >= m->model->shape.vocabulary)
            return fail(err,
                        "the tokenizer of %s gives token %d, but its weights have only %d; "
                        "its files do not belong together",
                        m->title, tokens->ids[i], m->model->shape.vocabulary);
    return true;
}

/* Makes the session hold the sequence, less `to_read`. If the GPU fails, the CPU takes over. */
static bool read_sequence(struct generation *g, int *reused, struct error *err)
{
    struct runtime *runtime = g->runtime;
    g->reading = true;
    g->measured = false;
    session_set_progress(runtime->session, &g->progress);
    session_expect_partings(runtime->session, g->prompt.partings, PARTINGS);
    bool ok = session_sync(runtime->session, g->sequence.ids, g->sequence.count - g->to_read,
                           reused, err);
    g->reading = false;
    if (ok || err->cancelled || !runtime_gpu_failed(runtime))
        return ok;
    return runtime_leave_gpu(runtime, err) && facts_tell_model(runtime, err) &&
           read_sequence(g, reused, err);
}

static bool open_sampling(struct generation *g, struct error *err)
{
    const struct loaded_model *m = g->runtime->model;
    const struct shape *shape = &m->model->shape;
    const struct stop_list *stops = &g->request->stops;
    struct sampling sampling = choose_sampling(g->request->sampling, &m->advice);
    int vocabulary = MIN(shape->vocabulary, tokenizer_size(m->tokenizer));
    if (!(g->heat = calloc((size_t)shape->layers * HEAT_CELLS, sizeof *g->heat)))
        return fail_memory(err);
    if (!(g->sampler = sampler_open(&sampling, vocabulary, err)) ||
        !(g->stream = reply_stream_open(m->tokenizer, &g->prompt.rendered, stops->texts,
                                        stops->count, err)))
        return false;
    const struct constraint_terms *terms = &g->request->terms;
    if (!terms->schema && !terms->required_tool)
        return true;
    reply_stream_trust(g->stream);
    return (g->constraint =
                constraint_open(m->tokenizer, vocabulary, &g->prompt.rendered, terms, err));
}

/* All that can be wrong with a request shows here, before its first event. */
static bool accept_prompt(struct generation *g, struct error *err)
{
    const struct token_list *tokens = &g->prompt.rendered.tokens;
    if (fit_prompt(g, err) && check_prompt(g, err) && open_sampling(g, err))
        return true;
    g->figures->refusal = tokens->count >= g->runtime->context ? REFUSAL_TOO_LONG : REFUSAL_INVALID;
    g->figures->context_used = tokens->count;
    return false;
}

/* The last bits of a token's cache depend on which others were read with it. So where a command is
 * meant to give the same reply each time, its prompt is read in pieces that end at fixed places,
 * and only whole pieces come from the cache. This is the end of the piece that has token `at`,
 * or 0 for any other prompt. */
static int piece_end(const struct generation *g, int at)
{
    const struct request *r = g->request;
    bool repeatable =
        r->turn_count <= 2 && !r->continuing &&
        (r->sampling.seed != SEED_RANDOM || (r->local && r->sampling.temperature == 0));
    if (!repeatable)
        return 0;
    int system = g->prompt.partings[PARTING_SYSTEM], batch = g->runtime->planning.batch;
    system = system < COMMON_TOKENS ? 0 : system;
    return at < system ? system : at + batch - (at - system) % batch;
}

/* Starts the sequence as the prompt, in the spelling of the cached context that suits it best. */
static bool find_context(struct generation *g, struct error *err)
{
    const struct token_list *tokens = &g->prompt.rendered.tokens;
    if (!token_list_add(&g->sequence, tokens->ids, tokens->count, err))
        return false;
    prompt_find_partings(&g->prompt, g->runtime->model, g->request);
    int shared = context_cache_find(g->tools->contexts, g->runtime, g->request, &g->prompt);
    /* State that cannot be cut goes back further, to a snapshot, which may lie inside a piece. */
    for (int whole = -1; piece_end(g, 0) && shared != whole;) {
        for (whole = 0; piece_end(g, whole) <= MIN(shared, tokens->count - 1);)
            whole = piece_end(g, whole);
        session_truncate(g->runtime->session, whole);
        session_tokens(g->runtime->session, &shared);
    }
    int count;
    const int32_t *cached = session_tokens(g->runtime->session, &count);
    prompt_follow_cache(&g->sequence, g->runtime->model->tokenizer, cached, count,
                        g->runtime->context - 1);
    g->prompt.partings[PARTING_REPLY] += g->sequence.count - tokens->count;
    g->figures->cached_tokens = MIN(shared, g->sequence.count - 1); /* until the session says */
    return true;
}

static bool read_pieces(struct generation *g, struct error *err)
{
    int *cached = &g->figures->cached_tokens, end = *cached;
    do {
        end = piece_end(g, end);
        g->to_read = end ? MAX(g->sequence.count - end, 0) : 0;
        if (!read_sequence(g, g->read ? NULL : cached, err))
            return false;
        g->read = g->to_read ? end - *cached : 0;
    } while (g->to_read > 0);
    return true;
}

static bool read_prompt(struct generation *g, struct error *err)
{
    struct reply_figures *figures = g->figures;
    figures->prompt_tokens = figures->context_used = g->sequence.count;
    figures->dropped_messages = g->prompt.dropped;
    if (!tell(g, (struct event){.kind = EVENT_PROMPT, .text = ""}, err))
        return false;

    context_cache_assign(g->tools->contexts, g->request, g->prompt.partings[PARTING_REPLY]);
    double start = clock_seconds();
    if (!read_pieces(g, err))
        return false;
    g->last_at = clock_seconds();
    if (figures->prompt_tokens > figures->cached_tokens)
        figures->prompt_tokens_per_s =
            (figures->prompt_tokens - figures->cached_tokens) / (g->last_at - start);
    figures->resident_bytes = facts_resident_bytes();
    return tell(g, (struct event){.kind = EVENT_PROMPT, .text = ""}, err);
}

/* The context filled in the middle of the reply. Sets `*made` if old turns could give way. */
static bool make_room(struct generation *g, bool *made, struct error *err)
{
    const struct token_list *prompt = &g->prompt.rendered.tokens;
    struct reply_figures *figures = g->figures;
    if (!fit_prompt(g, err))
        return false;
    *made = g->prompt.dropped > figures->dropped_messages &&
            prompt->count + figures->tokens < g->runtime->context;
    if (!*made)
        return true;
    struct token_list longer = g->sequence;
    g->sequence = (struct token_list){0};
    bool ok = token_list_add(&g->sequence, prompt->ids, prompt->count, err) &&
              token_list_add(&g->sequence, longer.ids + longer.count - figures->tokens,
                             figures->tokens, err);
    token_list_free(&longer);
    figures->dropped_messages = g->prompt.dropped;
    return ok && read_sequence(g, NULL, err);
}

/* A change of budget waits for the end of a token. */
static bool follow_sparsity(struct generation *g, struct error *err)
{
    const struct generation_tools *tools = g->tools;
    if (g->runtime->sparsity == *tools->sparsity)
        return true;
    runtime_set_sparsity(g->runtime, *tools->sparsity);
    return facts_tell_model(g->runtime, err) &&
           (!tools->trace || trace_write_heading(tools->trace, g->runtime, err));
}

/* Runs the sequence's last token through the model. */
static bool decode(struct generation *g, struct error *err)
{
    struct runtime *runtime = g->runtime;
    if (!follow_sparsity(g, err) || !g->tools->follow_speculation(g->tools->context, err))
        return false;
    session_reset_tallies(runtime->session);
    g->measured = session_decode(runtime->session, g->sequence.ids[g->sequence.count - 1], err);
    if (g->measured)
        return !g->tools->trace || trace_write_token(g->tools->trace, runtime, err);
    return !err->cancelled && runtime_gpu_failed(runtime) && runtime_leave_gpu(runtime, err) &&
           facts_tell_model(runtime, err) && read_sequence(g, NULL, err);
}

/* Adds the token that was just decoded to the figures, and gives `event` its own. */
static void measure(struct generation *g, struct event *event)
{
    const struct runtime *runtime = g->runtime;
    const struct shape *shape = &runtime->model->model->shape;
    event->layer_count = shape->layers;
    event->tallies = session_tallies(runtime->session);
    event->heat = g->heat;
    facts_heat(runtime->model->model, runtime->heat_order, session_marks(runtime->session),
               g->heat);

    struct tally all = {0};
    bool can_miss = false;
    for (int i = 0; i < shape->layers; i++) {
        tally_add(&g->tallies[i], &event->tallies[i]);
        tally_add(&all, &g->tallies[i]);
        can_miss |= runtime->selectors &&
                    !selector_is_exact(&runtime->selectors[i], &runtime->model->model->layers[i]);
    }
    struct passes passes = session_passes(runtime->session);
    g->figures->passes += passes.count;
    g->figures->guessed_tokens += passes.guessed;
    g->figures->accepted_tokens += passes.accepted;
    g->decoded++;
    g->decoded_seconds += event->seconds;
    g->decoded_bytes += (double)session_bytes_read(runtime->session);
    g->figures->tokens_per_s = g->decoded / g->decoded_seconds;
    g->figures->gb_per_s = g->decoded_bytes / g->decoded_seconds * 1e-9;
    g->figures->computed = tally_computed(&all);
    g->figures->expert_hit_rate = facts_expert_hit_rate(runtime, g->tallies);
    if (can_miss)
        g->figures->recall = tally_recall(&all);
    if (g->decoded % TOKENS_PER_MEMORY_CHECK == 1)
        g->figures->resident_bytes = facts_resident_bytes();
}

static struct event event_of(struct reply_piece piece, int32_t token)
{
    return (struct event){EVENT_TOKEN,
                          .text = piece.answer,
                          .thinking = piece.thinking,
                          .text_was_thinking = piece.answer_was_thinking,
                          .calls = piece.calls,
                          .token = token};
}

/* Tells what was held back, if anything, when the reply ends. */
static bool tell_rest(struct generation *g, struct event event, struct error *err)
{
    event.token = -1;
    event_drop_neurons(&event);
    return !(*event.text || *event.thinking || event.text_was_thinking || event.calls) ||
           tell(g, event, err);
}

/* The reply's next token; NO_TOKEN on failure. */
static int32_t pick(struct generation *g, const float *logits, struct error *err)
{
    const struct token_list *past = &g->sequence;
    return g->constraint
               ? constraint_pick(g->constraint, g->sampler, logits, past->ids, past->count, err)
               : sampler_pick(g->sampler, logits, past->ids, past->count);
}

/* Picks a token, and tells it. A token that only ends the turn is not part of the reply. */
static bool emit(struct generation *g, enum reply_state *state, struct error *err)
{
    struct reply_figures *figures = g->figures;
    int32_t token = pick(g, session_logits(g->runtime->session), err);
    if (token == NO_TOKEN)
        return false;
    struct reply_piece piece;
    *state = reply_stream_push(g->stream, token, &piece);
    figures->stop_index = reply_stream_stop_index(g->stream);
    struct event event = event_of(piece, token);
    double now = clock_seconds();
    event.seconds = now - g->last_at;
    g->last_at = now;
    if (figures->tokens == 0)
        event.seconds = figures->first_token_s = now - g->started;
    if (g->measured)
        measure(g, &event);
    if (tokenizer_is_end(g->runtime->model->tokenizer, event.token))
        return tell_rest(g, event, err);
    if (!token_list_add(&g->sequence, &event.token, 1, err))
        return false;
    figures->tokens++;
    figures->context_used = g->sequence.count;
    return tell(g, event, err);
}

static bool ends_by(struct generation *g, enum reply_stop stop)
{
    g->figures->stop = stop;
    return true;
}

static bool write_reply(struct generation *g, struct error *err)
{
    for (;;) {
        enum reply_state state;
        if (!emit(g, &state, err))
            return false;
        if (state != REPLY_GOING)
            return ends_by(g, state == REPLY_ENDED ? STOP_END : STOP_TEXT);
        if (g->figures->tokens == g->request->max_tokens)
            return ends_by(g, STOP_LENGTH);
        bool room = g->sequence.count < g->runtime->context;
        if (!(room ? decode(g, err) : make_room(g, &room, err)))
            return false;
        if (!room)
            return ends_by(g, STOP_CONTEXT);
    }
}

bool generation_run(const struct generation_tools *tools, const struct request *request,
                    struct reply_figures *figures, struct tally *tallies, struct error *err)
{
    struct runtime *runtime = tools->runtime;
    struct generation g = {tools, runtime, request, figures, tallies, .started = clock_seconds()};
    g.progress = (struct progress){hear_layer, &g};
    bool ok = (!tools->trace || trace_write_heading(tools->trace, runtime, err)) &&
              accept_prompt(&g, err) && find_context(&g, err) && read_prompt(&g, err) &&
              write_reply(&g, err);

    struct error ignored;
    if (g.stream)
        tell_rest(&g, event_of(reply_stream_finish(g.stream), -1), &ignored);
    if (runtime->session) {
        session_set_progress(runtime->session, NULL);
        follow_sparsity(&g, &ignored);
    }
    reply_stream_close(g.stream);
    constraint_close(g.constraint);
    sampler_close(g.sampler);
    token_list_free(&g.sequence);
    prompt_free(&g.prompt);
    free(g.heat);
    return ok;
}
