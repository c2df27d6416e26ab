#include "data/contexts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/folder.h"
#include "data/paths.h"

static char *path_of(int64_t chat, struct error *err)
{
    char name[48];
    snprintf(name, sizeof name, "contexts/%" PRId64 ".kv", chat);
    return paths_find(PLACE_CACHE, name, err);
}

char *contexts_path(int64_t chat, struct error *err)
{
    char *path = path_of(chat, err);
    if (!path || !paths_create_parent(path, err)) {
        free(path);
        return NULL;
    }
    utimensat(AT_FDCWD, path, NULL, 0);
    return path;
}

struct contexts {
    char *folder;
    struct listing files;
};

static struct contexts contexts_list(void)
{
    struct error ignored;
    char *folder = paths_find(PLACE_CACHE, "contexts", &ignored);
    return (struct contexts){folder, folder_files(folder, 0)};
}

static void contexts_free(struct contexts *c)
{
    free(c->folder);
    listing_free(&c->files);
}

static void remove_file(const struct contexts *c, size_t index)
{
    struct error ignored;
    char *path = paths_join(c->folder, c->files.items[index].name, &ignored);
    if (path)
        unlink(path);
    free(path);
}

static int newest_first(const void *a, const void *b)
{
    struct timespec x = ((const struct listed_file *)a)->modified;
    struct timespec y = ((const struct listed_file *)b)->modified;
    if (x.tv_sec != y.tv_sec)
        return x.tv_sec > y.tv_sec ? -1 : 1;
    return (x.tv_nsec < y.tv_nsec) - (x.tv_nsec > y.tv_nsec);
}

void contexts_trim(uint64_t cap_bytes)
{
    struct contexts c = contexts_list();
    if (c.files.count)
        qsort(c.files.items, c.files.count, sizeof *c.files.items, newest_first);
    uint64_t total = 0;
    for (size_t i = 0; i < c.files.count; i++) {
        uint64_t bytes = c.files.items[i].bytes;
        total += bytes <= cap_bytes ? bytes : 0; /* one that can never fit evicts only itself */
        if (bytes > cap_bytes || total > cap_bytes)
            remove_file(&c, i);
    }
    contexts_free(&c);
}

void contexts_remove(int64_t chat)
{
    /* By number rather than by name, to catch what an interrupted save left behind too. */
    struct contexts c = contexts_list();
    for (size_t i = 0; i < c.files.count; i++)
        if (strtoll(c.files.items[i].name, NULL, 10) == chat)
            remove_file(&c, i);
    contexts_free(&c);
}
