#include "app/server/address.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HOST_BYTES = 100, MOST_PORT = 65535 };

static struct addrinfo *resolve(const char *text, struct error *err)
{
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : "";
    if (!*port || port[strspn(port, "0123456789")] || strtol(port, NULL, 10) > MOST_PORT ||
        colon - text >= HOST_BYTES) {
        fail_usage(err, "--listen takes HOST:PORT, such as " DEFAULT_ADDRESS ", not \"%s\"", text);
        return NULL;
    }
    char host[HOST_BYTES] = "127.0.0.1";
    int bracketed = text[0] == '[' && colon[-1] == ']';
    if (colon > text)
        snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * bracketed, text + bracketed);
    struct addrinfo *found = NULL;
    int problem = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (problem)
        fail(err, "cannot listen on %s: %s", text, gai_strerror(problem));
    return found;
}

static void describe(struct address *a)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[HOST_BYTES] = "", port[8] = "";
    getsockname(a->descriptor, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(a->url, sizeof a->url, strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host,
             port);
    a->is_loopback = !strncmp(host, "127.", 4) || !strcmp(host, "::1");
}

bool address_listen(struct address *a, const char *text, struct error *err)
{
    struct addrinfo *found = resolve(text, err);
    if (!found)
        return false;
    a->descriptor = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ok = a->descriptor >= 0 &&
              !setsockopt(a->descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) &&
              !bind(a->descriptor, found->ai_addr, found->ai_addrlen) &&
              !listen(a->descriptor, SOMAXCONN);
    if (ok)
        describe(a);
    else if (errno == EADDRINUSE)
        fail(err,
             "%s is already in use; stop what listens there, or choose another port with "
             "--listen",
             text);
    else
        fail_errno(err, "cannot listen on %s", text);
    if (!ok && a->descriptor >= 0)
        close(a->descriptor);
    freeaddrinfo(found);
    return ok;
}
