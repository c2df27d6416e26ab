#include "app/service/responder.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "app/model/facts.h"
#include "app/model/prepare_child.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "app/service/generation.h"
#include "app/service/prompt.h"
#include "app/service/replay.h"
#include "engine/base/clock.h"
#include "engine/base/numbers.h"

#define OWN_PROGRAM "/proc/self/exe"
#define HANGUP_SAVE_S 1.2

/* Few enough that a reply or an exit never waits long for them. */
enum { CATCH_UP_TOKENS = 32 };

struct responder {
    struct settings settings;
    const struct listener *listener;
    struct loaded_model *model; /* NULL until one is loaded */
    struct runtime *runtime;    /* NULL if the model could not be placed */
    struct context_cache contexts;
    struct trace *trace;
    char *layers; /* the last reply's, as JSON, if they were wanted */
    bool replying;
    char speculate[PATH_MAX]; /* what the settings borrow, once a request has changed it */
    bool speculation_changed; /* and the runtime has yet to follow */

    struct prepare_child preparer;
    bool prepares;          /* in the background, so that loading never waits for selectors */
    bool may_prepare;       /* once for each load and sparsity: a failure is not repeated */
    struct token_list lost; /* what the session held before a new pack, or a replay */
    int always_ready;       /* a descriptor, for when there is more to do at once */
};

static void unplace(struct responder *r)
{
    if (r->runtime)
        context_cache_put_away(&r->contexts, r->runtime, NULL);
    runtime_close(r->runtime);
    r->runtime = NULL;
    token_list_free(&r->lost);
}

static bool has_model(const struct responder *r, struct error *err)
{
    return r->model || fail(err, "no model is loaded");
}

/* Fails unless `model` and `runtime` are there, or can be brought back. */
static bool make_ready(struct responder *r, struct error *err)
{
    if (r->runtime || !has_model(r, err) ||
        !(r->runtime = runtime_open(&r->settings, r->model, r->listener, err)))
        return r->runtime;
    r->speculation_changed = false;
    if (runtime_speculate(r->runtime, r->settings.speculate, err))
        facts_tell_model(r->runtime, err);
    else
        unplace(r);
    return r->runtime;
}

static bool load(struct responder *r, const char *name, struct error *err)
{
    if (r->settings.trace_path && !r->trace &&
        !(r->trace = trace_open(r->settings.trace_path, err)))
        return false;
    struct settings wanted = r->settings;
    if (name)
        wanted.model = name;
    struct loaded_model *old = r->model;
    struct loaded_model *fresh =
        loader_open(&wanted, r->prepares ? NEED_WEIGHTS : NEED_BUDGET, r->listener, err);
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

/* Plans again with one option changed, as if the user had given it. */
static bool place_again(struct responder *r, const char *option, int64_t amount, struct error *err)
{
    struct settings before = r->settings;
    char value[24];
    snprintf(value, sizeof value, "%" PRId64, amount);
    if (!settings_set(&r->settings, option, amount < 0 ? "auto" : value, err))
        return false;
    unplace(r);
    if (make_ready(r, err))
        return true;
    r->settings = before;
    make_ready(r, &(struct error){0});
    return false;
}

static bool set_sparsity(struct responder *r, double budget, struct error *err)
{
    r->settings.sparsity = budget;
    r->may_prepare = r->prepares;
    if (r->replying || !r->runtime) /* a reply takes it up, and tells, before its next token */
        return true;
    runtime_set_sparsity(r->runtime, budget);
    return facts_tell_model(r->runtime, err);
}

/* One that cannot be had leaves lookups. */
static bool follow_speculation(void *context, struct error *err)
{
    struct responder *r = context;
    if (!r->speculation_changed || !r->runtime)
        return true;
    r->speculation_changed = false;
    char how[sizeof r->speculate]; /* another request may come while a model loads */
    if (!runtime_speculate(r->runtime, memcpy(how, r->speculate, sizeof how), err)) {
        listener_notice(r->listener, "Guesses now come from lookups alone: %s", err->message);
        r->settings.speculate = r->speculation_changed ? r->speculate : "lookup";
    }
    return r->runtime->session && facts_tell_model(r->runtime, err);
}

static bool set_speculation(struct responder *r, const char *how, struct error *err)
{
    if (!how || strlen(how) >= sizeof r->speculate)
        return fail(err, "a guesser's name has at most %zu bytes", sizeof r->speculate - 1);
    r->settings.speculate = memcpy(r->speculate, how, strlen(how) + 1);
    r->speculation_changed = true;
    if (r->replying || follow_speculation(r, err))
        return true;
    unplace(r);
    return false;
}

static bool count_tokens(const struct responder *r, const struct request *request,
                         struct event *done, struct error *err)
{
    struct prompt prompt = {0};
    struct token_list *tokens = &prompt.rendered.tokens;
    bool ok = request->text ? tokenizer_encode(r->model->tokenizer, request->text,
                                               strlen(request->text), ENCODE_PLAIN, tokens, err)
                            : prompt_fit(&prompt, r->model, request, INT32_MAX, INT32_MAX, err);
    done->count = tokens->count;
    done->figures.refusal = ok ? REFUSAL_NONE : REFUSAL_INVALID;
    prompt_free(&prompt);
    return ok;
}

static void describe_layers(struct responder *r, const struct tally *tallies, struct event *done)
{
    json_t *layers =
        output_layers(r->model->model, r->runtime->placement, r->runtime->rules, tallies);
    free(r->layers);
    r->layers = layers ? json_dumps(layers, 0) : NULL;
    done->text = r->layers ? r->layers : "";
    json_decref(layers);
}

static bool reply(struct responder *r, const struct request *request, struct event *done,
                  struct error *err)
{
    struct tally *tallies = calloc(r->model->model->shape.layers, sizeof *tallies);
    if (!tallies)
        return fail_memory(err);
    token_list_free(&r->lost);
    prepare_child_pause(&r->preparer, true);
    r->replying = true;
    struct generation_tools tools = {
        r->runtime, &r->contexts, r->trace, &r->settings.sparsity, follow_speculation, r};
    bool ok = generation_run(&tools, request, &done->figures, tallies, err);
    r->replying = false;
    prepare_child_pause(&r->preparer, false);
    if (!r->runtime->session) /* it left the GPU, and could not start on the CPU */
        unplace(r);
    else if (request->wants_layers)
        describe_layers(r, tallies, done);
    free(tallies);
    return ok;
}

/* Whatever follows the replayed tokens is read again when there is time. */
static bool replay(struct responder *r, const struct request *request, struct error *err)
{
    const struct context_label *held = &r->contexts.held;
    int count;
    const int32_t *tokens = session_tokens(r->runtime->session, &count);
    if (!held->local || held->chat != request->chat || count + r->lost.count == 0)
        return fail(err, "This chat is not the last that the model read. Send a message first.");
    return (r->lost.count || token_list_add(&r->lost, tokens, count, err)) &&
           replay_run(r->runtime, &r->lost, held->reply_start, err);
}

static void tell_preparing(struct responder *r, const char *stage)
{
    listener_tell(r->listener, &(struct event){.kind = EVENT_PREPARING, .text = stage});
}

static void stop_preparing(struct responder *r)
{
    if (r->preparer.child) {
        prepare_child_stop(&r->preparer);
        tell_preparing(r, "");
    }
}

bool responder_run(struct responder *r, const struct request *request, struct event *done,
                   struct error *err)
{
    switch (request->kind) {
    case REQUEST_REPLY:
        return make_ready(r, err) && reply(r, request, done, err);
    case REQUEST_LOAD:
        stop_preparing(r);
        r->may_prepare = r->prepares = request->prepares;
        return load(r, request->text, err);
    case REQUEST_SET_VRAM:
        return place_again(r, "vram", request->amount, err);
    case REQUEST_SET_CONTEXT:
        return place_again(r, "context", request->amount, err);
    case REQUEST_REPLAY:
        return make_ready(r, err) && replay(r, request, err);
    case REQUEST_DESCRIBE:
        return make_ready(r, err) && facts_tell_model(r->runtime, err);
    case REQUEST_COUNT:
        return has_model(r, err) && count_tokens(r, request, done, err);
    case REQUEST_SET_SPARSITY:
        return set_sparsity(r, request->budget, err);
    case REQUEST_SPECULATE:
        return set_speculation(r, request->text, err);
    case REQUEST_PREVIEW:
        return make_ready(r, err) && facts_tell_preview(r->runtime, request->text, err);
    default:
        return fail(err, "the engine takes no such request");
    }
}

static bool needs_preparing(const struct responder *r)
{
    return r->may_prepare && r->model && loader_wants_preparing(r->model, r->settings.sparsity);
}

static bool start_preparing(struct responder *r, struct error *err)
{
    struct settings settings = r->settings;
    settings.model = r->model->name;
    r->may_prepare = false;
    if (!prepare_child_start(&r->preparer, OWN_PROGRAM, &settings, err))
        return false;
    tell_preparing(r, "preparing");
    return true;
}

/* Loads the same model again, to take up a better pack, whose session starts empty. */
static bool reload(struct responder *r, struct error *err)
{
    struct token_list held = {0};
    int count = 0;
    const int32_t *tokens = r->runtime ? session_tokens(r->runtime->session, &count) : NULL;
    r->contexts.unsaved = false; /* no later session could use it */
    bool ok =
        (count == 0 || token_list_add(&held, tokens, count, err)) && load(r, r->model->name, err);
    if (ok)
        r->lost = held;
    else
        token_list_free(&held);
    return ok;
}

static bool follow_preparing(struct responder *r, struct error *err)
{
    enum prepare_child_state state = prepare_child_poll(&r->preparer, r->listener, err);
    if (state == PREPARE_CHILD_RUNNING)
        return true;
    bool ok = state == PREPARE_CHILD_FINISHED && reload(r, err);
    tell_preparing(r, "");
    return ok;
}

/* Reads a little more of what was lost. False once there is nothing left. */
static bool catch_up(struct responder *r)
{
    if (r->lost.count == 0)
        return false;
    int count;
    session_tokens(r->runtime->session, &count);
    count = MIN(count + CATCH_UP_TOKENS, r->lost.count);
    r->contexts.unsaved = true;
    if (!session_sync(r->runtime->session, r->lost.ids, count, NULL, &(struct error){0}) ||
        count == r->lost.count)
        token_list_free(&r->lost);
    return r->lost.count > 0;
}

int responder_idle(struct responder *r)
{
    struct error err;
    bool ok = (!r->preparer.child || follow_preparing(r, &err)) &&
              (r->preparer.child || !needs_preparing(r) || start_preparing(r, &err));
    if (!ok && !err.cancelled)
        listener_notice(r->listener, "Replies go on as before, because preparing failed: %s",
                        err.message);
    if (r->preparer.child)
        return r->preparer.descriptor;
    return catch_up(r) ? r->always_ready : -1;
}

struct responder *responder_open(const struct settings *settings, const struct listener *listener,
                                 struct error *err)
{
    struct responder *r = malloc(sizeof *r);
    if (r)
        *r = (struct responder){*settings, listener, .always_ready = eventfd(1, EFD_CLOEXEC)};
    else
        fail_memory(err);
    return r;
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
    if (!r)
        return;
    prepare_child_stop(&r->preparer);
    double deadline = clock_seconds() + HANGUP_SAVE_S;
    context_cache_close(&r->contexts, r->runtime, &(struct progress){watch_last_save, &deadline});
    console_progress_end();
    unplace(r);
    loader_close(r->model);
    trace_close(r->trace);
    close(r->always_ready);
    free(r->layers);
    free(r);
}
