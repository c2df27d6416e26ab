/* The thread pool. */
#include <criterion/criterion.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "engine/base/pool.h"

enum { MOST_ITEMS = 50, THREADS = 9 };

/* Not atomic, on purpose: ThreadSanitizer then checks the order that the pool promises. */
struct ledger {
    int runs[MOST_ITEMS], by_thread[THREADS];
};

static void count_run(void *context, int item, int thread)
{
    struct ledger *l = context;
    l->runs[item]++;
    l->by_thread[thread]++;
}

Test(pool, every_item_runs_once_with_more_threads_than_cores)
{
    struct pool *p = pool_open(THREADS, &(struct error){0});
    cr_assert_eq(pool_threads(p), THREADS);
    int wrong = 0;
    for (int round = 0; round < 20000; round++) {
        struct ledger l = {0};
        int count = round % MOST_ITEMS, total = 0;
        pool_run(p, count, count_run, &l);
        for (int i = 0; i < MOST_ITEMS; i++)
            wrong += l.runs[i] != (i < count);
        for (int i = 0; i < THREADS; i++)
            total += l.by_thread[i];
        wrong += total != count;
    }
    cr_assert_eq(wrong, 0);
    pool_close(p);
}

static void meet(void *context, int item, int thread)
{
    (void)item, (void)thread;
    for (atomic_fetch_add((atomic_int *)context, 1); atomic_load((atomic_int *)context) < 3;)
        sched_yield();
}

static double processor_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

Test(pool, idle_workers_sleep_and_all_wake_for_work, .timeout = 60)
{
    struct pool *p = pool_open(3, &(struct error){0});
    for (int round = 0; round < 3; round++) {
        for (double before = -1; processor_seconds() - before > 0.002;) {
            before = processor_seconds();
            nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
        }
        atomic_int arrived = 0;
        pool_run(p, 3, meet, &arrived);
        cr_assert_eq(arrived, 3);
    }
    pool_close(p);
}
