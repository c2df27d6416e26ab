/* Saves a growing reply from a thread of its own, so that no key waits for the disk or the index.
 */
#pragma once

#include <stdint.h>

#include "engine/base/error.h"

struct saver;

/* On the user's own database. NULL on failure. */
struct saver *saver_open(struct error *err);
void saver_close(struct saver *s);

/* Copies `text`, which replaces any that is still waiting. False if an earlier save has failed. */
bool saver_offer(struct saver *s, int64_t message, const char *text, struct error *err);
/* Drops what is waiting, and returns once nothing is being written. */
void saver_settle(struct saver *s);
