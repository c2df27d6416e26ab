/* Byte-pair encoding of one word: the best pair of neighbours is merged until none is left. */
#pragma once

#include "engine/text/tokenizer/lexicon.h"

/* Working memory, kept from word to word. All but the first three fields start as zero. */
struct merger {
    const struct lexicon *lexicon;
    int32_t unknown;  /* for characters that have neither a piece nor byte pieces, or NO_TOKEN */
    bool whole_words; /* a word that is a piece becomes that piece, whatever the merges say */

    const char *word;
    struct symbol *symbols;
    struct candidate *heap;
    size_t symbol_capacity, heap_capacity, heap_size;
};

/* Appends the word's tokens to `out`, in time n log n. */
bool merger_encode(struct merger *m, struct span word, struct token_list *out, struct error *err);
void merger_free(struct merger *m);
