/* Sampling that keeps a reply to a JSON Schema, or to a call that it must make. */
#pragma once

#include "engine/text/chat_format.h"

struct constraint_terms {
    const char *schema;        /* JSON, that the answer must pass unless it is a call; or NULL */
    const char *required_tool; /* the name of the tool to call, "" for any, or NULL */
    bool one_call;
};

struct constraint;

/* For the reply to `prompt`, under terms with a schema or a required tool. Thinking stays free.
 * Only ids below `vocabulary` are picked. Borrows `tokenizer`. NULL on failure: a keyword that
 * cannot be enforced is refused by name. */
struct constraint *constraint_open(const struct tokenizer *tokenizer, int vocabulary,
                                   const struct chat_prompt *prompt,
                                   const struct constraint_terms *terms, struct error *err);
void constraint_close(struct constraint *c);

/* sampler_pick among the tokens that may come next, taking the pick to be the reply's next token.
 * An end token comes only once the reply is whole. NO_TOKEN on failure. */
int32_t constraint_pick(struct constraint *c, struct sampler *sampler, const float *logits,
                        const int32_t *history, int count, struct error *err);
