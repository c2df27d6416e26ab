#include "engine/text/constraint/schema_grammar.h"

#include <stdlib.h>

#include "engine/base/buffer.h"
#include "engine/base/numbers.h"
#include "engine/text/constraint/schema.h"

enum {
    MOST_DEPTH = 200, /* of schemas inside schemas, through references too */
    MOST_STEPS = 50000,
    MOST_RULES = 2000,
    MOST_CHOICES = 5000,
    MOST_INDENT = 24, /* white space is limited, or a model may never stop writing it */
    LONGEST_BARE_KEY = 64,
};

const struct notation notation_json = {"{", ",", "}", .inner = &notation_json};

struct rule {
    const json_t *schema;
    const struct notation *notation;
    int node;
};

/* After a failure, which is in `err`, every value is GRAMMAR_NEVER. */
struct compiler {
    struct grammar *g;
    const json_t *root;
    int space, character, plain_character; /* rules */
    struct rule rules[MOST_RULES];         /* for what references point to */
    int rule_count, depth, steps;
    bool ok;
    struct error *err;
};

static int value(struct compiler *c, json_t *schema, const struct notation *n, int next);

static int hex_digits(struct grammar *g, int count, int next)
{
    while (count--)
        next = grammar_one_of(g, "0123456789abcdefABCDEF", next);
    return next;
}

/* What follows \u for one character: not NUL, and no surrogate without its pair. */
static int escaped_code(struct grammar *g)
{
    int two = hex_digits(g, 2, GRAMMAR_END), any = GRAMMAR_NEVER;
    for (int zeros = 3; zeros >= 0; zeros--) {
        int first = grammar_one_of(g, zeros ? "123456789abcdefABCDEF" : "123456789abcefABCEF",
                                   hex_digits(g, 3 - zeros, GRAMMAR_END));
        any = grammar_either(g, first, grammar_text(g, "0", any));
    }
    int second =
        grammar_text(g, "\\u", grammar_one_of(g, "dD", grammar_one_of(g, "cdefCDEF", two)));
    int after_d = grammar_either(g, grammar_range(g, '0', '7', two),
                                 grammar_one_of(g, "89abAB", hex_digits(g, 2, second)));
    return grammar_either(g, grammar_one_of(g, "dD", after_d), any);
}

static void add_common_rules(struct compiler *c)
{
    struct grammar *g = c->g;
    int end = GRAMMAR_END, wide = grammar_wide_character(g, end);
    int indent = grammar_repeat(g, grammar_one_of(g, " \t", end), 0, MOST_INDENT, end);
    c->space = grammar_either(g, grammar_text(g, "\n", indent), grammar_text(g, " ", end));

    int escape = grammar_either(g, grammar_one_of(g, "\"\\/bfnrt", end),
                                grammar_text(g, "u", escaped_code(g)));
    int ascii =
        grammar_either(g, grammar_range(g, '#', '[', end), grammar_range(g, ']', 0x7f, end));
    ascii = grammar_either(g, ascii, grammar_one_of(g, " !", end));
    c->character = grammar_either(g, grammar_either(g, ascii, wide), grammar_text(g, "\\", escape));

    ascii = grammar_either(g, grammar_range(g, 1, '<' - 1, end), grammar_range(g, '=', 0x7f, end));
    c->plain_character = grammar_either(g, ascii, wide);
}

/* White space, where the notation has any. */
static int space(struct compiler *c, const struct notation *n, int next)
{
    return n->key_open ? next : grammar_repeat(c->g, c->space, 0, 1, next);
}

static int comma(struct compiler *c, const struct notation *n, int next)
{
    return grammar_markup(c->g, n->comma, space(c, n, next));
}

static int string(struct compiler *c, const json_t *schema, const struct notation *n, int next)
{
    int least = schema_count(schema, "minLength", 0);
    int most = schema_count(schema, "maxLength", GRAMMAR_UNLIMITED);
    const char *quote = n->quote ? n->quote : "\"";
    next = grammar_markup(c->g, quote, next);
    /* Every string's end starts with '<'. To count characters, it is simplest to have none. */
    if (n->quote && !least && most == GRAMMAR_UNLIMITED)
        next = grammar_text_without(c->g, n->string_end, next);
    else
        next =
            grammar_repeat(c->g, n->quote ? c->plain_character : c->character, least, most, next);
    return grammar_markup(c->g, quote, next);
}

/* For a schema that was made here. */
static int value_of_new(struct compiler *c, json_t *schema, const struct notation *n, int next)
{
    c->ok = c->ok && (schema || fail_memory(c->err));
    next = value(c, schema, n, next);
    json_decref(schema);
    return next;
}

/* The schema that only this array or object passes. */
static json_t *schema_of_container(json_t *container)
{
    json_t *items = json_array(), *properties = json_object(), *required = json_array(), *member;
    const char *key;
    size_t index;
    json_array_foreach (container, index, member)
        json_array_append_new(items, json_pack("{s:O}", "const", member));
    json_object_foreach (container, key, member) {
        json_object_set_new(properties, key, json_pack("{s:O}", "const", member));
        json_array_append_new(required, json_string(key));
    }
    return json_pack("{s:s,s:o,s:b,s:I,s:o,s:o,s:b}", "type",
                     json_is_array(container) ? "array" : "object", "prefixItems", items, "items",
                     false, "minItems", (json_int_t)json_array_size(container), "properties",
                     properties, "required", required, "additionalProperties", false);
}

static int literal(struct compiler *c, json_t *constant, const struct notation *n, int next)
{
    const char *text = json_string_value(constant);
    if (json_is_array(constant) || json_is_object(constant))
        return value_of_new(c, schema_of_container(constant), n, next);
    if (text && n->quote) {
        next = strstr(text, n->string_end) ? GRAMMAR_NEVER : grammar_markup(c->g, n->quote, next);
        return grammar_markup(c->g, n->quote, grammar_text(c->g, text, next));
    }
    char *written = json_write(constant);
    c->ok = c->ok && (written || fail_memory(c->err));
    next = written ? grammar_text(c->g, written, next) : GRAMMAR_NEVER;
    free(written);
    return next;
}

/* With `name` NULL, any key. */
static int member(struct compiler *c, const char *name, json_t *schema, const struct notation *n,
                  int next)
{
    struct grammar *g = c->g;
    if (!n->key_open) {
        next = grammar_text(g, ":", space(c, n, value(c, schema, n->inner, next)));
        return value_of_new(
            c, name ? json_pack("{s:s}", "const", name) : json_pack("{s:s}", "type", "string"),
            &notation_json, next);
    }
    next = value(c, schema, n->inner, grammar_markup(g, n->member_end, next));
    next = grammar_markup(g, n->key_close, next);
    int letter = name ? 0
                      : grammar_either(g, grammar_range(g, 'a', 'z', GRAMMAR_END),
                                       grammar_one_of(g, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-",
                                                      GRAMMAR_END));
    if (name && (strpbrk(name, "<>{}:,\n") || name[0] == ' '))
        c->ok = c->ok && fail(c->err, "this model cannot write the name \"%.80s\" in a call", name);
    next =
        name ? grammar_text(g, name, next) : grammar_repeat(g, letter, 1, LONGEST_BARE_KEY, next);
    return grammar_markup(g, n->key_open, next);
}

/* From `least` to `most` of a rule, each after a comma. Sets `*first` to the same less the first
 * comma. */
static int series(struct compiler *c, int rule, int least, int most, const struct notation *n,
                  int next, int *first)
{
    struct grammar *g = c->g;
    int more = comma(c, n, grammar_call(g, rule, GRAMMAR_END));
    int rest = grammar_repeat(g, more, MAX(least - 1, 0), most - (most != GRAMMAR_UNLIMITED), next);
    *first = grammar_either(g, grammar_call(g, rule, rest), least ? GRAMMAR_NEVER : next);
    return grammar_repeat(g, more, least, most, next);
}

static json_t *or_true(json_t *schema)
{
    return schema ? schema : json_true();
}

static int array(struct compiler *c, json_t *schema, const struct notation *n, int next)
{
    struct grammar *g = c->g;
    const json_t *prefix = json_object_get(schema, "prefixItems");
    int least = schema_count(schema, "minItems", 0);
    int most = schema_count(schema, "maxItems", GRAMMAR_UNLIMITED);
    int fixed = (int)MIN(json_array_size(prefix), (size_t)most), first;
    int end = space(c, n, grammar_text(g, "]", next));
    int item = value(c, or_true(json_object_get(schema, "items")), n->inner, GRAMMAR_END);
    int later = series(c, item, MAX(least - fixed, 0),
                       most == GRAMMAR_UNLIMITED ? most : most - fixed, n, end, &first);
    for (int i = fixed - 1; i >= 0; i--) {
        int shorter = i < least ? GRAMMAR_NEVER : end;
        item = value(c, json_array_get(prefix, i), n->inner, later);
        later = grammar_either(g, comma(c, n, item), shorter);
        first = grammar_either(g, item, shorter);
    }
    return grammar_text(g, "[", space(c, n, first));
}

/* The members that may be written: a list of [name, schema, whether required]. */
static json_t *members_of(json_t *schema, json_t *others)
{
    json_t *members = json_object(), *list = json_array(), *entry;
    const char *name;
    size_t index;
    json_object_foreach (json_object_get(schema, "properties"), name, entry)
        json_object_set_new(members, name, json_pack("[s,O,b]", name, entry, false));
    json_array_foreach (json_object_get(schema, "required"), index, entry) {
        name = json_string_value(entry);
        if (json_array_set(json_object_get(members, name), 2, json_true()))
            json_object_set_new(members, name, json_pack("[s,O,b]", name, or_true(others), true));
    }
    json_object_foreach (members, name, entry)
        json_array_append(list, entry);
    json_decref(members);
    return list;
}

static int object(struct compiler *c, json_t *schema, const struct notation *n, int next)
{
    struct grammar *g = c->g;
    json_t *others = json_object_get(schema, "additionalProperties");
    json_t *members = members_of(schema, others);
    int end = space(c, n, grammar_markup(g, n->close, next));
    int first = end, later = end; /* the rest, with no member written yet, and with one */
    if (!json_array_size(members) && (others || !json_has(schema, "properties")))
        series(c, member(c, NULL, or_true(others), n, GRAMMAR_END), 0, GRAMMAR_UNLIMITED, n, end,
               &first);
    for (size_t i = json_array_size(members); i-- > 0;) {
        const json_t *entry = json_array_get(members, i);
        bool required = json_is_true(json_array_get(entry, 2));
        int node = member(c, json_string_value(json_array_get(entry, 0)), json_array_get(entry, 1),
                          n, later);
        later = grammar_either(g, comma(c, n, node), required ? GRAMMAR_NEVER : later);
        first = grammar_either(g, node, required ? GRAMMAR_NEVER : first);
    }
    json_decref(members);
    return grammar_markup(g, n->open, space(c, n, first));
}

static int typed(struct compiler *c, json_t *schema, const struct notation *n, int next)
{
    struct grammar *g = c->g;
    unsigned types = schema_types(schema);
    if (!json_has(schema, "type") && schema_types_described(schema))
        types = schema_types_described(schema); /* whoever lists properties wants an object */
    struct number_bounds bounds = schema_bounds(schema);
    int any = types & SCHEMA_NULL ? grammar_text(g, "null", next) : GRAMMAR_NEVER;
    if (types & SCHEMA_BOOLEAN) {
        any = grammar_either(g, grammar_text(g, "true", next), any);
        any = grammar_either(g, grammar_text(g, "false", next), any);
    }
    if (types & SCHEMA_INTEGER)
        any = grammar_either(g, number_grammar(g, &bounds, !(types & SCHEMA_FRACTION), next), any);
    if (types & SCHEMA_STRING)
        any = grammar_either(g, string(c, schema, n, next), any);
    if (types & SCHEMA_ARRAY)
        any = grammar_either(g, array(c, schema, n, next), any);
    if (types & SCHEMA_OBJECT)
        any = grammar_either(g, object(c, schema, n, next), any);
    return any;
}

/* For a schema with `const` or `enum`. */
static int listed(struct compiler *c, json_t *schema, const struct notation *n, int next)
{
    json_t *only = json_object_get(schema, "const"), *list = json_object_get(schema, "enum");
    if (json_array_size(list) > MOST_CHOICES)
        c->ok = fail(c->err, "an \"enum\" is longer than the limit of %d", MOST_CHOICES);
    c->steps += (int)json_array_size(list) / 4; /* each value is looked for among the others */
    int any = GRAMMAR_NEVER;
    for (size_t i = 0; c->ok && i < (only ? 1 : json_array_size(list)); i++) {
        json_t *constant = only ? only : json_array_get(list, i);
        unsigned inside = json_is_object(constant)  ? SCHEMA_OBJECT
                          : json_is_array(constant) ? SCHEMA_ARRAY
                                                    : 0;
        if (inside & schema_types_described(schema))
            c->ok = fail(c->err,
                         "the keyword \"%s\" cannot be enforced beside rules for what its "
                         "values hold; remove those",
                         only ? "const" : "enum");
        else if (schema_admits(c->root, schema, constant))
            any = grammar_either(c->g, literal(c, constant, n, next), any);
    }
    return any;
}

/* Compiles a schema once, however often it is used, and even inside itself. */
static int shared(struct compiler *c, json_t *schema, const struct notation *n, int next)
{
    for (const struct rule *rule = c->rules; rule < c->rules + c->rule_count; rule++)
        if (rule->schema == schema && rule->notation == n)
            return grammar_call(c->g, rule->node, next);
    if (c->rule_count == MOST_RULES) {
        c->ok = fail(c->err, "it refers to more than the limit of %d schemas", MOST_RULES);
        return GRAMMAR_NEVER;
    }
    int node = grammar_declare(c->g);
    c->rules[c->rule_count++] = (struct rule){schema, n, node};
    grammar_define(c->g, node, (json_is_true(schema) ? typed : value)(c, schema, n, GRAMMAR_END));
    return grammar_call(c->g, node, next);
}

/* What passes both `inner`, and `outer` less the keyword that led to `inner`. */
static int both(struct compiler *c, json_t *outer, const char *keyword, json_t *inner,
                const struct notation *n, int next)
{
    if (schema_is_open(outer, keyword))
        return (strcmp(keyword, "$ref") ? value : shared)(c, inner, n, next);
    json_t *joined = NULL;
    c->ok = c->ok && schema_check(inner, inner == c->root, c->err) &&
            (joined = schema_join(outer, keyword, inner, c->err));
    return value_of_new(c, joined, n, next);
}

static int all_of(struct compiler *c, json_t *schema, const struct notation *n, int next)
{
    json_t *all = json_object_get(schema, "allOf");
    if (json_array_size(all) == 1)
        return both(c, schema, "allOf", json_array_get(all, 0), n, next);
    c->ok = fail(c->err, "the keyword \"allOf\" can be enforced only with one schema; merge them");
    return GRAMMAR_NEVER;
}

static int any_of(struct compiler *c, json_t *schema, const struct notation *n, int next)
{
    const json_t *list = json_object_get(schema, "anyOf");
    int any = GRAMMAR_NEVER;
    for (size_t i = 0; c->ok && i < json_array_size(list); i++)
        any = grammar_either(c->g, both(c, schema, "anyOf", json_array_get(list, i), n, next), any);
    return any;
}

static int referred(struct compiler *c, json_t *schema, const struct notation *n, int next)
{
    const char *reference = json_string_value(json_object_get(schema, "$ref"));
    json_t *target = schema_resolve(c->root, reference);
    if (target)
        return both(c, schema, "$ref", target, n, next);
    c->ok = fail(c->err, "the \"$ref\" to \"%.80s\" points to nothing inside it", reference);
    return GRAMMAR_NEVER;
}

static int value(struct compiler *c, json_t *schema, const struct notation *n, int next)
{
    if (c->ok && (++c->steps > MOST_STEPS || c->depth == MOST_DEPTH || c->g->failed))
        c->ok = fail(c->err, "it is too large to enforce");
    if (!(c->ok = c->ok && schema_check(schema, schema == c->root, c->err)))
        return GRAMMAR_NEVER;
    if (schema_is_open(schema, ""))
        return shared(c, json_true(), n, next);
    c->depth++;
    int node = (json_has(schema, "$ref")    ? referred
                : json_has(schema, "allOf") ? all_of
                : json_has(schema, "anyOf") ? any_of
                : json_object_get(schema, "const") || json_has(schema, "enum")
                    ? listed
                    : typed)(c, schema, n, next);
    c->depth--;
    return node;
}

bool schema_grammar(struct grammar *g, json_t *schema, const struct notation *notation,
                    bool only_objects, int next, int *start, struct error *err)
{
    struct compiler c = {g, schema, .ok = true, .err = err};
    add_common_rules(&c);
    json_t *outer = only_objects ? json_pack("{s:s}", "type", "object") : json_object();
    c.ok = outer || fail_memory(err);
    *start = both(&c, outer, "", schema, notation, next);
    json_decref(outer);
    return c.ok;
}
