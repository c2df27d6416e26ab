/* From an event of the engine to the part of the screen that it concerns. */
#include <stdlib.h>

#include "app/output/console.h"
#include "app/screen/state.h"

static void hear_new_plan(struct screen *s)
{
    const struct model_facts *model = meter_model(&s->meter);
    if (s->planning_context)
        tune_context(s, "");
    else if (*model->gpu)
        notify(s, TONE_PLAIN, "Planned again: %s on the GPU.",
               format_bytes(model->vram_bytes).text);
    else
        notify(s, TONE_WARNING,
               "It all stays on the CPU: %s. /plan pc-low shows what a GPU would do.",
               model->gpu_note);
}

static void report_event(struct screen *s, const struct event *event)
{
    if (event->error && !event->error->cancelled)
        notify(s, TONE_ERROR, "%s", event->error->message);
}

static void hear_others_end(struct screen *s, const struct event *event)
{
    if (event->figures.prompt_tokens)
        meter_set_figures(&s->meter, &event->figures);
    report_event(s, event);
}

static void hear_done(struct screen *s, const struct event *event)
{
    if (event->request == s->vram_request || event->request == s->replay_request || !event->request)
        activity_set(&s->foreground, "", 0, 0);
    if (!event->request)
        hear_others_end(s, event);
    else if (event->request == s->reply.request)
        reply_hear(s, event);
    else if (event->request == s->model.request)
        models_hear_done(s, event);
    else if (event->request == s->draft.count_request)
        attach_hear_count(s, event);
    else if (event->request == s->vram_request && !event->error)
        hear_new_plan(s);
    else
        report_event(s, event);
}

/* What was cancelled may still be heard from, and is ignored. */
static bool is_awaited(const struct screen *s, int request)
{
    return request && (request == s->reply.request || request == s->model.request ||
                       request == s->vram_request);
}

/* The panel and the neuron view also show the replies of a server's other clients. */
void hear_event(struct screen *s, struct event *event)
{
    if (event->request && event->request == s->reply.join_request)
        reply_hear_join(s, event);
    bool awaited = is_awaited(s, event->request), others = !event->request;
    switch (event->kind) {
    case EVENT_MODEL:
        meter_set_model(&s->meter, event);
        return;
    case EVENT_PREVIEW:
        meter_set_preview(&s->meter, event);
        s->settings.panel = true;
        notify(s, TONE_PLAIN,
               "The panel shows a prediction, not a measurement. /plan off goes back.");
        return;
    case EVENT_TOKEN:
        if (awaited)
            reply_hear(s, event);
        else if (!others || s->neurons.frozen)
            break;
        meter_add_token(&s->meter, event);
        return;
    case EVENT_REPLAYED:
        if (event->request != s->replay_request)
            break;
        activity_set(&s->foreground, "reading again", event->count, event->total);
        if (event->count == 1) {
            s->neurons.frozen = true;
            s->neurons.token = 0;
        }
        meter_add_replayed(&s->meter, event);
        return;
    case EVENT_PROMPT:
        if (awaited)
            reply_hear(s, event);
        if (awaited || (others && !s->neurons.frozen))
            meter_begin_reply(&s->meter);
        if (others && !s->reply.request)
            activity_set(&s->foreground, "answering another client", 0, 0);
        break;
    case EVENT_PROGRESS:
        if (awaited || others)
            activity_set(&s->foreground, event->text, event->done, event->total);
        break;
    case EVENT_PREPARING:
        activity_set(&s->background, event->text, event->done, event->total);
        break;
    case EVENT_NOTICE:
        notify(s, TONE_WARNING, "%s", event->text);
        break;
    case EVENT_DONE:
        hear_done(s, event);
        break;
    }
    free(event);
}

bool hear_next(struct screen *s)
{
    struct event *event = s->waiting.event ? s->waiting.event : client_next(s->client);
    s->waiting.event = NULL;
    if (event)
        hear_event(s, event);
    return event != NULL;
}
