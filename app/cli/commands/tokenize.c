/* `hearth tokenize`: standard input to token ids, or a chat to the prompt that the model gets. */
#include <stdlib.h>
#include <string.h>

#include "app/cli/commands.h"
#include "app/model/loader.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/text/chat_format.h"

static void print_ids(const struct token_list *tokens, const char *before, const char *between,
                      const char *after)
{
    fputs(before, stdout);
    for (int i = 0; i < tokens->count; i++)
        printf("%s%d", i ? between : "", tokens->ids[i]);
    puts(after);
}

static bool print_prompt(const struct chat_prompt *prompt, bool json, struct error *err)
{
    if (json)
        return output_print(json_pack("{so so}", "text", output_string(prompt->text), "ids",
                                      output_ids(prompt->tokens.ids, prompt->tokens.count)),
                            err);
    console_write(stdout, prompt->text);
    print_ids(&prompt->tokens, "\n", " ", "");
    return true;
}

/* The bytes are taken as they are: what a BOM or a CR costs is part of the answer. */
static bool tokenize_text(const struct settings *settings, const struct loaded_model *model,
                          const struct buffer *input, struct error *err)
{
    struct token_list tokens = {0};
    bool ok = tokenizer_encode(model->tokenizer, buffer_text(input), input->size, ENCODE_CONTROLS,
                               &tokens, err);
    if (ok && settings->json) /* as a tree of values, each id would take 40 bytes */
        print_ids(&tokens, "{\"ids\": [", ", ", "]}");
    else if (ok)
        print_ids(&tokens, "", " ", "");
    token_list_free(&tokens);
    return ok;
}

/* Replaces the member by its JSON text, which is borrowed. NULL if it is absent or empty. */
static const char *member_as_text(json_t *object, const char *key)
{
    const json_t *list = json_object_get(object, key);
    char *text = json_array_size(list) ? json_dumps(list, 0) : NULL;
    json_object_set_new(object, key, json_string(text));
    const char *kept = text ? json_string_value(json_object_get(object, key)) : NULL;
    free(text);
    return kept;
}

/* From OpenAI's form, whose arguments may be an object or its text, to that of a turn. */
static bool read_calls(json_t *message, struct chat_turn *turn)
{
    json_t *call;
    size_t index;
    json_array_foreach (json_object_get(message, "tool_calls"), index, call) {
        const char *text;
        json_object_update(call, json_object_get(call, "function"));
        if (json_get_string(call, "arguments", &text))
            json_object_set_new(call, "arguments", json_loads(text, 0, NULL));
        if (!json_get_string(call, "name", &text) ||
            !json_is_object(json_object_get(call, "arguments")))
            return false;
    }
    turn->calls = member_as_text(message, "tool_calls");
    turn->content = turn->calls ? "" : NULL;
    json_get_string(message, "tool_call_id", &turn->call_id);
    return true;
}

static bool read_turns(json_t *messages, struct chat_turn *turns, struct error *err)
{
    if (!json_is_array(messages))
        return fail(err,
                    "--chat needs a JSON list such as [{\"role\": \"user\", \"content\": \"Hi\"}]");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        if (!read_calls(message, &turns[i]))
            return fail(err, "a tool call of message %zu lacks its name, or an object of arguments",
                        i + 1);
        json_get_string(message, "content", &turns[i].content);
        if (!json_get_string(message, "role", &turns[i].role) || !turns[i].content)
            return fail(err, "message %zu needs a \"role\" and a \"content\", both strings", i + 1);
        if (!json_get_string(message, "reasoning_content", &turns[i].thinking) &&
            json_get_string(message, "thinking", &turns[i].thinking))
            json_get_string(message, "answer", &turns[i].content); /* as in our own exports */
    }
    return true;
}

/* The list may also be the "messages" of an object, as `hearth chats show --json` prints it, or as
 * a request to a server has them, beside its "tools". */
static bool tokenize_chat(const struct settings *settings, const struct loaded_model *model,
                          const struct buffer *input, struct error *err)
{
    json_t *root = json_parse(input->data, input->size, "standard input", err);
    json_t *messages = json_has(root, "messages") ? json_object_get(root, "messages") : root;
    int count = (int)json_array_size(messages);
    struct chat_turn *turns = calloc(count + 1, sizeof *turns);
    struct chat_prompt prompt = {0};
    bool ok = root && (turns || fail_memory(err)) && read_turns(messages, turns + 1, err);
    if (ok) {
        turns[0] = (struct chat_turn){"system", .content = settings->system};
        bool adds_system =
            count && settings->system && *settings->system && strcmp(turns[1].role, "system") != 0;
        struct chat_request request = {turns + !adds_system, count + adds_system,
                                       .thinking = thinking_from_word(settings->think),
                                       .tools = member_as_text(root, "tools")};
        ok = chat_format_render(model->format, &request, &prompt, err) &&
             print_prompt(&prompt, settings->json, err);
    }
    chat_prompt_free(&prompt);
    free(turns);
    json_decref(root);
    return ok;
}

bool command_tokenize(const struct settings *settings, struct error *err)
{
    struct buffer input = {0};
    struct loaded_model *model = loader_open(settings, NEED_TEXT, NULL, err);
    bool ok = model && file_read(NULL, TOKENIZER_MAX_TEXT_BYTES, &input, err) &&
              (settings->chat ? tokenize_chat : tokenize_text)(settings, model, &input, err);
    buffer_free(&input);
    loader_close(model);
    return ok;
}
