/* What answers the service's requests: a model, loaded and placed, with its cached contexts. The
 * tests of the service and of the screen link one of their own in its place.
 *
 * One thread makes all the calls. Work reports to the listener at least once per layer, or ten
 * times a second, and fails as cancelled when the listener says to stop. While it hears an event of
 * a reply, the listener may run a quick request. */
#pragma once

#include "app/output/events.h"
#include "app/service/request.h"

struct responder;

/* Loads nothing yet. Copies `settings`, and borrows `listener`. NULL on failure. */
struct responder *responder_open(const struct settings *settings, const struct listener *listener,
                                 struct error *err);
/* Saves the chat's context first, with a bar on standard error if that takes long. */
void responder_close(struct responder *r);

/* Puts the results in `done`: a reply's figures even on failure, and a text that is good until the
 * next call. */
bool responder_run(struct responder *r, const struct request *request, struct event *done,
                   struct error *err);
/* Looks after background work, whenever there is nothing else to do. Returns a descriptor that
 * becomes readable when it should be called again, or -1. */
int responder_idle(struct responder *r);
