/* A reply, from the request for it to the moment it is stored. */
#include <string.h>

#include "app/screen/state.h"
#include "app/service/conversation.h"
#include "engine/base/clock.h"

static const double SAVE_EVERY_S = 0.75;

bool reply_is_pending(const struct screen *s)
{
    return s->reply.request || s->reply.wanted;
}

/* Has the model write the chat's last message, going on from what is there. */
static bool ask(struct screen *s)
{
    struct chat chat = s->chat.stored;
    const struct chat_message *last = &chat.messages[chat.count - 1];
    chat.settings.system = s->chat.system;
    chat.settings.sampling = s->chat.sampling;
    struct reply_request request;
    if (!conversation_request(&chat, chat.count, NULL, &s->settings, &request, &s->error))
        return false;
    request.continuing = *last->content != '\0';
    int number = worker_reply(s->worker, &request);
    conversation_request_free(&request);
    if (!number)
        return fail_memory(&s->error);

    reply_forget(&s->reply);
    s->reply = (struct open_reply){.request = number,
                                   .message = last->id,
                                   .asked_s = clock_seconds(),
                                   .figures = reply_figures_empty()};
    buffer_add(&s->reply.text, last->content);
    s->reply.saved_size = s->reply.text.size;
    meter_begin_reply(&s->meter);
    s->neurons.frozen = false;
    return true;
}

static bool add_reply(struct screen *s, int64_t parent)
{
    int64_t id;
    return chat_save_settings(s) &&
           chats_add(s->db, s->chat.stored.id, parent, CHAT_ASSISTANT, "", &id, &s->error) &&
           chat_reload(s) && ask(s);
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

static bool store(struct screen *s, const struct open_reply *reply)
{
    if (!reply->text.size)
        return chats_remove_message(s->db, reply->message, &s->error);
    struct chat_message message = {.id = reply->message,
                                   .content = buffer_text(&reply->text),
                                   .model = meter_model(&s->meter)->name,
                                   .stop = reply_stop_name(reply->figures.stop),
                                   .figures = conversation_figures(&reply->figures)};
    return chats_save_reply(s->db, &message, &s->error);
}

/* If the reply cannot be stored, its text stays on the screen, from where it can be copied. */
static void finish(struct screen *s)
{
    struct open_reply *reply = &s->reply;
    reply->request = 0;
    if (s->saver)
        saver_settle(s->saver);
    s->reply_ended_s = clock_seconds();
    /* Preparing was paused meanwhile, which is not to count towards its time left. */
    s->background.start_s += s->reply_ended_s - fmax(reply->asked_s, s->background.start_s);
    activity_set(&s->foreground, "", 0, 0);
    if (reply->figures.context_used)
        s->chat.context_used = reply->figures.context_used;
    if (reply->figures.prompt_tokens)
        meter_set_figures(&s->meter, &reply->figures);
    if (report(s, store(s, reply) && chat_reload(s)))
        reply_forget(reply);
}

void reply_forget(struct open_reply *reply)
{
    buffer_free(&reply->text);
    *reply = (struct open_reply){0};
}

void reply_stop(struct screen *s)
{
    s->reply.wanted = false;
    draft_unqueue(s);
    if (!s->reply.request)
        return;
    worker_cancel(s->worker, s->reply.request);
    s->reply.figures.stop = STOP_CANCELLED;
    finish(s);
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

static void hear_done(struct screen *s, const struct event *event)
{
    if (event->error && !event->error->cancelled)
        notify(s, TONE_ERROR, "%s", event->error->message);
    else if (!s->reply.text.size)
        notify(s, TONE_WARNING, "The model ended its turn without a word.");
    finish(s);
    if (event->error)
        draft_unqueue(s);
    else
        report(s, draft_send_queued(s));
}

void reply_hear(struct screen *s, const struct event *event)
{
    s->reply.figures = event->figures;

    if (event->kind == EVENT_PROMPT) {
        hear_prompt(s, &event->figures);
    } else if (event->kind == EVENT_TOKEN) {
        buffer_add(&s->reply.text, event->text);
        s->chat.dropped = event->figures.dropped_messages;
        *s->foreground.view.stage = '\0';
    } else {
        hear_done(s, event);
    }
}

double reply_keep_safe(struct screen *s, double now)
{
    struct open_reply *reply = &s->reply;
    if (!s->saver || !reply->request || reply->saved_size == reply->text.size)
        return INFINITY;
    if (now < reply->saved_s + SAVE_EVERY_S)
        return reply->saved_s + SAVE_EVERY_S;
    reply->saved_s = now;
    reply->saved_size = reply->text.size;
    report(s, saver_offer(s->saver, reply->message, buffer_text(&reply->text), &s->error));
    return INFINITY;
}
