/* OpenAI's /v1/responses, with no state: each request brings its whole conversation. */
#include <string.h>

#include "app/server/dialect.h"

static void read_item(struct query *q, const json_t *item)
{
    const char *type = "message";
    json_get_string(item, "type", &type);
    const json_t *content = json_object_get(item, "content");
    if (!strcmp(type, "message") && json_member_is(item, "role", "assistant"))
        query_add_reply(q, query_text(q, content));
    else if (!strcmp(type, "message"))
        query_add_turn(q, query_string(q, item, "role"), query_text(q, content));
    else if (!strcmp(type, "reasoning"))
        query_add_thinking(q, query_text(q, content));
    else if (!strcmp(type, "function_call"))
        query_add_call(q, query_string(q, item, "call_id"), query_string(q, item, "name"),
                       json_object_get(item, "arguments"));
    else if (!strcmp(type, "function_call_output"))
        query_add_result(q, query_string(q, item, "call_id"),
                         query_text(q, json_object_get(item, "output")));
    else
        query_refuse(q, "an input of the type \"%.40s\" is not supported", type);
}

static void read_request(struct query *q)
{
    static const char stateless[] = "nothing is stored, so send the whole conversation as input";
    query_refuse_member(q, "previous_response_id", stateless);
    query_refuse_member(q, "conversation", stateless);
    query_refuse_member(q, "background", "nothing is stored, so wait for the reply");
    query_read_options(q, "max_output_tokens", "stop");
    query_read_tools(q);
    query_set_effort(q, json_object_get(json_object_get(q->body, "reasoning"), "effort"));
    const json_t *text = query_member(q, q->body, "text", JSON_OBJECT);
    const json_t *format = query_member(q, text, "format", JSON_OBJECT);
    query_set_format(q, format, format);

    if (json_has(q->body, "instructions"))
        query_add_turn(q, "system", query_string(q, q->body, "instructions"));
    const json_t *input = json_object_get(q->body, "input");
    if (!json_is_array(input))
        query_add_turn(q, "user", query_string(q, q->body, "input"));
    for (size_t i = 0; !q->failed && i < json_array_size(input); i++)
        read_item(q, json_array_get(input, i));
}

static const struct {
    const char *id_prefix, *delta_event, *done_event;
} kinds[] = {
    [PART_THINKING] = {"rs_", "reasoning_text.delta", "reasoning_text.done"},
    [PART_TEXT] = {"msg_", "output_text.delta", "output_text.done"},
    [PART_CALL] = {"fc_", "function_call_arguments.delta", "function_call_arguments.done"},
};

static json_t *content_of(const struct part *part)
{
    const char *text = buffer_text(&part->text);
    if (part->kind == PART_THINKING)
        return json_pack("{s:s,s:s}", "type", "reasoning_text", "text", text);
    return json_pack("{s:s,s:s,s:[]}", "type", "output_text", "text", text, "annotations");
}

static json_t *item_of(const struct part *part, bool done)
{
    json_t *content = done && part->kind != PART_CALL ? content_of(part) : NULL, *item;
    if (part->kind == PART_CALL)
        item = json_pack("{s:s,s:s+,s:s,s:s}", "type", "function_call", "call_id", "call_",
                         part->id, "name", part->name, "arguments", buffer_text(&part->text));
    else if (part->kind == PART_TEXT)
        item = json_pack("{s:s,s:s,s:[o*]}", "type", "message", "role", "assistant", "content",
                         content);
    else
        item = json_pack("{s:s,s:[],s:[o*]}", "type", "reasoning", "summary", "content", content);
    json_object_update_new(item, json_pack("{s:s+,s:s}", "id", kinds[part->kind].id_prefix,
                                           part->id, "status", done ? "completed" : "in_progress"));
    return item;
}

static json_t *response(const struct answer *a, const char *status)
{
    json_t *output = json_array();
    for (int i = 0; i < a->part_count; i++)
        json_array_append_new(output, item_of(&a->parts[i], true));
    json_t *tools = json_object_get(a->query->body, "tools");
    json_t *choice = json_object_get(a->query->body, "tool_choice");
    /* clang-format off */
    return json_pack("{s:s+,s:s,s:I,s:s,s:s,s:o,s:n,s:n,s:n,s:b,s:b,s:o,s:o}",
        "id", "resp_", a->id,
        "object", "response",
        "created_at", a->created,
        "status", status,
        "model", a->model,
        "output", output,
        "error", "incomplete_details", "usage",
        "store", false,
        "parallel_tool_calls", !a->query->request.terms.one_call,
        "tools", json_is_array(tools) ? json_incref(tools) : json_array(),
        "tool_choice", choice && !json_is_null(choice) ? json_incref(choice) : json_string("auto"));
    /* clang-format on */
}

static json_t *whole(const struct answer *a)
{
    const struct reply_figures *f = &a->figures;
    json_t *result = response(a, answer_is_cut(a) ? "incomplete" : "completed");
    if (answer_is_cut(a))
        json_object_set_new(result, "incomplete_details",
                            json_pack("{s:s}", "reason", "max_output_tokens"));
    json_object_set_new(
        result, "usage",
        json_pack("{s:i,s:{s:i,s:i},s:i,s:{s:i},s:i}", "input_tokens", f->prompt_tokens,
                  "input_tokens_details", "cached_tokens", f->cached_tokens, "cache_write_tokens",
                  0, "output_tokens", f->tokens, "output_tokens_details", "reasoning_tokens",
                  a->thinking_tokens, "total_tokens", f->prompt_tokens + f->tokens));
    return result;
}

static void send_event(struct answer *a, const char *type, json_t *fields)
{
    json_t *event =
        json_pack("{s:s+,s:i}", "type", "response.", type, "sequence_number", a->event_count);
    json_object_update_new(event, fields);
    answer_send(a, event);
}

static void send_about(struct answer *a, const struct part *part, const char *type, json_t *fields)
{
    json_object_update_new(fields, json_pack("{s:s+,s:i}", "item_id", kinds[part->kind].id_prefix,
                                             part->id, "output_index", a->part_count - 1));
    if (part->kind != PART_CALL)
        json_object_set_new(fields, "content_index", json_integer(0));
    if (!strncmp(type, "output_text", strlen("output_text")))
        json_object_set_new(fields, "logprobs", json_array());
    send_event(a, type, fields);
}

static void send_item(struct answer *a, const struct part *part, bool done)
{
    send_event(
        a, done ? "output_item.done" : "output_item.added",
        json_pack("{s:i,s:o}", "output_index", a->part_count - 1, "item", item_of(part, done)));
}

static void begin(struct answer *a)
{
    send_event(a, "created", json_pack("{s:o}", "response", response(a, "in_progress")));
    send_event(a, "in_progress", json_pack("{s:o}", "response", response(a, "in_progress")));
}

static void open_part(struct answer *a, const struct part *part)
{
    send_item(a, part, false);
    if (part->kind != PART_CALL)
        send_about(a, part, "content_part.added", json_pack("{s:o}", "part", content_of(part)));
}

static void add(struct answer *a, const struct part *part, const char *piece)
{
    send_about(a, part, kinds[part->kind].delta_event, json_pack("{s:s}", "delta", piece));
}

static void close_part(struct answer *a, const struct part *part)
{
    send_about(a, part, kinds[part->kind].done_event,
               json_pack("{s:s,s:s*}", part->kind == PART_CALL ? "arguments" : "text",
                         buffer_text(&part->text), "name", part->name));
    if (part->kind != PART_CALL)
        send_about(a, part, "content_part.done", json_pack("{s:o}", "part", content_of(part)));
    send_item(a, part, true);
}

static void end(struct answer *a)
{
    send_event(a, answer_is_cut(a) ? "incomplete" : "completed",
               json_pack("{s:o}", "response", whole(a)));
}

static void abort_stream(struct answer *a, const struct fault *fault)
{
    json_t *failed = response(a, "failed");
    json_object_set_new(failed, "error",
                        json_pack("{s:s,s:s}", "code", "server_error", "message", fault->message));
    send_event(a, "failed", json_pack("{s:o}", "response", failed));
}

const struct dialect dialect_responses = {read_request, whole, openai_error, begin, open_part, add,
                                          close_part,   end,   abort_stream};
