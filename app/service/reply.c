#include "app/service/reply.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "app/output/console.h"
#include "engine/base/clock.h"

static const double SAVE_EVERY_S = 0.5;
static const double NOTICEABLE_WAIT_S = 0.25, INTERRUPTED_WAIT_S = 1.5;

void reply_open(struct reply *r, const struct request *request)
{
    *r = (struct reply){.message = request->message, .figures = reply_figures_empty()};
    if (!request->continuing || request->turn_count == 0)
        return;
    const struct chat_turn *last = &request->turns[request->turn_count - 1];
    buffer_add(&r->thinking, last->thinking ? last->thinking : "");
    buffer_add(&r->text, last->content);
}

void reply_close(struct reply *r)
{
    buffer_free(&r->thinking);
    buffer_free(&r->text);
    *r = (struct reply){0};
}

void reply_add(struct reply *r, const struct event *event)
{
    if (event->text_was_thinking) {
        buffer_add(&r->thinking, buffer_text(&r->text));
        buffer_truncate(&r->text, 0);
    }
    if (event->kind == EVENT_TOKEN) {
        buffer_add(&r->thinking, event->thinking ? event->thinking : "");
        buffer_add(&r->text, event->text);
    }
    if (event->kind == EVENT_DONE && !event->figures.prompt_tokens) { /* it may not know them */
        r->figures.stop = event->figures.stop;
        r->figures.refusal = event->figures.refusal;
    } else if (event->kind >= EVENT_PROMPT) {
        r->figures = event->figures;
    }
}

bool reply_is_empty(const struct reply *r)
{
    return r->thinking.size + r->text.size == 0;
}

static struct chat_message message_of(const struct reply *r, const char *model)
{
    const struct reply_figures *f = &r->figures;
    return (struct chat_message){.id = r->message,
                                 .content = buffer_text(&r->text),
                                 .thinking = r->thinking.size ? r->thinking.data : NULL,
                                 .model = model,
                                 .stop = reply_stop_name(f->stop),
                                 .figures = {.tokens = f->tokens,
                                             .tokens_per_s = f->tokens_per_s,
                                             .prompt_tokens = f->prompt_tokens,
                                             .prompt_tokens_per_s = f->prompt_tokens_per_s,
                                             .first_token_s = f->first_token_s,
                                             .computed = f->computed,
                                             .recall = f->recall}};
}

bool reply_store(const struct reply *r, const char *model, struct chats *db, struct error *err)
{
    if (r->thinking.failed || r->text.failed)
        return fail_memory(err);
    if (reply_is_empty(r) && r->figures.stop >= STOP_CANCELLED)
        return chats_remove_message(db, r->message, err);
    struct chat_message message = message_of(r, model);
    return chats_save_reply(db, &message, err);
}

struct recorder {
    struct reply *reply;
    const struct listener *listener;
    struct chats *db;
    struct progress watcher;
    struct event *model, *done; /* the last of each kind, or NULL */
    bool unsaved, unflushed, complained;
};

/* A reply that is still growing can be saved next time. One that has ended waits its turn. */
static bool watch_wait(void *context, const char *stage, double seconds, double total)
{
    const struct recorder *r = context;
    if (seconds < NOTICEABLE_WAIT_S)
        return true;
    struct event waiting = {EVENT_PROGRESS, .text = stage, .done = seconds, .total = total};
    return r->done && listener_tell(r->listener, &waiting) &&
           !(console_interrupted() && seconds > INTERRUPTED_WAIT_S);
}

static void note_unflushed(void *context)
{
    ((struct recorder *)context)->unflushed = true;
}

static bool open_database(struct recorder *r, struct error *err)
{
    if (!r->db && (r->db = chats_open_watched(NULL, &r->watcher, err)))
        chats_defer_flushes(r->db, note_unflushed, r);
    return r->db;
}

static void save_so_far(struct recorder *r)
{
    struct error err;
    struct chat_message message = message_of(r->reply, NULL);
    bool ok = open_database(r, &err) && chats_save_partial(r->db, &message, &err);
    r->unsaved = !ok && err.cancelled;
    if (ok || err.cancelled)
        return;
    if (r->db && chats_lack_message(r->db, message.id)) {
        struct event done = {EVENT_DONE, .text = "", .figures = r->reply->figures, .error = &err};
        done.figures.stop = STOP_ERROR;
        r->done = event_copy(&done);
    } else if (!r->complained) {
        r->complained = true;
        listener_notice(r->listener, "This reply is not being saved: %s", err.message);
    }
}

static void take_events(struct recorder *r, struct mailbox *events)
{
    for (struct event *event; !r->done && (event = mailbox_take(events));) {
        reply_add(r->reply, event);
        r->unsaved |= event->kind == EVENT_TOKEN;
        if (event->kind == EVENT_MODEL) {
            free(r->model);
            r->model = event;
        } else if (event->kind == EVENT_DONE) {
            r->done = event;
        } else {
            free(event);
        }
    }
}

static void store_whole(struct recorder *r)
{
    struct event done = *r->done;
    struct error err;
    const char *model = r->model ? r->model->model->name : NULL;
    done.stored = open_database(r, &err) && reply_store(r->reply, model, r->db, &err);
    if (!done.stored && (!done.error || done.error->cancelled))
        done.error = &err;
    listener_tell(r->listener, &done);
    if (r->unflushed && !chats_flush(r->db, &err))
        listener_notice(r->listener, "%s", err.message);
}

void reply_record(struct reply *reply, struct mailbox *events, const struct listener *listener)
{
    struct recorder r = {reply, listener, .watcher = {watch_wait, &r}};
    for (double due_s = 0; !r.done;) {
        int wait_ms = r.unsaved ? (int)ceil(fmax(due_s - clock_seconds(), 0) * 1000) : -1;
        poll(&(struct pollfd){.fd = mailbox_descriptor(events), .events = POLLIN}, 1, wait_ms);
        take_events(&r, events);
        if (r.unsaved && !r.done && clock_seconds() >= due_s) {
            save_so_far(&r);
            due_s = clock_seconds() + SAVE_EVERY_S;
        }
    }
    store_whole(&r);
    chats_close(r.db);
    free(r.model);
    free(r.done);
}
