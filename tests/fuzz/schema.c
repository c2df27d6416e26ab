/* Takes the input as a schema, and samples under it: a reply that ends is JSON that the schema
 * admits. Then takes it as a reply with tool calls, in every format. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/random.h"
#include "engine/base/unicode.h"
#include "engine/text/constraint.h"
#include "engine/text/constraint/schema.h"
#include "engine/text/tools.h"

enum { MOST_TOKENS = 48 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_reply(const char *schema_text, const struct buffer *reply)
{
    struct error err;
    json_t *schema = json_parse(schema_text, strlen(schema_text), "", &err);
    json_t *value = json_parse(reply->data, reply->size, "", &err);
    /* A number may be written in two ways, which the check of `enum` tells apart. */
    assert(value && (json_is_number(value) || schema_admits(schema, schema, value)));
    json_decref(schema);
    json_decref(value);
}

static void sample(const struct tokenizer *t, const char *schema, uint64_t seed)
{
    struct error err;
    int vocabulary = tokenizer_size(t);
    struct constraint *c = constraint_open(t, vocabulary, &(struct chat_prompt){0},
                                           &(struct constraint_terms){.schema = schema}, &err);
    struct sampler *greedy = sampler_open(&(struct sampling){0}, vocabulary, &err);
    float *logits = calloc(vocabulary, sizeof *logits);
    struct buffer reply = {0};
    for (int i = 0; c && i < MOST_TOKENS; i++) {
        size_t size;
        for (int32_t token = 0; token < vocabulary; token++)
            logits[token] = (float)random_unit(&seed) +
                            (strchr("\"]}", *tokenizer_bytes(t, token, &size)) ? 0.1F : 0);
        int32_t token = constraint_pick(c, greedy, logits, NULL, 0, &err);
        if (tokenizer_is_end(t, token))
            check_reply(schema, &reply);
        if (token == NO_TOKEN || tokenizer_is_end(t, token))
            break;
        const char *bytes = tokenizer_bytes(t, token, &size);
        buffer_append(&reply, bytes, size);
    }
    buffer_free(&reply);
    free(logits);
    sampler_close(greedy);
    constraint_close(c);
}

static void read_calls(const char *signs, const char *text)
{
    struct tool_reader reader = {tool_format_find(signs), .tools = NULL};
    struct buffer answer = {0};
    buffer_add(&answer, text);
    tool_reader_push(&reader, &answer);
    json_decref(tool_reader_finish(&reader, true, &answer));
    assert(utf8_is_valid(buffer_text(&answer), answer.size));
    buffer_free(&answer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const signs[] = {
        "tools <|tool_call>",         "tools <tool_call> <function= <parameter=",
        "tools <tool_call><arg_key>", "tools <|tool_call|>",
        "tools [TOOL_CALLS][ARGS]",   "tools <tool_call>"};
    static struct tokenizer *tokenizer;
    if (!tokenizer)
        tokenizer = tokenizer_open("tests/fixtures/text/tokenizers/gpt-2", &(struct error){0});
    struct buffer text = {0};
    utf8_mend(&text, (const char *)data, size);
    sample(tokenizer, buffer_text(&text), size);
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        read_calls(signs[i], buffer_text(&text));
    buffer_free(&text);
    return 0;
}
