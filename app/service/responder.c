#include "app/service/responder.h"

#include <inttypes.h>
#include <stdlib.h>

#include "app/model/facts.h"
#include "app/output/console.h"
#include "app/service/generation.h"
#include "data/chats.h"
#include "data/contexts.h"
#include "engine/base/clock.h"
#include "engine/base/numbers.h"

/* Few enough that a reply or an exit never waits long for them. */
enum { CATCH_UP_TOKENS = 32 };

#define HANGUP_SAVE_S 1.2

static bool chat_exists(int64_t chat)
{
    char name[24];
    snprintf(name, sizeof name, "%" PRId64, chat);
    struct error ignored;
    struct chats *db = chats_open(NULL, &ignored);
    int64_t found = 0;
    bool exists = db && chats_find(db, name, &found, &ignored) && found == chat;
    chats_close(db);
    return exists;
}

static uint64_t context_bytes(const struct runtime *runtime)
{
    const struct model *model = runtime->model->model;
    struct state_size size = {.kv = runtime->kv};
    session_tokens(runtime->session, &size.context);
    uint64_t bytes = 0;
    for (int l = 0; size.context && l < model->shape.layers; l++)
        bytes += layer_state_bytes(&model->layers[l], size);
    return bytes;
}

/* A context runs to hundreds of megabytes, so it is written only when it is about to be lost. */
static void save_context(struct responder *r, const struct progress *progress)
{
    bool wanted = r->unsaved && r->runtime;
    r->unsaved = false;
    uint64_t bytes = wanted ? context_bytes(r->runtime) : 0;
    if (bytes == 0 || bytes > (uint64_t)r->settings.saved_contexts || !chat_exists(r->chat))
        return;
    struct error err;
    char *path = contexts_path(r->chat, &err);
    if ((!path || !session_save(r->runtime->session, path, progress, &err)) && !err.cancelled)
        listener_notice(r->listener, "This chat will be slow to resume: %s", err.message);
    free(path);
    if (!chat_exists(r->chat)) /* deleted meanwhile, and nothing of it may stay */
        contexts_remove(r->chat);
    contexts_trim(r->settings.saved_contexts);
}

/* Until its prompt is read the session may still hold another chat's words, which must not be
 * saved under this one's name. So it is the generation that gives the session its chat. */
static void enter_chat(struct responder *r, int64_t chat)
{
    if (chat == r->chat)
        return;
    save_context(r, NULL);
    r->chat = 0;
    struct error ignored; /* a stale or damaged context is simply read again */
    char *path = chat ? contexts_path(chat, &ignored) : NULL;
    if (path && file_exists(path))
        session_restore(r->runtime->session, path, &ignored);
    free(path);
}

static void unplace(struct responder *r)
{
    save_context(r, NULL);
    runtime_close(r->runtime);
    r->runtime = NULL;
    r->chat = 0;
    token_list_free(&r->lost);
}

/* Fails unless `model` and `runtime` are there, or can be brought back. */
static bool make_ready(struct responder *r, struct error *err)
{
    if (!r->model)
        return fail(err, "no model is loaded");
    if (r->runtime)
        return true;
    free(r->tallies);
    if (!(r->tallies = calloc(r->model->model->shape.layers, sizeof *r->tallies)))
        return fail_memory(err);
    r->runtime = runtime_open(&r->settings, r->model, r->listener, err);
    if (r->runtime)
        facts_tell_model(r->runtime, err);
    return r->runtime;
}

bool responder_load(struct responder *r, const char *name, struct error *err)
{
    if (r->settings.trace_path && !r->trace &&
        !(r->trace = trace_open(r->settings.trace_path, err)))
        return false;
    struct settings wanted = r->settings;
    if (name)
        wanted.model = name;
    struct loaded_model *old = r->model;
    struct loaded_model *fresh = loader_open(&wanted, r->prepares ? NEED_WEIGHTS : NEED_BUDGET, r->listener, err);
    if (!fresh)
        return false;
    unplace(r); /* the new model needs its room on the GPU */
    r->model = fresh;
    if (make_ready(r, err)) {
        loader_close(old);
        return true;
    }
    loader_close(fresh);
    r->model = old;
    make_ready(r, &(struct error){0});
    return false;
}

bool responder_reload(struct responder *r, struct error *err)
{
    struct token_list held = {0};
    int64_t chat = r->chat;
    int count = 0;
    const int32_t *tokens = r->runtime ? session_tokens(r->runtime->session, &count) : NULL;
    r->unsaved = false; /* no later session could use it */
    bool ok = (count == 0 || token_list_add(&held, tokens, count, err)) &&
              responder_load(r, r->model->name, err);
    if (ok) {
        r->lost = held;
        r->chat = chat;
    } else {
        token_list_free(&held);
    }
    return ok;
}

bool responder_catch_up(struct responder *r)
{
    if (r->lost.count == 0)
        return false;
    int count;
    session_tokens(r->runtime->session, &count);
    count = MIN(count + CATCH_UP_TOKENS, r->lost.count);
    r->unsaved = r->chat != 0;
    if (!session_sync(r->runtime->session, r->lost.ids, count, NULL, &(struct error){0}) ||
        count == r->lost.count)
        token_list_free(&r->lost);
    return r->lost.count > 0;
}

bool responder_set_vram(struct responder *r, int64_t bytes, struct error *err)
{
    struct settings before = r->settings;
    settings_set(&r->settings, "vram", "auto", err); /* now it is the user's own choice */
    r->settings.vram = bytes;
    unplace(r);
    if (make_ready(r, err))
        return true;
    r->settings = before;
    make_ready(r, &(struct error){0});
    return false;
}

bool responder_reply(struct responder *r, const struct reply_request *request,
                     struct reply_figures *figures, struct error *err)
{
    *figures = reply_figures_empty();
    bool ok = make_ready(r, err);
    if (ok) {
        token_list_free(&r->lost);
        struct reply_request allowed = *request;
        if (r->settings.no_save)
            allowed.chat_id = 0;
        enter_chat(r, allowed.chat_id);
        ok = generation_run(r, &allowed, figures, err);
        if (!r->runtime->session) { /* it left the GPU, and could not start on the CPU */
            r->unsaved = false;
            unplace(r);
        }
    }
    if (!ok)
        figures->stop = err->cancelled ? STOP_CANCELLED : STOP_ERROR;
    return ok;
}

/* Someone who is there sees why the exit takes a moment. Once the terminal has gone, a context that
 * is slow to write is given up, and the one that was saved before stays. */
static bool watch_last_save(void *context, const char *stage, double done, double total)
{
    if (console_hung_up())
        return clock_seconds() < *(const double *)context;
    progress_report(console_progress(), stage, done, total, &(struct error){0});
    return true;
}

void responder_close(struct responder *r)
{
    double deadline = clock_seconds() + HANGUP_SAVE_S;
    save_context(r, &(struct progress){watch_last_save, &deadline});
    console_progress_end();
    unplace(r);
    loader_close(r->model);
    trace_close(r->trace);
    free(r->tallies);
    *r = (struct responder){0};
}
