/* A template's source as tokens, with the white space around tags already dealt with. */
#pragma once

#include "engine/text/jinja/value.h"

enum token_kind {
    TOKEN_END,
    TOKEN_DATA,      /* text outside tags, in `text` */
    TOKEN_PRINT,     /* {{ */
    TOKEN_STATEMENT, /* {% */
    TOKEN_CLOSE,     /* }} or %} */
    TOKEN_NAME,
    TOKEN_SYMBOL,
    TOKEN_LITERAL, /* a string or a number, in `value` */
};

struct token {
    enum token_kind kind;
    int line;
    struct text text;
    struct value value;
    const struct token *next; /* TOKEN_END is its own next */
};

const struct token *lex(struct machine *m, struct text source);
