#include "app/evaluate/dataset.h"

#include <ctype.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

int tokens_in_common(const int32_t *a, int a_count, const int32_t *b, int b_count)
{
    int count = 0;
    while (count < a_count && count < b_count && a[count] == b[count])
        count++;
    return count;
}

static struct exercise *add_exercise(struct dataset *e, int continuations, struct error *err)
{
    struct exercise exercise = {.continuations = calloc(continuations, sizeof(struct continuation)),
                                .count = continuations};
    if (!exercise.continuations ||
        !array_reserve(&e->exercises, &e->capacity, e->count + 1, sizeof exercise)) {
        free(exercise.continuations);
        fail_memory(err);
        return NULL;
    }
    e->exercises[e->count] = exercise;
    return &e->exercises[e->count++];
}

static bool encode(const struct tokenizer *tokenizer, const char *text, size_t size,
                   struct token_list *tokens, struct error *err)
{
    int32_t bos = tokenizer_bos(tokenizer);
    return (bos == NO_TOKEN || token_list_add(tokens, &bos, 1, err)) &&
           tokenizer_encode(tokenizer, text, size, ENCODE_PLAIN, tokens, err);
}

static void count_scored_bytes(struct exercise *x, const struct tokenizer *tokenizer)
{
    struct continuation *c = x->continuations;
    size_t size;
    for (int i = x->first_scored; i < c->tokens.count; i++) {
        tokenizer_bytes(tokenizer, c->tokens.ids[i], &size);
        c->bytes += size;
    }
}

static bool add_chunk(struct dataset *e, const struct tokenizer *tokenizer, const int32_t *ids,
                      int context, struct error *err)
{
    struct exercise *x = add_exercise(e, 1, err);
    if (!x || !token_list_add(&x->continuations->tokens, ids, context, err))
        return false;
    if (tokenizer_bos(tokenizer) != NO_TOKEN)
        x->continuations->tokens.ids[0] = tokenizer_bos(tokenizer);
    x->prompt_tokens = context / 2;
    x->first_scored = context / 2 + 1;
    count_scored_bytes(x, tokenizer);
    e->longest = context;
    return true;
}

bool dataset_from_chunks(struct dataset *e, const struct tokenizer *tokenizer, const char *text,
                         int context, int limit, struct error *err)
{
    if (context < 4)
        return fail_usage(err, "a chunk needs a --context of at least 4 tokens");
    struct token_list all = {0};
    bool ok = encode(tokenizer, text, strlen(text), &all, err);
    if (ok && all.count < context)
        ok = fail(err,
                  "the text has %d tokens, and one chunk takes %d; give more text, or a smaller "
                  "--context",
                  all.count, context);
    int chunks = MIN(all.count / context, limit ? limit : INT32_MAX);
    for (int i = 0; ok && i < chunks; i++)
        ok = add_chunk(e, tokenizer, all.ids + (size_t)i * context, context, err);
    token_list_free(&all);
    return ok;
}

/* Each continuation is encoded together with the prompt, as it would stand in a text. Where a token
 * spans the seam, that token is scored, and the prompt ends before it. */
static bool find_seam(struct dataset *e, struct exercise *x, const struct tokenizer *tokenizer,
                      const char *prompt, size_t size, struct error *err)
{
    struct token_list alone = {0};
    bool ok = encode(tokenizer, prompt, size, &alone, err);
    for (int i = 0; i < x->count; i++) {
        const struct token_list *whole = &x->continuations[i].tokens;
        alone.count = tokens_in_common(alone.ids, alone.count, whole->ids, whole->count - 1);
        e->longest = MAX(e->longest, whole->count);
    }
    x->prompt_tokens = x->first_scored = alone.count;
    token_list_free(&alone);
    return ok && (x->prompt_tokens > 0 || fail(err, "its prompt is too short to be a token"));
}

/* About `wanted` bytes: up to a space that follows a word, if one is near. */
static size_t cut_between_words(const char *text, size_t wanted)
{
    size_t size = strnlen(text, wanted);
    for (size_t at = size; size == wanted && at > size - size / 4; at--)
        if (text[at] == ' ' && !isspace((uint8_t)text[at - 1]))
            return at;
    return utf8_whole_size(text, size);
}

bool dataset_from_passages(struct dataset *e, const struct tokenizer *tokenizer, const char *text,
                           int context, int limit, struct error *err)
{
    size_t wanted = (size_t)MAX(context, 8) * PASSAGE_BYTES_PER_TOKEN;
    for (size_t size; (!limit || e->count < limit) && strnlen(text, wanted) >= wanted / 2;
         text += size) {
        size = cut_between_words(text, wanted);
        struct exercise *x = add_exercise(e, 1, err);
        if (!x || !encode(tokenizer, text, size, &x->continuations->tokens, err))
            return false;
        if (!find_seam(e, x, tokenizer, text, cut_between_words(text, size / 2), err))
            return fail(err, "passage %d: %s", e->count, err->message);
        count_scored_bytes(x, tokenizer);
    }
    return e->count || fail(err,
                            "the text has %zu bytes, and one passage takes at least %zu; give more "
                            "text, or a smaller --context",
                            strlen(text), wanted / 2);
}

static bool add_choice(struct continuation *c, const struct tokenizer *tokenizer, const char *query,
                       const char *choice, struct error *err)
{
    bool spaced = isspace((uint8_t)query[strlen(query) - 1]) || isspace((uint8_t)choice[0]);
    char *text = string_format("%s%s%s", query, spaced ? "" : " ", choice);
    bool ok = text ? encode(tokenizer, text, strlen(text), &c->tokens, err) : fail_memory(err);
    free(text);
    c->bytes = strlen(choice);
    return ok;
}

static bool add_question(struct dataset *e, const struct tokenizer *tokenizer,
                         const struct question *question, const char *query, int max_tokens,
                         struct error *err)
{
    struct exercise *x = add_exercise(e, question->choices, err);
    if (!x)
        return false;
    x->gold = question->gold;
    const char *choice = query;
    for (struct continuation *c = x->continuations; c < x->continuations + x->count; c++) {
        choice += strlen(choice) + 1;
        if (!add_choice(c, tokenizer, query, choice, err))
            return false;
        if (c->tokens.count > max_tokens)
            return fail(err, "it takes %d tokens, but the context is %d; shorten it",
                        c->tokens.count, max_tokens);
    }
    return find_seam(e, x, tokenizer, query, strlen(query), err);
}

bool dataset_from_questions(struct dataset *e, const struct tokenizer *tokenizer,
                            const struct questions *questions, int max_tokens, struct error *err)
{
    for (int i = 0; i < questions->count; i++) {
        const struct question *q = &questions->items[i];
        if (!add_question(e, tokenizer, q, questions->texts.data + q->text, max_tokens, err))
            return fail(err, "the question on line %d: %s", q->line, err->message);
    }
    return true;
}

void dataset_free(struct dataset *e)
{
    for (int i = 0; i < e->count; i++) {
        for (int c = 0; c < e->exercises[i].count; c++)
            token_list_free(&e->exercises[i].continuations[c].tokens);
        free(e->exercises[i].continuations);
    }
    free(e->exercises);
    *e = (struct dataset){0};
}
