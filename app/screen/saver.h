/* A thread that does the screen's waiting for the disk, so that no key has to: it flushes the
 * changes that the screen makes. */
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

/* False, once, if a flush has failed. */
bool saver_check(struct saver *s, struct error *err);
