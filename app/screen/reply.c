/* A reply, from the request for it to the moment it is stored. */
#include <poll.h>
#include <string.h>

#include "app/screen/state.h"
#include "app/service/conversation.h"
#include "engine/base/clock.h"

static const double STORING_S = 0.5; /* how long the service may take to store a stopped reply */

bool reply_is_pending(const struct screen *s)
{
    return s->reply.request || s->reply.wanted;
}

static int64_t last_message(const struct screen *s)
{
    const struct chat *chat = &s->chat.stored;
    return chat->count ? chat->messages[chat->count - 1].id : 0;
}

static void follow(struct screen *s, int number, const struct request *request)
{
    reply_forget(&s->reply);
    s->reply = (struct open_reply){.request = number, .asked_s = clock_seconds()};
    reply_open(&s->reply.so_far, request);
    s->reply.so_far.message = last_message(s);
    meter_begin_reply(&s->meter);
    s->neurons.frozen = false;
}

/* Has the model write the chat's last message, going on from what is there. */
static bool ask(struct screen *s)
{
    struct chat chat = s->chat.stored;
    const struct chat_message *last = &chat.messages[chat.count - 1];
    chat.settings.system = s->chat.system;
    chat.settings.sampling = s->chat.sampling;
    struct request request;
    if (!conversation_request(&chat, NULL, &s->settings, &request, &s->error))
        return false;
    request.continuing = *last->content || last->thinking;
    request.chat = s->settings.no_save ? 0 : chat.id;
    request.message = s->settings.no_save ? 0 : last->id;
    int number = client_send(s->client, &request);
    if (number)
        follow(s, number, &request);
    conversation_request_free(&request);
    return number || fail_memory(&s->error);
}

static bool add_reply(struct screen *s, int64_t parent)
{
    return chat_save_settings(s) && chat_add(s, parent, CHAT_ASSISTANT, "") && ask(s);
}

bool reply_begin(struct screen *s)
{
    s->reply.wanted = s->model.request || !meter_model(&s->meter);
    if (!s->reply.wanted)
        return add_reply(s, s->chat.stored.leaf);
    return s->model.request || models_load(s, s->model.name ? s->model.name : "");
}

/* What asks for a reply brings it into view, unless the user is watching the neurons. */
static bool get_ready(struct screen *s)
{
    if (s->model.request || !meter_model(&s->meter))
        return fail(&s->error, s->model.request ? "The model is still loading."
                                                : "No model is loaded; /model chooses one.");
    reply_stop(s);
    s->mode = s->mode == MODE_SELECT ? MODE_CHAT : s->mode;
    transcript_follow(&s->page.transcript);
    return true;
}

bool reply_retry(struct screen *s)
{
    int index = chat_target(s, CHAT_USER);
    if (index < 0)
        return fail(&s->error, "There is no message to reply to yet.");
    int64_t question = s->chat.stored.messages[index].id;
    return get_ready(s) && add_reply(s, question);
}

bool reply_continue(struct screen *s)
{
    size_t count = s->chat.stored.count;
    if (reply_is_pending(s))
        return true;
    if (!count)
        return fail(&s->error, "There is no reply to carry on yet.");
    if (s->chat.stored.messages[count - 1].role == CHAT_USER)
        return reply_retry(s);
    return get_ready(s) && ask(s);
}

/* What the service did not store is stored from here: with --no-save, or when a server has gone. If
 * that fails too, the text stays on the screen, from where it can be copied. */
static void finish(struct screen *s, bool stored)
{
    struct open_reply *reply = &s->reply;
    const struct reply_figures *figures = &reply->so_far.figures;
    reply->request = 0;
    s->reply_ended_s = clock_seconds();
    /* Preparing was paused meanwhile, which is not to count towards its time left. */
    s->background.start_s += s->reply_ended_s - fmax(reply->asked_s, s->background.start_s);
    activity_set(&s->foreground, "", 0, 0);
    if (figures->context_used)
        s->chat.context_used = figures->context_used;
    if (figures->prompt_tokens)
        meter_set_figures(&s->meter, figures);
    report(s, !s->saver || saver_check(s->saver, &s->error));
    stored = stored || reply_store(&reply->so_far, meter_model(&s->meter)->name, s->db, &s->error);
    if (report(s, stored && chat_reload(s)))
        reply_forget(reply);
}

void reply_forget(struct open_reply *reply)
{
    reply_close(&reply->so_far);
    *reply = (struct open_reply){0};
}

void reply_stop(struct screen *s)
{
    s->reply.wanted = false;
    s->reply.join_request = 0;
    draft_unqueue(s);
    if (!s->reply.request)
        return;
    client_cancel(s->client, s->reply.request);
    double deadline = clock_seconds() + (s->settings.no_save ? 0 : STORING_S);
    for (double left_s; s->reply.request && (left_s = deadline - clock_seconds()) > 0;)
        if (!hear_next(s))
            poll(&(struct pollfd){client_descriptor(s->client), POLLIN, 0}, 1, (int)(left_s * 1e3));
    if (s->reply.request) {
        s->reply.so_far.figures.stop = STOP_CANCELLED;
        finish(s, false);
    }
}

void reply_leave(struct screen *s)
{
    if (s->reply.joined && s->reply.request)
        reply_forget(&s->reply);
    reply_stop(s);
}

void reply_rejoin(struct screen *s)
{
    const struct chat *chat = &s->chat.stored;
    const struct chat_message *last = chat->count ? &chat->messages[chat->count - 1] : NULL;
    if (last && last->role == CHAT_ASSISTANT && !last->stop && !reply_is_pending(s) &&
        !s->settings.no_save && meter_model(&s->meter) && client_is_attached(s->client))
        s->reply.join_request =
            client_send(s->client, &(struct request){REQUEST_JOIN, .message = last->id});
}

void reply_hear_join(struct screen *s, const struct event *event)
{
    s->reply.join_request = 0;
    if (event->kind != EVENT_TOKEN) { /* it may have ended since the chat was read */
        report(s, chat_reload(s));
    } else if (event->message == last_message(s)) {
        follow(s, event->request, &(struct request){0});
        s->reply.joined = true;
    }
}

static void hear_prompt(struct screen *s, const struct reply_figures *figures)
{
    if (figures->dropped_messages && !s->chat.dropped)
        notify(s, TONE_WARNING,
               "The context is full, so the model no longer sees the oldest messages. They stay in "
               "the chat.");
    s->chat.dropped = figures->dropped_messages;
    s->chat.context_used = figures->context_used;
    activity_set(&s->foreground, "", 0, 0);
}

static void hear_too_long(struct screen *s, const struct event *event)
{
    finish(s, event->stored);
    draft_unqueue(s);
    bool was_just_sent = s->chat.stored.count && s->chat.stored.leaf == s->draft.sent.message;
    bool is_back = was_just_sent && report(s, draft_take_back(s));
    notify_too_long(s, event->figures.context_used,
                    is_back ? "It is back in the draft" : "/edit shortens it");
}

static void hear_done(struct screen *s, const struct event *event)
{
    if (event->error && !event->error->cancelled)
        notify(s, TONE_ERROR, "%s", event->error->message);
    else if (reply_is_empty(&s->reply.so_far) && !event->error)
        notify(s, TONE_WARNING, "The model ended its turn without a word.");
    finish(s, event->stored);
    if (event->error)
        draft_unqueue(s);
    else
        report(s, draft_send_queued(s));
}

void reply_hear(struct screen *s, const struct event *event)
{
    reply_add(&s->reply.so_far, event);
    if (event->kind == EVENT_PROMPT) {
        hear_prompt(s, &event->figures);
    } else if (event->kind == EVENT_TOKEN) {
        s->chat.dropped = event->figures.dropped_messages;
        *s->foreground.view.stage = '\0';
    } else if (event->figures.refusal == REFUSAL_TOO_LONG) {
        hear_too_long(s, event);
    } else {
        hear_done(s, event);
    }
}
