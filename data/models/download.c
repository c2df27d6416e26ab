#include "data/models/download.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "data/models/hash.h"
#include "data/paths.h"
#include "engine/base/file.h"
#include "engine/base/json.h"

#define FILES "source"
#define UNFINISHED "unfinished"
#define RECORD "download.json"

enum { RECORD_LIMIT_BYTES = 16 << 20, FILES_DEPTH = 4 };

bool download_plan(struct hub *hub, const char *name, enum store_need need, struct choice *choice,
                   struct error *err)
{
    *choice = (struct choice){0};
    struct listing files = {0};
    struct buffer text = {0};
    json_t *index = NULL;
    bool ok = hub_list(hub, &files, err);
    const char *index_name = choice_index_name(&files, name, need);
    if (ok && index_name)
        ok = hub_read(hub, listing_find(&files, index_name), INDEX_LIMIT_BYTES, &text, err) &&
             (index = json_parse(buffer_text(&text), text.size, index_name, err));
    ok = ok && choice_make(&files, name, need, index, choice, err);
    json_decref(index);
    buffer_free(&text);
    listing_free(&files);
    return ok;
}

/* -1 if there is no such file. */
static int64_t size_of(const char *path)
{
    struct stat status;
    return path && stat(path, &status) == 0 ? status.st_size : -1;
}

struct unfinished {
    const char *path, *name;
    int descriptor;
};

static bool write_unfinished(void *context, uint64_t offset, const char *bytes, size_t size,
                             struct error *err)
{
    const struct unfinished *file = context;
    bool ok = offset > 0 || ftruncate(file->descriptor, 0) == 0;
    for (size_t done = 0; ok && done < size;) {
        ssize_t wrote = write(file->descriptor, bytes + done, size - done);
        ok = wrote >= 0 || errno == EINTR;
        done += wrote > 0 ? wrote : 0;
    }
    return ok || fail_errno(err, "cannot save %s as %s", file->name, file->path);
}

static bool fetch_rest(struct hub *hub, struct listed_file *file, const char *path,
                       struct error *err)
{
    int descriptor = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return fail_errno(err, "cannot create %s", path);
    struct unfinished unfinished = {path, file->name, descriptor};
    struct hub_sink sink = {write_unfinished, &unfinished, size_of(path)};
    bool whole = sink.size == file->bytes;
    if (sink.size >= file->bytes) /* if it is whole but its hash is unknown, that comes with it */
        sink.size = whole ? file->bytes - (file->bytes > 0 && !file->hash[0]) : 0;
    bool ok =
        ftruncate(descriptor, (off_t)sink.size) == 0 || fail_errno(err, "cannot cut %s", path);
    ok = ok && (sink.size == file->bytes || hub_fetch(hub, file, &sink, err));
    ok = ok && (fsync(descriptor) == 0 || fail_errno(err, "cannot save %s", path));
    close(descriptor);
    return ok;
}

static bool check(const struct hub *hub, const struct listed_file *file, const char *path,
                  bool *sound, struct error *err)
{
    *sound = size_of(path) == (int64_t)file->bytes;
    return !*sound || !file->hash[0] ||
           hash_check_file(path, file->hash, hub->progress, sound, err);
}

static bool fetch_file(struct hub *hub, struct listed_file *file, const char *unfinished,
                       const char *path, struct error *err)
{
    bool sound;
    if (!check(hub, file, path, &sound, err))
        return false;
    if (sound)
        return true;
    /* What an earlier run left may be what is wrong, and so earns a second try. */
    for (int tries = size_of(unfinished) > 0 ? 2 : 1; !sound && tries > 0; tries--) {
        if (!fetch_rest(hub, file, unfinished, err) || !check(hub, file, unfinished, &sound, err))
            return false;
        if (!sound)
            unlink(unfinished);
    }
    if (!sound)
        return fail(err, "%s of %s arrived damaged: its hash is wrong; run the command again",
                    file->name, hub->repository);
    return paths_create_parent(path, err) &&
           (rename(unfinished, path) == 0 || fail_errno(err, "cannot create %s", path));
}

static char *finished_path(const char *folder, const char *name)
{
    return string_format("%s/" FILES "%s%s", folder, *name ? "/" : "", name);
}

static char *unfinished_path(const char *folder, const struct listed_file *file)
{
    return string_format("%s/" UNFINISHED "/%s", folder, hash_text(file->name).hex);
}

static bool check_space(const struct choice *choice, const char *folder, struct error *err)
{
    uint64_t total = listing_bytes(&choice->files), present = download_bytes(folder);
    struct statvfs disk;
    if (total <= present || statvfs(folder, &disk) != 0 || disk.f_blocks == 0)
        return true;
    uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    return total - present <= free_bytes ||
           fail(err,
                "the download needs %.0f MB in %s, which has %.0f MB free; free some disk "
                "space, or set XDG_CACHE_HOME",
                (double)(total - present) / 1e6, folder, (double)free_bytes / 1e6);
}

static bool write_record(const struct hub *hub, const struct choice *choice, const char *folder,
                         struct error *err)
{
    json_t *files = json_object();
    bool ok = true;
    for (size_t i = 0; ok && i < choice->files.count; i++)
        ok = json_object_set_new(files, choice->files.items[i].name,
                                 json_integer((json_int_t)choice->files.items[i].bytes)) == 0;
    json_t *record = json_pack("{ss ss sb so}", "revision", hub->revision, "source", choice->source,
                               "weights", choice->has_weights, "files", files);
    char *text = json_dumps(record, JSON_INDENT(2)), *path = paths_join(folder, RECORD, err);
    ok = ok && text && path ? file_write(path, text, strlen(text), err) : fail_memory(err);
    json_decref(record);
    free(text);
    free(path);
    return ok;
}

/* Files that an earlier commit had would otherwise be read as part of this one. */
static void remove_strays(const struct choice *choice, const char *folder)
{
    char *files_folder = finished_path(folder, "");
    struct listing present = folder_files(files_folder, FILES_DEPTH);
    for (size_t i = 0; i < present.count; i++) {
        const char *name = present.items[i].name;
        char *path = listing_find(&choice->files, name) ? NULL : finished_path(folder, name);
        if (path)
            unlink(path);
        free(path);
    }
    listing_free(&present);
    free(files_folder);
}

bool download_refuse(const struct hub *hub, const char *folder, struct error *err)
{
    if (err->cancelled)
        return false;
    struct buffer text = {0};
    const char *rest = err->message;
    for (const char *at; (at = strstr(rest, folder)); rest = at + strlen(folder))
        buffer_printf(&text, "%.*s%s", (int)(at - rest), rest, hub->repository);
    fail(err, "%s%s\nIts weights were not downloaded.", buffer_text(&text), rest);
    buffer_free(&text);
    return false;
}

/* A refused model leaves nothing, unless some of its weights had come before. */
static bool inspect(const struct hub *hub, const struct store_inspector *inspector,
                    const char *folder, struct error *err)
{
    char *source = finished_path(folder, "");
    bool ok = source ? inspector->accepts(source, err) || download_refuse(hub, source, err)
                     : fail_memory(err);
    if (!ok && source && (double)download_bytes(folder) <= hub->done_bytes)
        folder_remove(source, &(struct error){0});
    free(source);
    return ok;
}

bool download_run(struct hub *hub, struct choice *choice, const struct store_inspector *inspector,
                  const char *folder, struct error *err)
{
    char *unfinished_folder = paths_join(folder, UNFINISHED, err);
    bool ok = unfinished_folder && folder_create(unfinished_folder, err) &&
              check_space(choice, folder, err);
    hub->done_bytes = 0;
    hub->total_bytes = (double)listing_bytes(&choice->files);
    for (size_t i = 0; ok && i < choice->files.count; i++) {
        struct listed_file *file = &choice->files.items[i];
        char *unfinished = unfinished_path(folder, file), *path = finished_path(folder, file->name);
        ok = unfinished && path ? fetch_file(hub, file, unfinished, path, err) : fail_memory(err);
        hub->done_bytes += (double)file->bytes;
        if (ok && choice->has_weights && i + 1 == choice->described)
            ok = inspect(hub, inspector, folder, err);
        free(unfinished);
        free(path);
    }
    if (ok && choice->has_weights) {
        remove_strays(choice, folder);
        ok = folder_remove(unfinished_folder, err);
    }
    free(unfinished_folder);
    return ok && write_record(hub, choice, folder, err);
}

static bool has_files(const char *folder, json_t *files)
{
    const char *name;
    json_t *size;
    json_object_foreach (files, name, size) {
        char *path = finished_path(folder, name);
        bool whole = size_of(path) == json_integer_value(size);
        free(path);
        if (!whole)
            return false;
    }
    return json_object_size(files) > 0;
}

char *download_find(const char *folder, enum store_need need)
{
    struct error ignored;
    json_t *record = json_read_optional(folder, RECORD, RECORD_LIMIT_BYTES, &ignored);
    const char *source;
    bool usable = json_get_string(record, "source", &source) &&
                  (need == STORE_DESCRIPTION || json_is_true(json_object_get(record, "weights"))) &&
                  has_files(folder, json_object_get(record, "files"));
    char *path = usable ? finished_path(folder, source) : NULL;
    json_decref(record);
    return path;
}

uint64_t download_bytes(const char *folder)
{
    char *files = finished_path(folder, ""), *unfinished = string_format("%s/" UNFINISHED, folder);
    uint64_t bytes = folder_bytes(files) + folder_bytes(unfinished);
    free(files);
    free(unfinished);
    return bytes;
}
