/* The thread that owns the engine: requests go in, and events come out through a descriptor.
 *
 * No call here waits for the engine, except worker_close. A request copies what it is given and
 * returns its number, above 0, which its events carry; exactly one EVENT_DONE ends it. 0 means
 * that memory ran out. Requests run in order, but quick ones also run in the middle of a reply. */
#pragma once

#include "app/service/backend.h"

struct worker;

/* Borrows both. The thread blocks every signal. NULL on failure. */
struct worker *worker_open(const struct backend_ops *ops, const struct settings *settings,
                           struct error *err);
/* Cancels all work, and waits for the thread. */
void worker_close(struct worker *w);

/* Readable while events are waiting. Only poll it. */
int worker_descriptor(const struct worker *w);
/* The next event, for the caller to keep and free(); NULL if there is none. Progress that was not
 * collected in time is replaced by later progress. */
struct event *worker_next(struct worker *w);

/* See struct backend_ops for each. Nothing is loaded until worker_load is called. */
int worker_load(struct worker *w, const char *model);
int worker_reply(struct worker *w, const struct reply_request *request);
int worker_set_vram(struct worker *w, int64_t bytes);
int worker_set_sparsity(struct worker *w, double budget);    /* quick */
int worker_preview(struct worker *w, const char *machine);   /* quick */
int worker_count_tokens(struct worker *w, const char *text); /* quick; EVENT_DONE has the count */

/* Stops that request within a layer, or before it starts; 0 stops all that were made so far. Its
 * EVENT_DONE has an error marked as cancelled, unless it had already finished. */
void worker_cancel(struct worker *w, int request);
