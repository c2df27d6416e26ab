#include <stdio.h>

#include "engine/base/unicode.h"
#include "engine/text/reply_stream.h"
#include "tests/unit/text/chatting.h"

#define CHATML(end, last)                                                                          \
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}" end "{% endfor %}<|assistant|>" last
#define USUAL CHATML("<|end|>", "")

TestSuite(reply_stream, .fini = close_chat);

struct outcome {
    const char *thinking, *answer;
    enum reply_state state;
};

/* Feeds `made` a byte at a time, but for tokens between braces; 0 is a NUL. */
static struct token_list tokens_of(const char *made)
{
    struct token_list tokens = {0};
    for (const char *at = made; *at; at++) {
        const char *end = *at == '{' ? strchr(at, '}') : NULL;
        char text[64];
        snprintf(text, sizeof text, "%.*s", end ? (int)(end - at - 1) : 0, at + 1);
        cr_assert(
            end ? token_list_add(&tokens, &(int32_t){token_of(chat.tokenizer, text)}, 1, &chat.err)
                : tokenizer_encode(chat.tokenizer, *at == '0' ? "" : at, 1, ENCODE_PLAIN, &tokens,
                                   &chat.err));
        at = end ? end : at;
    }
    return tokens;
}

static void check_stopping(const char *const stops[2], const char *made, struct outcome wanted)
{
    struct reply_stream *s =
        reply_stream_open(chat.tokenizer, &chat.prompt, stops, stops ? 2 : 0, &chat.err);
    struct token_list tokens = tokens_of(made);
    struct buffer thinking = {0}, answer = {0};
    enum reply_state state = REPLY_GOING;
    for (int i = 0; i <= tokens.count; i++) {
        struct reply_piece piece;
        if (i < tokens.count)
            state = reply_stream_push(s, tokens.ids[i], &piece);
        else
            piece = reply_stream_finish(s);
        cr_assert(utf8_is_valid(piece.answer, strlen(piece.answer)) &&
                  utf8_is_valid(piece.thinking, strlen(piece.thinking)));
        if (piece.answer_was_thinking) {
            buffer_add(&thinking, buffer_text(&answer));
            buffer_truncate(&answer, 0);
        }
        buffer_add(&thinking, piece.thinking);
        buffer_add(&answer, piece.answer);
    }
    cr_expect_str_eq(thinking.data, wanted.thinking, "%s thought %s", made, thinking.data);
    cr_expect_str_eq(answer.data, wanted.answer, "%s answered %s", made, answer.data);
    cr_expect_eq(state, wanted.state, "%s", made);
    buffer_free(&thinking);
    buffer_free(&answer);
    token_list_free(&tokens);
    reply_stream_close(s);
}

#define check(made, ...) check_stopping(NULL, made, (struct outcome){__VA_ARGS__})

static void ask(const char *tokens, const char *template)
{
    open_chat_with_tokens(tokens, template);
    render_hello();
}

Test(reply_stream, characters_come_whole_or_not_at_all)
{
    ask("", USUAL);
    check("é你🦙", "", "é你🦙");
    check("a\xf0\x9f\xa6", "", "a");
    check("\xe4\xbd!\xff 0", "", "\ufffd!\ufffd \ufffd");
    check("\n <th", "", "\n <th");
}

Test(reply_stream, an_end_token_ends_it_and_other_controls_are_silent)
{
    ask("<eos> <over>", CHATML("<over>", ""));
    check("a{<s>}b{<|end|>}c", "", "ab", REPLY_ENDED);
    check("a{</s>}c", "", "a", REPLY_ENDED);
    check("a{<eos>}c", "", "a", REPLY_ENDED);
    check("a{<over>}c", "", "a", REPLY_ENDED);
}

Test(reply_stream, a_stop_string_is_found_across_tokens_and_never_shown)
{
    const char *const stops[] = {"aab", "🦙!"};
    ask("", USUAL);
    check_stopping(stops, "xaaabc", (struct outcome){"", "xa", REPLY_STOPPED});
    check_stopping(stops, "🦙🦙!?", (struct outcome){"", "🦙", REPLY_STOPPED});
    check_stopping(stops, "xaa", (struct outcome){"", "xaa"});
    check_stopping(stops, "xaa{<|end|>}", (struct outcome){"", "xaa", REPLY_ENDED});
    check_stopping((const char *const[]){"", "\x9f"}, "🦙", (struct outcome){"", "🦙"});
    check_stopping(stops, "{<think>}aab{</think>}caab",
                   (struct outcome){"aab", "c", REPLY_STOPPED});
}

Test(reply_stream, the_templates_end_of_turn_may_be_spelt_out)
{
    ask("", CHATML("<|im_end|>\n", ""));
    check("a <|im_ <|im_end|>b", "", "a <|im_ ", REPLY_ENDED);
    ask("", "{% for m in messages %}### {{ m.role }}:\n{{ m.content }}\n\n{% endfor %}");
    check("a\n### b\n### user:c", "", "a\n### b", REPLY_ENDED);
    open_chat(TOKENIZERS "gpt-2.gguf", NULL);
    render_hello();
    check("  a\nUse\nUser: b", "", " a\nUse", REPLY_ENDED);
}

Test(reply_stream, an_end_token_that_is_talked_about_is_text)
{
    ask("", USUAL);
    check("a.<|end|>b", "", "a.", REPLY_ENDED);
    check("a.</s>b", "", "a.", REPLY_ENDED);
    const char *const answers[] = {"It is <|end|>.", "`<|end|>`", "```\na<|end|>\n```",
                                   "<s>a</s>."};
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        check(answers[i], "", answers[i]);
    render((struct chat_request){TURNS({"user", "Say <|end|>"})});
    check("<|end|>!", "", "<|end|>!");
}

Test(reply_stream, thinking_is_delimited_by_tokens)
{
    ask("", USUAL);
    check("\n{<think>}\na\n\nb\n{</think>}\n\n c", "a\n\nb", " c");
    check("{<think>}\n\n{</think>}\n\nc", "", "c");
    check("{<think>}a</think>b{</think>}c", "a</think>b", "c");
    check("{<think>}a `{</think>}` b{</think>}c", "a `</think>` b", "c");
    check("{<think>}a{</think>}b\n{<think>}c{</think>}d", "a", "b\n<think>c</think>d");
    check("<think>a</think>", "", "<think>a</think>");
    check("Use {<think>} and {</think>}.", "", "Use <think> and </think>.");
    check("{<think>}cut off ", "cut off ", "");
}

Test(reply_stream, thinking_needs_no_opening_marker)
{
    ask("", USUAL);
    check("a{</think>}\n\nb", "a", "b");
    ask("", CHATML("<|end|>", "<think>{{ '\\n' }}"));
    check("a\n{</think>}\n\nb", "a", "b");
    check("{<think>}\na{</think>}b", "a", "b");
    render((struct chat_request){TURNS({"user", "a"}), .thinking = THINKING_OFF});
    check("a{</think>}b", "", "a</think>b");
    render((struct chat_request){TURNS({"user", "a"}, {"assistant", "", "so"}),
                                 .continue_last = true});
    check(" on{</think>}b", " on", "b");
}

Test(reply_stream, any_markers_will_do)
{
    ask("[THINK] [/THINK]", USUAL "{# [THINK] #}");
    check("{[THINK]}a{[/THINK]}b", "a", "b");
    ask("<|START_THINKING|> <|END_THINKING|>", USUAL "{# <|START_THINKING|> #}");
    check("{<|START_THINKING|>}a{<|END_THINKING|>}b", "a", "b");
    ask("<|channel> <channel|> <turn|>", USUAL);
    check("{<|channel>}thought\na\n{<channel|>}b{<turn|>}", "a", "b", REPLY_ENDED);
    ask("<in> <out>", "{% for m in messages %}{% if m.reasoning %}<in>{{ m.reasoning }}<out>"
                      "{% endif %}{{ m.content }}<|end|>{% endfor %}");
    check("{<in>}a{<out>}b", "a", "b");
}

Test(reply_stream, markers_that_are_no_tokens_are_read_as_spelt)
{
    ask("", CHATML("<|end|>", "<reasoning>"));
    check("a \"</reasoning>\" </rea\n</reasoning>\nb</reasoning>", "a \"</reasoning>\" </rea",
          "b</reasoning>");
    ask("", USUAL "{# <thought></thought> #}");
    check("\n<thought>\na</thought>b", "a", "b");
    check("a</thought>b", "a", "b");
}

Test(reply_stream, harmonys_channels_are_thinking_and_answer)
{
    ask("<|channel|> <|message|> <|start|> <|return|> <|call|> <|constrain|>", USUAL);
    check("{<|channel|>}analysis{<|message|>}a{<|end|>}{<|start|>}assistant{<|channel|>}final"
          "{<|message|>}b <|end|>{<|return|>}",
          "a", "b <|end|>", REPLY_ENDED);
    check("no header", "", "no header");
}

Test(reply_stream, a_raw_reply_is_all_answer)
{
    ask("", USUAL);
    cr_assert(chat_format_raw(chat.format, "a", &chat.prompt, &chat.err));
    check("{<think>}a{</think>}<|end|>", "", "<think>a</think><|end|>");
}
