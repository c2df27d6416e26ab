/* Events on their way from any thread to one that polls for them. */
#pragma once

#include "app/output/events.h"

struct mailbox;

/* NULL on failure. */
struct mailbox *mailbox_open(struct error *err);
void mailbox_close(struct mailbox *m);

/* Copies the event. Progress replaces that of its own stage, if that was the last to be posted.
 * False if memory ran out. */
bool mailbox_post(struct mailbox *m, const struct event *event);
/* The oldest event, for the caller to free; NULL if there is none. */
struct event *mailbox_take(struct mailbox *m);
size_t mailbox_count(struct mailbox *m);
/* Readable while events are waiting. Only poll it. */
int mailbox_descriptor(const struct mailbox *m);
