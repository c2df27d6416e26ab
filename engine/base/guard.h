/* Outliving a mapped file that can no longer be read, which would otherwise end in SIGBUS.
 *
 * At the first such fault a guarded mapping turns into zeros. Whoever reads it must therefore ask
 * guard_has_tripped() before trusting a result. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "engine/base/file.h"

/* Other faults go to the handler that was there. Past 10,240 mappings at once, it does nothing. */
void guard_mapping(const struct mapping *m);
/* Before the mapping is closed. Like the next, it accepts one that is not guarded. */
void guard_release(const struct mapping *m);
bool guard_has_tripped(const struct mapping *m);

/* What a helper thread blocks: all but its own faults, which kill at once if they are blocked. */
sigset_t guard_blockable_signals(void);
/* Starts a thread that blocks those. */
bool guard_start_thread(pthread_t *thread, void *(*run)(void *), void *context, struct error *err);
