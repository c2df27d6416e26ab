/* Grammars over a reply's bytes and marker tokens. They are built from the end: each function
 * takes the node that follows, and returns the one to start at. */
#pragma once

#include "engine/text/tokenizer.h"

enum {
    GRAMMAR_NEVER,       /* the node that matches nothing */
    GRAMMAR_END,         /* the node that ends a rule, or the whole text */
    GRAMMAR_BYTES = 256, /* a symbol is a byte, or this plus a token's id */
    GRAMMAR_MAX_NODES = 1 << 20,
    GRAMMAR_UNLIMITED = INT32_MAX,
};

struct grammar_node {
    enum {
        NODE_NEVER,
        NODE_END,
        NODE_SYMBOL, /* one from `low` to `high`, then `next` */
        NODE_EITHER, /* `body` or `next` */
        NODE_REPEAT, /* the rule `body`, from `low` to `high` times, then `next` */
    } kind;
    int32_t low, high, body, next;
    bool finishes; /* some text leads from here to the rule's end */
};

/* Once it is too large or memory runs out, `failed` stays set and every new node is GRAMMAR_NEVER,
 * so a builder checks once, in grammar_finish. */
struct grammar {
    const struct tokenizer *tokenizer;
    bool *is_symbol; /* [token]: it stands for itself, and not for its bytes */
    struct grammar_node *nodes;
    size_t count, capacity, finished;
    bool failed;
};

void grammar_init(struct grammar *g, const struct tokenizer *tokenizer);
/* Works out which nodes finish, so that a matcher never enters a dead end. More may be added
 * afterwards, if it is called again. */
bool grammar_finish(struct grammar *g, struct error *err);
void grammar_free(struct grammar *g);

int grammar_range(struct grammar *g, int low, int high, int next);
/* Any one of the bytes of `set`. */
int grammar_one_of(struct grammar *g, const char *set, int next);
int grammar_text(struct grammar *g, const char *text, int next);
/* That very token, which then matches nowhere else. */
int grammar_token(struct grammar *g, int32_t token, int next);
/* Like grammar_text, but a <tag> or [TAG] that has a token of its own stands for that token. */
int grammar_markup(struct grammar *g, const char *text, int next);
int grammar_either(struct grammar *g, int first, int second);
/* A rule is a node that leads to GRAMMAR_END. */
int grammar_repeat(struct grammar *g, int rule, int least, int most, int next);
int grammar_call(struct grammar *g, int rule, int next);
/* For loops: a node that can be pointed to now, and given its meaning later. */
int grammar_declare(struct grammar *g);
void grammar_define(struct grammar *g, int declared, int meaning);

/* One well-formed character beyond ASCII. */
int grammar_wide_character(struct grammar *g, int next);
/* Any characters that do not spell `marker`, which is ASCII and has its first byte only once. */
int grammar_text_without(struct grammar *g, const char *marker, int next);
