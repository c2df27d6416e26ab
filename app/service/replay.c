#include "app/service/replay.h"

#include <stdlib.h>
#include <string.h>

#include "app/model/facts.h"
#include "app/model/probe.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

struct replay {
    const struct runtime *runtime;
    const int32_t *tokens;
    int count;
    struct tally *tallies;
    struct heat_cell *heat;
    struct strong_unit *strongest;
    struct buffer unshown; /* bytes of a letter that the next token may complete */
};

static void find_strongest(const struct layer *l, const float *sizes, struct strong_unit *strongest)
{
    memset(strongest, 0, STRONGEST_UNITS * sizeof *strongest);
    for (int n = 0; n < layer_units(l); n++) {
        int at = STRONGEST_UNITS;
        for (; at > 0 && sizes[n] > strongest[at - 1].size; at--)
            if (at < STRONGEST_UNITS)
                strongest[at] = strongest[at - 1];
        if (at < STRONGEST_UNITS)
            strongest[at] =
                (struct strong_unit){ffn_source_neuron(layer_divisible(l), n), sizes[n]};
    }
}

static void measure(const struct replay *p, const struct probed_token *token)
{
    const struct runtime *r = p->runtime;
    const struct model *model = r->model->model;
    size_t stride = model_extremes(model).units;
    facts_heat(model, r->heat_order, token->marks, p->heat);
    for (int i = 0; i < model->shape.layers; i++) {
        const struct layer *l = &model->layers[i];
        const uint8_t *marks = token->marks + i * stride;
        struct selector selector = selector_for_layer(r->exact ? &r->exact[i] : NULL, l);
        p->tallies[i] = tally_marks(marks, l, &selector, false);
        find_strongest(l, token->sizes + i * stride, p->strongest + i * STRONGEST_UNITS);
    }
}

static bool tell_token(void *context, const struct probed_token *token, struct error *err)
{
    struct replay *p = context;
    const struct loaded_model *m = p->runtime->model;
    measure(p, token);
    size_t size;
    const char *bytes = tokenizer_marker_text(m->tokenizer, p->tokens[token->index], &size);
    if (!bytes)
        bytes = tokenizer_bytes(m->tokenizer, p->tokens[token->index], &size);
    buffer_append(&p->unshown, bytes, size);
    size_t whole = utf8_whole_size(buffer_text(&p->unshown), p->unshown.size);
    struct buffer text = {0}, rest = {0};
    utf8_mend(&text, buffer_text(&p->unshown), whole);
    buffer_append(&rest, buffer_text(&p->unshown) + whole, p->unshown.size - whole);
    buffer_free(&p->unshown);
    p->unshown = rest;
    struct event event = {EVENT_REPLAYED,
                          .text = buffer_text(&text),
                          .count = token->index + 1,
                          .total = p->count,
                          .layer_count = m->model->shape.layers,
                          .tallies = p->tallies,
                          .heat = p->heat,
                          .strongest = p->strongest};
    bool going = listener_tell(p->runtime->listener, &event);
    buffer_free(&text);
    return going || fail_cancelled(err);
}

static bool hear_layer(void *context, const char *stage, double done, double total)
{
    (void)stage, (void)done, (void)total;
    return listener_tell(context, &(struct event){EVENT_PROGRESS, .text = ""});
}

bool replay_run(struct runtime *r, const struct token_list *tokens, int reply_start,
                struct error *err)
{
    size_t layers = r->model->model->shape.layers;
    int end = MIN(reply_start + REPLAY_REACH_TOKENS, tokens->count);
    int first = MAX(MIN(reply_start, end) - REPLAY_REACH_TOKENS, 0);
    struct replay p = {r,
                       tokens->ids + first,
                       end - first,
                       .tallies = calloc(layers, sizeof *p.tallies),
                       .heat = calloc(layers * HEAT_CELLS, sizeof *p.heat),
                       .strongest = calloc(layers * STRONGEST_UNITS, sizeof *p.strongest)};
    struct progress progress = {hear_layer, (void *)r->listener};
    session_set_progress(r->session, &progress);
    session_truncate(r->session, first);
    bool ok = ((p.tallies && p.heat && p.strongest) || fail_memory(err)) &&
              (!first || session_sync(r->session, tokens->ids, first, NULL, err)) &&
              probe_read(r, p.tokens, p.count, &(struct probe_listener){tell_token, &p}, err);
    session_set_progress(r->session, NULL);
    free(p.tallies);
    free(p.heat);
    free(p.strongest);
    buffer_free(&p.unshown);
    return ok;
}
