#include "app/server/socket.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "app/cli/option_table.h"
#include "app/model/loader.h"
#include "app/server/wire.h"
#include "engine/base/guard.h"

/* Further commands are turned away, and load a model of their own. */
enum { MOST_CONNECTIONS = 256 };

struct connection {
    struct wire wire;
    struct caller *caller;
};

struct socket_server {
    struct service *service;
    struct greeting greeting;
    pthread_t thread;
    int listener, stop_descriptor;
    struct connection connections[MOST_CONNECTIONS];
    int count;
};

static void connection_close(struct connection *c)
{
    caller_close(c->caller);
    wire_close(&c->wire);
}

static void accept_one(struct socket_server *s)
{
    struct connection c = {0};
    if (wire_accept(&c.wire, s->listener) && s->count < MOST_CONNECTIONS &&
        (c.caller = caller_open(s->service, &(struct error){0}))) {
        wire_put(&c.wire, &s->greeting, sizeof s->greeting, greeting_walk);
        s->connections[s->count++] = c;
    } else {
        connection_close(&c);
    }
}

/* Once a chat has changed an option, the greeting no longer vouches for it. */
static void withdraw_option(struct greeting *g, enum request_kind kind)
{
    const char *start = kind == REQUEST_SET_SPARSITY  ? "\nsparsity="
                        : kind == REQUEST_SET_CONTEXT ? "\ncontext="
                        : kind == REQUEST_SET_VRAM    ? "\nvram="
                        : kind == REQUEST_SPECULATE   ? "\nspeculate="
                                                      : NULL;
    char *line = start ? strstr(g->options, start) : NULL;
    if (line)
        line[1] = '#';
}

static bool pass_requests(struct socket_server *s, struct connection *c)
{
    void *request;
    bool ok;
    while ((ok = wire_take(&c->wire, &request, sizeof(struct request), request_walk)) && request) {
        withdraw_option(&s->greeting, ((struct request *)request)->kind);
        caller_send(c->caller, request);
        free(request);
    }
    return ok;
}

/* Events that the wire has no room for stay with the service, which bounds them. */
static bool pass_events(struct connection *c)
{
    bool ok;
    for (struct event *event; (ok = wire_flush(&c->wire)) && wire_is_flushed(&c->wire) &&
                              (event = caller_next(c->caller));
         free(event))
        wire_put(&c->wire, event, sizeof *event, event_walk);
    return ok;
}

static void *serve(void *context)
{
    struct socket_server *s = context;
    struct pollfd own[2 + 2 * MOST_CONNECTIONS] = {{.fd = s->stop_descriptor, .events = POLLIN},
                                                   {.fd = s->listener, .events = POLLIN}};
    struct pollfd *pairs = own + 2;
    while (!own[0].revents) {
        for (size_t i = 0; i < (size_t)s->count; i++) {
            const struct connection *c = &s->connections[i];
            bool flushed = wire_is_flushed(&c->wire);
            pairs[2 * i] = (struct pollfd){c->wire.descriptor, POLLIN | (flushed ? 0 : POLLOUT), 0};
            pairs[2 * i + 1] = (struct pollfd){caller_descriptor(c->caller), flushed * POLLIN, 0};
        }
        poll(own, 2 + 2 * (size_t)s->count, -1);
        for (size_t i = s->count; i-- > 0;) {
            struct connection *c = &s->connections[i];
            if ((pairs[2 * i].revents && !pass_requests(s, c)) || !pass_events(c)) {
                connection_close(c);
                *c = s->connections[--s->count];
            }
        }
        if (own[1].revents)
            accept_one(s);
    }
    while (s->count > 0)
        connection_close(&s->connections[--s->count]);
    return NULL;
}

static bool write_greeting(struct greeting *g, const struct settings *settings, struct error *err)
{
    char *name = loader_model_name(settings);
    struct stored_model stored = {0};
    if (!name)
        return fail_memory(err);
    bool found = store_find(name, STORE_WEIGHTS, &stored, err); /* else the load will say why */
    struct buffer options = {0};
    for (int row = 0; row < option_count; row++)
        if (option_table[row].group & GROUP_ENGINE)
            wire_describe_option(&options, settings, row);
    g->build = wire_build();
    snprintf(g->model, sizeof g->model, "%s", found ? stored.name : name);
    snprintf(g->options, sizeof g->options, "%s", buffer_text(&options));
    buffer_free(&options);
    stored_model_free(&stored);
    free(name);
    return true;
}

struct socket_server *socket_open(struct service *service, const struct settings *settings,
                                  struct error *err)
{
    struct socket_server *s = calloc(1, sizeof *s);
    if (!(s || fail_memory(err)) || !write_greeting(&s->greeting, settings, err) ||
        (s->listener = wire_listen(err)) < 0) {
        free(s);
        return NULL;
    }
    s->service = service;
    s->stop_descriptor = eventfd(0, EFD_CLOEXEC);
    if ((s->stop_descriptor >= 0 || fail_errno(err, "cannot serve the socket")) &&
        guard_start_thread(&s->thread, serve, s, err))
        return s;
    close(s->stop_descriptor);
    wire_stop_listening(s->listener);
    free(s);
    return NULL;
}

void socket_close(struct socket_server *s)
{
    if (!s)
        return;
    eventfd_write(s->stop_descriptor, 1);
    pthread_join(s->thread, NULL);
    wire_stop_listening(s->listener);
    close(s->stop_descriptor);
    free(s);
}
