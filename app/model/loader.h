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

/* Each but the last includes those above it. */
enum need {
    NEED_TEXT,    /* the tokenizer and the template; no weights are read */
    NEED_WEIGHTS, /* the best pack there is, a draft at least; a profile and selectors if ready */
    NEED_BUDGET,  /* selectors, if --sparsity names a budget */
    NEED_RESULTS, /* all that changes results or speed at that sparsity */
    NEED_CHAT,    /* a profile too, if a selector is to watch */
    NEED_PROFILE_AND_BUDGET,
    NEED_PROFILE, /* nothing is fitted */
};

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
    enum model_kind kind;
    bool selector_forced, replaces_draft;
    bool skips_unasked; /* under `auto` */
    enum prepared prepared;
    struct pool *pool;
    struct model *model;
    struct preparation *preparation; /* the profile and selectors; NULL for a draft */
};

/* Loads `settings->model`, or the default. Progress and notices go to `listener`, or, if that is
 * NULL, to standard error. NULL on failure. */
struct loaded_model *loader_open(const struct settings *settings, enum need need,
                                 const struct listener *listener, struct error *err);
/* The same with NEED_PROFILE_AND_BUDGET. Given a corpus, whatever was made from another is made
 * again. */
struct loaded_model *loader_open_fitted_to(const struct settings *settings,
                                           const struct corpus *corpus,
                                           const struct listener *listener, struct error *err);
/* A model with a profile and, if it can skip neurons, selectors that show what a budget costs. No
 * second pack is made for them. */
struct loaded_model *loader_open_to_survey(const struct settings *settings, struct error *err);
void loader_close(struct loaded_model *m);

/* Sets the kind, and what `auto` does, of a model that has its source. */
void loader_classify(struct loaded_model *m, const struct settings *settings);
/* The KL budget that a level of sparsity comes to on this model. */
double loader_budget(const struct loaded_model *m, double sparsity);
/* [layers] for a level of sparsity, good until the next call. NULL, which is dense, if its budget
 * is 0 or nothing is fitted yet. */
const struct selector *loader_selectors(struct loaded_model *m, double sparsity);
/* Whether a chat at this level would gain from `hearth prepare`, and then loading again. */
bool loader_wants_preparing(const struct loaded_model *m, double sparsity);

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
