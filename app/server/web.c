#include "app/server/web.h"

#include <microhttpd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "app/server/exchange.h"
#include "engine/base/clock.h"
#include "engine/base/numbers.h"

enum {
    KEEP_ALIVE_MS = 10000, /* a quiet stream gets a comment this often */
    FAREWELL_MS = 1000,    /* for requests to tell their clients that the server stops */
    STREAM_BLOCK_BYTES = 16 << 10,
    MOST_IGNORED_BYTES = 4 * WEB_MAX_BODY_BYTES,
};

struct web_server {
    struct MHD_Daemon *daemon;
    const struct api_key *key;
    struct service *service;
    const struct settings *settings;
    int stopping; /* a descriptor, readable once it is */
    atomic_bool ready;
    atomic_int visit_count;
};

/* A request, from its headers to the end of its response. Each has a thread, and so may wait. */
struct visit {
    struct web_server *server;
    struct MHD_Connection *connection;
    const struct route *route;
    struct fault refusal; /* found before the body was parsed */
    double arrived_at;
    struct buffer body;
    bool received;
    struct exchange exchange;
    size_t sent; /* of the answer's stream */
};

static enum MHD_Result tell_health(struct visit *v);
static enum MHD_Result list_models(struct visit *v);
static enum MHD_Result show_model(struct visit *v);
static enum MHD_Result answer_query(struct visit *v);

static const struct route {
    const char *method, *path; /* a path that ends in a slash is a prefix */
    enum MHD_Result (*handle)(struct visit *v);
    const struct dialect *dialect;
} routes[] = {
    {"GET", "/health", tell_health, NULL},
    {"GET", "/v1/models", list_models, NULL},
    {"GET", "/v1/models/", show_model, NULL},
    {"POST", "/v1/chat/completions", answer_query, &dialect_chat},
    {"POST", "/v1/completions", answer_query, &dialect_completions},
    {"POST", "/v1/responses", answer_query, &dialect_responses},
    {"POST", "/v1/messages", answer_query, &dialect_messages},
    {"POST", "/v1/messages/count_tokens", answer_query, &dialect_count_tokens},
};

static const char *header(const struct visit *v, const char *name)
{
    return MHD_lookup_connection_value(v->connection, MHD_HEADER_KIND, name);
}

static int socket_of(const struct visit *v)
{
    return MHD_get_connection_info(v->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* Restarts the library's clock too, which has run while the request waited for the engine. */
static void set_timeout(const struct visit *v, unsigned seconds)
{
    MHD_set_connection_option(v->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(v->connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

static enum MHD_Result respond(struct visit *v, int status, const char *type,
                               struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", v->route->method);
    set_timeout(v, WEB_PATIENCE_S);
    enum MHD_Result result = MHD_queue_response(v->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* Takes the reference. */
static enum MHD_Result respond_json(struct visit *v, int status, json_t *body)
{
    char *text = json_dumps(body, JSON_COMPACT);
    json_decref(body);
    struct MHD_Response *response =
        text ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY) : NULL;
    free(text);
    return respond(v, status, "application/json", response);
}

static json_t *error_for(const struct visit *v, const struct fault *fault)
{
    if (v->route && v->route->dialect)
        return v->route->dialect->error(fault);
    return header(v, "anthropic-version") ? dialect_messages.error(fault) : openai_error(fault);
}

static enum MHD_Result respond_fault(struct visit *v, const struct fault *fault)
{
    return respond_json(v, fault->status, error_for(v, fault));
}

/* Waits for the service, and hears all that it has said. False if nothing happened in time. */
static bool await_events(struct visit *v)
{
    struct exchange *x = &v->exchange;
    struct pollfd watched[] = {{caller_descriptor(x->caller), POLLIN, 0},
                               {socket_of(v), POLLRDHUP, 0},
                               {v->server->stopping, POLLIN, 0}};
    bool happened = poll(watched, COUNT_OF(watched), KEEP_ALIVE_MS) != 0;
    for (struct event *event; (event = caller_next(x->caller)); free(event))
        exchange_hear(x, event);
    if (watched[1].revents)
        exchange_fail(x, MHD_HTTP_BAD_REQUEST, NULL,
                      "the client closed its side of the connection");
    if (watched[2].revents)
        exchange_fail(x, MHD_HTTP_SERVICE_UNAVAILABLE, NULL, "the server is stopping");
    return happened;
}

/* Until the answer is whole, or is sure enough to stream. False on a fault before that. */
static bool ask_service(struct visit *v)
{
    struct exchange *x = &v->exchange;
    if (!x->ended)
        exchange_send(x, v->server->service);
    while (!x->ended && !(x->query.streams && x->started))
        await_events(v);
    return !x->fault.status || (x->query.streams && x->started);
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    struct visit *v = context;
    struct buffer *stream = &v->exchange.answer.stream;
    if (v->sent == stream->size) {
        buffer_truncate(stream, 0);
        v->sent = 0;
    }
    double since = clock_seconds();
    while (!stream->size && !stream->failed && !v->exchange.ended)
        if (!await_events(v) || clock_seconds() - since > KEEP_ALIVE_MS * 1e-3)
            buffer_add(stream, ":\n\n");
    if (stream->failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t size = MIN(room, stream->size - v->sent);
    memcpy(out, buffer_text(stream) + v->sent, size);
    v->sent += size;
    return size ? (ssize_t)size : MHD_CONTENT_READER_END_OF_STREAM;
}

static enum MHD_Result answer_query(struct visit *v)
{
    struct exchange *x = &v->exchange;
    exchange_open(x, v->route->dialect, v->server->settings, v->body.data, v->body.size);
    buffer_free(&v->body);
    if (!ask_service(v))
        return respond_fault(v, &x->fault);
    if (!x->query.streams)
        return respond_json(v, MHD_HTTP_OK, x->dialect->whole(&x->answer));
    return respond(v, MHD_HTTP_OK, "text/event-stream; charset=utf-8",
                   MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES,
                                                     read_stream, v, NULL));
}

static enum MHD_Result tell_health(struct visit *v)
{
    bool ready = v->server->ready;
    return respond_json(v, ready ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE,
                        json_pack("{s:s}", "status", ready ? "ok" : "loading"));
}

/* With the fields of both OpenAI's form and Anthropic's. */
static json_t *model_entry(const struct answer *a)
{
    return json_pack("{s:s,s:s,s:i,s:s,s:s,s:s,s:s,s:i}", "id", a->model, "object", "model",
                     "created", 0, "owned_by", "hearth", "type", "model", "display_name", a->model,
                     "created_at", "1970-01-01T00:00:00Z", "context_length", a->context);
}

static enum MHD_Result list_models(struct visit *v)
{
    const struct answer *a = &v->exchange.answer;
    if (!ask_service(v))
        return respond_fault(v, &v->exchange.fault);
    return respond_json(v, MHD_HTTP_OK,
                        json_pack("{s:s,s:[o],s:b,s:s,s:s}", "object", "list", "data",
                                  model_entry(a), "has_more", false, "first_id", a->model,
                                  "last_id", a->model));
}

/* Every name is the one model's. */
static enum MHD_Result show_model(struct visit *v)
{
    return ask_service(v) ? respond_json(v, MHD_HTTP_OK, model_entry(&v->exchange.answer))
                          : respond_fault(v, &v->exchange.fault);
}

static const struct route *find_route(const char *path)
{
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        size_t size = strlen(route->path);
        if (!strncmp(path, route->path, size) && (!path[size] || path[size - 1] == '/'))
            return route;
    }
    return NULL;
}

static bool has_key(const struct visit *v)
{
    static const char scheme[] = "Bearer ";
    const char *given = header(v, "Authorization");
    bool bears = given && !strncasecmp(given, scheme, strlen(scheme));
    return api_key_matches(v->server->key, bears ? given + strlen(scheme) : NULL) ||
           api_key_matches(v->server->key, header(v, "x-api-key"));
}

static unsigned long long declared_bytes(const struct visit *v)
{
    const char *length = header(v, "Content-Length");
    return length ? strtoull(length, NULL, 10) : 0;
}

static const struct fault too_large = {MHD_HTTP_CONTENT_TOO_LARGE, "request_too_large",
                                       "the request is larger than the limit of 16 MiB"};

static struct fault check_headers(const struct visit *v, const char *method)
{
    /* Browsers name the page that sends. Extensions and editors have schemes of their own. */
    const char *origin = header(v, "Origin");
    if (origin && (!strncasecmp(origin, "http", 4) || !strcmp(origin, "null")))
        return (struct fault){MHD_HTTP_FORBIDDEN, NULL, "web pages may not use this server"};
    if (!(v->route && v->route->handle == tell_health) && !has_key(v))
        return (struct fault){MHD_HTTP_UNAUTHORIZED, "invalid_api_key",
                              "the API key is missing or wrong; 'hearth serve' says where it is"};
    if (!v->route)
        return (struct fault){MHD_HTTP_NOT_FOUND, NULL,
                              "there is no such path; Hearth has /v1/models, /v1/chat/completions, "
                              "/v1/completions, /v1/responses and /v1/messages"};
    if (strcmp(method, v->route->method) != 0)
        return (struct fault){MHD_HTTP_METHOD_NOT_ALLOWED, NULL,
                              v->route->dialect ? "this path takes POST" : "this path takes GET"};
    return declared_bytes(v) > WEB_MAX_BODY_BYTES ? too_large : (struct fault){0};
}

static enum MHD_Result receive(struct visit *v, const char *bytes, size_t size)
{
    if (!v->refusal.status && v->route->dialect)
        buffer_append(&v->body, bytes, size);
    if (v->body.size > WEB_MAX_BODY_BYTES || v->body.failed) {
        v->refusal = too_large;
        buffer_free(&v->body);
    }
    return clock_seconds() - v->arrived_at < WEB_PATIENCE_S ? MHD_YES : MHD_NO;
}

/* The library calls it with the headers, then with each piece of the body, then with nothing. */
static enum MHD_Result handle(void *server, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *bytes,
                              size_t *size, void **context)
{
    (void)version;
    struct visit *v = *context;
    if (!v) {
        if (!(v = *context = malloc(sizeof *v)))
            return MHD_NO;
        *v = (struct visit){server, connection, find_route(path), .arrived_at = clock_seconds()};
        v->server->visit_count++;
        v->refusal = check_headers(v, method);
        /* Most clients read no response until they have sent all, so a refused body is let in. */
        if (!v->refusal.status || (!header(v, "Expect") && declared_bytes(v) <= MOST_IGNORED_BYTES))
            return MHD_YES;
    } else if (*size) {
        size_t given = *size;
        *size = 0;
        return receive(v, bytes, given);
    }
    v->received = true;
    return v->refusal.status ? respond_fault(v, &v->refusal) : v->route->handle(v);
}

/* The library hangs up on a body that stops coming, and has no way to queue a response first. */
static void tell_stalled(const struct visit *v)
{
    static const struct fault stalled = {MHD_HTTP_REQUEST_TIMEOUT, NULL,
                                         "the request stalled before its end; send it again"};
    json_t *body = error_for(v, &stalled);
    char *text = json_dumps(body, JSON_COMPACT);
    if (text)
        dprintf(socket_of(v),
                "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n"
                "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                strlen(text), text);
    free(text);
    json_decref(body);
}

static void finish(void *server, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode how)
{
    (void)server;
    (void)connection;
    struct visit *v = *context;
    if (!v)
        return;
    if (how == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        set_timeout(v, WEB_STALL_S);
    else if (!v->received && clock_seconds() - v->arrived_at >= WEB_STALL_S - 1)
        tell_stalled(v);
    exchange_close(&v->exchange);
    buffer_free(&v->body);
    v->server->visit_count--;
    free(v);
    *context = NULL;
}

struct web_server *web_open(int descriptor, const struct api_key *key, struct service *service,
                            const struct settings *settings, struct error *err)
{
    struct web_server *s = malloc(sizeof *s);
    if (s)
        *s = (struct web_server){NULL, key, service, settings, .stopping = eventfd(0, EFD_CLOEXEC)};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (s && s->stopping >= 0)
        /* clang-format off */
        s->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
            0, NULL, NULL, handle, s,
            MHD_OPTION_LISTEN_SOCKET, descriptor,
            MHD_OPTION_CONNECTION_LIMIT, (unsigned)WEB_MAX_CONNECTIONS,
            MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)WEB_STALL_S,
            MHD_OPTION_NOTIFY_COMPLETED, finish, NULL,
            MHD_OPTION_END);
    /* clang-format on */
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (s && s->daemon)
        return s;
    fail_errno(err, "cannot start the HTTP server");
    web_close(s);
    return NULL;
}

void web_set_ready(struct web_server *s)
{
    s->ready = true;
}

void web_close(struct web_server *s)
{
    if (!s)
        return;
    if (s->daemon) {
        eventfd_write(s->stopping, 1);
        for (int waited_ms = 0; s->visit_count && waited_ms < FAREWELL_MS; waited_ms++)
            poll(NULL, 0, 1);
        MHD_stop_daemon(s->daemon);
    }
    if (s->stopping >= 0)
        close(s->stopping);
    free(s);
}
