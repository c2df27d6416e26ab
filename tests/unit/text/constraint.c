#include "engine/text/constraint.h"

#include <math.h>
#include <stdlib.h>

#include "tests/unit/text/chatting.h"

#define TEMPLATE "{% for m in messages %}{{ m.content }}<|end|>{% endfor %}"

TestSuite(constraint, .fini = close_chat);

static struct constraint *open_for(const struct constraint_terms *terms)
{
    return constraint_open(chat.tokenizer, tokenizer_size(chat.tokenizer), &chat.prompt, terms,
                           &chat.err);
}

/* Whether a model that is set on `text`, a byte at a time, may write it and then stop. */
static bool may_write(const char *schema, const char *text)
{
    struct constraint *c = open_for(&(struct constraint_terms){schema});
    cr_assert_not_null(c, "%s: %s", schema, chat.err.message);
    int vocabulary = tokenizer_size(chat.tokenizer);
    struct sampler *greedy = sampler_open(&(struct sampling){0}, vocabulary, &chat.err);
    float *logits = calloc(vocabulary, sizeof *logits);
    struct token_list tokens = {0};
    for (const char *at = text; *at; at++)
        cr_assert(tokenizer_encode(chat.tokenizer, at, 1, ENCODE_PLAIN, &tokens, &chat.err));
    cr_assert(
        token_list_add(&tokens, &(int32_t){token_of(chat.tokenizer, "<|end|>")}, 1, &chat.err));
    bool may = true;
    for (int i = 0; may && i < tokens.count; i++) {
        logits[tokens.ids[i]] = 1;
        may = constraint_pick(c, greedy, logits, NULL, 0, &chat.err) == tokens.ids[i];
        logits[tokens.ids[i]] = 0;
    }
    token_list_free(&tokens);
    free(logits);
    sampler_close(greedy);
    constraint_close(c);
    return may;
}

/* Each list has its texts between bars. All is written with ' for ". */
static void check(const char *schema, const char *allowed, const char *refused)
{
    char *texts[] = {strdup(schema), strdup(allowed), strdup(refused)};
    for (int i = 0; i < 3; i++)
        for (char *at = texts[i]; (at = strchr(at, '\''));)
            *at = '"';
    for (int i = 1; i < 3; i++)
        for (char *rest = texts[i], *text; (text = strsep(&rest, "|"));)
            cr_expect_eq(may_write(texts[0], text), i == 1, "%s under %s", text, schema);
    for (int i = 0; i < 3; i++)
        free(texts[i]);
}

static void open_plain_chat(void)
{
    open_chat_with(TOKENIZERS "gpt-2", TEMPLATE);
    render_hello();
}

Test(constraint, strings_are_counted_in_whole_characters, .init = open_plain_chat)
{
    check("{'type':'string','minLength':1,'maxLength':2}",
          "'a'|'é🦙'|'\\n\\u00e9'|'\\ud83e\\udd99a'|'\xf4\x8f\xbf\xbf'",
          "''|'abc'|'a|'\n'|'\\x'|'\\u0000'|'\\ud83e'|'\\udd99'|'\xc3'|'\xc0\x80'|'\xed\xa0\x80'");
}

Test(constraint, numbers_keep_to_their_bounds, .init = open_plain_chat)
{
    check("{'type':'number'}", "0|-1.5|12e-3|1E+22", "01|1.|.5|-|1e|1e400|+1");
    check("{'type':'integer','minimum':-12,'exclusiveMaximum':250}", "-12|-1|0|9|99|100|249",
          "-13|-0|250|300|1000|07|1.5");
    check("{'type':'number','exclusiveMinimum':0.1,'maximum':20.25}", "0.11|0.100001|1|20|20.250",
          "0|0.1|0.10|0.09|20.251|21|-1|1e1");
    check("{'type':'integer','minimum':0.5,'maximum':1e300}", "1|9007199254740991", "0|-1");
}

/* A model that writes "[3", and from then on likes a comma best, a zero next and a bracket least.
 */
static void expect_written(const char *schema, const char *expected)
{
    struct constraint *c = open_for(&(struct constraint_terms){schema});
    int vocabulary = tokenizer_size(chat.tokenizer);
    struct sampler *greedy = sampler_open(&(struct sampling){0}, vocabulary, &chat.err);
    float *logits = calloc(vocabulary, sizeof *logits);
    for (const char *liked = "]0,", *at = liked; *at; at++)
        logits[token_of(chat.tokenizer, (char[]){*at, 0})] = (float)(1 + at - liked);
    for (int i = 0; expected[i]; i++) {
        int32_t token = token_of(chat.tokenizer, (char[]){expected[i], 0});
        logits[token] += i < 2 ? 9 : 0;
        cr_expect_eq(constraint_pick(c, greedy, logits, NULL, 0, &chat.err), token, "%s", expected);
        logits[token] -= i < 2 ? 9 : 0;
    }
    free(logits);
    sampler_close(greedy);
    constraint_close(c);
}

Test(constraint, a_number_ends_where_the_model_ends_it_if_it_may, .init = open_plain_chat)
{
    expect_written("{\"items\":{\"type\":\"integer\"},\"maxItems\":1}", "[3]");
    expect_written("{\"items\":{\"type\":\"integer\",\"minimum\":100},\"maxItems\":1}", "[300]");
}

Test(constraint, objects_and_arrays_have_what_they_must, .init = open_plain_chat)
{
    check(
        "{'properties':{'a':{'const':0.1},'b':{'enum':['x',null,[1]]},'c':true},'required':['b']}",
        "{'b':null}|{'a': 0.1, 'b': 'x'}|{\n  'b': [1],\n  'c': {'d': [true]}\n}",
        "{}|{'a':0.1}|{,'b':null}|{'b':null,}|{'b':'y'}|{'b':null,'z':1}|{'b':null} |7");
    check("{'prefixItems':[{'type':'null'}],'items':{'type':'boolean'},'minItems':2,'maxItems':3}",
          "[null,true]|[null, true, false]", "[]|[null]|[true,true]|[null,true,true,true]");
    check("{'type':'object','additionalProperties':{'type':'integer'}}", "{}|{'é':1,'':2}",
          "{'a':'b'}|{a:1}");
}

Test(constraint, references_and_alternatives_combine, .init = open_plain_chat)
{
    check("{'anyOf':[{'type':'null'},{'type':'array','items':{'$ref':'#'}}]}",
          "null|[]|[[null],[[]]]", "[1]|[[]");
    check("{'$defs':{'a/b':{'type':'number','maximum':9}},'$ref':'#/$defs/a~1b','type':'integer'}",
          "9|-3", "10|1.5");
    check("{'type':'string','enum':['a',1,'long'],'maxLength':2}", "'a'", "1|'long'");
    check("{'properties':{'never':false,'a':{'minimum':2,'maximum':1}}}", "{}",
          "{'never':1}|{'a':1}");
}

Test(constraint, a_long_count_outlives_the_states_that_are_kept, .init = open_plain_chat)
{
    struct buffer text = {0};
    buffer_printf(&text, "\"%06000d\"", 0);
    cr_assert(may_write("{\"minLength\":6000,\"maxLength\":6000}", text.data));
    cr_assert_not(may_write("{\"maxLength\":5999}", text.data));
    buffer_free(&text);
}

Test(constraint, thinking_is_free_and_comes_first)
{
    open_chat_with(TOKENIZERS "gpt-2", TEMPLATE "{# <thought></thought> #}");
    render_hello();
    check("{'type':'null'}", "null|<thought>\n<a> é\n</thought>\n\nnull",
          "<thought>null|<thought></thought></thought>null|null<thought>");
}

Test(constraint, what_cannot_be_enforced_is_refused_by_name, .init = open_plain_chat)
{
    static const char *const cases[][2] = {
        {"{\"properties\":{\"a\":{\"pattern\":\"x\"}}}", "\"pattern\""},
        {"{\"items\":{\"format\":\"date\"}}", "\"format\""},
        {"{\"oneOf\":[]}", "\"oneOf\""},
        {"{\"uniqueItems\":true}", "\"uniqueItems\""},
        {"{\"allOf\":[{},{}]}", "\"allOf\""},
        {"{\"maxItems\":-1}", "\"maxItems\""},
        {"{\"type\":\"text\"}", "\"type\""},
        {"{\"enum\":[1],\"anyOf\":[{\"enum\":[2]}]}", "\"enum\""},
        {"{\"additionalProperties\":false,\"anyOf\":[{\"properties\":{}}]}",
         "additionalProperties"},
        {"{\"$ref\":\"other.json\"}", "other.json"},
        {"{\"$ref\":\"#\"}", "no value"},
        {"{\"type\":\"integer\",\"minimum\":0.2,\"maximum\":0.8}", "no value"},
        {"{\"anyOf\":[{\"$ref\":\"#\"},{\"type\":\"null\"}]}", "alternatives"},
        {"[1]", "should be an object"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_null(open_for(&(struct constraint_terms){cases[i][0]}), "%s", cases[i][0]);
        assert_mentions(chat.err.message, cases[i][1]);
    }
    cr_assert_null(open_for(&(struct constraint_terms){.required_tool = "absent"}));
    assert_mentions(chat.err.message, "absent");
}
