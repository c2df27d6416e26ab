/* The way of a model, from its name to weights in memory: download, pack, profile, fit.
 *
 * Each step is cached, is done only if the command needs it, and is done under the store's lock,
 * so that several processes prepare a model once. See app/model/runtime.h for running the result.
 */
#pragma once

#include "app/cli/settings.h"
#include "app/output/events.h"
#include "data/store.h"
#include "engine/prepare/steps.h"
#include "engine/text/chat_format.h"

enum need {
    NEED_TEXT,      /* the tokenizer and the template; no weights are read */
    NEED_WEIGHTS,   /* the best pack there is, a draft at least; a profile and selectors if ready */
    NEED_PROFILE,   /* the final pack and its profile; nothing is fitted */
    NEED_SELECTORS, /* everything, fitted for the settings' --sparsity and --selector */
};

/* What `eval` and `bench` need: `--sparsity off` is content with a draft. */
static inline enum need need_for_sparsity(const struct settings *settings)
{
    return settings->sparsity > 0 ? NEED_SELECTORS : NEED_WEIGHTS;
}

struct loaded_model {
    const char *name;  /* as it would be given to -m, from any folder */
    const char *title; /* short, for a heading */
    struct stored_model stored;
    struct tokenizer *tokenizer;
    struct chat_format *format; /* renders messages; a plain dialogue if there is no template */
    struct sampling advice;     /* the model's own sampling, or our defaults */
    /* The rest is set from NEED_WEIGHTS on. */
    struct source *source;
    const char *weights; /* the type's name */
    enum prepared prepared;
    struct pool *pool;
    struct model *model;
    struct preparation *preparation; /* the profile and selectors; NULL for a draft */
};

/* Loads `settings->model`, or the default. Progress and notices go to `listener`, or, if that is
 * NULL, to standard error. NULL on failure. */
struct loaded_model *loader_open(const struct settings *settings, enum need need,
                                 const struct listener *listener, struct error *err);
/* The same with NEED_SELECTORS. Given a corpus, whatever was made from another is made again. */
struct loaded_model *loader_open_fitted_to(const struct settings *settings,
                                           const struct corpus *corpus,
                                           const struct listener *listener, struct error *err);
void loader_close(struct loaded_model *m);

/* [layers] for a KL budget, good until the next call. NULL, which is dense, if the budget is 0 or
 * nothing is fitted yet. */
const struct selector *loader_selectors(struct loaded_model *m, double budget);

/* What `settings->model` defaults to: the last model chatted with, else DEFAULT_MODEL. For the
 * caller to free. `*first_use` (may be NULL) says that it is not on disk and was never chosen. */
char *loader_default_model(bool *first_use);
/* The model of the settings, or else that default. For the caller to free. */
char *loader_model_name(const struct settings *settings);
/* Fails if loading the model that a chat names would start a download, unless it is the one above.
 * A chat may be someone else's export, so continuing it does not ask for one. */
bool loader_check_chats_model(const struct settings *settings, const char *name, struct error *err);

/* What --weights asks for. */
enum precision loader_precision(const struct settings *settings);
