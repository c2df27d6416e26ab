/* Preparing a model: pack, profile, selectors.
 *
 * Where a profile improves the pack, by ordering records or by weighing the rounding of floats, the
 * first pack is a draft and a final one replaces it. Otherwise there is only ever one. Selectors
 * need records, so a model with smooth activations gets a second pack for them. One with ReLU
 * experts gets only the form that it is asked for.
 *
 * Everything is cached in one folder. A step that is already done costs only opening its files; one
 * that was interrupted goes on from its last layer; one whose files are stale or damaged is done
 * again; one that fails leaves the earlier results in use. Only one process at a time may run the
 * steps, so hold a lock. Opening needs none. */
#pragma once

#include "engine/prepare/corpus.h"
#include "engine/prepare/preparation.h"
#include "engine/run/session.h"

/* A GPU for the sessions that the steps open, one at a time. */
struct accelerator {
    /* Sets the `gpu` and `placement` of `options`, or leaves them for the CPU to do the work. */
    void (*lend)(void *context, const struct model *model, bool one_layer_at_a_time,
                 struct session_options *options);
    /* Follows every `lend`, once the session is closed. */
    void (*take_back)(void *context);
    void *context;
};

struct recipe {
    const struct source *source;
    enum precision precision;
    const char *folder;          /* the source's cache folder, which all precisions may share */
    enum selector_kind selector; /* forces one kind; SELECTOR_DENSE leaves the choice to us */
    bool skipping;               /* open records and selectors, if they have been made */

    /* The rest is needed only to run steps. */
    const struct tokenizer *tokenizer;
    /* NULL is content with what there is, and otherwise takes the bundled text. Given a corpus,
     * whatever was made from another is made again. */
    const struct corpus *corpus;
    struct pool *pool;
    const struct accelerator *accelerator; /* or NULL */
    /* The stages are "packing", "profiling", "fitting predictors" and "checking quality". */
    const struct progress *progress;
};

enum prepared {
    PREPARED_NOTHING,
    PREPARED_DRAFT,     /* a pack that runs densely */
    PREPARED_PROFILE,   /* a profile, and the final pack */
    PREPARED_SELECTORS, /* of the recipe's kind, on records; never for MODEL_MIXTURE */
};

/* What a model's FFNs are, which decides how it is prepared. */
enum model_kind { MODEL_SMOOTH, MODEL_RELU, MODEL_MIXTURE, MODEL_RELU_MIXTURE };

static inline bool model_kind_is_mixture(enum model_kind kind)
{
    return kind >= MODEL_MIXTURE;
}

enum model_kind prepare_model_kind(const struct source *source);
/* Whether the pack that comes with a profile is another than the first. */
bool prepare_replaces_draft(const struct recipe *r);

/* Refuses, as wrong usage, a forced selector that cannot work on such a model. */
bool prepare_check_selector(const struct recipe *r, struct error *err);
/* The most disk space that reaching `goal` from nothing takes at one time. */
uint64_t prepare_peak_bytes(const struct recipe *r, enum prepared goal);

/* Runs the steps up to `goal` that are not done yet. */
bool prepare_run(const struct recipe *r, enum prepared goal, struct error *err);

/* Fits a smooth model's selectors to its matrices, and stores nothing. They save no time there, but
 * show what a budget costs. The recipe's corpus is the bundled one, and forces no predictor. */
bool prepare_in_memory(const struct recipe *r, struct preparation *p, struct error *err);

/* Opens the best that there is, and says what that was. `*model` is NULL for nothing, and
 * `*preparation`, which borrows it, is NULL for a draft too. Close with preparation_close() and
 * then model_close(). */
enum prepared prepare_open(const struct recipe *r, struct model **model,
                           struct preparation **preparation);
