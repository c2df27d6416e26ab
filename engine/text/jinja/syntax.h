/* A template as a tree, and the parser that builds it. */
#pragma once

#include "engine/text/jinja/lexer.h"

/* Beside each kind, the fields that it uses. A plural is a chain through `next`. */
enum node_kind {
    NODE_LITERAL,  /* value */
    NODE_NAME,     /* name */
    NODE_LIST,     /* items */
    NODE_TUPLE,    /* items */
    NODE_DICT,     /* items: key, value, key, value */
    NODE_ITEM,     /* left[right], or left.name with the name as a literal in right */
    NODE_SLICE,    /* left[items]: start, stop and step */
    NODE_CALL,     /* left(items); an argument may be a NODE_KEYWORD or a NODE_SPREAD */
    NODE_FILTER,   /* left | name(items) */
    NODE_TEST,     /* left is name(items) */
    NODE_KEYWORD,  /* name=left; as a macro's parameter, left may be NULL */
    NODE_SPREAD,   /* *left or **left */
    NODE_NOT,      /* left */
    NODE_AND,      /* left, right */
    NODE_OR,       /* left, right */
    NODE_OPERATOR, /* left operator right */
    NODE_COMPARE,  /* left, then items, each with its operator and right */
    NODE_CHOICE,   /* left if condition else right, which may be NULL */
    NODE_CAPTURE,  /* what body writes, as a string */

    NODE_PRINT, /* left */
    NODE_IF,    /* items, each with a condition (NULL for else) and a body */
    NODE_FOR,   /* for left in right if condition: body; else: items */
    NODE_SET,   /* left = right */
    NODE_SCOPE, /* body, with variables of its own */
    NODE_MACRO, /* as an expression: name, the parameters in items, and body */
    NODE_BREAK,
    NODE_CONTINUE,
};

enum operation {
    OP_ADD,
    OP_SUBTRACT,
    OP_CONCATENATE,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_REMAINDER,
    OP_POWER,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
    OP_IN,
    OP_NOT_IN,
};

struct node {
    enum node_kind kind;
    enum operation operation;
    int line;
    struct text name;
    struct value value;
    struct node *left, *right, *condition, *items, *body, *next;
};

/* The template's statements. */
const struct node *parse_template(struct machine *m, const struct token *tokens);
