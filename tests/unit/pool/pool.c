/* The thread pool, and the count of cores that sizes it. */
#include <criterion/criterion.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "engine/base/cores.h"
#include "engine/base/file.h"
#include "engine/base/numbers.h"
#include "engine/base/pool.h"
#include "tests/support/scratch.h"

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
    cr_expect_eq(wrong, 0);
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
        cr_expect_eq(arrived, 3);
    }
    pool_close(p);
}

static void put(const char *folder, const char *name, const char *text)
{
    char path[256];
    cr_assert(folder_create(scratch_path(folder), &(struct error){0}));
    snprintf(path, sizeof path, "%s/%s", folder, name);
    scratch_file(path, text);
}

Test(cores, siblings_and_quotas_lower_the_count)
{
    cpu_set_t allowed;
    cr_assert_eq(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    if (CPU_COUNT(&allowed) < 2)
        cr_skip_test("there is only one processor to count");
    const char *root = scratch_path(".");
    cr_expect_eq(cores_usable(root), CPU_COUNT(&allowed));

    put("proc/self", "cgroup", "0::/outer/inner\n");
    put("sys/fs/cgroup/outer/inner", "cpu.max", "max 100000\n");
    put("sys/fs/cgroup/outer", "cpu.max", "150000 100000\n");
    cr_expect_eq(cores_usable(root), 2);
    put("sys/fs/cgroup/outer", "cpu.max", "50000 100000\n");
    cr_expect_eq(cores_usable(root), 1);

    put("proc/self", "cgroup", "3:cpuset:/\n2:cpu,cpuacct:/box\n");
    put("sys/fs/cgroup/cpu/box", "cpu.cfs_period_us", "1000\n");
    put("sys/fs/cgroup/cpu/box", "cpu.cfs_quota_us", "1000\n");
    cr_expect_eq(cores_usable(root), 1);
    put("sys/fs/cgroup/cpu/box", "cpu.cfs_quota_us", "-1\n");
    cr_expect_eq(cores_usable(root), CPU_COUNT(&allowed));

    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        char folder[96];
        snprintf(folder, sizeof folder, "sys/devices/system/cpu/cpu%d/topology", cpu);
        if (CPU_ISSET(cpu, &allowed))
            put(folder, "thread_siblings_list", "0-1023\n");
    }
    cr_expect_eq(cores_usable(root), 1);
}
