#include "engine/text/reply_stream.h"
#include "engine/base/unicode.h"
#include "tests/unit/text/support.h"

static int32_t byte_token(const struct tokenizer *t, char byte)
{
    struct token_list tokens = {0};
    cr_assert(tokenizer_encode(t, &byte, 1, ENCODE_PLAIN, &tokens, &(struct error){0}));
    int32_t token = tokens.ids[0];
    token_list_free(&tokens);
    return token;
}

/* Feeds `made` a byte at a time, with $ as an end token, ^ as another control token, and 0 as NUL.
 */
static void check(struct chat_prompt prompt, const char *const stops[2], const char *made,
                  const char *wanted, enum reply_state wanted_state)
{
    struct tokenizer *t = open_tokenizer(TOKENIZERS "gpt-2");
    struct reply_stream *s =
        reply_stream_open(t, &prompt, stops, stops ? 2 : 0, &(struct error){0});
    struct buffer reply = {0};
    enum reply_state state = REPLY_GOING;
    for (const char *at = made, *text; *at; at++) {
        int32_t token = *at == '$'   ? token_of(t, "<|end|>")
                        : *at == '^' ? token_of(t, "<s>")
                                     : byte_token(t, *at == '0' ? '\0' : *at);
        state = reply_stream_push(s, token, &text);
        cr_assert(utf8_is_valid(text, strlen(text)));
        buffer_add(&reply, text);
    }
    buffer_add(&reply, reply_stream_finish(s));
    cr_assert_str_eq(reply.data, wanted);
    cr_assert_eq(state, wanted_state, "%s", made);
    buffer_free(&reply);
    reply_stream_close(s);
    tokenizer_close(t);
}

static const struct chat_prompt usual;

Test(reply_stream, characters_come_whole_or_not_at_all)
{
    check(usual, NULL, "é你🦙", "é你🦙", REPLY_GOING);
    check(usual, NULL, "a\xf0\x9f\xa6", "a", REPLY_GOING);
    check(usual, NULL, "\xe4\xbd!\xff 0", "\ufffd!\ufffd \ufffd", REPLY_GOING);
}

Test(reply_stream, an_end_token_ends_it_and_other_controls_are_silent)
{
    check(usual, NULL, "a^b$c", "ab", REPLY_ENDED);
}

Test(reply_stream, a_stop_string_is_found_across_tokens_and_never_shown)
{
    const char *const stops[] = {"aab", "🦙!"};
    check(usual, stops, "xaaabc", "xa", REPLY_STOPPED);
    check(usual, stops, "🦙🦙!?", "🦙", REPLY_STOPPED);
    check(usual, stops, "xaa", "xaa", REPLY_GOING);
    check(usual, stops, "xaa$", "xaa", REPLY_ENDED);
    check(usual, (const char *const[]){"", "\x9f"}, "🦙", "🦙", REPLY_GOING);
}

Test(reply_stream, the_format_has_its_say)
{
    check((struct chat_prompt){.drops_space = true, .stop = "\nUser:"}, NULL, "  a\nUse\nUser: b",
          " a\nUse", REPLY_ENDED);
    check((struct chat_prompt){.opens_thinking = true}, NULL, "hm</think>a", "<think>\nhm</think>a",
          REPLY_GOING);
}
