/* The neuron view's keys, and the token that it shows. */
#include "app/screen/state.h"
#include "engine/base/numbers.h"

enum { PAGE_LAYERS = 8 };

/* A live view is on the newest token; a frozen one stays among those that are still kept. */
static void settle(struct screen *s)
{
    struct neuron_view *v = &s->neurons;
    int last = (int)s->meter.token_count - 1;
    v->token = v->frozen ? MAX((int)s->meter.first_kept, MIN(v->token, last)) : last;
    v->layer = MAX(0, MIN(v->layer, s->meter.real.layer_count - 1));
}

static void step_token(struct neuron_view *v, int step)
{
    v->frozen = true;
    v->token += step;
}

bool neuron_view_act(struct screen *s, enum action action)
{
    struct neuron_view *v = &s->neurons;
    settle(s);
    switch (action) {
    case ACTION_FREEZE:
        v->frozen = !v->frozen;
        return true;
    case ACTION_LEFT:
    case ACTION_RIGHT:
        step_token(v, action == ACTION_LEFT ? -1 : 1);
        return true;
    case ACTION_TOP:
    case ACTION_BOTTOM:
        step_token(v, (action == ACTION_TOP ? -1 : 1) * (int)s->meter.token_count);
        return true;
    case ACTION_UP:
    case ACTION_SCROLL_UP:
    case ACTION_PAGE_UP:
        v->layer -= action == ACTION_PAGE_UP ? PAGE_LAYERS : 1;
        return true;
    case ACTION_DOWN:
    case ACTION_SCROLL_DOWN:
    case ACTION_PAGE_DOWN:
        v->layer += action == ACTION_PAGE_DOWN ? PAGE_LAYERS : 1;
        return true;
    case ACTION_CHOOSE:
        v->opened = !v->opened;
        return true;
    case ACTION_MEASURE:
        v->shows_computed = !v->shows_computed;
        return true;
    case ACTION_REPLAY:
        if (s->reply.request) {
            notify(s, TONE_PLAIN, "The prompt can be shown once this reply ends.");
            return true;
        }
        if (s->replay_request)
            client_cancel(s->client, s->replay_request);
        s->replay_request = client_send(
            s->client,
            &(struct request){REQUEST_REPLAY, .chat = s->settings.no_save ? 0 : s->chat.stored.id});
        return true;
    default:
        return false;
    }
}

struct neuron_view neuron_view_describe(struct screen *s)
{
    struct meter *m = &s->meter;
    settle(s);
    struct neuron_view v = s->neurons;
    v.engine = &m->real;
    v.cells = HEAT_CELLS;

    if (!m->token_count || !m->real.layer_count)
        return v;
    const struct kept_token *token = &m->tokens[v.token];
    meter_read_token(m, (size_t)v.token, v.shows_computed);
    v.heat = m->heat;
    v.layers = m->token_layers;
    v.tiers = m->tiers;
    v.replayed = token->event->kind == EVENT_REPLAYED;
    const struct event *last = m->tokens[m->token_count - 1].event;
    v.number = v.replayed ? token->event->count : token->event->figures.tokens;
    v.last_number = v.replayed ? last->count : last->figures.tokens;
    v.seconds = v.replayed ? NAN : token->event->seconds;
    for (int i = 0; v.replayed && i < STRONGEST_UNITS && i < (int)COUNT_OF(v.strongest); i++) {
        struct strong_unit unit = token->event->strongest[v.layer * STRONGEST_UNITS + i];
        v.strongest[i] = (struct strong_view){unit.number, unit.size};
    }
    v.reply = buffer_text(&m->text);
    v.start = token->start;
    v.end = v.start + strlen(token->event->text);
    return v;
}
