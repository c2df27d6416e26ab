/* Making a conversation into a prompt that fits the context and reuses what is cached. */
#pragma once

#include "app/model/loader.h"
#include "app/service/request.h"

/* Where later prompts are known to part from this one: after the system prompt, and before the
 * reply, whose opening a template may write otherwise once it is in the past. */
enum { PARTING_SYSTEM, PARTING_REPLY, PARTINGS };

/* A prompt may share this many tokens with any other, since they are the template's own. */
enum { COMMON_TOKENS = 48 };

/* Starts as {0}. */
struct prompt {
    struct chat_prompt rendered;
    int dropped;            /* the oldest messages, which were left out; never the system prompt */
    int partings[PARTINGS]; /* in tokens; see prompt_find_partings */
};

/* Renders the request in at most `wanted` tokens. If even its last message alone needs more, or
 * none may be dropped, that is what is rendered: the caller compares the length with the context.
 *
 * Messages leave in runs of about a third of the context, at places that depend only on what comes
 * before them. So the prompt keeps its start from turn to turn, and from process to process. */
bool prompt_fit(struct prompt *p, const struct loaded_model *model, const struct request *request,
                int context, int wanted, struct error *err);
/* For a prompt that was fitted to the same request. */
void prompt_find_partings(struct prompt *p, const struct loaded_model *model,
                          const struct request *request);
void prompt_free(struct prompt *p);

/* A model may spell a word in other tokens than the tokenizer would. Wherever `cached` spells the
 * same bytes as `tokens`, this takes its spelling, unless the result would pass `limit` tokens. */
void prompt_follow_cache(struct token_list *tokens, const struct tokenizer *tokenizer,
                         const int32_t *cached, int cached_count, int limit);
/* How many of `cached` that would leave at the start of `tokens`. */
int prompt_shared_tokens(const struct token_list *tokens, const struct tokenizer *tokenizer,
                         const int32_t *cached, int cached_count);
