/* Runs a data set through a model, as generation would compute it, and perhaps through a reference.
 */
#pragma once

#include "app/evaluate/dataset.h"
#include "app/model/runtime.h"

/* Starts as {0}, and needs scores_free() whether or not scoring fails. */
struct scores {
    /* For every scored token: exercise by exercise, continuation by continuation. */
    float *logprobs, *reference_logprobs;
    size_t count;
    /* With a reference, for every position that was computed. Continuations share some. */
    float *divergences;
    size_t compared, same_top;
    struct tally *tallies; /* [layers] */
};

/* A runtime with room for `tokens`, whatever the settings' context. NULL on failure. */
struct runtime *scorer_open_runtime(const struct settings *settings, struct loaded_model *model,
                                    int tokens, struct error *err);

/* `reference`, which may be NULL or `tested` itself, is run densely. `stage` names the work in the
 * progress bar. */
bool scorer_run(const struct dataset *dataset, struct runtime *tested, struct runtime *reference,
                const char *stage, struct scores *scores, struct error *err);
void scores_free(struct scores *s);
