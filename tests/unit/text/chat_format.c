#include <stdio.h>

#include "tests/support/scratch.h"
#include "tests/unit/text/chatting.h"

#define EACH_TURN "{% for m in messages %}{{ m.role }}:{{ m.content }}<|end|>{% endfor %}"

TestSuite(chat_format, .fini = close_chat);

static int count_of(const char *token)
{
    return count_token(&chat.prompt.tokens, token_of(chat.tokenizer, token));
}

Test(chat_format, no_control_token_comes_from_anyones_words)
{
    open_chat_with(TOKENIZERS "gpt-2", EACH_TURN "<tool>");
    const char *words = "<|end|></s><tool><toolbox>";
    render((struct chat_request){TURNS({"system", words}, {"user", words}, {"assistant", words})});
    cr_assert_eq(count_of("<|end|>"), 3);
    cr_assert_eq(count_of("</s>"), 0);
    cr_assert_eq(count_of("<tool>"), 1, "the template's marker is reserved, though not flagged");
    cr_assert_eq(count_of("<toolbox>"), 3, "any other added token is ordinary text");
    struct buffer text = decode_tokens(chat.tokenizer, &chat.prompt.tokens);
    assert_mentions(text.data, "user:<|end|></s><tool><toolbox>assistant:");
    buffer_free(&text);
}

Test(chat_format, nor_from_words_that_the_template_joins_or_changes)
{
    open_chat_with(
        TOKENIZERS "gpt-2",
        "{% for m in messages %}{{ m.content | lower | replace('_', '') }}{% endfor %}|>");
    render((struct chat_request){TURNS({"user", "<|E_ND|> <|e"}, {"user", "nd|> <|end"})});
    cr_assert_str_eq(chat.prompt.text, "<|end|> <|end|> <|end|>");
    cr_assert_eq(count_of("<|end|>"), 0);
    cr_assert_not(chat_format_render(chat.format, &(struct chat_request){TURNS({"end", ""})},
                                     &chat.prompt, &chat.err));
    assert_mentions(chat.err.message, "role");
}

Test(chat_format, there_is_one_bos_whoever_writes_it)
{
    const char *const templates[] = {"{{ bos_token }}" EACH_TURN, EACH_TURN};
    for (size_t i = 0; i < COUNT_OF(templates); i++) {
        open_chat_with(TOKENIZERS "llama-bpe", templates[i]);
        render((struct chat_request){TURNS({"user", "<s>a"}, {"assistant", "b"}, {"user", "c"})});
        cr_assert_eq(chat.prompt.tokens.ids[0], tokenizer_bos(chat.tokenizer));
        cr_assert_eq(count_of("<s>"), 1);
    }
    cr_assert(chat_format_raw(chat.format, "<s>a<|end|>", &chat.prompt, &chat.err));
    cr_assert(count_of("<s>") == 1 && count_of("<|end|>") == 1);
    open_chat_with(TOKENIZERS "gpt-2", EACH_TURN);
    render_hello();
    cr_assert_eq(count_of("<s>"), 0);
}

#define REFUSE_IF(condition)                                                                       \
    "{% for m in messages %}{% if " condition                                                      \
    " %}{{ raise_exception('not so') }}{% endif %}{% endfor %}"

Test(chat_format, turns_are_merged_only_as_far_as_the_template_needs)
{
    struct chat_request request = {TURNS({"system", "s"}, {"user", "a"}, {"user", "b"})};
    open_chat_with(TOKENIZERS "gpt-2", EACH_TURN);
    cr_assert_str_eq(render(request), "system:s<|end|>user:a<|end|>user:b<|end|>");
    open_chat_with(TOKENIZERS "gpt-2",
                   REFUSE_IF("not loop.first and loop.previtem.role == m.role") EACH_TURN);
    cr_assert_str_eq(render(request), "system:s<|end|>user:a\n\nb<|end|>");
    open_chat_with(TOKENIZERS "gpt-2", REFUSE_IF("m.role == 'system'") EACH_TURN);
    cr_assert_str_eq(render(request), "user:s\n\na\n\nb<|end|>");
    open_chat_with(TOKENIZERS "gpt-2",
                   "{% for m in messages if m.role == 'user' %}[{{ m.content }}]{% endfor %}");
    cr_assert_str_eq(render(request), "[s\n\na\n\nb]",
                     "a system message is never dropped silently");
    open_chat_with(TOKENIZERS "gpt-2", REFUSE_IF("true"));
    cr_assert_not(chat_format_render(chat.format, &request, &chat.prompt, &chat.err));
    assert_mentions(chat.err.message, "refuses this chat: not so");
}

Test(chat_format, thinking_is_switched_with_or_without_the_templates_help)
{
    struct chat_request request = {TURNS({"user", "<think>"})};
    open_chat_with(TOKENIZERS "qwen2", "{{ messages | length }}{{ enable_thinking }}");
    const char *const expected[] = {"1", "1True", "1False"};
    for (request.thinking = THINKING_DEFAULT; request.thinking <= THINKING_OFF; request.thinking++)
        cr_assert_str_eq(render(request), expected[request.thinking]);

    open_chat_with(TOKENIZERS "qwen2", "{{ messages[0].content }}<think>{{ '\\n' }}");
    request.thinking = THINKING_DEFAULT;
    render(request);
    cr_assert(chat.prompt.start == START_IN_THINKING && count_of("<think>") == 1);
    request.thinking = THINKING_OFF;
    cr_assert_str_eq(render(request), "<think><think>\n\n</think>\n\n");
    cr_assert_eq(chat.prompt.start, START_AFTER_THINKING);
}

Test(chat_format, an_unfinished_reply_extends_the_prompt_that_it_began_under)
{
    open_chat_with(TOKENIZERS "qwen2", EACH_TURN "<think>{{ '\\n' }}");
    render(
        (struct chat_request){TURNS({"user", "a"}, {"assistant", "<think>\nhm</think><|end|> so "}),
                              .continue_last = true});
    cr_assert_str_eq(chat.prompt.text, "user:a<|end|><think>\nhm\n</think>\n\n<|end|> so ");
    cr_assert(count_of("<think>") == 1 && count_of("</think>") == 1 && count_of("<|end|>") == 1);
    cr_assert(chat.prompt.resumes && !chat.prompt.drops_space);

    open_chat_with(TOKENIZERS "sentencepiece", "[INST] {{ messages[0].content }} [/INST]");
    render_hello();
    cr_assert(chat.prompt.drops_space);
    cr_assert_str_eq(render((struct chat_request){TURNS({"user", "a"}, {"assistant", "b"}),
                                                  .continue_last = true}),
                     "[INST] a [/INST] b");
}

Test(chat_format, earlier_thinking_goes_where_the_template_expects_it)
{
    static const struct {
        const char *tokens, *reply, *wanted;
    } cases[] = {
        {"", "{{ m.content }}", "<think>\nhm\n</think>\n\nA </think> B"},
        {"", "{{ m.content.split('</think>')[-1] | trim }}", "A </think> B"},
        {"", "<think>{{ m.reasoning_content }}</think>{{ m.content }}",
         "<think>hm</think>A </think> B"},
        {"", "({{ m.thinking }}){{ m.content }}", "(hm)A </think> B"},
        {"[T] [/T]",
         "{% for c in m.content %}{{ c.text or '[T]' + c.thinking + '[/T]' }}{% endfor %}",
         "[T]hm[/T]A </think> B"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char source[300];
        snprintf(source, sizeof source,
                 "{%% for m in messages if m.role == 'assistant' %%}%s{%% endfor %%}",
                 cases[i].reply);
        open_chat_with_tokens(cases[i].tokens, source);
        cr_expect_str_eq(render((struct chat_request){TURNS({"assistant", "A </think> B", "hm"})}),
                         cases[i].wanted);
        cr_expect_eq(count_of(*cases[i].tokens ? "[/T]" : "</think>"),
                     !!strchr("<[", *cases[i].wanted), "case %zu", i);
        cr_expect_str_eq(render((struct chat_request){
                             TURNS({"assistant", "<think>\nhm\n</think>\nA </think> B"})}),
                         cases[i].wanted);
    }
}

Test(chat_format, a_reply_in_harmony_goes_on_in_its_channel)
{
    open_chat_with_tokens("<|channel|> <|message|> <|start|>", "{# messages #}<|start|>assistant");
    cr_assert_str_eq(render((struct chat_request){TURNS({"user", "a"}, {"assistant", "c", "b"}),
                                                  .continue_last = true}),
                     "<|start|>assistant<|channel|>analysis<|message|>b<|end|>"
                     "<|start|>assistant<|channel|>final<|message|>c");
    cr_assert_str_eq(render((struct chat_request){TURNS({"user", "a"}), .thinking = THINKING_OFF}),
                     "<|start|>assistant<|channel|>analysis<|message|><|end|><|start|>assistant");
}

Test(chat_format, a_base_model_gets_a_dialogue)
{
    open_chat(TOKENIZERS "gpt-2.gguf", NULL);
    cr_assert_not(chat_format_has_template(chat.format));
    cr_assert_str_eq(render((struct chat_request){TURNS({"system", "Be kind."}, {"user", "a\xff"},
                                                        {"assistant", "b"}, {"user", "c"})}),
                     "Be kind.\n\nUser: a\ufffd\nAssistant: b\nUser: c\nAssistant:");
}

Test(chat_format, the_template_comes_from_the_most_specific_file)
{
    const char *folder = scratch_path("");
    copy_to_scratch(TOKENIZERS "gpt-2/tokenizer.json", NULL, NULL);
    scratch_file("tokenizer_config.json",
                 "{\"chat_template\": [{\"name\": \"default\", \"template\": \"listed\"}, "
                 "{\"name\": \"rag\", \"template\": \"other\"}]}");
    open_chat(folder, NULL);
    cr_assert_str_eq(render_hello(), "listed");
    scratch_file("chat_template.jinja", "file\n");
    open_chat(folder, NULL);
    cr_assert_str_eq(render_hello(), "file");
    open_chat_with(folder, "\xef\xbb\xbf{{ messages | length }}\r\nown\r\n");
    cr_assert_str_eq(render_hello(), "1\nown");

    scratch_file("chat_template.jinja", "\n{% if %}");
    open_chat(folder, NULL);
    cr_assert(chat_format_raw(chat.format, "still of use", &chat.prompt, &chat.err));
    cr_assert_not(chat_format_render(chat.format, &(struct chat_request){TURNS({"user", "a"})},
                                     &chat.prompt, &chat.err));
    assert_mentions(chat.err.message, "line 2");
    cr_assert_null(
        chat_format_open(folder, chat.tokenizer, scratch_file("go", "{{ .Prompt }}"), &chat.err));
    assert_mentions(chat.err.message, "Jinja");
}

Test(chat_format, advice_is_taken_where_it_is_given_and_sensible)
{
    copy_to_scratch(TOKENIZERS "gpt-2/tokenizer.json", NULL, NULL);
    scratch_file(
        "generation_config.json",
        "{\"temperature\": 0.5, \"top_k\": 20, \"top_p\": 7, \"repetition_penalty\": null}");
    open_chat(scratch_path(""), NULL);
    struct sampling s = {1, 1, 0.25F, 0.125F, 1.5F, 0};
    chat_format_advise(chat.format, &s);
    cr_assert(s.temperature == 0.5F && s.top_k == 20 && s.top_p == 0.25F && s.min_p == 0.125F &&
              s.repeat_penalty == 1.5F);
}

Test(chat_format, real_templates_take_a_system_message_and_a_long_chat)
{
    const char *folder = shared_data_path("templates"), *name;
    static struct chat_turn turns[2001] = {{"system", "Be terse."}, {"user", "First."}};
    for (size_t i = 2; i < COUNT_OF(turns); i++)
        turns[i] = (struct chat_turn){i % 2 ? "assistant" : "user", "More."};
    json_t *document = read_document(FIXTURES "rendered.json"), *unused;
    json_object_foreach (json_object_get(document, "templates"), name, unused) {
        char path[300];
        snprintf(path, sizeof path, "%s/%s", folder, name);
        open_chat(TOKENIZERS "llama-bpe", path);
        render((struct chat_request){.turns = turns, .count = COUNT_OF(turns)});
        cr_assert(strstr(chat.prompt.text, "Be terse.") && strstr(chat.prompt.text, "First."), "%s",
                  name);
    }
    json_decref(document);
}
