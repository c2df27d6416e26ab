#include "engine/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool file_is_absent(const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 || (errno != ENOENT && errno != ENOTDIR))
        return false;
    char *copy = strdup(path), *folder = copy ? dirname(copy) : NULL;
    bool absent = !folder || file_exists(folder) || file_is_absent(folder);
    free(copy);
    return absent;
}

bool file_exists_in(const char *folder, const char *name)
{
    char *path = string_format("%s/%s", folder, name);
    bool exists = path && file_exists(path);
    free(path);
    return exists;
}

bool file_refuse_lfs_pointer(const char *name, const void *bytes, size_t size, struct error *err)
{
    static const char start[] = "version https://git-lfs";
    return size < sizeof start - 1 || memcmp(bytes, start, sizeof start - 1) != 0 ||
           fail(err, "%s is a Git LFS pointer, not the file itself; run `git lfs pull` there",
                name);
}

bool file_read(const char *path, size_t limit_bytes, struct buffer *out, struct error *err)
{
    FILE *file = path ? fopen(path, "rbe") : stdin;
    if (!path)
        path = "standard input";
    if (!file && errno == ENOENT && !file_is_absent(path))
        return fail(err, "cannot open %s: it, or a folder above it, is a link to nothing", path);
    if (!file)
        return fail_errno(err, "cannot open %s", path);
    char chunk[16384];
    size_t total = 0, got;
    while (total <= limit_bytes && (got = fread(chunk, 1, sizeof chunk, file)) > 0) {
        buffer_append(out, chunk, got);
        total += got;
    }
    bool ok = !ferror(file) || fail_errno(err, "cannot read %s", path);
    if (file != stdin)
        fclose(file);
    if (ok && total > limit_bytes)
        return fail(err, "%s is too large: the limit is %zu bytes", path, limit_bytes);
    return ok && (!out->failed || fail_memory(err));
}

bool folder_create(const char *path, struct error *err)
{
    char *prefix = string_format("%s/", path);
    if (!prefix)
        return fail_memory(err);
    bool ok = true;
    for (char *slash = prefix; ok && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(prefix, 0700) != 0 && errno != EEXIST)
            ok = fail_errno(err, "cannot create the folder %s", prefix);
        *slash = '/';
    }
    free(prefix);
    return ok;
}

static bool map_descriptor(struct mapping *m, int descriptor, const char *path, struct error *err)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return fail_errno(err, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return fail(err, "%s is not a regular file", path);
    if (status.st_size == 0)
        return true;
    void *data = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED)
        return fail_errno(err, "cannot map %s", path);
    *m = (struct mapping){data, status.st_size};
    return true;
}

bool mapping_open(struct mapping *m, const char *path, struct error *err)
{
    *m = (struct mapping){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not hang us */
    if (descriptor < 0)
        return fail_errno(err, "cannot open %s", path);
    bool ok = map_descriptor(m, descriptor, path, err);
    close(descriptor);
    return ok;
}

static void advise_whole_pages(const void *start, size_t size, int advice)
{
    uintptr_t page = sysconf(_SC_PAGESIZE);
    uintptr_t first = ((uintptr_t)start + page - 1) / page * page;
    uintptr_t end = ((uintptr_t)start + size) / page * page;
    if (first < end)
        madvise((void *)first, end - first, advice);
}

void mapping_release(const void *start, size_t size)
{
    advise_whole_pages(start, size, MADV_DONTNEED);
}

void mapping_scatter(const void *start, size_t size, bool scattered)
{
    advise_whole_pages(start, size, scattered ? MADV_RANDOM : MADV_NORMAL);
    if (scattered)
        advise_whole_pages(start, size, MADV_NOHUGEPAGE);
}

void mapping_prefetch(const void *start, size_t size)
{
    enum { PIECE_BYTES = 128 << 10 }; /* the kernel cuts longer advice short */
    uintptr_t page = sysconf(_SC_PAGESIZE), end = (uintptr_t)start + size;
    for (uintptr_t at = (uintptr_t)start / page * page; size && at < end; at += PIECE_BYTES)
        madvise((void *)at, end - at < PIECE_BYTES ? end - at : PIECE_BYTES, MADV_WILLNEED);
}

void mapping_close(struct mapping *m)
{
    if (m->data)
        munmap((void *)m->data, m->size);
    *m = (struct mapping){0};
}

/* Opens the folder that holds `path`, or with O_TMPFILE a nameless file in it. */
static int open_parent(const char *path, int flags)
{
    char *copy = strdup(path);
    int descriptor = copy ? open(dirname(copy), flags | O_CLOEXEC, 0600) : -1;
    free(copy);
    return descriptor;
}

#define DESCRIPTORS "/proc/self/fd/"

struct descriptor_path file_descriptor_path(int descriptor)
{
    struct descriptor_path path;
    snprintf(path.text, sizeof path.text, DESCRIPTORS "%d", descriptor);
    return path;
}

static bool names_descriptor(const char *path)
{
    return strncmp(path, DESCRIPTORS, strlen(DESCRIPTORS)) == 0;
}

bool new_file_open(struct new_file *f, const char *path, struct error *err)
{
    *f = (struct new_file){.descriptor = -1, .path = strdup(path)};
    f->partial_path =
        string_format("%s.%d.partial", path, (int)gettid()); /* two threads may race */
    if (!f->path || !f->partial_path)
        return fail_memory(err);
    if (names_descriptor(path))
        f->descriptor = open(path, O_RDWR | O_TRUNC | O_CLOEXEC);
    else if (file_exists(DESCRIPTORS))
        f->descriptor = open_parent(path, O_TMPFILE | O_RDWR);
    if (f->descriptor < 0) {
        f->descriptor = open(f->partial_path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        f->named = f->descriptor >= 0;
    }
    return f->descriptor >= 0 || fail_errno(err, "cannot create %s", path);
}

bool new_file_write_at(struct new_file *f, uint64_t offset, const void *bytes, size_t size,
                       struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote =
            pwrite(f->descriptor, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (wrote < 0 && errno != EINTR)
            return fail_errno(err, "cannot write %s", f->path);
        done += wrote > 0 ? wrote : 0;
    }
    if (offset + size > f->size)
        f->size = offset + size;
    return true;
}

bool new_file_append(struct new_file *f, const void *bytes, size_t size, struct error *err)
{
    return new_file_write_at(f, f->size, bytes, size, err);
}

bool new_file_commit(struct new_file *f, struct error *err)
{
    if (!f->dispensable && fsync(f->descriptor) != 0)
        return fail_errno(err, "cannot write %s", f->path);
    if (names_descriptor(f->path))
        return true;
    if (!f->named) {
        struct descriptor_path handle = file_descriptor_path(f->descriptor);
        unlink(f->partial_path);
        if (linkat(AT_FDCWD, handle.text, AT_FDCWD, f->partial_path, AT_SYMLINK_FOLLOW) != 0)
            return fail_errno(err, "cannot create %s", f->path);
        f->named = true;
    }
    if (rename(f->partial_path, f->path) != 0)
        return fail_errno(err, "cannot create %s", f->path);
    f->named = false;
    int folder = f->dispensable ? -1 : open_parent(f->path, O_RDONLY | O_DIRECTORY);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return true;
}

void new_file_close(struct new_file *f)
{
    if (f->named)
        unlink(f->partial_path);
    if (f->path && f->descriptor >= 0)
        close(f->descriptor);
    free(f->path);
    free(f->partial_path);
    *f = (struct new_file){0};
}

bool file_write(const char *path, const void *bytes, size_t size, struct error *err)
{
    struct new_file f;
    bool ok = new_file_open(&f, path, err) && new_file_append(&f, bytes, size, err) &&
              new_file_commit(&f, err);
    new_file_close(&f);
    return ok;
}
