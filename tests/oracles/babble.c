/* Replies with no model behind them, for structured.py.
 *
 *     babble FOLDER
 *
 * FOLDER has a tokenizer and a template. Each line of input is a case, and each line of output its
 * reply. A case with `calls` recites them as the template shows a past turn. Any other is sampled
 * from random logits, under its `schema` or its required `tools`. */
#include <stdlib.h>
#include <string.h>

#include "engine/base/json.h"
#include "engine/base/random.h"
#include "engine/base/unicode.h"
#include "engine/text/constraint.h"
#include "engine/text/reply_stream.h"

enum { MOST_TOKENS = 1500 };

struct babbler {
    struct tokenizer *tokenizer;
    struct chat_format *format;
    struct chat_prompt prompt;
    struct reply_stream *stream;
    enum reply_state state;
    struct buffer thinking, answer, calls;
    int split_characters;
    struct error err;
};

static void say(struct babbler *b, int32_t token)
{
    struct reply_piece piece;
    size_t size;
    const char *bytes = tokenizer_bytes(b->tokenizer, token, &size);
    b->split_characters += !utf8_is_valid(bytes, size);
    b->state = reply_stream_push(b->stream, token, &piece);
    buffer_add(&b->thinking, piece.thinking);
    buffer_add(&b->answer, piece.answer);
    buffer_add(&b->calls, piece.calls ? piece.calls : "");
}

/* What closes things grows likelier, so that most replies end. */
static void make_logits(const struct tokenizer *t, uint64_t *seed, double weariness, float *logits)
{
    for (int32_t token = 0; token < tokenizer_size(t); token++) {
        size_t size;
        const char *bytes = tokenizer_bytes(t, token, &size);
        bool closes = !size || (size == 1 && strchr("\"]},>\n\\", *bytes)) ||
                      memmem(bytes, size, "</", 2) || tokenizer_marker_text(t, token, &size);
        logits[token] = (float)(random_unit(seed) * 8 + (closes ? weariness : 0));
    }
}

static bool babble(struct babbler *b, const struct constraint_terms *terms, uint64_t seed)
{
    int vocabulary = tokenizer_size(b->tokenizer);
    struct sampling hot = {.temperature = 2, .top_p = 1, .repeat_penalty = 1, .seed = seed};
    struct sampler *sampler = sampler_open(&hot, vocabulary, &b->err);
    struct constraint *c = constraint_open(b->tokenizer, vocabulary, &b->prompt, terms, &b->err);
    float *logits = calloc(vocabulary, sizeof *logits);
    bool ok = sampler && c && logits;
    reply_stream_trust(b->stream);
    for (int i = 0; ok && i < MOST_TOKENS && b->state == REPLY_GOING; i++) {
        make_logits(b->tokenizer, &seed, 2 + i * 0.03, logits);
        int32_t token = constraint_pick(c, sampler, logits, NULL, 0, &b->err);
        if ((ok = token != NO_TOKEN))
            say(b, token);
    }
    free(logits);
    constraint_close(c);
    sampler_close(sampler);
    return ok;
}

/* Says the tokens that follow the question in a chat that has gone on. */
static bool recite(struct babbler *b, struct chat_request request)
{
    struct chat_prompt later = {0};
    request.count = 3;
    bool ok = chat_format_render(b->format, &request, &later, &b->err);
    int at = 0;
    while (ok && at < b->prompt.tokens.count && later.tokens.ids[at] == b->prompt.tokens.ids[at])
        at++;
    for (; ok && at < later.tokens.count && b->state == REPLY_GOING; at++)
        say(b, later.tokens.ids[at]);
    chat_prompt_free(&later);
    return ok;
}

static json_t *reply_to(struct babbler *b, const json_t *given)
{
    struct chat_turn turns[] = {{.role = "user", .content = "Hello"},
                                {.role = "assistant", .content = ""},
                                {.role = "tool", .content = "Done", .call_id = "1"}};
    struct chat_request request = {.turns = turns, .count = 1};
    struct constraint_terms terms = {0};
    int64_t seed = 0;
    json_get_integer(given, "seed", &seed);
    json_get_string(given, "calls", &turns[1].calls);
    json_get_string(given, "schema", &terms.schema);
    terms.required_tool = json_get_string(given, "tools", &request.tools) ? "" : NULL;
    if (!chat_format_render(b->format, &request, &b->prompt, &b->err) ||
        !(b->stream = reply_stream_open(b->tokenizer, &b->prompt, NULL, 0, &b->err)) ||
        !(turns[1].calls ? recite(b, request) : babble(b, &terms, seed)))
        return json_pack("{ss}", "refusal", b->err.message);
    return json_pack("{sb ss ss ss si}", "ended", b->state == REPLY_ENDED, "thinking",
                     buffer_text(&b->thinking), "answer", buffer_text(&b->answer), "calls",
                     buffer_text(&b->calls), "split_characters", b->split_characters);
}

int main(int argc, char **argv)
{
    struct error err = {.message = "usage: babble FOLDER"};
    struct tokenizer *tokenizer = argc == 2 ? tokenizer_open(argv[1], &err) : NULL;
    struct chat_format *format =
        tokenizer ? chat_format_open(argv[1], tokenizer, NULL, &err) : NULL;
    if (!format) {
        fprintf(stderr, "%s\n", err.message);
        return EXIT_FAILURE;
    }
    for (json_t *given; (given = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL));) {
        struct babbler b = {.tokenizer = tokenizer, .format = format};
        json_t *reply = reply_to(&b, given);
        json_dumpf(reply, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
        json_decref(reply);
        json_decref(given);
        reply_stream_close(b.stream);
        chat_prompt_free(&b.prompt);
        buffer_free(&b.thinking);
        buffer_free(&b.answer);
        buffer_free(&b.calls);
    }
    chat_format_close(format);
    tokenizer_close(tokenizer);
    return EXIT_SUCCESS;
}
