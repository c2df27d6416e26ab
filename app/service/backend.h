/* The seam between a conversation and whatever answers it. Tests put a scripted engine here. */
#pragma once

#include "app/cli/settings.h"
#include "app/output/events.h"

struct turn {
    const char *role, *content; /* the role is system, user or assistant */
};

struct reply_request {
    const struct turn *turns; /* the system prompt first, if there is one */
    int turn_count;
    bool continuing;          /* the last turn is a stopped reply, to be carried on */
    struct sampling sampling; /* a negative field takes the model's advice */
    int max_tokens;           /* 0 for no limit */
    struct stop_list stops;
    const char *think; /* on, off, or NULL for the template's default */
    int64_t chat_id;   /* names the saved context; 0 for none */
};

struct backend;

/* One thread makes all the calls. Work reports to the listener given to `open` at least once per
 * layer, or ten times a second, and fails as cancelled when the listener says to stop. While it
 * hears an event of a reply, the listener may call the three marked "quick". */
struct backend_ops {
    /* Loads nothing yet. Borrows both. NULL on failure. */
    struct backend *(*open)(const struct settings *settings, const struct listener *listener,
                            struct error *err);
    /* Downloads and packs as needed; NULL is the model of the settings. Tells EVENT_MODEL. On
     * failure the model that was loaded, if any, still serves. */
    bool (*load)(struct backend *b, const char *model, struct error *err);
    /* Tells EVENT_PROMPT, EVENT_PROGRESS and EVENT_TOKEN. Sets `figures` even on failure. */
    bool (*reply)(struct backend *b, const struct reply_request *request,
                  struct reply_figures *figures, struct error *err);
    /* Plans again; -1 is what is free. Tells EVENT_MODEL. */
    bool (*set_vram)(struct backend *b, int64_t bytes, struct error *err);
    /* Quick. Tells EVENT_MODEL. */
    bool (*set_sparsity)(struct backend *b, double budget, struct error *err);
    /* Quick. Tells EVENT_PREVIEW for a machine's name or file. */
    bool (*preview)(struct backend *b, const char *machine, struct error *err);
    /* Quick. */
    bool (*count_tokens)(struct backend *b, const char *text, int *count, struct error *err);
    /* Called whenever there is nothing else to do, to look after background work. Returns a
     * descriptor that becomes readable when it should be called again, or -1. */
    int (*idle)(struct backend *b);
    void (*close)(struct backend *b);
};

struct backend {
    const struct backend_ops *ops;
};

/* The real engine. While idle it prepares a model that has no selectors, in a child process. */
extern const struct backend_ops engine_backend;
