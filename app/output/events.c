#include "app/output/events.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

void listener_notice(const struct listener *l, const char *format, ...)
{
    char text[1280];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    listener_tell(l, &(struct event){.kind = EVENT_NOTICE, .text = text});
}

static bool tell_progress(void *context, const char *stage, double done, double total)
{
    struct event event = {.kind = EVENT_PROGRESS, .text = stage, .done = done, .total = total};
    return listener_tell(context, &event);
}

struct progress listener_progress(const struct listener *l)
{
    return (struct progress){tell_progress, (void *)l};
}

void event_walk(struct parcel *p, void *event)
{
    struct event *e = event;
    parcel_text(p, &e->text);
    parcel_text(p, &e->thinking);
    parcel_text(p, &e->calls);
    parcel_items(p, &e->model, 1, sizeof *e->model);
    parcel_items(p, &e->layers, e->layer_count, sizeof *e->layers);
    parcel_items(p, &e->tallies, e->layer_count, sizeof *e->tallies);
    parcel_items(p, &e->heat, e->layer_count, HEAT_CELLS * sizeof *e->heat);
    parcel_items(p, &e->strongest, e->layer_count, STRONGEST_UNITS * sizeof *e->strongest);
    parcel_items(p, &e->error, 1, sizeof *e->error);
}

struct event *event_copy(const struct event *event)
{
    struct event whole = *event;
    whole.text = event->text ? event->text : "";
    whole.thinking = event->thinking ? event->thinking : "";
    return parcel_copy(&whole, sizeof whole, event_walk);
}

void event_drop_neurons(struct event *event)
{
    event->layer_count = 0;
    event->tallies = NULL;
    event->heat = NULL;
}

const char *reply_stop_name(enum reply_stop stop)
{
    static const char *const names[] = {
        [STOP_END] = "end",         [STOP_TEXT] = "stop_text",      [STOP_LENGTH] = "length",
        [STOP_CONTEXT] = "context", [STOP_CANCELLED] = "cancelled", [STOP_ERROR] = "error",
    };
    return names[stop];
}

struct reply_figures reply_figures_empty(void)
{
    return (struct reply_figures){.prompt_tokens_per_s = NAN,
                                  .first_token_s = NAN,
                                  .tokens_per_s = NAN,
                                  .gb_per_s = NAN,
                                  .computed = NAN,
                                  .recall = NAN,
                                  .expert_hit_rate = NAN};
}
