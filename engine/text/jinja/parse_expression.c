/* Expressions, from the tightest binding to the loosest. */
#include "engine/base/buffer.h"
#include "engine/text/jinja/parser.h"

void parser_advance(struct parser *p)
{
    p->m->line = p->token->line;
    p->token = p->token->next;
}

static bool token_is(const struct token *token, const char *text)
{
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) && text_is(token->text, text);
}

bool parser_sees(const struct parser *p, const char *text)
{
    return token_is(p->token, text);
}

bool parser_take(struct parser *p, const char *text)
{
    bool seen = parser_sees(p, text);
    if (seen)
        parser_advance(p);
    return seen;
}

void parser_unexpected(struct parser *p, const char *wanted)
{
    p->m->line = p->token->line;
    machine_fail(p->m, "expected %s, but found %.*s", wanted, TEXT_SHOWN(p->token->text));
}

void parser_expect(struct parser *p, const char *text)
{
    if (!parser_take(p, text))
        parser_unexpected(p, text);
}

struct text parser_name(struct parser *p)
{
    struct text name = p->token->text;
    if (p->token->kind != TOKEN_NAME)
        parser_unexpected(p, "a name");
    parser_advance(p);
    return name;
}

struct node *parser_node(struct parser *p, struct node node)
{
    struct node *copy = machine_allocate(p->m, 1, sizeof node);
    *copy = node;
    copy->line = p->m->line;
    return copy;
}

static struct node *literal(struct parser *p, struct value value)
{
    return parser_node(p, (struct node){NODE_LITERAL, .value = value});
}

/* Items with commas between, and perhaps one after, up to and including `close`. */
static struct node *parse_items(struct parser *p, struct node *(*item)(struct parser *p),
                                const char *close)
{
    struct node *first = NULL, **end = &first;
    while (!parser_take(p, close)) {
        for (*end = item(p); *end;)
            end = &(*end)->next;
        if (!parser_sees(p, close))
            parser_expect(p, ",");
    }
    return first;
}

static struct node *parse_entry(struct parser *p)
{
    struct node *key = parse_expression(p);
    parser_expect(p, ":");
    key->next = parse_expression(p);
    return key;
}

static struct node *parse_argument(struct parser *p)
{
    if (parser_take(p, "*") || parser_take(p, "**"))
        return parser_node(p, (struct node){NODE_SPREAD, .left = parse_expression(p)});
    if (p->token->kind != TOKEN_NAME || !token_is(p->token->next, "="))
        return parse_expression(p);
    struct text name = parser_name(p);
    parser_advance(p);
    return parser_node(p, (struct node){NODE_KEYWORD, .name = name, .left = parse_expression(p)});
}

static struct node *parse_literal(struct parser *p)
{
    struct value value = p->token->value;
    parser_advance(p);
    for (; value.kind == VALUE_STRING && p->token->value.kind == VALUE_STRING; parser_advance(p))
        text_append(p->m, &value.text, p->token->value.text);
    if (value.kind == VALUE_STRING)
        value.text.block = NULL; /* a rendering must never grow it in place: the tree is shared */
    return literal(p, value);
}

static struct node *parse_primary(struct parser *p)
{
    if (p->token->kind == TOKEN_LITERAL)
        return parse_literal(p);
    if (parser_take(p, "true") || parser_take(p, "True"))
        return literal(p, value_boolean(true));
    if (parser_take(p, "false") || parser_take(p, "False"))
        return literal(p, value_boolean(false));
    if (parser_take(p, "none") || parser_take(p, "None"))
        return literal(p, NONE);
    if (p->token->kind == TOKEN_NAME)
        return parser_node(p, (struct node){NODE_NAME, .name = parser_name(p)});
    if (parser_take(p, "["))
        return parser_node(
            p, (struct node){NODE_LIST, .items = parse_items(p, parse_expression, "]")});
    if (parser_take(p, "{"))
        return parser_node(p, (struct node){NODE_DICT, .items = parse_items(p, parse_entry, "}")});
    if (!parser_take(p, "("))
        parser_unexpected(p, "an expression");
    struct node *inner = parser_sees(p, ")") ? parser_node(p, (struct node){.kind = NODE_TUPLE})
                                             : parse_tuple(p, parse_expression);
    parser_expect(p, ")");
    return inner;
}

static struct node *parse_bound(struct parser *p)
{
    return parser_sees(p, ":") || parser_sees(p, "]") ? literal(p, NONE) : parse_expression(p);
}

static struct node *parse_subscript(struct parser *p, struct node *subject)
{
    struct node node = {NODE_ITEM, .left = subject, .right = parse_bound(p)};
    if (parser_take(p, ":")) {
        node = (struct node){NODE_SLICE, .left = subject, .items = node.right};
        node.items->next = parse_bound(p);
        node.items->next->next = parser_take(p, ":") ? parse_bound(p) : literal(p, NONE);
    }
    parser_expect(p, "]");
    return parser_node(p, node);
}

static struct node *parse_attribute(struct parser *p, struct node *subject)
{
    struct node node = {NODE_ITEM, .left = subject};
    if (p->token->value.kind == VALUE_INTEGER) {
        node.right = parse_literal(p);
    } else {
        node.name = parser_name(p);
        node.right = literal(p, value_string(node.name));
    }
    return parser_node(p, node);
}

static struct node *parse_call(struct parser *p, struct node *callee)
{
    return parser_node(
        p, (struct node){NODE_CALL, .left = callee, .items = parse_items(p, parse_argument, ")")});
}

struct node *parse_operand(struct parser *p)
{
    machine_enter(p->m);
    struct node *node = parse_primary(p);
    for (;;) {
        if (parser_take(p, "."))
            node = parse_attribute(p, node);
        else if (parser_take(p, "["))
            node = parse_subscript(p, node);
        else if (parser_take(p, "("))
            node = parse_call(p, node);
        else
            break;
    }
    machine_leave(p->m);
    return node;
}

struct node *parse_filter(struct parser *p, struct node *subject)
{
    struct node *node =
        parser_node(p, (struct node){NODE_FILTER, .left = subject, .name = parser_name(p)});
    if (parser_take(p, "("))
        node->items = parse_items(p, parse_argument, ")");
    return node;
}

/* A test's one argument needs no brackets: `n is divisibleby 3`. */
static struct node *parse_test(struct parser *p, struct node *subject)
{
    bool negated = parser_take(p, "not");
    bool bracketed = token_is(p->token->next, "(");
    struct node *node = parse_filter(p, subject);
    node->kind = NODE_TEST;
    bool keyword = parser_sees(p, "else") || parser_sees(p, "or") || parser_sees(p, "and") ||
                   parser_sees(p, "if");
    if (!bracketed && !keyword &&
        (p->token->kind == TOKEN_NAME || p->token->kind == TOKEN_LITERAL || parser_sees(p, "[") ||
         parser_sees(p, "{")))
        node->items = parse_operand(p);
    return negated ? parser_node(p, (struct node){NODE_NOT, .left = node}) : node;
}

/* -x is x * -1, which keeps the sign of a zero. */
static struct node *parse_signed(struct parser *p)
{
    int sign = parser_take(p, "-") ? -1 : parser_take(p, "+");
    if (!sign)
        return parse_operand(p);
    machine_enter(p->m);
    struct node node = {NODE_OPERATOR, OP_MULTIPLY, .left = parse_signed(p),
                        .right = literal(p, value_integer(sign))};
    machine_leave(p->m);
    return parser_node(p, node);
}

static struct node *parse_filtered(struct parser *p)
{
    for (struct node *node = parse_signed(p);;) {
        if (parser_take(p, "|"))
            node = parse_filter(p, node);
        else if (parser_take(p, "is"))
            node = parse_test(p, node);
        else
            return node;
    }
}

enum { LEVEL_COMPARE, LEVEL_SUM, LEVEL_CONCATENATE, LEVEL_PRODUCT, LEVEL_POWER, LEVEL_COUNT };

static bool take_operator(struct parser *p, int level, enum operation *operation)
{
    static const struct {
        const char *symbol;
        int level;
    } operators[] = {
        [OP_ADD] = {"+", LEVEL_SUM},
        [OP_SUBTRACT] = {"-", LEVEL_SUM},
        [OP_CONCATENATE] = {"~", LEVEL_CONCATENATE},
        [OP_MULTIPLY] = {"*", LEVEL_PRODUCT},
        [OP_DIVIDE] = {"/", LEVEL_PRODUCT},
        [OP_FLOOR_DIVIDE] = {"//", LEVEL_PRODUCT},
        [OP_REMAINDER] = {"%", LEVEL_PRODUCT},
        [OP_POWER] = {"**", LEVEL_POWER},
        [OP_EQUAL] = {"==", LEVEL_COMPARE},
        [OP_UNEQUAL] = {"!=", LEVEL_COMPARE},
        [OP_LESS] = {"<", LEVEL_COMPARE},
        [OP_AT_MOST] = {"<=", LEVEL_COMPARE},
        [OP_GREATER] = {">", LEVEL_COMPARE},
        [OP_AT_LEAST] = {">=", LEVEL_COMPARE},
        [OP_IN] = {"in", LEVEL_COMPARE},
        [OP_NOT_IN] = {"not", LEVEL_COMPARE},
    };
    for (*operation = 0; *operation < COUNT_OF(operators); ++*operation) {
        if (operators[*operation].level != level || !parser_take(p, operators[*operation].symbol))
            continue;
        if (*operation == OP_NOT_IN)
            parser_expect(p, "in");
        return true;
    }
    return false;
}

static struct node *parse_arithmetic(struct parser *p, int level)
{
    if (level == LEVEL_COUNT)
        return parse_filtered(p);
    struct node *node = parse_arithmetic(p, level + 1);
    for (enum operation operation; take_operator(p, level, &operation);)
        node = parser_node(p, (struct node){NODE_OPERATOR, operation, .left = node,
                                            .right = parse_arithmetic(p, level + 1)});
    return node;
}

static struct node *parse_comparison(struct parser *p)
{
    struct node node = {NODE_COMPARE, .left = parse_arithmetic(p, LEVEL_SUM)}, **end = &node.items;
    for (enum operation operation; take_operator(p, LEVEL_COMPARE, &operation); end = &(*end)->next)
        *end = parser_node(
            p, (struct node){NODE_OPERATOR, operation, .right = parse_arithmetic(p, LEVEL_SUM)});
    return node.items ? parser_node(p, node) : node.left;
}

static struct node *parse_not(struct parser *p)
{
    machine_enter(p->m);
    struct node *node = parser_take(p, "not")
                            ? parser_node(p, (struct node){NODE_NOT, .left = parse_not(p)})
                            : parse_comparison(p);
    machine_leave(p->m);
    return node;
}

static struct node *parse_and(struct parser *p)
{
    struct node *node = parse_not(p);
    while (parser_take(p, "and"))
        node = parser_node(p, (struct node){NODE_AND, .left = node, .right = parse_not(p)});
    return node;
}

struct node *parse_or(struct parser *p)
{
    struct node *node = parse_and(p);
    while (parser_take(p, "or"))
        node = parser_node(p, (struct node){NODE_OR, .left = node, .right = parse_and(p)});
    return node;
}

struct node *parse_expression(struct parser *p)
{
    machine_enter(p->m);
    struct node *node = parse_or(p);
    while (parser_take(p, "if")) {
        node = parser_node(p, (struct node){NODE_CHOICE, .left = node, .condition = parse_or(p)});
        if (parser_take(p, "else"))
            node->right = parse_expression(p);
    }
    machine_leave(p->m);
    return node;
}

struct node *parse_tuple(struct parser *p, struct node *(*item)(struct parser *p))
{
    struct node *first = item(p), *last = first;
    if (!parser_sees(p, ","))
        return first;
    while (parser_take(p, ",") && p->token->kind != TOKEN_CLOSE && !parser_sees(p, ")") &&
           !parser_sees(p, "in"))
        last = last->next = item(p);
    return parser_node(p, (struct node){NODE_TUPLE, .items = first});
}
