/* Added tokens: those that are looked for in the text as a whole, before it is split. */
#pragma once

#include "engine/text/tokenizer/lexicon.h"

struct added_token {
    char *text;
    size_t size;
    int32_t id;
    int order;                      /* in which it was added */
    bool strips_left, strips_right; /* it swallows the white space on that side */
    bool single_word;               /* it is not found next to a letter or a digit */
};

/* Starts as {0}. */
struct added_tokens {
    struct added_token *tokens;
    size_t count, capacity;
    size_t sorted; /* the first so many */
    bool first_bytes[256];
};

/* Copies `text` into `token`. Of two with the same text, the later one counts. */
bool added_tokens_add(struct added_tokens *a, struct span text, struct added_token token,
                      struct error *err);
/* Makes the tokens added so far match. */
void added_tokens_sort(struct added_tokens *a);
void added_tokens_free(struct added_tokens *a);

/* The longest token that `text` starts with, or NULL. */
const struct added_token *added_tokens_match(const struct added_tokens *a, struct span text);
