/* Counting cores, in a folder that stands in for /proc and /sys. */
#include <criterion/criterion.h>
#include <sched.h>
#include <stdio.h>

#include "engine/base/cores.h"
#include "engine/base/file.h"
#include "tests/support/scratch.h"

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
