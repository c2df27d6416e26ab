#include "engine/text/messages.h"

#include <string.h>

#include "engine/base/json.h"
#include "engine/base/unicode.h"
#include "engine/text/tools.h"

#define BLANKS " \t\r\n"

/* Templates cut a reply at any marker that they find in it. One that is only quoted is hidden from
 * them by this noncharacter, U+FDD0, which is taken out of their output again. */
static const char disguise[] = "\xef\xb7\x90";

static const char *after_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

void messages_split(const struct chat_turn *turn, const struct markers *markers,
                    struct buffer *thinking, struct buffer *answer)
{
    const char *content = turn->content, *thought = turn->thinking ? turn->thinking : "";
    size_t size = strlen(thought);
    const char *const pairs[][2] = {{THINK_OPEN, THINK_CLOSE},
                                    {markers->open.text, markers->close.text}};
    for (size_t i = 0; !size && i < COUNT_OF(pairs) && !strcmp(turn->role, "assistant"); i++) {
        const char *start = after_prefix(content + strspn(content, BLANKS), pairs[i][0]);
        if (!start)
            continue;
        thought = start + strspn(start, BLANKS);
        const char *end = strstr(thought, pairs[i][1]);
        size = end ? (size_t)(end - thought) : strlen(thought);
        content = end ? end + strlen(pairs[i][1]) : "";
        content += strspn(content, "\r\n");
        while (end && size && strchr(BLANKS, thought[size - 1]))
            size--;
    }
    utf8_mend(thinking, thought, size);
    utf8_mend(answer, content, strlen(content));
}

static void add_disguised(struct buffer *out, const struct buffer *words,
                          const struct markers *markers)
{
    for (size_t at = 0, size; at < words->size; at += size) {
        const char *text = words->data + at;
        size = utf8_next(text, words->size - at, &(int32_t){0});
        buffer_append(out, text, size);
        if (after_prefix(text, markers->open.text) || after_prefix(text, markers->close.text))
            buffer_add(out, disguise);
    }
    out->failed |= words->failed;
}

static void remove_disguises(struct jinja_output *output)
{
    size_t size = 0;
    for (size_t at = 0; at < output->size; at++) {
        if (output->marks[at] == MARK_REPLY_WORDS && after_prefix(output->text + at, disguise)) {
            at += strlen(disguise) - 1;
            continue;
        }
        output->text[size] = output->text[at];
        output->marks[size++] = output->marks[at];
    }
    output->text[output->size = size] = '\0';
}

static json_t *reply_message(const struct chat_request *request, const struct markers *markers,
                             const struct buffer *thinking, const struct buffer *answer)
{
    struct buffer thought = {0}, content = {0};
    add_disguised(&thought, thinking, markers);
    /* With thinking off, such a template may write an empty block of its own before each reply. */
    if (thought.size && markers->place == THINKING_IN_CONTENT && request->thinking != THINKING_OFF)
        buffer_printf(&content, "%s%s%s", markers->opening, thought.data, markers->closing);
    add_disguised(&content, answer, markers);
    const char *text = buffer_text(&content);
    json_t *message;
    if (thought.failed || content.failed)
        message = NULL;
    else if (!thought.size || markers->place == THINKING_IN_CONTENT)
        message = json_pack("{ss ss}", "role", "assistant", "content", text);
    else if (markers->place == THINKING_IN_FIELD)
        message =
            json_pack("{ss ss ss ss ss}", "role", "assistant", "content", text, "reasoning_content",
                      thought.data, "reasoning", thought.data, "thinking", thought.data);
    else
        message = json_pack("{ss s[{ss ss} {ss ss}]}", "role", "assistant", "content", "type",
                            "thinking", "thinking", thought.data, "type", "text", "text", text);
    buffer_free(&thought);
    buffer_free(&content);
    return message;
}

/* Mistral's templates want nine letters or digits, and no others show an id. */
static json_t *short_id(const char *id)
{
    uint64_t hash = 0xcbf29ce484222325U; /* FNV-1a */
    for (; id && *id; id++)
        hash = (hash ^ (uint8_t)*id) * 0x100000001b3U;
    return json_sprintf("%09llx", (unsigned long long)((hash ^ hash >> 36) & 0xfffffffffU));
}

/* For a template that shows no calls: they join the content, as the model wrote them. */
static bool write_calls(json_t *message, const json_t *calls, const struct tool_format *format)
{
    const char *words = "";
    json_get_string(message, "content", &words);
    struct buffer content = {0};
    buffer_printf(&content, "%s%s", words, *words && words[strlen(words) - 1] != '\n' ? "\n" : "");
    size_t start = content.size;
    tool_calls_write(format, calls, &content);
    bool ok = !content.failed &&
              !json_object_update_new(message, json_pack("{ss sI}", "content", content.data,
                                                         "calls_start", (json_int_t)start));
    buffer_free(&content);
    return ok;
}

static bool list_calls(json_t *message, const json_t *calls, const struct markers *markers)
{
    json_t *list = json_array(), *call;
    size_t index;
    bool ok = !json_object_set_new(message, "tool_calls", list);
    json_array_foreach (calls, index, call)
        ok = ok &&
             !json_array_append_new(
                 list, json_pack("{so ss s{sO sO}}", "id",
                                 short_id(json_string_value(json_object_get(call, "id"))), "type",
                                 "function", "function", "name", json_object_get(call, "name"),
                                 "arguments", json_object_get(call, "arguments")));
    /* Harmony's template takes words or thinking before a call, but not both. */
    if (markers->body != NO_TOKEN && json_has(message, "thinking"))
        json_object_set_new(message, "content", json_string(""));
    return ok;
}

/* Adds what the turn has of calls and their results. */
static bool add_tool_use(json_t *message, const struct chat_turn *turn,
                         const struct markers *markers)
{
    if (turn->call_id)
        return !json_object_set_new(message, "tool_call_id", short_id(turn->call_id));
    if (!turn->calls)
        return true;
    json_t *calls = json_loads(turn->calls, 0, NULL);
    bool ok = calls && (markers->tool_format && !markers->shows_calls
                            ? write_calls(message, calls, markers->tool_format)
                            : list_calls(message, calls, markers));
    json_decref(calls);
    return ok;
}

static const char *fitted_role(const struct chat_turn *turn, enum fitting fitting)
{
    return fitting == FIT_NO_SYSTEM && !strcmp(turn->role, "system") ? "user" : turn->role;
}

static json_t *fitted_messages(const struct chat_request *request, const struct markers *markers,
                               enum fitting fitting)
{
    json_t *messages = json_array();
    struct buffer thinking = {0}, content = {0};
    bool ok = messages;
    for (int i = 0; ok && i < request->count; i++) {
        const struct chat_turn *turn = &request->turns[i];
        const char *role = fitted_role(turn, fitting);
        buffer_add(&content, content.size ? "\n\n" : "");
        buffer_truncate(&thinking, 0);
        messages_split(turn, markers, &thinking, &content);
        if (fitting != FIT_AS_IT_IS && i + 1 < request->count && !turn->calls && !turn->call_id &&
            !strcmp(role, fitted_role(turn + 1, fitting)))
            continue;
        json_t *message = !strcmp(role, "assistant")
                              ? reply_message(request, markers, &thinking, &content)
                              : json_pack("{ss ss}", "role", role, "content", content.data);
        ok = !json_array_append_new(messages, message) && !content.failed &&
             add_tool_use(message, turn, markers);
        buffer_truncate(&content, 0);
    }
    buffer_free(&thinking);
    buffer_free(&content);
    if (!ok)
        json_decref(messages);
    return ok ? messages : NULL;
}

json_t *messages_variables(const struct chat_request *request, const struct markers *markers,
                           const struct tokenizer *tokenizer, enum fitting fitting)
{
    static const char *const names[] = {"bos_token", "eos_token", "unk_token", "pad_token"};
    json_t *variables =
        json_pack("{so sb so sn}", "messages", fitted_messages(request, markers, fitting),
                  "add_generation_prompt", true, "tools",
                  request->tools ? json_loads(request->tools, 0, NULL) : json_null(), "documents");
    for (size_t i = 0; variables && i < COUNT_OF(names); i++) {
        const char *text = tokenizer_named_token(tokenizer, names[i]);
        if (text)
            json_object_set_new(variables, names[i], json_string(text));
    }
    if (variables && request->thinking != THINKING_DEFAULT) {
        bool on = request->thinking == THINKING_ON;
        json_object_set_new(variables, "enable_thinking", json_boolean(on));
        json_object_set_new(variables, "thinking", json_boolean(on)); /* DeepSeek's, Granite's */
    }
    return variables;
}

/* The markers that were put around a reply's thinking go back to the model as it wrote them. */
static void unmark_thinking(const struct markers *markers, const char *text, char *marks)
{
    const char *closing = strstr(text, markers->closing);
    if (!after_prefix(text, markers->opening) || !closing)
        return;
    memset(marks, 0, strlen(markers->opening));
    memset(marks + (closing - text), 0, strlen(markers->closing));
}

static void unmark_calls(const struct tool_format *format, const char *text, char *marks)
{
    for (size_t at = 0; text[at]; at++)
        memset(marks + at, 0, tool_marker_size(format, text + at));
}

static char mark_tools(const char *key)
{
    return !strcmp(key, "tools") || !strcmp(key, "tool_calls") ? MARK_WORDS : 0;
}

static void mark_words(const void *context, const json_t *object, const char *key, char *marks)
{
    const struct markers *markers = context;
    if (!strcmp(key, "role") || !strcmp(key, "type") || json_has(object, "messages"))
        return;
    const char *text = json_string_value(json_object_get(object, key));
    bool reply = json_member_is(object, "role", "assistant") || !json_has(object, "role");
    bool system = json_member_is(object, "role", "system");
    memset(marks, reply ? MARK_REPLY_WORDS : system ? MARK_SYSTEM_WORDS : MARK_WORDS, strlen(text));
    if (json_member_is(object, "role", "assistant") && !strcmp(key, "content"))
        unmark_thinking(markers, text, marks);
    int64_t start;
    if (!strcmp(key, "content") && json_get_integer(object, "calls_start", &start))
        unmark_calls(markers->tool_format, text + start, marks + start);
}

bool messages_render(const struct jinja *template, const json_t *variables,
                     const struct markers *markers, struct jinja_output *output, struct error *err)
{
    struct jinja_input input = {variables, mark_words, time(NULL), markers, mark_tools};
    if (!jinja_render(template, &input, output, err))
        return false;
    remove_disguises(output);
    return true;
}
