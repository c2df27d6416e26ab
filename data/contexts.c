#include "data/contexts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/chats.h"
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

static int newest_first(const void *a, const void *b)
{
    struct timespec x = ((const struct listed_file *)a)->modified;
    struct timespec y = ((const struct listed_file *)b)->modified;
    if (x.tv_sec != y.tv_sec)
        return x.tv_sec > y.tv_sec ? -1 : 1;
    return (x.tv_nsec < y.tv_nsec) - (x.tv_nsec > y.tv_nsec);
}

static struct contexts contexts_list(void)
{
    struct error ignored;
    char *folder = paths_find(PLACE_CACHE, "contexts", &ignored);
    struct listing files = folder_files(folder, 0);
    if (files.count)
        qsort(files.items, files.count, sizeof *files.items, newest_first);
    return (struct contexts){folder, files};
}

/* By the number that starts its name, which what an interrupted save left behind has too. */
static int64_t chat_of(const struct contexts *c, size_t index)
{
    return strtoll(c->files.items[index].name, NULL, 10);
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

void contexts_trim(uint64_t cap_bytes)
{
    struct contexts c = contexts_list();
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
    struct contexts c = contexts_list();
    for (size_t i = 0; i < c.files.count; i++)
        if (chat_of(&c, i) == chat)
            remove_file(&c, i);
    contexts_free(&c);
}

void contexts_each(void (*each)(void *context, const char *path, int64_t chat), void *context)
{
    struct contexts c = contexts_list();
    for (size_t i = 0; i < c.files.count; i++) {
        const char *name = c.files.items[i].name;
        char *path = paths_join(c.folder, name, &(struct error){0});
        if (path && strcmp(name + strspn(name, "0123456789"), ".kv") == 0)
            each(context, path, chat_of(&c, i));
        free(path);
    }
    contexts_free(&c);
}

static bool has_chat(struct chats *db, int64_t chat)
{
    char name[24];
    snprintf(name, sizeof name, "%" PRId64, chat);
    int64_t found = 0;
    return db && chats_find(db, name, &found, &(struct error){0}) && found == chat;
}

bool contexts_has_chat(int64_t chat)
{
    struct chats *db = chats_exist() ? chats_open(NULL, &(struct error){0}) : NULL;
    bool has = has_chat(db, chat);
    chats_close(db);
    return has;
}

static void remove_stale(bool (*is_stale)(const char *path))
{
    struct contexts c = contexts_list();
    for (size_t i = 0; i < c.files.count; i++) {
        char *path = paths_join(c.folder, c.files.items[i].name, &(struct error){0});
        if (path && is_stale(path))
            unlink(path);
        free(path);
    }
    contexts_free(&c);
}

/* A chat is made before its context, so the files are listed first. */
void contexts_sweep(bool (*is_stale)(const char *path))
{
    remove_stale(is_stale);
    struct contexts c = contexts_list();
    bool any_chats = c.files.count && chats_exist();
    struct chats *db = any_chats ? chats_open(NULL, &(struct error){0}) : NULL;
    for (size_t i = 0; i < c.files.count && (db || !any_chats); i++)
        if (!has_chat(db, chat_of(&c, i)))
            remove_file(&c, i);
    chats_close(db);
    contexts_free(&c);
}
