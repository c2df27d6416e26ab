#include "app/server/query.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/buffer.h"
#include "engine/text/tools.h"

void query_refuse(struct query *q, const char *format, ...)
{
    if (q->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(q->problem.message, sizeof q->problem.message, format, arguments);
    va_end(arguments);
    q->failed = true;
}

static void check_memory(struct query *q, bool ok)
{
    if (!ok)
        query_refuse(q, "out of memory");
}

/* Takes the reference, and gives it up when the query closes. */
static const char *keep(struct query *q, json_t *string)
{
    check_memory(q, !json_array_append_new(q->kept, string));
    return q->failed ? "" : json_string_value(string);
}

/* NULL for NULL. */
static const char *keep_as_text(struct query *q, const json_t *value)
{
    char *text = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT) : NULL;
    const char *kept = value ? keep(q, json_string(text)) : NULL;
    free(text);
    return kept;
}

void query_open(struct query *q, const struct settings *settings, const char *body, size_t size)
{
    *q = (struct query){.request = {.kind = REQUEST_REPLY,
                                    .thinking = thinking_from_word(settings->think),
                                    .sampling = settings->sampling,
                                    .max_tokens = settings->max_tokens},
                        .turns = json_array(),
                        .tools = json_array(),
                        .kept = json_array()};
    q->failed = !(q->body = json_parse(body, size, "the request", &q->problem));
    if (!json_is_object(q->body))
        query_refuse(q, "the request should be a JSON object");
}

bool query_finish(struct query *q)
{
    size_t count = json_array_size(q->turns);
    if (!count)
        query_refuse(q, "there is no message to reply to");
    check_memory(q, (q->chat = calloc(count + 1, sizeof *q->chat)));
    for (size_t i = 0; !q->failed && i < count; i++) {
        const json_t *turn = json_array_get(q->turns, i);
        json_get_string(turn, "role", &q->chat[i].role);
        json_get_string(turn, "content", &q->chat[i].content);
        json_get_string(turn, "thinking", &q->chat[i].thinking);
        json_get_string(turn, "call_id", &q->chat[i].call_id);
        q->chat[i].calls = keep_as_text(q, json_object_get(turn, "calls"));
    }
    q->request.turns = q->chat;
    q->request.turn_count = (int)count;
    q->request.tools = json_array_size(q->tools) ? keep_as_text(q, q->tools) : NULL;
    q->request.terms.schema = keep_as_text(q, q->schema);
    return !q->failed;
}

void query_close(struct query *q)
{
    json_decref(q->body);
    json_decref(q->turns);
    json_decref(q->tools);
    json_decref(q->kept);
    free(q->chat);
}

json_t *query_member(struct query *q, const json_t *object, const char *key, json_type type)
{
    static const char *const names[] = {[JSON_OBJECT] = "an object",
                                        [JSON_ARRAY] = "a list",
                                        [JSON_STRING] = "a string",
                                        [JSON_TRUE] = "true or false"};
    json_t *member = json_object_get(object, key);
    if (!json_has(object, key))
        return NULL;
    if (json_typeof(member) == type || (type == JSON_TRUE && json_is_false(member)))
        return member;
    query_refuse(q, "\"%s\" should be %s", key, names[type]);
    return NULL;
}

const char *query_string(struct query *q, const json_t *object, const char *key)
{
    const json_t *member = query_member(q, object, key, JSON_STRING);
    if (!member)
        query_refuse(q, "\"%s\" is missing", key);
    return member ? json_string_value(member) : "";
}

static const char *text_of_part(struct query *q, const json_t *part)
{
    const char *type = query_string(q, part, "type");
    if (!strcmp(type, "refusal"))
        return query_string(q, part, type);
    if (strcmp(type, "text") != 0 && !strstr(type, "_text"))
        query_refuse(q,
                     "content of the type \"%.40s\" cannot be read: Hearth takes only text, "
                     "and no images, sound or files",
                     type);
    return query_string(q, part, "text");
}

const char *query_text(struct query *q, const json_t *content)
{
    if (json_is_string(content))
        return json_string_value(content);
    if (json_is_object(content))
        return text_of_part(q, content);
    if (content && !json_is_null(content) && !json_is_array(content))
        query_refuse(q, "content should be a string, or a list of parts");
    struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(content); i++)
        buffer_printf(&text, "%s%s", i ? "\n" : "", text_of_part(q, json_array_get(content, i)));
    const char *kept = keep(q, text.failed ? NULL : json_string(buffer_text(&text)));
    buffer_free(&text);
    return kept;
}

void query_refuse_member(struct query *q, const char *key, const char *reason)
{
    const json_t *value = json_object_get(q->body, key);
    if (json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
        json_array_size(value) || json_object_size(value))
        query_refuse(q, "\"%s\" is not supported: %s", key, reason);
}

static double read_number(struct query *q, const char *key, double least, double most,
                          double otherwise)
{
    double number = otherwise;
    if (json_has(q->body, key) &&
        !(json_get_number(q->body, key, &number) && number >= least && number <= most))
        query_refuse(q, "\"%s\" should be a number from %.10g to %.10g", key, least, most);
    return q->failed ? otherwise : number;
}

static void add_stop(struct query *q, const json_t *stop, const char *key)
{
    struct stop_list *stops = &q->request.stops;
    if (json_is_string(stop) && json_string_length(stop) <= QUERY_MAX_STOP_BYTES &&
        stops->count < MAX_STOPS)
        stops->texts[stops->count++] = json_string_value(stop);
    else
        query_refuse(q, "\"%s\" takes at most %d strings, each of at most %d bytes", key, MAX_STOPS,
                     QUERY_MAX_STOP_BYTES);
}

void query_read_options(struct query *q, const char *limit_key, const char *stop_key)
{
    struct sampling *s = &q->request.sampling;
    s->temperature = (float)read_number(q, "temperature", 0, 100, s->temperature);
    s->top_p = (float)read_number(q, "top_p", 0, 1, s->top_p);
    s->min_p = (float)read_number(q, "min_p", 0, 1, s->min_p);
    s->top_k = (int)read_number(q, "top_k", -1, INT32_MAX, s->top_k);
    s->repeat_penalty = (float)read_number(q, "repeat_penalty", 0.01, 100, s->repeat_penalty);
    int64_t seed = (int64_t)s->seed;
    if (json_has(q->body, "seed") && !json_get_integer(q->body, "seed", &seed))
        query_refuse(q, "\"seed\" should be a whole number");
    s->seed = (uint64_t)seed;
    q->request.max_tokens = (int)read_number(q, limit_key, 1, INT32_MAX, q->request.max_tokens);
    q->streams = json_is_true(query_member(q, q->body, "stream", JSON_TRUE));
    if (read_number(q, "n", 1, INT32_MAX, 1) != 1)
        query_refuse(q, "\"n\" above 1 is not supported: send a request for each reply");

    const json_t *stops = json_object_get(q->body, stop_key);
    if (json_has(q->body, stop_key) && !json_is_array(stops))
        add_stop(q, stops, stop_key);
    for (size_t i = 0; i < json_array_size(stops); i++)
        add_stop(q, json_array_get(stops, i), stop_key);
}

void query_set_effort(struct query *q, const json_t *effort)
{
    const char *word = json_string_value(effort);
    if (word)
        q->request.thinking =
            !strcmp(word, "none") || !strcmp(word, "minimal") ? THINKING_OFF : THINKING_ON;
}

void query_set_format(struct query *q, const json_t *format, const json_t *holder)
{
    if (!format || json_member_is(format, "type", "text"))
        return;
    q->schema = query_member(q, holder, "schema", JSON_OBJECT);
    if (!q->schema && json_member_is(format, "type", "json_object")) {
        q->schema = json_pack("{s:s}", "type", "object");
        keep(q, q->schema);
    } else if (!q->schema) {
        query_refuse(q, "a format should be text, json_object, or json_schema with a \"schema\"");
    }
    if (q->failed)
        q->schema = NULL;
}

static json_t *last_turn(const struct query *q)
{
    return json_array_get(q->turns, json_array_size(q->turns) - 1);
}

static json_t *new_turn(struct query *q, const char *role)
{
    if (json_array_size(q->turns) == QUERY_MAX_TURNS)
        query_refuse(q, "there are more messages than the limit of %d", QUERY_MAX_TURNS);
    if (!q->failed)
        check_memory(q, !json_array_append_new(
                            q->turns, json_pack("{s:s,s:s}", "role", role, "content", "")));
    return last_turn(q);
}

/* Adds a paragraph to one of a turn's texts. Each copies the text, hence the limit. */
static void extend(struct query *q, json_t *turn, const char *key, const char *text)
{
    const char *old = "";
    json_get_string(turn, key, &old);
    if (*old && *text && ++q->joins > QUERY_MAX_JOINS)
        query_refuse(q, "messages come in more pieces than the limit of %d", QUERY_MAX_JOINS);
    if (*text && !q->failed)
        check_memory(q, !json_object_set_new(
                            turn, key, json_sprintf("%s%s%s", old, *old ? "\n\n" : "", text)));
}

/* Many templates take one system message, and only at the start. Moving a later one there would
 * also change the start of the prompt, which is cached; so it becomes the user's. */
void query_add_turn(struct query *q, const char *role, const char *text)
{
    bool is_system = !strcmp(role, "system") || !strcmp(role, "developer");
    if (!is_system && strcmp(role, "user") != 0 && strcmp(role, "assistant") != 0)
        query_refuse(q, "the role \"%.40s\" is unknown: use system, user, assistant or tool", role);
    json_t *turn = last_turn(q);
    if (!is_system || !json_member_is(turn, "role", "system"))
        turn = new_turn(q, !is_system ? role : turn ? "user" : "system");
    extend(q, turn, "content", text);
}

static json_t *reply_turn(struct query *q)
{
    return json_member_is(last_turn(q), "role", "assistant") ? last_turn(q)
                                                             : new_turn(q, "assistant");
}

void query_add_thinking(struct query *q, const char *text)
{
    if (*text)
        extend(q, reply_turn(q), "thinking", text);
}

void query_add_reply(struct query *q, const char *text)
{
    extend(q, reply_turn(q), "content", text);
}

void query_add_call(struct query *q, const char *id, const char *name, json_t *arguments)
{
    struct error ignored;
    const char *text = json_string_value(arguments);
    arguments = !text   ? json_incref(arguments)
                : *text ? json_parse(text, strlen(text), "", &ignored)
                        : json_object();
    if (!json_is_object(arguments))
        query_refuse(q, "the arguments of a call to \"%.64s\" are not a JSON object", name);
    json_t *turn = reply_turn(q);
    if (!json_has(turn, "calls"))
        json_object_set_new(turn, "calls", json_array());
    json_t *call = json_pack("{s:s,s:s,s:o}", "id", id, "name", name, "arguments", arguments);
    check_memory(q, !json_array_append_new(json_object_get(turn, "calls"), call));
}

void query_add_result(struct query *q, const char *call_id, const char *text)
{
    json_t *turn = new_turn(q, "tool");
    extend(q, turn, "content", text);
    check_memory(q, !json_object_set_new(turn, "call_id", json_string(call_id)));
}

void query_add_tool(struct query *q, const json_t *function, const char *schema_key)
{
    const char *name = query_string(q, function, "name");
    if (!tool_name_is_valid(name))
        query_refuse(q, "a tool's name should be 1 to %d letters, digits, or any of _ - .",
                     TOOL_NAME_BYTES);
    if (json_array_size(q->tools) == QUERY_MAX_TOOLS)
        query_refuse(q, "there are more tools than the limit of %d", QUERY_MAX_TOOLS);
    const char *description =
        json_string_value(query_member(q, function, "description", JSON_STRING));
    json_t *schema = json_incref(query_member(q, function, schema_key, JSON_OBJECT));
    if (!schema)
        schema = json_pack("{s:s,s:{}}", "type", "object", "properties");
    json_t *tool = json_pack("{s:s,s:{s:s,s:s,s:o}}", "type", "function", "function", "name", name,
                             "description", description ? description : "", "parameters", schema);
    check_memory(q, !json_array_append_new(q->tools, tool));
}

void query_choose_tool(struct query *q, const char *mode, const char *name)
{
    if (name || !strcmp(mode, "required"))
        q->request.terms.required_tool = name ? name : "";
    else if (!strcmp(mode, "none"))
        json_array_clear(q->tools);
    else if (strcmp(mode, "auto") != 0)
        query_refuse(q, "the \"tool_choice\" \"%.40s\" is not supported", mode);
    if (q->request.terms.required_tool && !json_array_size(q->tools))
        query_refuse(q, "\"tool_choice\" asks for a call, but there are no tools");
}

static const json_t *function_of(const json_t *holder)
{
    return json_has(holder, "function") ? json_object_get(holder, "function") : holder;
}

void query_read_tools(struct query *q)
{
    /* Other types are run by OpenAI's servers, or take no JSON. Agents send them regardless. */
    const json_t *tools = query_member(q, q->body, "tools", JSON_ARRAY);
    for (size_t i = 0; !q->failed && i < json_array_size(tools); i++)
        if (!strcmp(query_string(q, json_array_get(tools, i), "type"), "function"))
            query_add_tool(q, function_of(json_array_get(tools, i)), "parameters");
    q->request.terms.one_call =
        json_is_false(query_member(q, q->body, "parallel_tool_calls", JSON_TRUE));

    const json_t *choice = json_object_get(q->body, "tool_choice");
    if (json_is_string(choice))
        query_choose_tool(q, json_string_value(choice), NULL);
    else if (json_member_is(choice, "type", "function"))
        query_choose_tool(q, "required", query_string(q, function_of(choice), "name"));
    else if (json_has(q->body, "tool_choice"))
        query_refuse(q, "\"tool_choice\" should be none, auto, required, or one function");
}
