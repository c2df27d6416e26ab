/* hearth serve: the service by itself, for HTTP clients and for `hearth` and `ask` to attach to. */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "app/cli/commands.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "app/server/address.h"
#include "app/server/socket.h"
#include "app/server/web.h"

enum { SIGNAL_CHECK_MS = 500 }; /* for one that comes just before the wait */

struct serving {
    const struct settings *settings;
    struct address address;
    struct api_key key;
    struct service *service;
    struct caller *caller;
    struct web_server *web;
    struct socket_server *socket;
    char title[64];
};

static bool start(struct serving *s, struct error *err)
{
    if (!api_key_load(&s->key, err) || !(s->service = service_open(s->settings, err)) ||
        !(s->caller = caller_open(s->service, err)))
        return false;
    if (!caller_send(s->caller, &(struct request){.kind = REQUEST_LOAD, .prepares = true}))
        return fail_memory(err);
    if (!(s->socket = socket_open(s->service, s->settings, err)))
        console_notice("'hearth' and 'ask' will not attach to this server: %s", err->message);
    return (s->web = web_open(s->address.descriptor, &s->key, s->service, s->settings, err));
}

static bool announce(const struct serving *s, struct error *err)
{
    console_progress_end();
    web_set_ready(s->web);
    if (!s->address.is_loopback)
        console_notice("Other machines can reach this address, and nothing is encrypted, not even "
                       "the key. Loopback and 'ssh -L' are safer.");
    if (!s->settings->json) {
        console_notice("Serving %s at %s/v1 with the key in %s", s->title, s->address.url,
                       s->key.source);
        return true;
    }
    bool ok = output_print(json_pack("{s:o,s:s,s:o}", "model", output_string(s->title), "url",
                                     s->address.url, "key_source", output_string(s->key.source)),
                           err);
    fflush(stdout);
    return ok;
}

static bool hear(struct serving *s, const struct event *event, struct error *err)
{
    listener_tell(console_listener(), event);
    if (event->kind == EVENT_MODEL)
        snprintf(s->title, sizeof s->title, "%s", event->model->title);
    if (event->kind != EVENT_DONE)
        return true;
    if (event->error)
        *err = *event->error;
    return !event->error && announce(s, err);
}

/* A signal is how a server is meant to end, and so no failure. */
static bool run(struct serving *s, struct error *err)
{
    bool ok = true;
    while (ok && !console_interrupted()) {
        poll(&(struct pollfd){caller_descriptor(s->caller), POLLIN, 0}, 1, SIGNAL_CHECK_MS);
        for (struct event *event; ok && (event = caller_next(s->caller)); free(event))
            ok = hear(s, event, err);
    }
    return ok;
}

bool command_serve(const struct settings *settings, struct error *err)
{
    struct serving s = {.settings = settings};
    bool ok =
        address_listen(&s.address, settings->listen ? settings->listen : DEFAULT_ADDRESS, err) &&
        start(&s, err) && run(&s, err);
    web_close(s.web);
    socket_close(s.socket);
    if (s.caller)
        caller_close(s.caller);
    if (s.service)
        service_close(s.service);
    return ok;
}
