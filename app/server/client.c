#include "app/server/client.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "app/cli/option_table.h"
#include "app/server/wire.h"
#include "app/service/mailbox.h"
#include "data/store.h"
#include "engine/base/clock.h"

/* A server answers from a thread that waits for nothing, so one this silent has been stopped. */
static const double SILENCE_S = 5;

enum { QUIET_LOAD = INT32_MAX }; /* the number of a load that nobody asked for */

static const struct error moved = {"cancelled", .cancelled = true};
static const struct error lost = {.message = "your server stopped before it had answered"};

struct client {
    const struct settings *settings;
    bool watches;
    struct mailbox *own; /* events that are made here */

    struct wire wire; /* either this is open, or the next two, or none */
    struct service *service;
    struct caller *caller;
    char *served;    /* the model at the other end of the wire */
    bool has_loaded; /* this side has told of a model */

    char *model; /* the last that was told of, on any side */
    bool prepares;
    int *open; /* requests that have not ended */
    size_t open_count, open_capacity;
    int last_number;
};

static bool post_own(void *client, const struct event *event)
{
    return mailbox_post(((struct client *)client)->own, event);
}

static bool wait_for(const struct wire *w, short events, double deadline)
{
    double left_s = deadline - clock_seconds();
    if (left_s > 0)
        poll(&(struct pollfd){w->descriptor, events, 0}, 1, (int)ceil(left_s * 1000));
    return left_s > 0;
}

/* For the caller to free. NULL unless a server of this build answers. */
static struct greeting *hear_greeting(struct wire *w)
{
    void *block = NULL;
    double deadline = clock_seconds() + SILENCE_S;
    while (wire_take(w, &block, sizeof(struct greeting), greeting_walk) && !block &&
           wait_for(w, POLLIN, deadline))
        continue;
    struct greeting *greeting = block;
    if (greeting && greeting->build == wire_build())
        return greeting;
    free(greeting);
    return NULL;
}

char *client_served_model(void)
{
    struct wire w;
    struct greeting *greeting = wire_connect(&w) ? hear_greeting(&w) : NULL;
    char *name = greeting ? strdup(greeting->model) : NULL;
    free(greeting);
    wire_close(&w);
    return name;
}

/* With no name, any model will do. */
static bool is_same_model(const char *name, const char *served)
{
    struct stored_model stored = {0};
    bool same = !name || strcmp(name, served) == 0 ||
                (store_find(name, STORE_WEIGHTS, &stored, &(struct error){0}) &&
                 strcmp(stored.name, served) == 0);
    stored_model_free(&stored);
    return same;
}

/* An option of the command line that the server would not obey, or NULL. */
static const char *find_other_option(const struct settings *settings, const struct greeting *g)
{
    const char *other = settings->trace_path                                   ? "trace"
                        : settings_origin(settings, "template") == ORIGIN_USER ? "template"
                                                                               : NULL;
    for (int row = 0; !other && row < option_count; row++)
        if (option_table[row].group & GROUP_ENGINE && settings->origins[row] == ORIGIN_USER) {
            struct buffer line = {0};
            wire_describe_option(&line, settings, row);
            other = strstr(g->options, buffer_text(&line)) ? NULL : option_table[row].name;
            buffer_free(&line);
        }
    return other;
}

static bool suits(struct client *c, const struct greeting *g, const char *model)
{
    const struct listener own = {post_own, c};
    const char *option = g ? find_other_option(c->settings, g) : NULL;
    if (!g)
        listener_notice(&own, "Your server is of another build, or does not answer; restart it. "
                              "Until then the model is loaded here too.");
    else if (!is_same_model(model, g->model))
        listener_notice(&own, "Your server runs %s, so this model is loaded beside it.", g->model);
    else if (option)
        listener_notice(&own, "Because of --%s, your server's model is loaded here too.", option);
    else
        return true;
    return false;
}

/* Leaves whichever service there is, and ends the requests that were open with `why`. */
static void leave(struct client *c, const struct error *why)
{
    wire_close(&c->wire);
    caller_close(c->caller);
    service_close(c->service);
    free(c->served);
    c->caller = NULL;
    c->service = NULL;
    c->served = NULL;
    c->has_loaded = false;
    struct event done = {EVENT_DONE, .text = "", .figures = reply_figures_empty(), .error = why};
    done.figures.stop = why->cancelled ? STOP_CANCELLED : STOP_ERROR;
    for (size_t i = 0; i < c->open_count; i++) {
        done.request = c->open[i];
        mailbox_post(c->own, &done);
    }
    c->open_count = 0;
}

static void lose_server(struct client *c)
{
    leave(c, &lost);
    if (c->watches)
        listener_notice(&(struct listener){post_own, c},
                        "Your server has stopped. The next message finds it again, or loads the "
                        "model here.");
}

static void transmit(struct client *c, const struct request *request)
{
    if (c->caller) {
        caller_send(c->caller, request);
    } else if (client_is_attached(c)) {
        wire_put(&c->wire, request, sizeof *request, request_walk);
        bool ok;
        while ((ok = wire_flush(&c->wire)) && !wire_is_flushed(&c->wire) &&
               poll(&(struct pollfd){c->wire.descriptor, POLLOUT, 0}, 1, (int)SILENCE_S * 1000))
            continue;
        if (!ok || !wire_is_flushed(&c->wire))
            lose_server(c);
    }
}

static bool attach(struct client *c, const char *model)
{
    struct wire w;
    if (!wire_connect(&w))
        return false;
    struct greeting *greeting = hear_greeting(&w);
    bool attaches = suits(c, greeting, model);
    if (attaches) {
        leave(c, &moved);
        c->wire = w;
        c->served = strdup(greeting->model);
    } else {
        wire_close(&w);
    }
    free(greeting);
    return attaches;
}

static bool embed(struct client *c, struct error *err)
{
    if (c->caller)
        return true;
    leave(c, &moved);
    if ((c->service = service_open(c->settings, err)) && (c->caller = caller_open(c->service, err)))
        return true;
    leave(c, &moved);
    return false;
}

/* Finds the service for a load, which a server has only to describe. */
static bool choose_service(struct client *c, struct request *load, struct error *err)
{
    const char *model = load->text ? load->text : c->settings->model;
    if ((c->served && is_same_model(model, c->served)) || attach(c, model))
        load->kind = REQUEST_DESCRIBE;
    else if (!embed(c, err))
        return false;
    if (c->watches)
        transmit(c, &(struct request){.kind = REQUEST_WATCH});
    c->prepares = load->prepares;
    return true;
}

static bool find_model_again(struct client *c, struct error *err)
{
    struct request load = {REQUEST_LOAD, QUIET_LOAD, c->model, .prepares = c->prepares};
    if (!(c->model || fail(err, "no model is loaded")) || !choose_service(c, &load, err))
        return false;
    transmit(c, &load);
    return true;
}

static bool has_service(const struct client *c)
{
    return c->caller || client_is_attached(c);
}

int client_send(struct client *c, const struct request *request)
{
    struct request numbered = *request;
    numbered.number = ++c->last_number;
    if (!array_reserve(&c->open, &c->open_capacity, c->open_count + 1, sizeof *c->open))
        return 0;
    struct error err = lost;
    bool ok = request->kind == REQUEST_LOAD ? choose_service(c, &numbered, &err)
                                            : has_service(c) || find_model_again(c, &err);
    c->open[c->open_count++] = numbered.number;
    if (ok && has_service(c))
        transmit(c, &numbered);
    else
        leave(c, &err);
    return numbered.number;
}

void client_cancel(struct client *c, int number)
{
    transmit(c, &(struct request){.kind = REQUEST_CANCEL, .number = number});
}

int client_descriptor(const struct client *c)
{
    if (mailbox_count(c->own) > 0 || !has_service(c))
        return mailbox_descriptor(c->own);
    return c->caller ? caller_descriptor(c->caller) : c->wire.descriptor;
}

static void note_end(struct client *c, const struct event *done)
{
    for (size_t i = 0; i < c->open_count; i++)
        if (c->open[i] == done->request)
            c->open[i] = c->open[--c->open_count];
    if (c->model && !c->has_loaded && c->open_count == 0)
        leave(c, &moved); /* its load has failed, and the model from before still serves */
}

struct event *client_next(struct client *c)
{
    if (mailbox_count(c->own) > 0)
        return mailbox_take(c->own);
    void *block = c->caller ? caller_next(c->caller) : NULL;
    if (client_is_attached(c) && !wire_take(&c->wire, &block, sizeof(struct event), event_walk)) {
        lose_server(c);
        return mailbox_take(c->own);
    }
    struct event *event = block;
    if (event && event->kind == EVENT_MODEL) {
        free(c->model);
        c->model = strdup(event->model->name);
        c->has_loaded = true;
    }
    if (event && event->kind == EVENT_DONE)
        note_end(c, event);
    if (event && event->request == QUIET_LOAD)
        event->request = 0;
    return event;
}

bool client_is_attached(const struct client *c)
{
    return c->wire.descriptor >= 0;
}

struct client *client_open(const struct settings *settings, bool watches, struct error *err)
{
    struct client *c = malloc(sizeof *c);
    if (c)
        *c = (struct client){settings, watches, mailbox_open(err), WIRE_CLOSED, .service = NULL};
    if (c ? c->own != NULL : fail_memory(err))
        return c;
    free(c);
    return NULL;
}

void client_close(struct client *c)
{
    if (!c)
        return;
    leave(c, &moved);
    mailbox_close(c->own);
    free(c->model);
    free(c->open);
    free(c);
}
