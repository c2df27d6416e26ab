#include "engine/base/pool.h"

#include "engine/base/guard.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "engine/base/clock.h"
#include "engine/base/cores.h"
#include "engine/base/numbers.h"

enum { CACHE_LINE_BYTES = 64, SPINS_BEFORE_YIELDING = 256 };

/* Longer than the pause between two tokens, and too short to show as load. */
#define AWAKE_SECONDS 0.002

struct pool_worker {
    struct pool *pool;
    pthread_t thread;
};

struct pool {
    /* Taking one of `unclaimed` is the only way into a job, and the job cannot end before that
     * item does. So a thread reads the job after claiming, and a late thread harms nothing. */
    alignas(CACHE_LINE_BYTES) atomic_int unclaimed;
    int count;
    pool_task *task;
    void *context;
    alignas(CACHE_LINE_BYTES) atomic_int unfinished;
    alignas(CACHE_LINE_BYTES) atomic_int sleepers;
    atomic_bool closing;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int threads;
    struct pool_worker workers[POOL_MAX_THREADS]; /* the first is the caller */
};

int pool_default_threads(void)
{
    return MIN(cores_usable(""), POOL_MAX_THREADS);
}

/* Waits an instant; after a while, by offering the core to whoever holds things up. */
static void relax(int *spins)
{
    if (*spins == SPINS_BEFORE_YIELDING) {
        sched_yield();
        return;
    }
    ++*spins;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void run_items(struct pool *p, int thread)
{
    int done = 0;
    for (int left; (left = atomic_fetch_sub(&p->unclaimed, 1)) > 0; done++)
        p->task(p->context, p->count - left, thread);
    if (done)
        atomic_fetch_sub(&p->unfinished, done);
}

static bool has_news(struct pool *p)
{
    return atomic_load(&p->unclaimed) > 0 || atomic_load(&p->closing);
}

static void await_news(struct pool *p)
{
    double since = clock_seconds();
    for (int spins = 0; !has_news(p); relax(&spins)) {
        if (spins < SPINS_BEFORE_YIELDING || clock_seconds() - since < AWAKE_SECONDS)
            continue;
        pthread_mutex_lock(&p->lock);
        atomic_fetch_add(&p->sleepers, 1);
        if (!has_news(p))
            pthread_cond_wait(&p->wake, &p->lock);
        atomic_fetch_sub(&p->sleepers, 1);
        pthread_mutex_unlock(&p->lock);
        since = clock_seconds();
    }
}

static void wake_sleepers(struct pool *p)
{
    if (atomic_load(&p->sleepers) == 0)
        return;
    pthread_mutex_lock(&p->lock);
    pthread_cond_broadcast(&p->wake);
    pthread_mutex_unlock(&p->lock);
}

static void *work(void *argument)
{
    struct pool_worker *w = argument;
    while (!atomic_load(&w->pool->closing)) {
        await_news(w->pool);
        run_items(w->pool, (int)(w - w->pool->workers));
    }
    return NULL;
}

struct pool *pool_open(int threads, struct error *err)
{
    struct pool *p = aligned_alloc(alignof(struct pool), sizeof *p);
    if (!p) {
        fail_memory(err);
        return NULL;
    }
    *p = (struct pool){
        .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER, .threads = 1};
    threads = threads > 0 ? MIN(threads, POOL_MAX_THREADS) : pool_default_threads();

    sigset_t all = guard_blockable_signals(), before;
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = 0;
    while (p->threads < threads && !failure) {
        struct pool_worker *w = &p->workers[p->threads];
        w->pool = p;
        failure = pthread_create(&w->thread, NULL, work, w);
        p->threads += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure)
        return p;
    fail(err, "cannot start %d threads (%s); ask for fewer with --threads", threads,
         strerror(failure));
    pool_close(p);
    return NULL;
}

void pool_close(struct pool *p)
{
    if (!p)
        return;
    atomic_store(&p->closing, true);
    wake_sleepers(p);
    for (int i = 1; i < p->threads; i++)
        pthread_join(p->workers[i].thread, NULL);
    free(p);
}

int pool_threads(const struct pool *p)
{
    return p->threads;
}

void pool_run(struct pool *p, int count, pool_task *task, void *context)
{
    if (count <= 1 || p->threads == 1) {
        for (int item = 0; item < count; item++)
            task(context, item, 0);
        return;
    }
    p->count = count;
    p->task = task;
    p->context = context;
    atomic_store(&p->unfinished, count);
    atomic_store(&p->unclaimed, count);
    wake_sleepers(p);
    run_items(p, 0);
    for (int spins = 0; atomic_load(&p->unfinished) > 0;)
        relax(&spins);
}
