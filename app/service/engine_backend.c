/* The real engine behind the chat: a responder, and the preparation that goes on behind it. */
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "app/model/facts.h"
#include "app/model/prepare_child.h"
#include "app/service/backend.h"
#include "app/service/responder.h"

#define OWN_PROGRAM "/proc/self/exe"

struct engine {
    struct backend backend;
    struct responder responder;
    struct prepare_child preparer;
    bool preparation_tried; /* for this model and sparsity; a failure is not repeated */
    bool replying;
    int always_ready; /* a descriptor, for when there is more to do at once */
};

static struct engine *engine_of(struct backend *b)
{
    return (struct engine *)b;
}

static struct backend *engine_open(const struct settings *settings, const struct listener *listener,
                                   struct error *err)
{
    struct engine *e = calloc(1, sizeof *e);
    if (!e) {
        fail_memory(err);
        return NULL;
    }
    e->backend.ops = &engine_backend;
    e->always_ready = eventfd(1, EFD_CLOEXEC);
    e->responder = (struct responder){.settings = *settings, .prepares = true, .listener = listener};
    return &e->backend;
}

static void tell_preparing(struct engine *e, const char *stage)
{
    listener_tell(e->responder.listener, &(struct event){.kind = EVENT_PREPARING, .text = stage});
}

static bool engine_load(struct backend *b, const char *model, struct error *err)
{
    struct engine *e = engine_of(b);
    if (e->preparer.child) {
        prepare_child_stop(&e->preparer);
        tell_preparing(e, "");
    }
    e->preparation_tried = false;
    return responder_load(&e->responder, model, err);
}

static bool engine_reply(struct backend *b, const struct reply_request *request,
                         struct reply_figures *figures, struct error *err)
{
    struct engine *e = engine_of(b);
    prepare_child_pause(&e->preparer, true);
    e->replying = true;
    bool ok = responder_reply(&e->responder, request, figures, err);
    e->replying = false;
    prepare_child_pause(&e->preparer, false);
    return ok;
}

static bool engine_set_vram(struct backend *b, int64_t bytes, struct error *err)
{
    return responder_set_vram(&engine_of(b)->responder, bytes, err);
}

static bool engine_set_sparsity(struct backend *b, double budget, struct error *err)
{
    struct engine *e = engine_of(b);
    struct responder *r = &e->responder;
    r->settings.sparsity = budget;
    e->preparation_tried = false;
    if (e->replying || !r->runtime) /* a reply takes it up, and tells, before its next token */
        return true;
    runtime_set_sparsity(r->runtime, budget);
    return facts_tell_model(r->runtime, err);
}

static bool engine_preview(struct backend *b, const char *machine, struct error *err)
{
    struct responder *r = &engine_of(b)->responder;
    if (!r->runtime)
        return fail(err, "no model is loaded");
    return facts_tell_preview(r->runtime, machine, err);
}

static bool engine_count_tokens(struct backend *b, const char *text, int *count, struct error *err)
{
    const struct loaded_model *model = engine_of(b)->responder.model;
    if (!model)
        return fail(err, "no model is loaded");
    struct token_list tokens = {0};
    bool ok = tokenizer_encode(model->tokenizer, text, strlen(text), ENCODE_PLAIN, &tokens, err);
    *count = tokens.count;
    token_list_free(&tokens);
    return ok;
}

static bool needs_preparing(const struct engine *e)
{
    const struct responder *r = &e->responder;
    return r->model && loader_wants_preparing(r->model, r->settings.sparsity) &&
           !e->preparation_tried;
}

static bool start_preparing(struct engine *e, struct error *err)
{
    struct settings settings = e->responder.settings;
    settings.model = e->responder.model->name;
    e->preparation_tried = true;
    if (!prepare_child_start(&e->preparer, OWN_PROGRAM, &settings, err))
        return false;
    tell_preparing(e, "preparing");
    return true;
}

/* Once the child has finished, its pack replaces the draft. */
static bool follow_preparing(struct engine *e, struct error *err)
{
    struct responder *r = &e->responder;
    enum prepare_child_state state = prepare_child_poll(&e->preparer, r->listener, err);
    if (state == PREPARE_CHILD_RUNNING)
        return true;
    bool ok = state == PREPARE_CHILD_FINISHED && responder_reload(r, err);
    tell_preparing(e, "");
    return ok;
}

static int engine_idle(struct backend *b)
{
    struct engine *e = engine_of(b);
    struct error err;
    bool ok = (!e->preparer.child || follow_preparing(e, &err)) &&
              (e->preparer.child || !needs_preparing(e) || start_preparing(e, &err));
    if (!ok && !err.cancelled)
        listener_notice(e->responder.listener, "Replies stay dense, because preparing failed: %s",
                        err.message);
    if (e->preparer.child)
        return e->preparer.descriptor;
    return responder_catch_up(&e->responder) ? e->always_ready : -1;
}

static void engine_close(struct backend *b)
{
    struct engine *e = engine_of(b);
    prepare_child_stop(&e->preparer);
    responder_close(&e->responder);
    close(e->always_ready);
    free(e);
}

const struct backend_ops engine_backend = {
    .open = engine_open,
    .load = engine_load,
    .reply = engine_reply,
    .set_vram = engine_set_vram,
    .set_sparsity = engine_set_sparsity,
    .preview = engine_preview,
    .count_tokens = engine_count_tokens,
    .idle = engine_idle,
    .close = engine_close,
};
