#include "engine/base/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/base/cgroup.h"
#include "engine/base/numbers.h"

/* Reads the numbers that begin the file, and leaves 0 for any that are not there. */
static void read_numbers(const char *folder, const char *name, long numbers[2])
{
    char path[PATH_MAX + 64], line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file))
        line[0] = '\0';
    if (file)
        fclose(file);
    char *rest;
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

/* A core is known by the first of its hardware threads. */
static int physical_cores(const char *root)
{
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return (int)sysconf(_SC_NPROCESSORS_ONLN);
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        char path[PATH_MAX];
        long siblings[2] = {cpu};
        snprintf(path, sizeof path, "%s/sys/devices/system/cpu/cpu%d/topology", root, cpu);
        if (access(path, F_OK) == 0)
            read_numbers(path, "thread_siblings_list", siblings);
        CPU_SET(siblings[0], &cores);
    }
    return CPU_COUNT(&cores);
}

/* One cgroup's quota in cores, rounded up, under either version of the interface. */
static int64_t folder_quota(const char *folder)
{
    long quota[2], period[2];
    read_numbers(folder, "cpu.max", quota);
    period[0] = quota[1];
    if (quota[0] <= 0) {
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
    }
    return quota[0] > 0 && period[0] > 0 ? (quota[0] - 1) / period[0] + 1 : INT64_MAX;
}

int cores_usable(const char *root)
{
    int64_t cores = physical_cores(root), quota = cgroup_least(root, "cpu", folder_quota);
    return (int)MAX(MIN(cores, quota), 1);
}
