/* The contexts that the one session has held, each found again by the longest prefix that it shares
 * with a prompt.
 *
 * A context is put away only when it is about to be lost, since it runs to hundreds of megabytes: a
 * stored chat's on disk, under that chat's number, and any other in memory. A guest's requests and
 * the user's own never share one, or a count of cached tokens would tell what a chat says. */
#pragma once

#include "app/model/runtime.h"
#include "app/service/prompt.h"

enum { CONTEXTS_IN_MEMORY = 8 };

struct context_label {
    int64_t chat;
    bool local, stored;
    int reply_start; /* a prompt that shares this many tokens carries the conversation on */
};

/* Starts as {0}. */
struct context_cache {
    struct context_label held; /* by the session */
    bool unsaved;
    int borrowed; /* the tokens of its system prompt, if another chat's file has those */
    struct kept_context {
        struct context_label label;
        int descriptor;
        uint64_t bytes; /* 0 for a free place */
        uint64_t worth;
    } kept[CONTEXTS_IN_MEMORY];
    uint64_t floor; /* the worth of the last that had to go */
};

/* Gives the session the best start that there is for `prompt`, and returns about how many tokens of
 * it that saves. Call it, and then context_cache_assign, before the session reads the prompt. */
int context_cache_find(struct context_cache *c, struct runtime *runtime,
                       const struct request *request, const struct prompt *prompt);
/* From now on the session's words are the request's. Nothing may come between this and the sync
 * that drops the others, or they could be saved under this chat's number. */
void context_cache_assign(struct context_cache *c, const struct request *request, int reply_start);

/* Before the session is closed. `progress` may be NULL. */
void context_cache_put_away(struct context_cache *c, struct runtime *runtime,
                            const struct progress *progress);
/* Saves a stored chat's context, and drops those in memory. `runtime` may be NULL. */
void context_cache_close(struct context_cache *c, struct runtime *runtime,
                         const struct progress *progress);
