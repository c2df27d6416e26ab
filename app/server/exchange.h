/* One HTTP request's time in the service: its query goes in, and events become its answer. */
#pragma once

#include "app/server/dialect.h"
#include "app/service/service.h"

struct exchange {
    const struct dialect *dialect;
    struct query query;
    struct answer answer;
    struct caller *caller;
    int number;            /* of the request */
    bool started, ended;   /* the prompt was accepted; nothing more will come */
    struct fault fault;    /* its status is 0 if nothing went wrong */
    struct buffer message; /* the fault's */
    size_t part_capacity;
    json_t *calls;
};

/* Reads a body. If it is wrong, the exchange has ended with a fault. */
void exchange_open(struct exchange *x, const struct dialect *dialect,
                   const struct settings *settings, const char *body, size_t size);
/* Asks the service which model it has, and then for the query's request if there is a dialect. */
void exchange_send(struct exchange *x, struct service *service);
/* Adds an event of the service to the answer. */
void exchange_hear(struct exchange *x, const struct event *event);
/* Ends it, unless it has ended. */
void exchange_fail(struct exchange *x, int status, const char *code, const char *message);
/* Stops the request, if it still runs. Accepts {0}. */
void exchange_close(struct exchange *x);
