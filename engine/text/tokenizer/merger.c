#include "engine/text/tokenizer/merger.h"

#include <stdlib.h>

#include "engine/base/unicode.h"

enum { NO_SYMBOL = -1 };

/* A run of the word's bytes, in a list. One that was merged into its left neighbour has size 0. */
struct symbol {
    int32_t token, start, size, previous, next;
};

/* A merge that was possible when it was queued, and still is if the two sizes add up to `size`. */
struct candidate {
    float rank;
    int32_t left, size, token;
};

static bool comes_before(const struct candidate *a, const struct candidate *b)
{
    return a->rank < b->rank || (a->rank == b->rank && a->left < b->left);
}

static bool heap_push(struct merger *m, struct candidate candidate)
{
    if (!array_reserve(&m->heap, &m->heap_capacity, m->heap_size + 1, sizeof *m->heap))
        return false;
    size_t at = m->heap_size++;
    for (; at && comes_before(&candidate, &m->heap[(at - 1) / 2]); at = (at - 1) / 2)
        m->heap[at] = m->heap[(at - 1) / 2];
    m->heap[at] = candidate;
    return true;
}

static struct candidate heap_pop(struct merger *m)
{
    struct candidate best = m->heap[0], last = m->heap[--m->heap_size];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < m->heap_size; at = child) {
        child += child + 1 < m->heap_size && comes_before(&m->heap[child + 1], &m->heap[child]);
        if (!comes_before(&m->heap[child], &last))
            break;
        m->heap[at] = m->heap[child];
    }
    m->heap[at] = last;
    return best;
}

static int32_t find_plain(const struct lexicon *l, const char *bytes, size_t size)
{
    int32_t token = lexicon_find(l, bytes, size);
    return token != NO_TOKEN && l->pieces[token].reserved ? NO_TOKEN : token;
}

/* Queues the merge of a symbol with the next, if there is one. False if memory ran out. */
static bool propose(struct merger *m, int32_t at)
{
    if (at == NO_SYMBOL || m->symbols[at].next == NO_SYMBOL)
        return true;
    const struct lexicon *l = m->lexicon;
    const struct symbol *left = &m->symbols[at], *right = &m->symbols[left->next];
    struct candidate candidate = {.left = at, .size = left->size + right->size};
    if (l->merge_count || l->spelling == SPELLING_BYTE_LEVEL) {
        const struct merge *merge = lexicon_find_merge(l, left->token, right->token);
        if (!merge || l->pieces[merge->result].reserved)
            return true;
        candidate.token = merge->result;
        candidate.rank = (float)merge->rank;
    } else {
        candidate.token = find_plain(l, m->word + left->start, candidate.size);
        if (candidate.token == NO_TOKEN)
            return true;
        candidate.rank = -l->pieces[candidate.token].score;
    }
    return heap_push(m, candidate);
}

/* One symbol for each byte or character. Returns their number. */
static int32_t start_symbols(struct merger *m, struct span word)
{
    const struct lexicon *l = m->lexicon;
    int32_t count = 0, code;
    for (size_t at = 0, size = 1; at < word.size; at += size) {
        int32_t token = l->byte_tokens[(uint8_t)word.data[at]];
        if (l->spelling == SPELLING_SENTENCEPIECE) {
            size = utf8_next(word.data + at, word.size - at, &code);
            token = find_plain(l, word.data + at, size);
        } else if (token == NO_TOKEN && m->unknown == NO_TOKEN) {
            continue; /* the model has no way to write this byte */
        }
        m->symbols[count] = (struct symbol){token, at, size, count - 1, count + 1};
        count++;
    }
    if (count)
        m->symbols[count - 1].next = NO_SYMBOL;
    return count;
}

static bool merge_all(struct merger *m, int32_t count)
{
    bool ok = true;
    m->heap_size = 0;
    for (int32_t at = 0; ok && at < count; at++)
        ok = propose(m, at);
    while (ok && m->heap_size) {
        struct candidate best = heap_pop(m);
        struct symbol *left = &m->symbols[best.left];
        if (!left->size || left->next == NO_SYMBOL)
            continue;
        struct symbol *right = &m->symbols[left->next];
        if (left->size + right->size != best.size)
            continue;
        left->token = best.token;
        left->size = best.size;
        left->next = right->next;
        right->size = 0;
        if (left->next != NO_SYMBOL)
            m->symbols[left->next].previous = best.left;
        ok = propose(m, left->previous) && propose(m, best.left);
    }
    return ok;
}

/* A character with no piece goes byte by byte. Failing that, a run of them is one unknown token. */
static bool emit_missing(const struct merger *m, const struct symbol *symbol,
                         struct token_list *out, struct error *err)
{
    int32_t tokens[4];
    for (int i = 0; i < symbol->size; i++) {
        tokens[i] = m->lexicon->byte_tokens[(uint8_t)m->word[symbol->start + i]];
        if (tokens[i] == NO_TOKEN)
            return m->unknown == NO_TOKEN ||
                   (out->count && out->ids[out->count - 1] == m->unknown) ||
                   token_list_add(out, &m->unknown, 1, err);
    }
    return token_list_add(out, tokens, symbol->size, err);
}

bool merger_encode(struct merger *m, struct span word, struct token_list *out, struct error *err)
{
    int32_t whole = m->whole_words ? find_plain(m->lexicon, word.data, word.size) : NO_TOKEN;
    if (whole != NO_TOKEN)
        return token_list_add(out, &whole, 1, err);
    if (!array_reserve(&m->symbols, &m->symbol_capacity, word.size, sizeof *m->symbols))
        return fail_memory(err);
    m->word = word.data;
    int32_t count = start_symbols(m, word);
    bool ok = merge_all(m, count) || fail_memory(err);
    for (int32_t at = 0; ok && count && at != NO_SYMBOL; at = m->symbols[at].next) {
        const struct symbol *symbol = &m->symbols[at];
        ok = symbol->token == NO_TOKEN ? emit_missing(m, symbol, out, err)
                                       : token_list_add(out, &symbol->token, 1, err);
    }
    return ok;
}

void merger_free(struct merger *m)
{
    free(m->symbols);
    free(m->heap);
}
