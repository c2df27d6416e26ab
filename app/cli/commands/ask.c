/* hearth ask: one reply on standard output, stored as a chat. */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "app/cli/answer.h"
#include "app/cli/attachments.h"
#include "app/cli/commands.h"
#include "app/cli/question.h"
#include "app/model/loader.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "app/server/client.h"
#include "app/service/conversation.h"
#include "app/service/reply.h"
#include "data/recent.h"
#include "engine/base/json.h"

enum { SIGNAL_CHECK_MS = 100 }; /* for one that comes just before a wait begins */
enum { SCHEMA_LIMIT_BYTES = 1 << 20 };

struct asking {
    const struct settings *settings;
    struct client *client;
    struct chats *db; /* NULL if nothing is read or stored */
    struct chat chat;
    struct buffer prompt;
    char *schema;     /* NULL if there is none */
    int64_t question; /* the stored message; 0 if there is none */

    struct event *model, *done; /* the last of each kind, or NULL */
    char wait[64];              /* what the request is waiting for, if that was said */
    struct reply reply;
    struct answer answer;
    struct token_list ids;
    struct error trouble; /* why the reply cannot be printed */
};

static bool read_schema(struct asking *a, struct error *err)
{
    if (!a->settings->schema_path)
        return true;
    json_t *schema = json_read(a->settings->schema_path, SCHEMA_LIMIT_BYTES, err);
    bool ok = schema && ((a->schema = json_write(schema)) || fail_memory(err));
    json_decref(schema);
    return ok;
}

static bool open_chat(struct asking *a, struct error *err)
{
    int64_t id = a->settings->continue_chat;
    a->chat.settings.sampling = CHAT_SAMPLING_UNSET;
    a->chat.settings.scripted = !isatty(STDOUT_FILENO);
    if (a->settings->no_save && id == 0)
        return true;
    if (!(a->db = chats_open_watched(NULL, console_progress(), err)))
        return false;
    return id == 0 ||
           ((id > 0 || chats_find(a->db, NULL, &id, err)) && chats_load(a->db, id, &a->chat, err));
}

static bool print_token(struct asking *a, const struct event *event, struct error *err)
{
    a->answer.thinking |= event->text_was_thinking; /* so the answer will begin by closing it */
    return (event->token < 0 || token_list_add(&a->ids, &event->token, 1, err)) &&
           (a->schema || answer_add(&a->answer, event->thinking, true, err)) &&
           answer_add(&a->answer, event->text, false, err);
}

/* Takes the event. */
static void hear(struct asking *a, struct event *event)
{
    reply_add(&a->reply, event);
    if (event->kind == EVENT_TOKEN && !a->trouble.message[0])
        print_token(a, event, &a->trouble);
    bool waits = event->kind == EVENT_PROGRESS && event->total == 0;
    if (waits && !reply_is_empty(&a->reply)) /* to be stored; the bar must not cover its end */
        answer_close(&a->answer);
    snprintf(a->wait, sizeof a->wait, "%s", waits ? event->text : "");
    listener_tell(console_listener(), event);
    if (event->kind == EVENT_MODEL) {
        free(a->model);
        a->model = event;
    } else if (event->kind == EVENT_DONE) {
        free(a->done);
        a->done = event;
    } else {
        free(event);
    }
}

/* Sends the request, and hears it out. When the terminal goes, a server goes on by itself. */
static bool run(struct asking *a, const struct request *request, struct error *err)
{
    free(a->done);
    a->done = NULL;
    int number = client_send(a->client, request);
    if (!number)
        return fail_memory(err);
    for (bool cancelled = false; !a->done || a->done->request != number;) {
        if (!cancelled && (console_interrupted() || a->trouble.message[0])) {
            if (request->message && client_is_attached(a->client) && console_hung_up())
                return fail_cancelled(err);
            client_cancel(a->client, number);
            cancelled = true;
        }
        struct event *event = client_next(a->client);
        struct pollfd events = {.fd = client_descriptor(a->client), .events = POLLIN};
        if (event)
            hear(a, event);
        else if (poll(&events, 1, SIGNAL_CHECK_MS) == 0 && *a->wait)
            progress_report(console_progress(), a->wait, 0, 0, &(struct error){0});
    }
    console_progress_end();
    if (a->done->error)
        *err = *a->done->error;
    return !a->done->error;
}

static bool load_model(struct asking *a, struct error *err)
{
    const struct settings *s = a->settings;
    const char *name = settings_origin(s, "model") == ORIGIN_USER ? NULL : a->chat.settings.model;
    char *served = name || s->model ? NULL : client_served_model();
    bool ok = (!name || loader_check_chats_model(s, name, err)) &&
              (a->client = client_open(s, false, err)) &&
              run(a, &(struct request){REQUEST_LOAD, .text = name ? name : served}, err);
    free(served);
    if (!ok)
        return false;
    const struct model_facts *m = a->model->model;
    if (m->budget > 0 && !m->has_selectors && !client_is_attached(a->client))
        console_notice("Running densely until 'hearth prepare%s%s%s%s' fits selectors for %s.",
                       s->weights ? " --weights " : "", s->weights ? s->weights : "",
                       s->selector ? " --selector " : "", s->selector ? s->selector : "", m->title);
    if (!s->raw && !m->has_template)
        console_notice("%s has no chat template, so it gets a plain dialogue; see also --raw.",
                       m->title);
    return true;
}

/* Sampling options are for this reply alone, but the model and the system prompt stay. */
static bool store_question(struct asking *a, struct request *request, struct error *err)
{
    struct chat_settings kept = a->chat.settings;
    kept.model = a->model->model->name;
    if (!kept.system || settings_origin(a->settings, "system") == ORIGIN_USER)
        kept.system = a->settings->system;
    int64_t *chat = &request->chat;
    struct attachments_title title = attachments_title(*chat ? "" : a->prompt.data);
    return (*chat ? chats_set_settings(a->db, *chat, &kept, err)
                  : chats_create(a->db, &kept, chat, err)) &&
           (!*title.text || chats_rename(a->db, *chat, title.text, err)) &&
           chats_add(a->db, *chat, a->chat.leaf, CHAT_USER, a->prompt.data, &a->question, err) &&
           chats_add(a->db, *chat, a->question, CHAT_ASSISTANT, "", &request->message, err) &&
           recent_set_model(a->db, kept.model, err);
}

/* A question is stored before it is sent, so that nothing can lose it, but one that is refused
 * leaves the chat as it was. */
static void take_back(struct asking *a, int64_t chat)
{
    struct error ignored;
    if (!a->chat.id)
        chats_delete(a->db, chat, NULL, &ignored);
    else if (chats_remove_message(a->db, a->question, &ignored))
        chats_set_settings(a->db, chat, &a->chat.settings, &ignored);
}

/* The whole reply as one text, with its thinking between tags. */
static json_t *tagged_text(const struct reply *r)
{
    struct buffer text = {0};
    if (r->thinking.size)
        buffer_printf(&text, "<think>\n%s%s", r->thinking.data,
                      r->text.size ? "\n</think>\n\n" : "");
    buffer_add(&text, buffer_text(&r->text));
    json_t *string = text.failed ? NULL : output_string(buffer_text(&text));
    buffer_free(&text);
    return string;
}

static bool print_json(const struct asking *a, int64_t chat, struct error *err)
{
    const struct reply *r = &a->reply;
    const struct reply_figures *f = &r->figures;
    const struct model_facts *model = a->model->model;
    /* clang-format off */
    return output_print(json_pack("{so so so so ss so so so si si si so so so si si si so so so so so}",
        "text", tagged_text(r),
        "thinking", output_string(r->thinking.size ? r->thinking.data : NULL),
        "answer", output_string(buffer_text(&r->text)),
        "ids", output_ids(a->ids.ids, a->ids.count),
        "stop", reply_stop_name(f->stop),
        "chat_id", r->message ? json_integer(chat) : json_null(),
        "model", output_string(model->name),
        "gpu", output_string(model->gpu[0] ? model->gpu : NULL),
        "prompt_tokens", f->prompt_tokens,
        "cached_tokens", f->cached_tokens,
        "dropped_messages", f->dropped_messages,
        "prompt_tokens_per_s", output_number(f->prompt_tokens_per_s),
        "first_token_s", output_number(f->first_token_s),
        "tokens_per_s", output_number(f->tokens_per_s),
        "passes", f->passes,
        "guessed_tokens", f->guessed_tokens,
        "accepted_tokens", f->accepted_tokens,
        "computed", output_number(f->computed),
        "recall", output_number(f->recall),
        "expert_hit_rate", output_number(f->expert_hit_rate),
        "resident_bytes", json_integer((json_int_t)f->resident_bytes),
        "layers", json_loads(a->done->text, 0, NULL)), err);
    /* clang-format on */
}

static void print_figures(const struct asking *a)
{
    const struct reply_figures *f = &a->reply.figures;
    struct buffer line = {0};
    buffer_printf(&line, "%d tokens", f->tokens);
    if (!isnan(f->tokens_per_s))
        buffer_printf(&line, " at %.1f tok/s", f->tokens_per_s);
    if (f->guessed_tokens)
        buffer_printf(&line, ", %.1f a pass", 1 + (double)f->accepted_tokens / f->passes);
    buffer_printf(&line, "; prompt %d (%d cached)", f->prompt_tokens, f->cached_tokens);
    if (!isnan(f->prompt_tokens_per_s))
        buffer_printf(&line, " at %.0f tok/s", f->prompt_tokens_per_s);
    if (!isnan(f->computed))
        buffer_printf(&line, "; %s of neurons computed", format_share(f->computed).text);
    if (!isnan(f->recall))
        buffer_printf(&line, ", hit rate %s", format_share(f->recall).text);
    console_notice("%s", buffer_text(&line));
    buffer_free(&line);
}

static void finish_text(struct asking *a)
{
    const struct reply_figures *f = &a->reply.figures;
    answer_close(&a->answer);
    if (f->dropped_messages > 0)
        console_notice("The chat's first %d messages no longer fit the context, and were left out.",
                       f->dropped_messages);
    if (f->stop == STOP_CONTEXT)
        console_notice("The reply stopped because its context of %d tokens is full; see --context.",
                       f->context_used);
    if (a->settings->stats)
        print_figures(a);
}

static bool reply(struct asking *a, struct request *request, struct error *err)
{
    if (!a->settings->no_save && !store_question(a, request, err))
        return false;
    request->terms.schema = a->schema;
    request->wants_layers = a->settings->json;
    reply_open(&a->reply, request);
    bool ok = run(a, request, err);
    if (!a->done) /* it goes on without us */
        return false;
    if (request->message && !a->done->stored && !console_interrupted()) /* the server has gone */
        reply_store(&a->reply, a->model->model->name, a->db, &(struct error){0});
    if (a->trouble.message[0] && !a->trouble.cancelled)
        ok = fail(err, "%s", a->trouble.message);
    else if (!ok && err->cancelled && console_output_closed())
        ok = true; /* the reader has seen enough */
    if (a->reply.figures.refusal && a->question)
        take_back(a, request->chat);
    if (!a->reply.figures.prompt_tokens && reply_is_empty(&a->reply))
        return false;
    finish_text(a);
    if (*a->done->text && (ok || err->cancelled))
        ok = print_json(a, request->chat, err) && ok;
    if (ok && a->schema && a->reply.figures.stop != STOP_END && !console_output_closed())
        return fail(err, "the reply was cut off before its JSON was whole; see --max-tokens, "
                         "--stop and --context");
    return ok;
}

bool command_ask(const struct settings *settings, struct error *err)
{
    struct asking a = {.settings = settings};
    struct request request = {0};
    answer_open(&a.answer, settings);
    bool ok = read_schema(&a, err) && question_read(settings, &a.prompt, err) &&
              open_chat(&a, err) && load_model(&a, err) &&
              conversation_request(&a.chat, a.prompt.data, settings, &request, err) &&
              reply(&a, &request, err);
    fflush(stdout);
    client_close(a.client);
    conversation_request_free(&request);
    chat_free(&a.chat);
    chats_close(a.db);
    free(a.schema);
    free(a.model);
    free(a.done);
    reply_close(&a.reply);
    token_list_free(&a.ids);
    buffer_free(&a.prompt);
    return ok;
}
