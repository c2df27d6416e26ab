#include "engine/text/tokenizer/added.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/numbers.h"

bool added_tokens_add(struct added_tokens *a, struct span text, struct added_token token,
                      struct error *err)
{
    if (!text.size)
        return true;
    if (a->count == LEXICON_MAX_PIECES)
        return fail(err, "it has more added tokens than the limit of %d", LEXICON_MAX_PIECES);
    if (!array_reserve(&a->tokens, &a->capacity, a->count + 1, sizeof *a->tokens) ||
        !(token.text = malloc(text.size)))
        return fail_memory(err);
    memcpy(token.text, text.data, text.size);
    token.size = text.size;
    token.order = a->count;
    a->tokens[a->count++] = token;
    a->first_bytes[(uint8_t)text.data[0]] = true;
    return true;
}

static int compare_tokens(const void *first, const void *second)
{
    const struct added_token *a = first, *b = second;
    int order = memcmp(a->text, b->text, MIN(a->size, b->size));
    if (order)
        return order;
    return a->size != b->size ? (a->size < b->size ? -1 : 1) : b->order - a->order;
}

void added_tokens_sort(struct added_tokens *a)
{
    if (a->sorted < a->count)
        qsort(a->tokens, a->count, sizeof *a->tokens, compare_tokens);
    a->sorted = a->count;
}

void added_tokens_free(struct added_tokens *a)
{
    for (size_t i = 0; i < a->count; i++)
        free(a->tokens[i].text);
    free(a->tokens);
}

/* Among tokens that share their first `depth` bytes, the first whose next is `byte` or above. */
static size_t first_from(const struct added_tokens *a, size_t low, size_t high, size_t depth,
                         int byte)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct added_token *token = &a->tokens[middle];
        if (token->size <= depth || (uint8_t)token->text[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct added_token *added_tokens_match(const struct added_tokens *a, struct span text)
{
    if (!text.size || !a->first_bytes[(uint8_t)text.data[0]])
        return NULL;
    const struct added_token *longest = NULL;
    for (size_t low = 0, high = a->sorted, depth = 0; low < high && depth < text.size; depth++) {
        int byte = (uint8_t)text.data[depth];
        low = first_from(a, low, high, depth, byte);
        high = first_from(a, low, high, depth, byte + 1);
        if (low < high && a->tokens[low].size == depth + 1)
            longest = &a->tokens[low];
    }
    return longest;
}
