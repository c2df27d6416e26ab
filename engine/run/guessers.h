/* The guessers that speculation draws on. */
#pragma once

#include "engine/run/session.h"

/* What followed the longest, and of those the latest, earlier match of the tokens' end. */
struct guess lookup_guess(const int32_t *tokens, int count);

/* The tokens that a guesser's head scores: the most frequent, and those of the chat. */
struct hot_vocabulary {
    int32_t *rows;
    bool *listed; /* [vocabulary] */
    int count, vocabulary;
};

/* It needs hot_vocabulary_close() whatever happens. */
bool hot_vocabulary_open(struct hot_vocabulary *v, int vocabulary, struct error *err);
void hot_vocabulary_close(struct hot_vocabulary *v);
void hot_vocabulary_add(struct hot_vocabulary *v, const int32_t *tokens, int count);
/* The likeliest of them, with its probability among them. */
struct guess hot_vocabulary_best(const struct hot_vocabulary *v, const float *logits);

/* A small model on the CPU, whose tokens mean what the large one's do; it guesses only those below
 * `vocabulary`. It borrows the model and the pool. NULL on failure. */
struct guesser *small_model_open(const struct model *model, int vocabulary, struct pool *pool,
                                 struct error *err);
/* The most RAM that takes, weights included. */
uint64_t small_model_bytes(const struct model *model, int threads);

/* The model's own multi-token layer, which it must have, on the CPU. It knows only the text that a
 * session of this `context` reads while it listens. It borrows the model and the pool. NULL on
 * failure. */
struct guesser *multi_token_open(const struct model *model, int context, struct pool *pool,
                                 struct error *err);
/* The most RAM that takes, weights included. */
uint64_t multi_token_bytes(const struct model *model, int context, int threads);
