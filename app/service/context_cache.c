#include "app/service/context_cache.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "app/model/facts.h"
#include "data/contexts.h"
#include "engine/base/memory.h"
#include "engine/base/numbers.h"

/* Copying a token's cache is taken to be this many times quicker than reading the token. */
enum { COPIES_PER_READ = 32 };

static int held_tokens(const struct runtime *runtime)
{
    int count = 0;
    if (runtime->session)
        session_tokens(runtime->session, &count);
    return count;
}

/* At most: not every snapshot need be taken. */
static uint64_t held_bytes(const struct runtime *runtime)
{
    const struct model *model = runtime->model->model;
    struct state_size size = {runtime->kv, held_tokens(runtime), 0};
    uint64_t bytes = session_snapshot_bytes(model, size);
    for (int l = 0; l < model->shape.layers; l++)
        bytes += layer_state_bytes(&model->layers[l], size);
    return size.context ? bytes : 0;
}

static bool is_worth_copying(int tokens, int to_spare_reading)
{
    return to_spare_reading >= MAX(COMMON_TOKENS, tokens / COPIES_PER_READ);
}

static void save_on_disk(int64_t chat, struct runtime *runtime, const struct progress *progress)
{
    uint64_t cap_bytes = runtime->settings.saved_contexts;
    if (held_bytes(runtime) > cap_bytes || !contexts_has_chat(chat))
        return;
    struct error err;
    char *path = contexts_path(chat, &err);
    if ((!path || !session_save(runtime->session, path, progress, &err)) && !err.cancelled)
        listener_notice(runtime->listener, "This chat will be slow to resume: %s", err.message);
    free(path);
    if (!contexts_has_chat(chat)) /* deleted meanwhile, and nothing of it may stay */
        contexts_remove(chat);
    contexts_trim(cap_bytes);
}

static void drop(struct kept_context *kept)
{
    if (kept->bytes)
        close(kept->descriptor);
    *kept = (struct kept_context){0};
}

/* Half of what the model leaves free, and no more than contexts may take on disk. */
static uint64_t memory_cap_bytes(const struct settings *settings)
{
    uint64_t all = MIN(memory_available(""), (uint64_t)settings->ram);
    return MIN((all - MIN(facts_resident_bytes(), all)) / 2, (uint64_t)settings->saved_contexts);
}

/* Greedy-Dual: a context is worth its length above the floor at its last use, and each one that
 * goes raises the floor. So a long one outlasts many short ones, but not for ever. */
static struct kept_context *make_room(struct context_cache *c, uint64_t bytes, uint64_t cap_bytes)
{
    while (bytes <= cap_bytes) {
        struct kept_context *vacant = NULL, *least = NULL;
        uint64_t total = bytes;
        for (struct kept_context *k = c->kept; k < c->kept + CONTEXTS_IN_MEMORY; k++) {
            total += k->bytes;
            if (!k->bytes)
                vacant = k;
            else if (!least || k->worth < least->worth)
                least = k;
        }
        if (!least || (vacant && total <= cap_bytes))
            return vacant;
        c->floor = least->worth;
        drop(least);
    }
    return NULL;
}

static void keep_in_memory(struct context_cache *c, struct runtime *runtime)
{
    uint64_t bytes = held_bytes(runtime);
    struct kept_context *k = make_room(c, bytes, memory_cap_bytes(&runtime->settings));
    int descriptor = k ? memfd_create("context", MFD_CLOEXEC) : -1;
    if (descriptor < 0)
        return;
    *k = (struct kept_context){c->held, descriptor, bytes, c->floor + held_tokens(runtime)};
    if (!session_save(runtime->session, file_descriptor_path(descriptor).text, NULL,
                      &(struct error){0}))
        drop(k);
}

/* A script's many chats under one system prompt need one file, and must not push out all others. */
static bool is_mostly_borrowed(const struct context_cache *c, const struct runtime *runtime)
{
    return c->borrowed > held_tokens(runtime) / 2;
}

void context_cache_put_away(struct context_cache *c, struct runtime *runtime,
                            const struct progress *progress)
{
    if (!c->unsaved || held_tokens(runtime) == 0)
        return;
    c->unsaved = false;
    if (c->held.stored && !is_mostly_borrowed(c, runtime))
        save_on_disk(c->held.chat, runtime, progress);
    else if (!c->held.chat) /* deleting a chat could not reach a copy in here */
        keep_in_memory(c, runtime);
}

struct search {
    struct runtime *runtime;
    const struct request *request;
    const struct token_list *prompt;
    int in_session, shared; /* tokens of the prompt that the session has; that the best has */
    int in_files;           /* that some other chat has on disk */
    char *path;             /* of the best, unless that is the session */
    int64_t chat;           /* whose file that is, or 0 */
};

/* False if the file is of no use to this session, whatever the prompt. */
static bool consider(struct search *s, const char *path, int64_t chat)
{
    int count;
    int32_t *tokens = session_saved_tokens(s->runtime->session, path, &count);
    if (!tokens)
        return false;
    int shared = prompt_shared_tokens(s->prompt, s->runtime->model->tokenizer, tokens, count);
    free(tokens);
    bool is_own = chat && chat == s->request->chat;
    if (chat && !is_own)
        s->in_files = MAX(s->in_files, shared);
    if (is_own ? shared > s->in_session && shared >= s->shared
               : shared > s->shared && is_worth_copying(count, shared - s->in_session)) {
        free(s->path);
        s->path = strdup(path);
        s->shared = shared;
        s->chat = chat;
    }
    return true;
}

static void consider_file(void *search, const char *path, int64_t chat)
{
    consider(search, path, chat);
}

/* The best in memory, if any is better than the session. */
static struct kept_context *search_memory(struct context_cache *c, struct search *s)
{
    struct kept_context *best = NULL;
    for (struct kept_context *k = c->kept; k < c->kept + CONTEXTS_IN_MEMORY; k++) {
        int before = s->shared;
        if (k->bytes && k->label.local == s->request->local &&
            !consider(s, file_descriptor_path(k->descriptor).text, 0))
            drop(k);
        best = s->shared > before ? k : best;
    }
    return best;
}

/* Whether the session has something that is worth keeping, and that the request would lose. */
static bool would_lose(const struct context_cache *c, const struct search *s)
{
    int count = held_tokens(s->runtime);
    if (c->held.stored)
        return c->held.chat != s->request->chat || !s->request->message;
    return s->in_session < c->held.reply_start && is_worth_copying(count, count - s->in_session);
}

/* A stale or damaged context leaves the session empty, and is simply read again. */
static void restore(struct context_cache *c, struct search *s, const char *path)
{
    c->unsaved = false;
    c->held = (struct context_label){.local = s->request->local};
    if (!session_restore(s->runtime->session, path, &(struct error){0}))
        s->shared = 0;
}

int context_cache_find(struct context_cache *c, struct runtime *runtime,
                       const struct request *request, const struct prompt *prompt)
{
    struct search s = {runtime, request, &prompt->rendered.tokens, .path = NULL};
    int count;
    const int32_t *tokens = session_tokens(runtime->session, &count);
    bool barred =
        c->held.local != request->local ||
        (c->held.chat && c->held.chat != request->chat && !contexts_has_chat(c->held.chat));
    if (!barred)
        s.shared = s.in_session =
            prompt_shared_tokens(s.prompt, runtime->model->tokenizer, tokens, count);
    struct kept_context *kept = search_memory(c, &s), taken = {0};
    if (request->local)
        contexts_each(consider_file, &s);
    if (kept && !s.chat) { /* out of the way, so that making room cannot drop it */
        taken = *kept;
        *kept = (struct kept_context){0};
    }
    if (s.chat) /* marks it as used, for the same reason */
        free(contexts_path(s.chat, &(struct error){0}));

    if (c->held.stored && c->held.chat != request->chat) /* or will have, in a moment */
        s.in_files = MAX(s.in_files, s.in_session);
    if (would_lose(c, &s))
        context_cache_put_away(c, runtime, NULL);
    if (s.path)
        restore(c, &s, s.path);
    else if (barred)
        session_truncate(runtime->session, 0);
    if (taken.bytes && s.shared < taken.label.reply_start) { /* its own talk may yet go on */
        struct kept_context *k = make_room(c, taken.bytes, memory_cap_bytes(&runtime->settings));
        taken.worth = c->floor + held_tokens(runtime);
        if (k) {
            *k = taken;
            taken.bytes = 0;
        }
    }
    drop(&taken);
    free(s.path);

    int system = prompt->partings[PARTING_SYSTEM];
    c->borrowed = request->turn_count <= 2 && s.in_files >= system ? system : 0;
    return s.shared;
}

void context_cache_assign(struct context_cache *c, const struct request *request, int reply_start)
{
    c->held =
        (struct context_label){request->chat, request->local, request->message != 0, reply_start};
    c->unsaved = true;
}

void context_cache_close(struct context_cache *c, struct runtime *runtime,
                         const struct progress *progress)
{
    if (runtime && c->held.stored)
        context_cache_put_away(c, runtime, progress);
    for (int i = 0; i < CONTEXTS_IN_MEMORY; i++)
        drop(&c->kept[i]);
    *c = (struct context_cache){0};
}
