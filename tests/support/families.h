/* The tiny model of each family in tests/fixtures/families, and what transformers says of it.
 * Tests run from the repository's root, and a failure here fails the test. */
#pragma once

#include <jansson.h>

#include "engine/pack/pack.h"
#include "engine/run/session.h"

#define FAMILIES_FOLDER "tests/fixtures/families/"

enum { FAMILY_MAX_TOKENS = 300 };

struct family_case {
    char name[64], path[128];
    int32_t tokens[FAMILY_MAX_TOKENS];
    int count;                          /* of tokens; open the session with exactly this context */
    double logprobs[FAMILY_MAX_TOKENS]; /* of the token after each; NAN where none is stored */
    double tolerance;                   /* with f16 weights and KV cache */
    const json_t *answer;               /* all that is stored */
};

/* False past the last case. */
bool family_case_at(int index, struct family_case *c);
struct family_case family_case_named(const char *name);

/* Packs a model into the test's scratch folder and opens it. Close it with model_close. NULL
 * `settings` ask for f16. */
struct model *pack_and_open(const char *path, const struct pack_settings *settings,
                            struct pool *pool);

/* Runs the case's tokens through an empty session, as one batch or one by one. Returns the largest
 * difference from the stored log-probabilities, which is NAN if one of ours is. */
double family_case_error(const struct family_case *c, const struct model *model,
                         struct session *session, bool one_by_one);
