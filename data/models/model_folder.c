#include "data/models/model_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "data/models/name.h"
#include "data/paths.h"
#include "engine/base/file.h"

#define MODELS "models"
#define NAME_FILE "name"

enum { LOCK_POLL_MICROSECONDS = 100000 };

char *model_folder_path(const char *name, struct error *err)
{
    char *models = paths_find(PLACE_CACHE, MODELS, err), *own = name_folder(name);
    char *folder = own || fail_memory(err) ? paths_join(models, own, err) : NULL;
    free(own);
    free(models);
    return folder;
}

/* Whether `name` is NAME.PID.partial, from a writer that has been killed. */
static bool is_abandoned(const char *name)
{
    size_t size = ends_with(name, ".partial") ? strlen(name) - strlen(".partial") : 0;
    const char *dot = memrchr(name, '.', size);
    pid_t writer = dot ? (pid_t)strtol(dot + 1, NULL, 10) : 0;
    return writer > 0 && kill(writer, 0) != 0 && errno == ESRCH;
}

static void sweep(const char *folder)
{
    struct error ignored;
    struct listing files = folder_files(folder, 1);
    for (size_t i = 0; i < files.count; i++) {
        const char *name = files.items[i].name;
        char *path = is_abandoned(name) ? paths_join(folder, name, &ignored) : NULL;
        if (path)
            unlink(path);
        free(path);
    }
    listing_free(&files);
}

bool model_folder_create(const char *folder, const char *name, struct error *err)
{
    char *prepared = paths_join(folder, MODEL_FOLDER_PREPARED, err);
    char *name_file = paths_join(folder, NAME_FILE, err);
    bool ok = prepared && name_file && folder_create(prepared, err);
    if (ok && !file_exists(name_file)) {
        sweep(folder);
        ok = file_write(name_file, name, strlen(name), err);
    }
    free(prepared);
    free(name_file);
    return ok;
}

struct listing model_folder_names(void)
{
    struct error ignored;
    char *models = paths_find(PLACE_CACHE, MODELS, &ignored);
    struct listing folders = folder_subfolders(models), names = {.failed = folders.failed};
    for (size_t i = 0; i < folders.count; i++) {
        char *path = string_format("%s/%s/" NAME_FILE, models, folders.items[i].name);
        struct buffer name = {0};
        if (path && file_read(path, PATH_MAX, &name, &ignored) && name.size)
            listing_add(&names, name.data, 0);
        buffer_free(&name);
        free(path);
    }
    listing_free(&folders);
    free(models);
    listing_sort(&names);
    return names;
}

/* Where the file system has no locks, work may be done twice, but is still written atomically. */
static bool is_taken(int descriptor, int kind)
{
    return flock(descriptor, kind | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool model_folder_lock(const char *folder, const char *job, const struct progress *progress,
                       struct store_lock *lock, struct error *err)
{
    char *path = string_format("%s/%s.lock", folder, job);
    if (!path)
        return fail_memory(err);
    lock->descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    lock->held = lock->descriptor >= 0 || fail_errno(err, "cannot create %s", path);
    free(path);
    while (lock->held && is_taken(lock->descriptor, LOCK_EX)) {
        if (progress_report(progress, "waiting for another hearth", 0, 0, err))
            usleep(LOCK_POLL_MICROSECONDS);
        else
            store_unlock(lock);
    }
    if (lock->held)
        sweep(folder);
    return lock->held;
}

bool model_folder_is_busy(const char *folder)
{
    struct error ignored;
    struct listing files = folder_files(folder, 1);
    bool busy = false;
    for (size_t i = 0; !busy && i < files.count; i++) {
        const char *name = files.items[i].name;
        char *path = ends_with(name, ".lock") ? paths_join(folder, name, &ignored) : NULL;
        int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        if (descriptor >= 0) {
            busy = is_taken(descriptor, LOCK_SH);
            close(descriptor);
        }
        free(path);
    }
    listing_free(&files);
    return busy;
}

bool store_lock(const struct stored_model *model, const char *job, const struct progress *progress,
                struct store_lock *lock, struct error *err)
{
    return model_folder_lock(model->cache, job, progress, lock, err);
}

void store_unlock(struct store_lock *lock)
{
    if (lock->held)
        close(lock->descriptor);
    *lock = (struct store_lock){0};
}
