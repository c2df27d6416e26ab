/* How the screen and `ask` reach a service: the user's own server, if that runs the model that they
 * load as they ask for it, or else one in this process.
 *
 * Requests and events are as in app/service/service.h. If the server goes, a notice says so, each
 * of its requests ends with an error, and the next one finds the model again. */
#pragma once

#include "app/service/service.h"

struct client;

/* Borrows `settings`. With `watches`, as after REQUEST_WATCH. NULL on failure. */
struct client *client_open(const struct settings *settings, bool watches, struct error *err);
/* A server goes on with a stored reply. A service in this process stops it. */
void client_close(struct client *c);

int client_send(struct client *c, const struct request *request);
void client_cancel(struct client *c, int number);
/* Ask again before each poll. */
int client_descriptor(const struct client *c);
struct event *client_next(struct client *c);

bool client_is_attached(const struct client *c);
/* The model of the user's server, for the caller to free; NULL if there is none to attach to. */
char *client_served_model(void);
