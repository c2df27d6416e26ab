/* Turns the engine's events into the figures of the panel, and keeps a reply's recent tokens. */
#pragma once

#include "app/output/events.h"
#include "engine/base/buffer.h"
#include "tui/views/engine_view.h"

struct kept_token {
    struct event *event;
    size_t start; /* in the reply's text */
};

/* Starts as {0}. */
struct meter {
    struct event *model, *preview; /* the last of each kind, or NULL */
    struct engine_view real, predicted;
    struct layer_view *layers, *predicted_layers;
    struct tally *sums; /* [layers], over the reply */
    struct reply_figures figures;
    double sample_s, sample_seconds; /* when the last sample was taken; decoding time since */
    int sample_tokens;

    struct buffer text;
    struct kept_token *tokens;
    size_t token_count, token_capacity;
    size_t first_kept; /* older tokens have lost their events, to save memory */
    struct layer_view *token_layers;
    uint8_t *heat, *tiers;
};

/* These take the event. */
void meter_set_model(struct meter *m, struct event *event);
/* NULL goes back to the real split. */
void meter_set_preview(struct meter *m, struct event *event);
void meter_add_token(struct meter *m, struct event *event);
/* The first replaces the tokens that are kept. The panel's figures stay those of the reply. */
void meter_add_replayed(struct meter *m, struct event *event);

void meter_begin_reply(struct meter *m);
/* Brings the view up to date at once. Tokens do so only a few times a second. */
void meter_set_figures(struct meter *m, const struct reply_figures *figures);
/* Fills `token_layers`, `heat` and `tiers` for a token from `first_kept` on. */
void meter_read_token(struct meter *m, size_t index, bool computed);
/* The facts of the loaded model, or NULL. */
const struct model_facts *meter_model(const struct meter *m);
void meter_free(struct meter *m);
