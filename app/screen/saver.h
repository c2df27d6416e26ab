/* A thread that does the screen's waiting for the disk, so that no key has to: it saves a growing
 * reply, and flushes the changes that the screen itself makes. */
#pragma once

#include "data/chats.h"

struct saver;

/* `screens` is the screen's handle on the user's own database, which must make no change once the
 * saver is closed. NULL on failure. */
struct saver *saver_open(struct chats *screens, struct error *err);
/* Finishes what it was asked to do. */
void saver_close(struct saver *s);

/* As the last model. Being a run's first change, this also takes the wait for a new log. */
void saver_remember_model(struct saver *s, const char *name);

/* Copies `text`, which replaces any that is still waiting. False if any earlier work has failed. */
bool saver_offer(struct saver *s, int64_t message, const char *text, struct error *err);
/* Drops the text that is waiting, and returns once none is being written. */
void saver_settle(struct saver *s);
