/* hearth ask: one reply on standard output, stored as a chat. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "app/cli/answer.h"
#include "app/cli/commands.h"
#include "app/cli/question.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "app/service/conversation.h"
#include "app/service/responder.h"
#include "data/recent.h"
#include "engine/base/clock.h"

#define SAVE_PERIOD_S 0.5

struct asking {
    const struct settings *settings;
    struct responder responder;
    struct chats *db; /* NULL if nothing is read or stored */
    struct chat chat;
    struct buffer prompt, text;
    struct answer answer;
    struct token_list ids;
    struct reply_figures figures;
    bool started;  /* the prompt was accepted */
    int64_t reply; /* the stored message; 0 if there is none */
    double saved_at;
    struct error trouble; /* why the listener stopped the reply, unless the user did */
};

static bool open_chat(struct asking *a, struct error *err)
{
    int64_t id = a->settings->continue_chat;
    a->chat.settings.sampling = CHAT_SAMPLING_UNSET;
    a->chat.settings.scripted = !isatty(STDOUT_FILENO);
    if (a->settings->no_save && id == 0)
        return true;
    if (!(a->db = chats_open(NULL, err)) || (id < 0 && !chats_find(a->db, NULL, &id, err)))
        return false;
    return id == 0 || chats_load(a->db, id, &a->chat, err);
}

static bool load_model(struct asking *a, struct error *err)
{
    const struct settings *s = a->settings;
    const char *name = settings_origin(s, "model") == ORIGIN_USER ? NULL : a->chat.settings.model;
    if ((name && !loader_check_chats_model(s, name, err)) ||
        !responder_load(&a->responder, name, err))
        return false;
    const struct loaded_model *m = a->responder.model;
    if (s->sparsity > 0 && m->prepared < PREPARED_SELECTORS)
        console_notice("Running densely until 'hearth prepare%s%s%s%s' fits selectors for %s.",
                       s->weights ? " --weights " : "", s->weights ? s->weights : "",
                       s->selector ? " --selector " : "", s->selector ? s->selector : "", m->title);
    if (!s->raw && !chat_format_has_template(m->format))
        console_notice("%s has no chat template, so it gets a plain dialogue; see also --raw.",
                       m->title);
    return true;
}

/* Sampling options are for this reply alone, but the model and the system prompt stay. */
static bool store_question(struct asking *a, struct error *err)
{
    struct chat_settings kept = a->chat.settings;
    kept.model = a->responder.model->name;
    if (!kept.system || settings_origin(a->settings, "system") == ORIGIN_USER)
        kept.system = a->settings->system;
    int64_t question;
    a->saved_at = clock_seconds();
    return chats_set_settings(a->db, a->chat.id, &kept, err) &&
           chats_add(a->db, a->chat.id, a->chat.leaf, CHAT_USER, a->prompt.data, &question, err) &&
           chats_add(a->db, a->chat.id, question, CHAT_ASSISTANT, "", &a->reply, err) &&
           recent_set_model(a->db, kept.model, err);
}

static bool take_token(struct asking *a, const struct event *event, struct error *err)
{
    buffer_add(&a->text, event->text);
    if (a->text.failed)
        return fail_memory(err);
    if (event->token >= 0 && !token_list_add(&a->ids, &event->token, 1, err))
        return false;
    if (!answer_add(&a->answer, event->text, false, err))
        return false;
    if (!a->reply || clock_seconds() - a->saved_at < SAVE_PERIOD_S)
        return true;
    a->saved_at = clock_seconds();
    struct chat_message so_far = {a->reply, .content = buffer_text(&a->text)};
    return chats_save_partial(a->db, &so_far, err);
}

static bool hear(void *context, const struct event *event)
{
    struct asking *a = context;
    if (event->kind == EVENT_PROMPT && !a->started) {
        a->started = true;
        if (!a->settings->no_save && !store_question(a, &a->trouble))
            return false;
    }
    if (event->kind == EVENT_TOKEN && !take_token(a, event, &a->trouble))
        return false;
    return listener_tell(console_listener(), event);
}

static bool store_reply(struct asking *a, struct error *err)
{
    if (a->text.size == 0 && a->figures.stop >= STOP_CANCELLED)
        return chats_remove_message(a->db, a->reply, err);
    struct chat_message reply = {.id = a->reply,
                                 .content = buffer_text(&a->text),
                                 .model = a->responder.model->name,
                                 .stop = reply_stop_name(a->figures.stop),
                                 .figures = conversation_figures(&a->figures)};
    return chats_save_reply(a->db, &reply, err);
}

static bool print_json(const struct asking *a, struct error *err)
{
    const struct reply_figures *f = &a->figures;
    const struct runtime *r = a->responder.runtime;
    /* clang-format off */
    return output_print(json_pack("{so so ss so so so si si si so so so so so so so}",
        "text", output_string(buffer_text(&a->text)),
        "ids", output_ids(a->ids.ids, a->ids.count),
        "stop", reply_stop_name(f->stop),
        "chat_id", a->reply ? json_integer(a->chat.id) : json_null(),
        "model", output_string(r->model->name),
        "gpu", output_string(r->gpu_name[0] ? r->gpu_name : NULL),
        "prompt_tokens", f->prompt_tokens,
        "cached_tokens", f->cached_tokens,
        "dropped_messages", f->dropped_messages,
        "prompt_tokens_per_s", output_number(f->prompt_tokens_per_s),
        "first_token_s", output_number(f->first_token_s),
        "tokens_per_s", output_number(f->tokens_per_s),
        "computed", output_number(f->computed),
        "recall", output_number(f->recall),
        "resident_bytes", json_integer((json_int_t)f->resident_bytes),
        "layers", output_layers(&r->model->model->shape, r->placement, r->rules,
                                a->responder.tallies)), err);
    /* clang-format on */
}

static void print_figures(const struct asking *a)
{
    const struct reply_figures *f = &a->figures;
    struct buffer line = {0};
    buffer_printf(&line, "%d tokens", f->tokens);
    if (!isnan(f->tokens_per_s))
        buffer_printf(&line, " at %.1f tok/s", f->tokens_per_s);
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
    const struct reply_figures *f = &a->figures;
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

static bool reply(struct asking *a, struct error *err)
{
    struct reply_request request;
    if (!conversation_request(&a->chat, a->chat.count, a->prompt.data, a->settings, &request, err))
        return false;
    bool ok = responder_reply(&a->responder, &request, &a->figures, err);
    conversation_request_free(&request);
    if (a->trouble.message[0] && !a->trouble.cancelled) {
        ok = fail(err, "%s", a->trouble.message);
        a->figures.stop = STOP_ERROR;
    } else if (!ok && err->cancelled && console_output_closed()) {
        ok = true; /* the reader has seen enough */
    }
    if (!a->started)
        return false;
    struct error later; /* the first failure is the one to report */
    if (a->reply)
        ok = store_reply(a, ok ? err : &later) && ok;
    finish_text(a);
    if (a->settings->json && a->responder.runtime && (ok || err->cancelled))
        ok = print_json(a, err) && ok;
    return ok;
}

/* A new chat needs its id before the reply, but is kept only if the prompt is accepted. */
static bool reply_in_chat(struct asking *a, struct error *err)
{
    bool is_new = !a->settings->no_save && a->chat.id == 0;
    if (is_new && !chats_create(a->db, &a->chat.settings, &a->chat.id, err))
        return false;
    bool ok = reply(a, err);
    if (is_new && !a->started)
        chats_delete(a->db, a->chat.id, NULL, &(struct error){0});
    return ok;
}

bool command_ask(const struct settings *settings, struct error *err)
{
    struct asking a = {.settings = settings};
    answer_open(&a.answer, settings);
    struct listener listener = {hear, &a};
    a.responder = (struct responder){.settings = *settings, .listener = &listener};
    bool ok = question_read(settings, &a.prompt, err) && open_chat(&a, err) &&
              load_model(&a, err) && reply_in_chat(&a, err);
    fflush(stdout);
    responder_close(&a.responder);
    chat_free(&a.chat);
    chats_close(a.db);
    token_list_free(&a.ids);
    buffer_free(&a.prompt);
    buffer_free(&a.text);
    return ok;
}
