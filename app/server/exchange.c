#include "app/server/exchange.h"

#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "engine/base/unicode.h"

void answer_send(struct answer *a, json_t *data)
{
    const char *type;
    if (json_get_string(data, "type", &type))
        buffer_printf(&a->stream, "event: %s\n", type);
    char *text = json_dumps(data, JSON_COMPACT);
    buffer_printf(&a->stream, "data: %s\n\n", text ? text : "");
    a->stream.failed |= !text;
    a->event_count++;
    free(text);
    json_decref(data);
}

bool answer_is_cut(const struct answer *a)
{
    return a->figures.stop == STOP_LENGTH || a->figures.stop == STOP_CONTEXT;
}

static void make_id(char id[ANSWER_ID_DIGITS + 1])
{
    uint8_t bytes[ANSWER_ID_DIGITS / 2] = {0};
    RAND_bytes(bytes, sizeof bytes);
    string_hex(id, bytes, sizeof bytes);
}

static bool is_streaming(const struct exchange *x)
{
    return x->query.streams && x->started;
}

void exchange_fail(struct exchange *x, int status, const char *code, const char *message)
{
    if (x->ended)
        return;
    utf8_mend(&x->message, message, strlen(message)); /* it may quote, and cut, the client's text */
    x->fault = (struct fault){status, code, buffer_text(&x->message)};
    x->ended = true;
    if (is_streaming(x))
        x->dialect->abort(&x->answer, &x->fault);
}

static void fail_for_memory(struct exchange *x)
{
    exchange_fail(x, 500, NULL, "out of memory");
}

void exchange_open(struct exchange *x, const struct dialect *dialect,
                   const struct settings *settings, const char *body, size_t size)
{
    *x = (struct exchange){dialect, .answer = {&x->query, .created = time(NULL)}};
    make_id(x->answer.id);
    query_open(&x->query, settings, body, size);
    if (!x->query.failed)
        dialect->read(&x->query);
    if (!query_finish(&x->query))
        exchange_fail(x, 400, NULL, x->query.problem.message);
}

void exchange_send(struct exchange *x, struct service *service)
{
    struct error err;
    if ((x->caller = caller_open(service, &err)))
        x->number = caller_send(x->caller, &(struct request){.kind = REQUEST_DESCRIBE});
    if (x->number && x->dialect)
        x->number = caller_send(x->caller, &x->query.request);
    if (!x->number)
        exchange_fail(x, 500, NULL, x->caller ? "out of memory" : err.message);
}

static void close_part(struct exchange *x)
{
    struct answer *a = &x->answer;
    if (a->part_count && is_streaming(x) && x->dialect->close)
        x->dialect->close(a, &a->parts[a->part_count - 1]);
}

static void open_part(struct exchange *x, enum part_kind kind, const char *name)
{
    struct answer *a = &x->answer;
    close_part(x);
    if (!array_reserve(&a->parts, &x->part_capacity, a->part_count + 1, sizeof *a->parts)) {
        fail_for_memory(x);
        return;
    }
    struct part *part = &a->parts[a->part_count++];
    *part = (struct part){kind, .name = name};
    make_id(part->id);
    a->call_count += kind == PART_CALL;
    if (is_streaming(x) && x->dialect->open)
        x->dialect->open(a, part);
}

static void add(struct exchange *x, enum part_kind kind, const char *name, const char *piece)
{
    struct answer *a = &x->answer;
    if (x->ended || !piece || !*piece)
        return;
    if (name || !a->part_count || a->parts[a->part_count - 1].kind != kind)
        open_part(x, kind, name);
    if (x->ended)
        return;
    struct part *part = &a->parts[a->part_count - 1];
    buffer_add(&part->text, piece);
    if (part->text.failed)
        fail_for_memory(x);
    else if (is_streaming(x))
        x->dialect->add(a, part, piece);
}

static void add_calls(struct exchange *x, const char *calls)
{
    x->calls = json_loads(calls, 0, NULL);
    size_t count = json_array_size(x->calls);
    for (size_t i = 0; i < count && !(i && x->query.request.terms.one_call); i++) {
        const json_t *call = json_array_get(x->calls, i);
        char *arguments = json_write(json_object_get(call, "arguments"));
        if (!arguments)
            fail_for_memory(x);
        add(x, PART_CALL, json_string_value(json_object_get(call, "name")), arguments);
        free(arguments);
    }
}

/* The text so far turns out to have been thinking. What a stream has sent cannot be taken back. */
static void recast_text(struct exchange *x)
{
    struct answer *a = &x->answer;
    if (x->query.streams)
        add(x, PART_TEXT, NULL, "\n\n");
    else if (a->part_count && x->query.hides_thinking)
        buffer_free(&a->parts[a->part_count - 1].text);
    else if (a->part_count)
        a->parts[a->part_count - 1].kind = PART_THINKING;
}

static void hear_token(struct exchange *x, const struct event *event)
{
    if (event->text_was_thinking)
        recast_text(x);
    if (*event->thinking)
        x->answer.thinking_tokens = event->figures.tokens;
    add(x, PART_THINKING, NULL, x->query.hides_thinking ? NULL : event->thinking);
    add(x, PART_TEXT, NULL, event->text);
    if (event->calls && !x->calls)
        add_calls(x, event->calls);
}

static void hear_done(struct exchange *x, const struct event *event)
{
    enum refusal refusal = event->figures.refusal;
    x->answer.counted_tokens = event->count;
    if (event->error && refusal == REFUSAL_BUSY)
        exchange_fail(x, 429, "rate_limit_exceeded", event->error->message);
    else if (event->error && refusal == REFUSAL_TOO_LONG)
        exchange_fail(x, 400, "context_length_exceeded", event->error->message);
    else if (event->error)
        exchange_fail(x, refusal == REFUSAL_INVALID ? 400 : 500, NULL, event->error->message);
    if (x->ended)
        return;
    if (!x->answer.part_count) /* clients expect a text, even if it is empty */
        open_part(x, PART_TEXT, NULL);
    close_part(x);
    if (is_streaming(x))
        x->dialect->end(&x->answer);
    x->ended = true;
}

void exchange_hear(struct exchange *x, const struct event *event)
{
    struct answer *a = &x->answer;
    if (event->kind == EVENT_MODEL) {
        const char *title = event->model->title;
        snprintf(a->model, sizeof a->model, "%s",
                 utf8_is_valid(title, strlen(title)) ? title : "model");
        a->context = event->model->context;
    }
    if (x->ended || event->request != x->number)
        return;
    if (event->kind == EVENT_PROMPT || event->kind == EVENT_TOKEN || event->kind == EVENT_DONE)
        a->figures = event->figures;
    if (event->kind == EVENT_PROMPT && !x->started) {
        x->started = true;
        if (is_streaming(x))
            x->dialect->begin(a);
    } else if (event->kind == EVENT_TOKEN) {
        hear_token(x, event);
    } else if (event->kind == EVENT_DONE) {
        hear_done(x, event);
    }
}

void exchange_close(struct exchange *x)
{
    if (x->caller)
        caller_close(x->caller);
    for (int i = 0; i < x->answer.part_count; i++)
        buffer_free(&x->answer.parts[i].text);
    free(x->answer.parts);
    buffer_free(&x->answer.stream);
    buffer_free(&x->message);
    json_decref(x->calls);
    query_close(&x->query);
}
