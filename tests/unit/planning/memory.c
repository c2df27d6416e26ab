#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "tests/support/scratch.h"

static void put(const char *folder, const char *name, const char *text)
{
    cr_assert(folder_create(scratch_path(folder), &(struct error){0}));
    char *path = string_format("%s/%s", folder, name);
    scratch_file(path, text);
    free(path);
}

static void put_process(const char *groups)
{
    put("root/proc", "meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:    5000 kB\n");
    put("root/proc/self", "status", "Name:\thearth\nRssAnon:\t     2 kB\n");
    put("root/proc/self", "cgroup", groups);
}

Test(memory, is_what_the_kernel_calls_available_and_what_we_hold)
{
    put_process("0::/\n");
    put("root/sys/fs/cgroup", "memory.max", "max\n");
    cr_assert_eq(memory_available(scratch_path("root")), 5002 * 1024);
}

Test(memory, obeys_the_tightest_group_above_us_and_counts_its_cache_as_free)
{
    put_process("0::/box/job\n");
    put("root/sys/fs/cgroup/box/job", "memory.max", "3000000\n");
    put("root/sys/fs/cgroup/box", "memory.max", "max\n");
    put("root/sys/fs/cgroup/box", "memory.high", "2000000\n");
    put("root/sys/fs/cgroup/box", "memory.stat", "anon 300000\nfile 1500000\nshmem 50000\n");
    cr_assert_eq(memory_available(scratch_path("root")), 1650000 + 2048);
}

Test(memory, obeys_a_version_1_group_that_a_container_sees_as_its_root)
{
    put_process("5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n");
    put("root/sys/fs/cgroup/memory", "memory.limit_in_bytes", "1000000\n");
    put("root/sys/fs/cgroup/memory", "memory.stat", "rss 7\ntotal_rss_huge 9\ntotal_rss 400000\n");
    cr_assert_eq(memory_available(scratch_path("root")), 600000 + 2048);
}
