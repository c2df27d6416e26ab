#include "data/folder.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/buffer.h"

enum { MEASURED_DEPTH = 4, OPEN_FOLDERS = 16 };

struct listed_file *listing_add(struct listing *l, const char *name, uint64_t bytes)
{
    char *copy = strdup(name);
    if (!copy || !array_reserve(&l->items, &l->capacity, l->count + 1, sizeof *l->items)) {
        free(copy);
        l->failed = true;
        return NULL;
    }
    l->items[l->count] = (struct listed_file){.name = copy, .bytes = bytes};
    return &l->items[l->count++];
}

const struct listed_file *listing_find(const struct listing *l, const char *name)
{
    for (size_t i = 0; i < l->count; i++)
        if (strcmp(l->items[i].name, name) == 0)
            return &l->items[i];
    return NULL;
}

uint64_t listing_bytes(const struct listing *l)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < l->count; i++)
        bytes += l->items[i].bytes;
    return bytes;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct listed_file *)a)->name, ((const struct listed_file *)b)->name);
}

void listing_sort(struct listing *l)
{
    if (l->count)
        qsort(l->items, l->count, sizeof *l->items, by_name);
}

void listing_free(struct listing *l)
{
    for (size_t i = 0; i < l->count; i++)
        free(l->items[i].name);
    free(l->items);
    *l = (struct listing){0};
}

struct walk {
    mode_t kind; /* S_IFREG or S_IFDIR */
    struct buffer path;
    size_t root_size;
    struct listing found;
};

static void walk_folder(struct walk *w, int depth)
{
    DIR *folder = opendir(buffer_text(&w->path));
    if (!folder)
        return;
    size_t size = w->path.size;
    for (const struct dirent *entry; !w->path.failed && (entry = readdir(folder));) {
        struct stat status;
        buffer_truncate(&w->path, size);
        buffer_printf(&w->path, "/%s", entry->d_name);
        if (entry->d_name[0] == '.' || w->path.failed || stat(w->path.data, &status) != 0)
            continue;
        if ((status.st_mode & S_IFMT) == w->kind) {
            const char *name = w->path.data + w->root_size + 1;
            struct listed_file *file = listing_add(&w->found, name, status.st_size);
            if (file)
                file->modified = status.st_mtim;
        } else if (S_ISDIR(status.st_mode) && depth > 0) {
            walk_folder(w, depth - 1);
        }
    }
    closedir(folder);
}

static struct listing list_folder(const char *folder, mode_t kind, int depth)
{
    if (!folder)
        return (struct listing){0};
    struct walk w = {.kind = kind, .root_size = strlen(folder)};
    buffer_add(&w.path, folder);
    walk_folder(&w, depth);
    w.found.failed |= w.path.failed;
    buffer_free(&w.path);
    listing_sort(&w.found);
    return w.found;
}

struct listing folder_files(const char *folder, int depth)
{
    return list_folder(folder, S_IFREG, depth);
}

struct listing folder_subfolders(const char *folder)
{
    return list_folder(folder, S_IFDIR, 0);
}

uint64_t folder_bytes(const char *folder)
{
    struct listing files = folder_files(folder, MEASURED_DEPTH);
    uint64_t bytes = listing_bytes(&files);
    listing_free(&files);
    return bytes;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

bool folder_remove(const char *folder, struct error *err)
{
    return nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
           fail_errno(err, "cannot remove %s", folder);
}

bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}
