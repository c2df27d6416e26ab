/* The service owns the engine, on a thread of its own, and each reply with its storage. Any number
 * of callers send it requests and collect events.
 *
 * Requests run in the order of their arrival. Exactly one EVENT_DONE ends each. No call here waits
 * for the engine or for the database, except service_close. */
#pragma once

#include "app/output/events.h"
#include "app/service/request.h"

/* A reply asked for while this many are waiting or running ends at once, with REFUSAL_BUSY. */
enum { SERVICE_QUEUE_LIMIT = 64 };

struct service;
struct caller;

/* Borrows `settings`, and loads nothing until it is asked to. Its threads block every signal. NULL
 * on failure. */
struct service *service_open(const struct settings *settings, struct error *err);
/* After its callers are closed. Stops all work, and stores what there is of each reply. */
void service_close(struct service *s);

/* Any thread may open a caller, and one at a time may use it. It is cheap. NULL on failure. */
struct caller *caller_open(struct service *s, struct error *err);
/* Cancels its requests, except replies that have a `message`. */
void caller_close(struct caller *c);

/* Copies the request, and returns its number, which is above 0. 0 means that memory ran out.
 *
 * A cancelled request stops within a layer, or never starts. Its EVENT_DONE has an error marked as
 * cancelled, unless it had already finished. */
int caller_send(struct caller *c, const struct request *request);
/* Readable while events are waiting. Only poll it. */
int caller_descriptor(const struct caller *c);
/* The next event, for the caller to keep and free(); NULL if there is none. Progress that was not
 * collected in time is replaced by later progress. */
struct event *caller_next(struct caller *c);
