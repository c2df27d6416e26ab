#include "engine/base/memory.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/base/cgroup.h"
#include "engine/base/numbers.h"

/* The number after `key` on the first line that begins with it, or else `absent`. */
static int64_t read_figure(const char *folder, const char *name, const char *key, int64_t absent)
{
    char line[PATH_MAX + 64];
    snprintf(line, sizeof line, "%s/%s", folder, name);
    FILE *file = fopen(line, "re");
    if (!file)
        return absent;
    int64_t figure = absent;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *digits = line + strlen(key), *end;
        int64_t number = strtoll(digits, &end, 10);
        figure = end == digits ? absent : number;
        break;
    }
    fclose(file);
    return figure;
}

static int64_t group_limit(const char *folder)
{
    int64_t most = read_figure(folder, "memory.max", "", INT64_MAX);
    int64_t high = read_figure(folder, "memory.high", "", INT64_MAX);
    return read_figure(folder, "memory.limit_in_bytes", "", MIN(most, high));
}

/* A group's limit, less what it holds that cannot be dropped as cached files can. */
static int64_t group_room(const char *folder)
{
    bool is_old = read_figure(folder, "memory.limit_in_bytes", "", -1) >= 0;
    return group_limit(folder) -
           read_figure(folder, "memory.stat", is_old ? "total_rss " : "anon ", 0) -
           read_figure(folder, "memory.stat", is_old ? "total_shmem " : "shmem ", 0);
}

static int64_t physical_bytes(void)
{
    return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

uint64_t memory_installed(const char *root)
{
    int64_t allowed = cgroup_least(root, "memory", group_limit);
    return (uint64_t)MIN(physical_bytes(), allowed);
}

uint64_t memory_available(const char *root)
{
    int64_t all_kb = physical_bytes() / 1024;
    int64_t free_bytes = read_figure(root, "proc/meminfo", "MemAvailable:", all_kb) * 1024;
    int64_t allowed = cgroup_least(root, "memory", group_room);
    int64_t own = read_figure(root, "proc/self/status", "RssAnon:", 0) * 1024;
    return (uint64_t)(MIN(free_bytes, MAX(allowed, 0)) + own);
}
