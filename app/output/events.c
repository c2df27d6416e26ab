#include "app/output/events.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/base/numbers.h"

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

/* A block being filled, or, while it has no memory, only measured. */
struct block {
    char *start;
    size_t used;
};

static void *block_add(struct block *b, const void *part, size_t size)
{
    if (!part)
        return NULL;
    void *copy = b->start ? memcpy(b->start + b->used, part, size) : NULL;
    b->used += round_up(size, alignof(max_align_t));
    return copy;
}

static void block_add_event(struct block *b, const struct event *event)
{
    struct event *slot = block_add(b, event, sizeof *event), copy = *event;
    size_t layers = event->layer_count;
    const char *text = event->text ? event->text : "";
    copy.text = block_add(b, text, strlen(text) + 1);
    copy.model = block_add(b, event->model, sizeof *event->model);
    copy.layers = block_add(b, event->layers, layers * sizeof *event->layers);
    copy.tallies = block_add(b, event->tallies, layers * sizeof *event->tallies);
    copy.heat = block_add(b, event->heat, layers * HEAT_CELLS * sizeof *event->heat);
    copy.error = block_add(b, event->error, sizeof *event->error);
    if (slot)
        *slot = copy;
}

struct event *event_copy(const struct event *event)
{
    struct block measured = {0};
    block_add_event(&measured, event);
    struct block block = {.start = malloc(measured.used)};
    block_add_event(&block, event);
    return (struct event *)block.start;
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
                                  .recall = NAN};
}
