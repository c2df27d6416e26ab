/* OpenAI's /v1/chat/completions, and its older /v1/completions, which has the same envelope. */
#include <string.h>

#include "app/server/dialect.h"

static void read_options(struct query *q)
{
    bool newer = json_has(q->body, "max_completion_tokens");
    query_read_options(q, newer ? "max_completion_tokens" : "max_tokens", "stop");
    q->streams_usage =
        json_is_true(json_object_get(json_object_get(q->body, "stream_options"), "include_usage"));
    const json_t *format = query_member(q, q->body, "response_format", JSON_OBJECT);
    const json_t *holder = query_member(q, format, "json_schema", JSON_OBJECT);
    query_set_format(q, format, holder ? holder : format);
    query_refuse_member(q, "logprobs", "see 'hearth eval --per-token'");
    query_refuse_member(q, "logit_bias", "use a schema");
}

static void read_message(struct query *q, const json_t *message)
{
    const char *role = query_string(q, message, "role"), *thinking = "";
    const char *text = query_text(q, json_object_get(message, "content"));
    if (!strcmp(role, "tool"))
        query_add_result(q, query_string(q, message, "tool_call_id"), text);
    else
        query_add_turn(q, role, text);
    if (strcmp(role, "assistant") != 0)
        return;
    json_get_string(message, "reasoning_content", &thinking);
    query_add_thinking(q, thinking);
    const json_t *calls = query_member(q, message, "tool_calls", JSON_ARRAY);
    for (size_t i = 0; !q->failed && i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);
        const json_t *function = query_member(q, call, "function", JSON_OBJECT);
        query_add_call(q, query_string(q, call, "id"), query_string(q, function, "name"),
                       json_object_get(function, "arguments"));
    }
}

static void read_chat(struct query *q)
{
    read_options(q);
    query_read_tools(q);
    query_refuse_member(q, "functions", "use \"tools\"");
    query_set_effort(q, json_object_get(q->body, "reasoning_effort"));
    bool thinks;
    if (json_get_flag(json_object_get(q->body, "chat_template_kwargs"), "enable_thinking", &thinks))
        q->request.thinking = thinks ? THINKING_ON : THINKING_OFF;
    const json_t *messages = query_member(q, q->body, "messages", JSON_ARRAY);
    if (!messages)
        query_refuse(q, "\"messages\" is missing");
    for (size_t i = 0; !q->failed && i < json_array_size(messages); i++)
        read_message(q, json_array_get(messages, i));
}

static void read_prompt(struct query *q)
{
    read_options(q);
    query_refuse_member(q, "echo", "the reply is only what follows the prompt");
    query_refuse_member(q, "suffix", "write the model's own fill-in markers in the prompt");
    const json_t *prompt = json_object_get(q->body, "prompt");
    if (json_array_size(prompt) == 1)
        prompt = json_array_get(prompt, 0);
    if (json_is_string(prompt))
        query_add_turn(q, "user", json_string_value(prompt));
    else
        query_refuse(q, "\"prompt\" should be one string");
    q->request.raw = true;
}

static json_t *usage(const struct answer *a)
{
    const struct reply_figures *f = &a->figures;
    return json_pack("{s:i,s:i,s:i,s:{s:i}}", "prompt_tokens", f->prompt_tokens,
                     "completion_tokens", f->tokens, "total_tokens", f->prompt_tokens + f->tokens,
                     "prompt_tokens_details", "cached_tokens", f->cached_tokens);
}

static const char *finish_reason(const struct answer *a)
{
    return answer_is_cut(a) ? "length" : a->call_count ? "tool_calls" : "stop";
}

/* With one choice that has `content`, unless that is NULL. */
static json_t *envelope(const struct answer *a, json_t *content, const char *reason, json_t *used)
{
    bool raw = a->query->request.raw, streams = a->query->streams;
    json_t *choice = content ? json_pack("{s:i,s:o,s:n,s:s?}", "index", 0,
                                         raw       ? "text"
                                         : streams ? "delta"
                                                   : "message",
                                         content, "logprobs", "finish_reason", reason)
                             : NULL;
    return json_pack("{s:s+,s:s,s:I,s:s,s:[o*],s:o*}", "id", raw ? "cmpl-" : "chatcmpl-", a->id,
                     "object",
                     raw       ? "text_completion"
                     : streams ? "chat.completion.chunk"
                               : "chat.completion",
                     "created", a->created, "model", a->model, "choices", choice, "usage", used);
}

static json_t *call_of(const struct part *part)
{
    return json_pack("{s:s+,s:s,s:{s:s,s:s}}", "id", "call_", part->id, "type", "function",
                     "function", "name", part->name, "arguments", buffer_text(&part->text));
}

static json_t *whole(const struct answer *a)
{
    struct buffer texts[2] = {0};
    json_t *calls = a->call_count ? json_array() : NULL;
    for (const struct part *part = a->parts; part < a->parts + a->part_count; part++)
        if (part->kind == PART_CALL)
            json_array_append_new(calls, call_of(part));
        else
            buffer_add(&texts[part->kind], buffer_text(&part->text));
    const char *text = calls ? texts[PART_TEXT].data : buffer_text(&texts[PART_TEXT]);
    json_t *content =
        a->query->request.raw
            ? json_string(text)
            : json_pack("{s:s,s:s?,s:s*,s:o*}", "role", "assistant", "content", text,
                        "reasoning_content", texts[PART_THINKING].data, "tool_calls", calls);
    buffer_free(&texts[PART_THINKING]);
    buffer_free(&texts[PART_TEXT]);
    return envelope(a, content, finish_reason(a), usage(a));
}

static void begin(struct answer *a)
{
    if (!a->query->request.raw)
        answer_send(
            a, envelope(a, json_pack("{s:s,s:s}", "role", "assistant", "content", ""), NULL, NULL));
}

static void add(struct answer *a, const struct part *part, const char *piece)
{
    json_t *delta;
    if (part->kind == PART_CALL) { /* which comes in one piece */
        json_t *call = call_of(part);
        json_object_set_new(call, "index", json_integer(a->call_count - 1));
        delta = json_pack("{s:[o]}", "tool_calls", call);
    } else if (a->query->request.raw) {
        delta = json_string(piece);
    } else {
        delta =
            json_pack("{s:s}", part->kind == PART_TEXT ? "content" : "reasoning_content", piece);
    }
    answer_send(a, envelope(a, delta, NULL, NULL));
}

static void end(struct answer *a)
{
    json_t *nothing = a->query->request.raw ? json_string("") : json_object();
    answer_send(a, envelope(a, nothing, finish_reason(a), NULL));
    if (a->query->streams_usage)
        answer_send(a, envelope(a, NULL, NULL, usage(a)));
    buffer_add(&a->stream, "data: [DONE]\n\n");
}

json_t *openai_error(const struct fault *fault)
{
    return json_pack("{s:{s:s,s:s,s:n,s:s?}}", "error", "message", fault->message, "type",
                     fault->status < 500 ? "invalid_request_error" : "server_error", "param",
                     "code", fault->code);
}

static void abort_stream(struct answer *a, const struct fault *fault)
{
    answer_send(a, openai_error(fault));
}

const struct dialect dialect_chat = {read_chat,  whole,      openai_error,         .begin = begin,
                                     .add = add, .end = end, .abort = abort_stream};
const struct dialect dialect_completions = {read_prompt,          whole,      openai_error,
                                            .begin = begin,       .add = add, .end = end,
                                            .abort = abort_stream};
