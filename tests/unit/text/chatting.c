#include "tests/unit/text/chatting.h"

#include "tests/support/scratch.h"

struct open_chat chat;

void close_chat(void)
{
    chat_prompt_free(&chat.prompt);
    chat_format_close(chat.format);
    tokenizer_close(chat.tokenizer);
    chat = (struct open_chat){0};
}

void open_chat(const char *model, const char *template_path)
{
    close_chat();
    chat.tokenizer = open_tokenizer(model);
    chat.format = chat_format_open(model, chat.tokenizer, template_path, &chat.err);
    cr_assert_not_null(chat.format, "%s", chat.err.message);
}

void open_chat_with(const char *model, const char *template)
{
    open_chat(model, scratch_file("own.jinja", template));
}

void open_chat_with_tokens(const char *tokens, const char *template)
{
    json_t *list = json_array();
    for (const char *at = tokens; *at; at += strcspn(at, " "), at += *at == ' ')
        json_array_append_new(list, json_stringn(at, strcspn(at, " ")));
    json_t *config = json_pack("{so}", "additional_special_tokens", list);
    cr_assert(!json_dump_file(config, scratch_path("tokenizer_config.json"), 0));
    json_decref(config);
    copy_to_scratch(TOKENIZERS "gpt-2/tokenizer.json", NULL, NULL);
    open_chat_with(scratch_path(""), template);
}

const char *render(struct chat_request request)
{
    cr_assert(chat_format_render(chat.format, &request, &chat.prompt, &chat.err), "%s",
              chat.err.message);
    return chat.prompt.text;
}

const char *render_hello(void)
{
    return render((struct chat_request){TURNS({"user", "hello"})});
}
