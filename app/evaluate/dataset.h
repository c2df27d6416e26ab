/* What a model is scored on, as tokens: prompts, each with one or more ways to go on. */
#pragma once

#include "app/evaluate/questions.h"
#include "engine/text/tokenizer.h"

enum { DATASET_DEFAULT_CONTEXT = 512, PASSAGE_BYTES_PER_TOKEN = 4 };

struct continuation {
    struct token_list tokens; /* the prompt's too */
    size_t bytes;             /* of the text that is scored */
};

struct exercise {
    int prompt_tokens; /* read densely, and shared by all the continuations; at least 1 */
    int first_scored;  /* prompt_tokens, or one more */
    struct continuation *continuations;
    int count;
    int gold; /* the right one */
};

static inline int exercise_scored_tokens(const struct exercise *x, int continuation)
{
    return x->continuations[continuation].tokens.count - x->first_scored;
}

/* Starts as {0}, and needs dataset_free() whether or not filling it fails. */
struct dataset {
    struct exercise *exercises;
    int count;
    size_t capacity;
    int longest; /* in tokens */
};

/* As llama-perplexity cuts a text: chunks of `context` tokens, each starting with BOS if the model
 * has one, and scored after position context / 2. `limit` is the most chunks, or 0 for all. */
bool dataset_from_chunks(struct dataset *e, const struct tokenizer *tokenizer, const char *text,
                         int context, int limit, struct error *err);
/* The same, but cut by bytes, between words, so that every tokenizer is scored on the same text. */
bool dataset_from_passages(struct dataset *e, const struct tokenizer *tokenizer, const char *text,
                           int context, int limit, struct error *err);
/* Each choice follows its query, after a space unless there is white space between them already. */
bool dataset_from_questions(struct dataset *e, const struct tokenizer *tokenizer,
                            const struct questions *questions, int max_tokens, struct error *err);
void dataset_free(struct dataset *e);

/* The number of tokens that two sequences start with alike. */
int tokens_in_common(const int32_t *a, int a_count, const int32_t *b, int b_count);
