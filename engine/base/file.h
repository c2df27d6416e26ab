/* Files: reading whole, mapping, and writing so that a crash leaves the old one or the new. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "engine/base/buffer.h"
#include "engine/base/error.h"

bool file_exists(const char *path);
/* Unlike !file_exists, false for a link that leads nowhere, or behind one or a locked folder. */
bool file_is_absent(const char *path);
bool file_exists_in(const char *folder, const char *name);
/* Fails if the bytes are what Git leaves in place of a large file. `name` is for the message. */
bool file_refuse_lfs_pointer(const char *name, const void *bytes, size_t size, struct error *err);
/* Appends the file, or standard input for NULL, to `out`. More than `limit_bytes` is refused. */
bool file_read(const char *path, size_t limit_bytes, struct buffer *out, struct error *err);
/* Creates the folder and its missing parents, for their owner only. */
bool folder_create(const char *path, struct error *err);

/* A regular file, mapped read-only. An empty file has NULL `data`. */
struct mapping {
    const uint8_t *data;
    size_t size;
};

bool mapping_open(struct mapping *m, const char *path, struct error *err);
/* Lets the pages of a part leave resident memory. They come back when next read. */
void mapping_release(const void *start, size_t size);
/* Says whether a part is read here and there. If so, a fault in it reads and maps little else, and
 * faults nearby do not reach into it. */
void mapping_scatter(const void *start, size_t size, bool scattered);
/* Starts reading just this part into the page cache. */
void mapping_prefetch(const void *start, size_t size);
void mapping_close(struct mapping *m);

/* A name for an open file, such as one from memfd_create, that has no other. */
struct descriptor_path {
    char text[32];
};

struct descriptor_path file_descriptor_path(int descriptor);

/* A file that appears under its name only when complete. Until then it has no name, or, where
 * the file system cannot do that, one ending in ".partial". It is for its owner only. A
 * descriptor's path is simply written to. */
struct new_file {
    int descriptor;
    char *path, *partial_path;
    bool named;
    bool dispensable; /* set it to have the commit not wait for the disk */
    uint64_t size;
};

bool new_file_open(struct new_file *f, const char *path, struct error *err);
bool new_file_append(struct new_file *f, const void *bytes, size_t size, struct error *err);
bool new_file_write_at(struct new_file *f, uint64_t offset, const void *bytes, size_t size,
                       struct error *err);
/* Flushes the file to disk and gives it its name. */
bool new_file_commit(struct new_file *f, struct error *err);
/* Discards the file unless it was committed. Accepts {0}. */
void new_file_close(struct new_file *f);

/* The above in one call. */
bool file_write(const char *path, const void *bytes, size_t size, struct error *err);
