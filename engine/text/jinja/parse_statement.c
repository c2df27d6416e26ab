/* Statements. Each parser starts after its keyword, and stops before its last "%}". */
#include <string.h>

#include "engine/base/buffer.h"
#include "engine/text/jinja/parser.h"

static struct node *parse_statement(struct parser *p);

static void expect_close(struct parser *p)
{
    if (p->token->kind != TOKEN_CLOSE)
        parser_unexpected(p, "the end of the tag");
    parser_advance(p);
}

static bool ends_body(const struct token *token)
{
    struct text word = token->next->text;
    return token->kind == TOKEN_END ||
           (token->kind == TOKEN_STATEMENT && (text_is(word, "else") || text_is(word, "elif") ||
                                               (word.size > 3 && !memcmp(word.data, "end", 3))));
}

/* Statements up to the next tag that belongs to an enclosing one. */
static struct node *parse_statements(struct parser *p)
{
    struct node *first = NULL, **end = &first;
    machine_enter(p->m);
    for (; !ends_body(p->token); end = &(*end)->next) {
        const struct token *token = p->token;
        parser_advance(p);
        if (token->kind == TOKEN_DATA) {
            struct node *data =
                parser_node(p, (struct node){NODE_LITERAL, .value = value_string(token->text)});
            *end = parser_node(p, (struct node){NODE_PRINT, .left = data});
            continue;
        }
        *end = token->kind == TOKEN_STATEMENT
                   ? parse_statement(p)
                   : parser_node(
                         p, (struct node){NODE_PRINT, .left = parse_tuple(p, parse_expression)});
        expect_close(p);
    }
    machine_leave(p->m);
    return first;
}

/* From the "%}" of one tag to the keyword of the next at the same level. */
static struct node *parse_body(struct parser *p)
{
    parser_take(p, ":");
    expect_close(p);
    struct node *body = parse_statements(p);
    parser_advance(p);
    return body;
}

/* A body whose output is kept, and which `break` therefore cannot leave. */
static struct node *parse_closed_body(struct parser *p, const char *end)
{
    bool in_loop = p->in_loop;
    p->in_loop = false;
    struct node *body = parse_body(p);
    p->in_loop = in_loop;
    parser_expect(p, end);
    return body;
}

static struct node *parse_if(struct parser *p)
{
    struct node *node = parser_node(p, (struct node){.kind = NODE_IF}), **end = &node->items;
    do {
        *end =
            parser_node(p, (struct node){NODE_IF, .condition = parse_tuple(p, parse_expression)});
        (*end)->body = parse_body(p);
        end = &(*end)->next;
    } while (parser_take(p, "elif"));
    if (parser_take(p, "else"))
        *end = parser_node(p, (struct node){NODE_IF, .body = parse_body(p)});
    parser_expect(p, "endif");
    return node;
}

static struct node *parse_for(struct parser *p)
{
    struct node *node =
        parser_node(p, (struct node){NODE_FOR, .left = parse_tuple(p, parse_operand)});
    parser_expect(p, "in");
    node->right = parse_tuple(p, parse_or);
    if (parser_take(p, "if"))
        node->condition = parse_expression(p);
    bool in_loop = p->in_loop;
    p->in_loop = true;
    node->body = parse_body(p);
    p->in_loop = in_loop;
    if (parser_take(p, "else"))
        node->items = parse_body(p);
    parser_expect(p, "endfor");
    return node;
}

/* A body's output, through filters; the first has no "|" before it if `filtered`. */
static struct node *parse_capture(struct parser *p, bool filtered, const char *end)
{
    struct node *capture = parser_node(p, (struct node){.kind = NODE_CAPTURE}), *node = capture;
    for (; filtered || parser_take(p, "|"); filtered = false)
        node = parse_filter(p, node);
    capture->body = parse_closed_body(p, end);
    return node;
}

static struct node *parse_set(struct parser *p)
{
    struct node *node =
        parser_node(p, (struct node){NODE_SET, .left = parse_tuple(p, parse_operand)});
    node->right =
        parser_take(p, "=") ? parse_tuple(p, parse_expression) : parse_capture(p, false, "endset");
    return node;
}

static struct node *parse_filter_block(struct parser *p)
{
    return parser_node(p, (struct node){NODE_PRINT, .left = parse_capture(p, true, "endfilter")});
}

/* After the opening bracket. */
static struct node *parse_parameters(struct parser *p)
{
    struct node *first = NULL;
    for (struct node **end = &first; !parser_take(p, ")"); end = &(*end)->next) {
        if (first)
            parser_expect(p, ",");
        *end = parser_node(p, (struct node){NODE_KEYWORD, .name = parser_name(p)});
        if (parser_take(p, "="))
            (*end)->left = parse_expression(p);
    }
    return first;
}

static struct node *parse_macro(struct parser *p)
{
    struct node *name = parser_node(p, (struct node){NODE_NAME, .name = parser_name(p)});
    parser_expect(p, "(");
    struct node *macro = parser_node(p, (struct node){NODE_MACRO, .items = parse_parameters(p)});
    macro->body = parse_closed_body(p, "endmacro");
    return parser_node(p, (struct node){NODE_SET, .left = name, .right = macro});
}

/* The body becomes a macro, passed as the argument `caller`. */
static struct node *parse_call_block(struct parser *p)
{
    struct node *macro = parser_node(
        p, (struct node){NODE_MACRO, .items = parser_take(p, "(") ? parse_parameters(p) : NULL});
    struct node *call = parse_expression(p);
    if (call->kind != NODE_CALL)
        parser_unexpected(p, "a call");
    macro->body = parse_closed_body(p, "endcall");
    call->items = parser_node(p, (struct node){NODE_KEYWORD, .name = text_of("caller"),
                                               .left = macro, .next = call->items});
    return parser_node(p, (struct node){NODE_PRINT, .left = call});
}

static struct node *parse_with(struct parser *p)
{
    struct node *node = parser_node(p, (struct node){.kind = NODE_SCOPE}), **end = &node->body;
    for (; p->token->kind != TOKEN_CLOSE; end = &(*end)->next) {
        if (node->body)
            parser_expect(p, ",");
        *end = parser_node(p, (struct node){NODE_SET, .left = parse_operand(p)});
        parser_expect(p, "=");
        (*end)->right = parse_expression(p);
    }
    *end = parse_body(p);
    parser_expect(p, "endwith");
    return node;
}

/* Marks the assistant's words for training, and changes no output. */
static struct node *parse_generation(struct parser *p)
{
    return parser_node(p, (struct node){NODE_SCOPE, .body = parse_closed_body(p, "endgeneration")});
}

static struct node *parse_statement(struct parser *p)
{
    static const struct {
        const char *keyword;
        struct node *(*parse)(struct parser *p);
    } statements[] = {
        {"if", parse_if},           {"for", parse_for},
        {"set", parse_set},         {"macro", parse_macro},
        {"with", parse_with},       {"filter", parse_filter_block},
        {"call", parse_call_block}, {"generation", parse_generation},
    };
    struct text keyword = parser_name(p);
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        if (text_is(keyword, statements[i].keyword))
            return statements[i].parse(p);
    bool leaves = text_is(keyword, "break");
    if (!leaves && !text_is(keyword, "continue"))
        machine_fail(p->m, "the tag '%.*s' is not supported", TEXT_SHOWN(keyword));
    if (!p->in_loop)
        machine_fail(p->m, "'%.*s' is outside a loop", TEXT_SHOWN(keyword));
    return parser_node(p, (struct node){.kind = leaves ? NODE_BREAK : NODE_CONTINUE});
}

const struct node *parse_template(struct machine *m, const struct token *tokens)
{
    struct parser p = {m, tokens, false};
    const struct node *body = parse_statements(&p);
    parser_advance(&p);
    if (p.token->kind != TOKEN_END)
        machine_fail(m, "'%.*s' has nothing to close", TEXT_SHOWN(p.token->text));
    return body;
}
