/* A reply, gathered from its events, and stored. */
#pragma once

#include "app/service/mailbox.h"
#include "app/service/request.h"
#include "data/chats.h"

/* Starts as {0}. */
struct reply {
    int64_t message; /* where it is stored */
    struct buffer thinking, text;
    struct reply_figures figures;
};

/* Starts `r` as the reply to `request`, with what that carries on. */
void reply_open(struct reply *r, const struct request *request);
void reply_close(struct reply *r);

void reply_add(struct reply *r, const struct event *event);
bool reply_is_empty(const struct reply *r);

/* Stores a reply that has ended. One that was stopped before its first word is removed. */
bool reply_store(const struct reply *r, const char *model, struct chats *db, struct error *err);

/* Keeps the user's database up to date with the events in `events`, until EVENT_DONE, which it
 * passes on to `listener` once the reply is stored. It takes a thread, so that neither a slow disk
 * nor a busy database holds up a token. Meanwhile it tells of waits and failures. */
void reply_record(struct reply *r, struct mailbox *events, const struct listener *listener);
