/* One reply, from its request to its last token. */
#pragma once

#include "app/model/trace.h"
#include "app/service/context_cache.h"

struct generation_tools {
    struct runtime *runtime; /* whose listener hears the reply */
    struct context_cache *contexts;
    struct trace *trace;    /* may be NULL */
    const double *sparsity; /* which the listener may change at any time */
    /* Called between tokens, to take up a change of guesser. */
    bool (*follow_speculation)(void *context, struct error *err);
    void *context;
};

/* Adds to `figures` and `tallies` [layers], even on failure. */
bool generation_run(const struct generation_tools *tools, const struct request *request,
                    struct reply_figures *figures, struct tally *tallies, struct error *err);
