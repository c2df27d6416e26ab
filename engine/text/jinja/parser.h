/* What the parsers of expressions and of statements share. */
#pragma once

#include "engine/text/jinja/syntax.h"

struct parser {
    struct machine *m;
    const struct token *token; /* the next one */
    bool in_loop;
};

void parser_advance(struct parser *p);
/* Whether the next token is this name or symbol. The second steps over it, and the third must. */
bool parser_sees(const struct parser *p, const char *text);
bool parser_take(struct parser *p, const char *text);
void parser_expect(struct parser *p, const char *text);
struct text parser_name(struct parser *p);
_Noreturn void parser_unexpected(struct parser *p, const char *wanted);
/* A copy of `node` in the arena, on the current line. */
struct node *parser_node(struct parser *p, struct node node);

struct node *parse_expression(struct parser *p);
/* Without a trailing `if`. */
struct node *parse_or(struct parser *p);
/* A name, a literal or something in brackets, with any attributes, subscripts and calls. */
struct node *parse_operand(struct parser *p);
/* One `item`, or several with commas and no brackets. */
struct node *parse_tuple(struct parser *p, struct node *(*item)(struct parser *p));
/* "name(arguments)", applied to `subject`. */
struct node *parse_filter(struct parser *p, struct node *subject);
