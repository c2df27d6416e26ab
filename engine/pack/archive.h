/* The container of our own cached files: JSON metadata, and named blobs and matrices to be mapped.
 *
 * Opening is cheap, yet finds damage. The table of contents is always checked against its hash.
 * The contents are checked against their sum too if they are small, or if the file's modification
 * time is no longer the one that it was sealed with. */
#pragma once

#include <jansson.h>

#include "engine/base/file.h"
#include "engine/base/pool.h"
#include "engine/model/weights.h"

enum { ARCHIVE_PAGE_BYTES = 4096 };

struct archive {
    struct mapping file;
    char *path;
    json_t *table;
    const json_t *metadata; /* an object, inside the table */
    char identity[33];      /* hex; a hash of the metadata and contents */
};

/* `kind` is at most 15 bytes, and should hold the version of its format: "profile 1". A file of
 * another kind is refused. */
bool archive_open(struct archive *a, const char *path, const char *kind, struct error *err);
/* Accepts {0}, and an archive that failed to open. */
void archive_close(struct archive *a);

bool archive_has(const struct archive *a, const char *name);
/* Aligned to 64, and borrowed. NULL, with `err` set, unless it is there with exactly this size. */
const void *archive_blob(const struct archive *a, const char *name, size_t size, struct error *err);
/* A borrowed view with WEIGHT_SLACK_BYTES after it. Fails unless it is there with this many rows
 * of this width; 0 for either takes any. */
bool archive_matrix(const struct archive *a, const char *name, int rows, int width,
                    struct matrix *m, struct error *err);

struct archive_writer;

/* Nothing appears at `path` before archive_commit. NULL on failure, with `err` set. */
struct archive_writer *archive_create(const char *path, const char *kind, struct error *err);
/* Large pieces are then summed on all threads. */
void archive_use_pool(struct archive_writer *w, struct pool *pool);
bool archive_add_blob(struct archive_writer *w, const char *name, const void *bytes, size_t size,
                      struct error *err);
bool archive_add_matrix(struct archive_writer *w, const char *name, const struct matrix *m,
                        struct error *err);
/* Borrows `metadata`, an object, which may be NULL. */
bool archive_commit(struct archive_writer *w, json_t *metadata, struct error *err);
/* Discards the file unless it was committed. */
void archive_writer_close(struct archive_writer *w);

/* For contents that are made piece by piece: set aside room that starts on a page, name the
 * blobs and matrices that will lie in it (`m->data` is not used), and fill it. */
uint64_t archive_reserve(struct archive_writer *w, uint64_t size);
bool archive_name_blob(struct archive_writer *w, const char *name, uint64_t offset, uint64_t size,
                       struct error *err);
bool archive_name_matrix(struct archive_writer *w, const char *name, uint64_t offset,
                         const struct matrix *m, struct error *err);
/* `offset` is a multiple of 4, and lies past all that was written or added before. */
bool archive_write_at(struct archive_writer *w, uint64_t offset, const void *bytes, size_t size,
                      struct error *err);
