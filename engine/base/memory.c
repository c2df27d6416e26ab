#include "engine/base/memory.h"

#include <limits.h>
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

/* A group's limit, less what it holds that cannot be dropped as cached files can. */
static int64_t group_room(const char *folder)
{
    int64_t old_limit = read_figure(folder, "memory.limit_in_bytes", "", -1);
    if (old_limit >= 0)
        return old_limit - read_figure(folder, "memory.stat", "total_rss ", 0) -
               read_figure(folder, "memory.stat", "total_shmem ", 0);
    int64_t most = read_figure(folder, "memory.max", "", INT64_MAX);
    int64_t high = read_figure(folder, "memory.high", "", INT64_MAX);
    return MIN(most, high) - read_figure(folder, "memory.stat", "anon ", 0) -
           read_figure(folder, "memory.stat", "shmem ", 0);
}

uint64_t memory_available(const char *root)
{
    int64_t all_kb = (int64_t)sysconf(_SC_PHYS_PAGES) * (sysconf(_SC_PAGESIZE) / 1024);
    int64_t free_bytes = read_figure(root, "proc/meminfo", "MemAvailable:", all_kb) * 1024;
    int64_t allowed = cgroup_least(root, "memory", group_room);
    int64_t own = read_figure(root, "proc/self/status", "RssAnon:", 0) * 1024;
    return (uint64_t)(MIN(free_bytes, MAX(allowed, 0)) + own);
}
