/* Anthropic's /v1/messages and /v1/messages/count_tokens. */
#include <string.h>

#include "app/server/dialect.h"

/* Claude Code starts its system prompt with this, and a text that changes at every request. It is
 * meant for Anthropic's servers, and would spoil the cached context. */
static const char billing_header[] = "x-anthropic-billing-header:";

static void read_system(struct query *q)
{
    json_t *system = json_object_get(q->body, "system");
    const char *first = "";
    json_get_string(json_array_get(system, 0), "text", &first);
    if (!strncmp(first, billing_header, strlen(billing_header)))
        json_array_remove(system, 0);
    const char *text = query_text(q, system);
    if (*text)
        query_add_turn(q, "system", text);
}

static void read_reply_block(struct query *q, const json_t *block)
{
    if (json_member_is(block, "type", "thinking"))
        query_add_thinking(q, query_string(q, block, "thinking"));
    else if (json_member_is(block, "type", "tool_use"))
        query_add_call(q, query_string(q, block, "id"), query_string(q, block, "name"),
                       json_object_get(block, "input"));
    else if (!json_member_is(block, "type", "redacted_thinking"))
        query_add_reply(q, query_text(q, block));
}

static void read_message(struct query *q, const json_t *message)
{
    const char *role = query_string(q, message, "role");
    const json_t *content = json_object_get(message, "content");
    if (!json_is_array(content)) {
        query_add_turn(q, role, query_text(q, content));
        return;
    }
    json_t *words = json_array(), *block;
    size_t index;
    json_array_foreach (content, index, block) {
        if (!strcmp(role, "assistant"))
            read_reply_block(q, block);
        else if (json_member_is(block, "type", "tool_result"))
            query_add_result(q, query_string(q, block, "tool_use_id"),
                             query_text(q, json_object_get(block, "content")));
        else
            json_array_append(words, block);
    }
    if (json_array_size(words))
        query_add_turn(q, role, query_text(q, words));
    json_decref(words);
}

static void read_tools(struct query *q)
{
    /* A tool with a type of its own is one that Anthropic defines, and no local model knows. */
    const json_t *tools = query_member(q, q->body, "tools", JSON_ARRAY);
    for (size_t i = 0; !q->failed && i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);
        if (!json_has(tool, "type") || json_member_is(tool, "type", "custom"))
            query_add_tool(q, tool, "input_schema");
    }
    const json_t *choice = query_member(q, q->body, "tool_choice", JSON_OBJECT);
    const char *mode = choice ? query_string(q, choice, "type") : "auto";
    query_choose_tool(q, strcmp(mode, "any") ? mode : "required",
                      strcmp(mode, "tool") ? NULL : query_string(q, choice, "name"));
    json_get_flag(choice, "disable_parallel_tool_use", &q->request.terms.one_call);
}

static void read_request(struct query *q)
{
    query_read_options(q, "max_tokens", "stop_sequences");
    read_tools(q);
    const json_t *format =
        query_member(q, json_object_get(q->body, "output_config"), "format", JSON_OBJECT);
    format = format ? format : query_member(q, q->body, "output_format", JSON_OBJECT);
    query_set_format(q, format, format);

    /* Clients that do not ask for thinking expect the first block to be the text. */
    const json_t *thinking = query_member(q, q->body, "thinking", JSON_OBJECT);
    q->hides_thinking = !thinking || json_member_is(thinking, "type", "disabled");
    if (thinking || q->request.thinking == THINKING_DEFAULT)
        q->request.thinking = q->hides_thinking ? THINKING_OFF : THINKING_ON;

    read_system(q);
    const json_t *messages = query_member(q, q->body, "messages", JSON_ARRAY);
    if (!json_array_size(messages))
        query_refuse(q, "\"messages\" is missing, or empty");
    for (size_t i = 0; !q->failed && i < json_array_size(messages); i++)
        read_message(q, json_array_get(messages, i));
    const json_t *last = json_array_get(q->turns, json_array_size(q->turns) - 1);
    q->request.continuing = json_member_is(last, "role", "assistant") && !json_has(last, "calls");
}

static void read_count_request(struct query *q)
{
    read_request(q);
    q->request.kind = REQUEST_COUNT;
    q->streams = false;
}

static json_t *block_of(const struct part *part)
{
    const char *text = buffer_text(&part->text);
    if (part->kind == PART_TEXT)
        return json_pack("{s:s,s:s}", "type", "text", "text", text);
    if (part->kind == PART_THINKING)
        return json_pack("{s:s,s:s,s:s}", "type", "thinking", "thinking", text, "signature", "");
    return json_pack("{s:s,s:s+,s:s,s:o}", "type", "tool_use", "id", "toolu_", part->id, "name",
                     part->name, "input", json_loads(*text ? text : "{}", 0, NULL));
}

/* Here the input's tokens leave out those that were cached. */
static json_t *usage(const struct answer *a)
{
    const struct reply_figures *f = &a->figures;
    return json_pack("{s:i,s:i,s:i,s:i}", "input_tokens", f->prompt_tokens - f->cached_tokens,
                     "cache_read_input_tokens", f->cached_tokens, "cache_creation_input_tokens", 0,
                     "output_tokens", f->tokens);
}

static json_t *ending(const struct answer *a)
{
    const struct reply_figures *f = &a->figures;
    const char *reason = f->stop == STOP_LENGTH    ? "max_tokens"
                         : f->stop == STOP_CONTEXT ? "model_context_window_exceeded"
                         : f->stop == STOP_TEXT    ? "stop_sequence"
                         : a->call_count           ? "tool_use"
                                                   : "end_turn";
    return json_pack("{s:s,s:s?}", "stop_reason", reason, "stop_sequence",
                     f->stop == STOP_TEXT ? a->query->request.stops.texts[f->stop_index] : NULL);
}

static json_t *message(const struct answer *a)
{
    json_t *content = json_array();
    for (int i = 0; i < a->part_count; i++)
        json_array_append_new(content, block_of(&a->parts[i]));
    return json_pack("{s:s+,s:s,s:s,s:s,s:o,s:n,s:n,s:o}", "id", "msg_", a->id, "type", "message",
                     "role", "assistant", "model", a->model, "content", content, "stop_reason",
                     "stop_sequence", "usage", usage(a));
}

static json_t *whole(const struct answer *a)
{
    json_t *result = message(a);
    json_object_update_new(result, ending(a));
    return result;
}

static json_t *count(const struct answer *a)
{
    return json_pack("{s:i}", "input_tokens", a->counted_tokens);
}

static json_t *error(const struct fault *fault)
{
    const char *type = fault->status == 401   ? "authentication_error"
                       : fault->status == 403 ? "permission_error"
                       : fault->status == 404 ? "not_found_error"
                       : fault->status == 413 ? "request_too_large"
                       : fault->status == 429 ? "rate_limit_error"
                       : fault->status < 500  ? "invalid_request_error"
                                              : "api_error";
    /* Agents look for these words, and then shorten the conversation. */
    bool too_long = fault->code && !strcmp(fault->code, "context_length_exceeded");
    return json_pack("{s:s,s:{s:s,s:s+}}", "type", "error", "error", "type", type, "message",
                     too_long ? "prompt is too long: " : "", fault->message);
}

static void begin(struct answer *a)
{
    answer_send(a, json_pack("{s:s,s:o}", "type", "message_start", "message", message(a)));
}

static void open_part(struct answer *a, const struct part *part)
{
    answer_send(a, json_pack("{s:s,s:i,s:o}", "type", "content_block_start", "index",
                             a->part_count - 1, "content_block", block_of(part)));
}

static void add(struct answer *a, const struct part *part, const char *piece)
{
    static const char *const deltas[][2] = {
        [PART_THINKING] = {"thinking_delta", "thinking"},
        [PART_TEXT] = {"text_delta", "text"},
        [PART_CALL] = {"input_json_delta", "partial_json"},
    };
    answer_send(a, json_pack("{s:s,s:i,s:{s:s,s:s}}", "type", "content_block_delta", "index",
                             a->part_count - 1, "delta", "type", deltas[part->kind][0],
                             deltas[part->kind][1], piece));
}

static void close_part(struct answer *a, const struct part *part)
{
    (void)part;
    answer_send(a,
                json_pack("{s:s,s:i}", "type", "content_block_stop", "index", a->part_count - 1));
}

static void end(struct answer *a)
{
    answer_send(a, json_pack("{s:s,s:o,s:o}", "type", "message_delta", "delta", ending(a), "usage",
                             usage(a)));
    answer_send(a, json_pack("{s:s}", "type", "message_stop"));
}

static void abort_stream(struct answer *a, const struct fault *fault)
{
    answer_send(a, error(fault));
}

const struct dialect dialect_messages = {read_request, whole,      error, begin,       open_part,
                                         add,          close_part, end,   abort_stream};
const struct dialect dialect_count_tokens = {read_count_request, count, .error = error};
