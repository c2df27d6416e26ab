/* A persistent pool of threads that share out numbered work items. */
#pragma once

#include "engine/base/error.h"

enum { POOL_MAX_THREADS = 256 };

struct pool;

/* `thread` is below pool_threads(), and no two items run under the same one at once. */
typedef void pool_task(void *context, int item, int thread);

/* Physical cores that this process may use, within its affinity and its cgroup's quota. */
int pool_default_threads(void);

/* `threads` counts the caller; 0 means the default. Workers block outside signals, and sleep when
 * there has been no work for a moment. NULL on failure, with `err` set. */
struct pool *pool_open(int threads, struct error *err);
void pool_close(struct pool *p);
int pool_threads(const struct pool *p);

/* Runs items 0 to count - 1, handed out in order, and returns when all are done. The caller works
 * too, and never waits for a thread that holds no item. One caller at a time. */
void pool_run(struct pool *p, int count, pool_task *task, void *context);
