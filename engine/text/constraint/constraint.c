#include "engine/text/constraint.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/text/constraint/matcher.h"
#include "engine/text/markers.h"
#include "engine/text/tools.h"

enum { MOST_BLANKS = 2 }; /* between the thinking and the answer */

struct constraint {
    struct grammar grammar;
    struct matcher *matcher;
    int vocabulary;
    bool after_digit;
    uint16_t
        *starts;    /* [vocabulary]: a token's first byte, or GRAMMAR_BYTES if that tells nothing */
    float masked[]; /* [vocabulary] */
};

/* A schema that nothing passes would only drop out of the alternatives, unseen. */
static bool check_satisfiable(struct grammar *g, int start, struct error *err)
{
    return grammar_finish(g, err) &&
           (g->nodes[start].finishes || fail(err, "no value that Hearth can write passes it"));
}

/* Adds to the rule `*any` a tool's name and arguments. */
static bool add_tool(struct grammar *g, const struct tool_format *f, const json_t *function,
                     int *any, struct error *err)
{
    const char *name = "";
    json_get_string(function, "name", &name);
    int arguments;
    if (!schema_grammar(g, json_object_get(function, "parameters"), f->notation, true, GRAMMAR_END,
                        &arguments, err) ||
        !check_satisfiable(g, arguments, err))
        return fail(err, "the schema of the tool \"%s\" cannot be used: %s", name, err->message);
    int call = grammar_text(g, name, grammar_markup(g, f->before_arguments, arguments));
    *any = grammar_either(g, call, *any);
    return true;
}

static bool add_calls(struct grammar *g, const struct tool_format *f, const json_t *tools,
                      const struct constraint_terms *terms, int *start, struct error *err)
{
    const char *only = terms->required_tool ? terms->required_tool : "";
    int any = GRAMMAR_NEVER;
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = json_object_get(json_array_get(tools, i), "function");
        if ((!*only || json_member_is(function, "name", only)) &&
            !add_tool(g, f, function, &any, err))
            return false;
    }
    if (any == GRAMMAR_NEVER)
        return fail(err, "a call to \"%.128s\" is required, but there is no such tool", only);
    int call = grammar_call(g, any, grammar_markup(g, f->after_arguments, GRAMMAR_END));
    call = grammar_markup(g, f->before_name, call);
    int rest = grammar_markup(g, f->end, GRAMMAR_END);
    if (f->separator && !*only && !terms->one_call)
        rest = grammar_repeat(g, grammar_markup(g, f->separator, call), 0, GRAMMAR_UNLIMITED, rest);
    *start = grammar_markup(g, f->start, grammar_call(g, call, rest));
    return true;
}

static int marker(struct grammar *g, const struct marker *m, int next)
{
    return m->token == NO_TOKEN ? grammar_text(g, m->text, next) : grammar_token(g, m->token, next);
}

/* All that may come before the answer. */
static int add_thinking(struct grammar *g, const struct chat_prompt *prompt, int answer)
{
    const struct markers *m = prompt->markers;
    int any_byte = grammar_range(g, 0, GRAMMAR_BYTES - 1, GRAMMAR_END), thinking;
    if (m && m->body != NO_TOKEN) {
        thinking = grammar_repeat(g, any_byte, 0, GRAMMAR_UNLIMITED,
                                  grammar_markup(g, HARMONY_NEXT, answer));
        return prompt->start == START_FREE
                   ? grammar_either(g, grammar_markup(g, m->opening, thinking), answer)
                   : answer;
    }
    if (!m || !m->thinks || prompt->start == START_AFTER_THINKING)
        return answer;
    int blank = grammar_one_of(g, " \n", GRAMMAR_END);
    int close = marker(g, &m->close, grammar_repeat(g, blank, 0, MOST_BLANKS, answer));
    thinking = m->close.token == NO_TOKEN
                   ? grammar_text_without(g, m->close.text, close)
                   : grammar_repeat(g, any_byte, 0, GRAMMAR_UNLIMITED, close);
    return prompt->start == START_IN_THINKING
               ? thinking
               : grammar_either(g, marker(g, &m->open, thinking), answer);
}

static bool add_value(struct grammar *g, const char *text, int *start, struct error *err)
{
    json_t *schema = json_parse(text, strlen(text), "it", err);
    bool ok = schema && schema_grammar(g, schema, &notation_json, false, GRAMMAR_END, start, err) &&
              check_satisfiable(g, *start, err);
    json_decref(schema);
    return ok || fail(err, "the schema cannot be used: %s", err->message);
}

static bool compile(struct constraint *c, const struct chat_prompt *prompt,
                    const struct constraint_terms *terms, struct error *err)
{
    struct grammar *g = &c->grammar;
    const struct markers *m = prompt->markers;
    int value = GRAMMAR_NEVER, calls = GRAMMAR_NEVER;
    if (prompt->resumes)
        return fail(err, "a reply that has already begun cannot be kept to a schema or a call");
    if (!terms->required_tool && !add_value(g, terms->schema, &value, err))
        return false;
    if (m && m->body != NO_TOKEN)
        value = grammar_markup(g, HARMONY_ANSWER, value);
    json_t *tools = prompt->tools ? json_loads(prompt->tools, 0, NULL) : NULL;
    bool ok = (!prompt->tools && !terms->required_tool) ||
              add_calls(g, m ? m->tool_format : NULL, tools, terms, &calls, err);
    json_decref(tools);
    if (!ok)
        return false;
    int start = add_thinking(g, prompt, grammar_either(g, value, calls));
    if (prompt->drops_space)
        start = grammar_either(g, grammar_text(g, " ", start), start);
    return grammar_finish(g, err) && (c->matcher = matcher_open(g, start, err));
}

static bool list_starts(struct constraint *c, struct error *err)
{
    const struct grammar *g = &c->grammar;
    if (!(c->starts = calloc(c->vocabulary, sizeof *c->starts)))
        return fail_memory(err);
    for (int32_t token = 0; token < c->vocabulary; token++) {
        size_t size;
        const char *bytes = tokenizer_bytes(g->tokenizer, token, &size);
        bool is_text = size && !g->is_symbol[token] && !tokenizer_is_end(g->tokenizer, token);
        c->starts[token] = is_text ? (uint8_t)*bytes : GRAMMAR_BYTES;
    }
    return true;
}

struct constraint *constraint_open(const struct tokenizer *tokenizer, int vocabulary,
                                   const struct chat_prompt *prompt,
                                   const struct constraint_terms *terms, struct error *err)
{
    struct constraint *c = calloc(1, sizeof *c + (size_t)vocabulary * sizeof *c->masked);
    if (!c) {
        fail_memory(err);
        return NULL;
    }
    c->vocabulary = vocabulary;
    grammar_init(&c->grammar, tokenizer);
    if (compile(c, prompt, terms, err) && list_starts(c, err))
        return c;
    constraint_close(c);
    return NULL;
}

void constraint_close(struct constraint *c)
{
    if (!c)
        return;
    matcher_close(c->matcher);
    grammar_free(&c->grammar);
    free(c->starts);
    free(c);
}

/* Masks the tokens that do not fit. Inside a string nearly all start well, and to follow each to
 * its end is slow: there, unless `exactly`, they are judged by their first byte. Elsewhere, none
 * may start with a byte of `unwanted`. False if none is left. */
static bool mask(struct constraint *c, const float *logits, bool exactly, const char *unwanted)
{
    bool may_start[GRAMMAR_BYTES + 1] = {[GRAMMAR_BYTES] = true};
    int choices = 0;
    for (int byte = 0; byte < GRAMMAR_BYTES; byte++)
        choices += may_start[byte] = matcher_allows_byte(c->matcher, (uint8_t)byte);
    bool in_string = choices >= GRAMMAR_BYTES / 4, any = false;
    exactly |= !in_string;
    for (; !in_string && *unwanted; unwanted++)
        may_start[(uint8_t)*unwanted] = false;
    for (int32_t token = 0; token < c->vocabulary; token++) {
        int start = c->starts[token];
        bool fits = may_start[start] &&
                    ((!exactly && start != GRAMMAR_BYTES) || matcher_allows(c->matcher, token));
        c->masked[token] = fits ? logits[token] : -INFINITY;
        any |= fits;
    }
    return any;
}

/* A model that has been told the format mostly keeps to it, so the vocabulary is masked only when a
 * free pick does not fit. Top-k and the like aside, each token that fits is then as likely as if
 * the others had been masked from the start.
 *
 * But a model that ends a number in a way that does not fit, as with a comma after the last member,
 * has still ended it. Its next best is often a digit, and 3 would grow to 3000000. */
int32_t constraint_pick(struct constraint *c, struct sampler *sampler, const float *logits,
                        const int32_t *history, int count, struct error *err)
{
    int32_t token = sampler_pick(sampler, logits, history, count);
    bool fits = matcher_allows(c->matcher, token);
    bool ends_number = c->after_digit && (c->starts[token] < '0' || c->starts[token] > '9');
    for (int misses = 0; !fits && misses < 2; misses++) {
        if (!ends_number || !mask(c, logits, misses > 0, "0123456789.eE"))
            mask(c, logits, misses > 0, "");
        token = sampler_pick(sampler, c->masked, history, count);
        fits = matcher_allows(c->matcher, token);
    }
    if (!matcher_advance(c->matcher, token, err) ||
        (!fits && !fail(err, "the model has no token for what the schema needs next")))
        return NO_TOKEN;
    size_t size;
    const char *bytes = tokenizer_bytes(c->grammar.tokenizer, token, &size);
    c->after_digit = size && isdigit((uint8_t)bytes[size - 1]);
    return token;
}
