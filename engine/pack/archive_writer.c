#include "engine/pack/archive.h"

#include <assert.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "engine/base/numbers.h"
#include "engine/pack/archive_format.h"

/* The kernel caches a file in huge pages only where each was written whole, in one call. */
enum { BLOB_ALIGNMENT = 64, CHUNK_BYTES = 2 << 20, SUM_BYTES = 256 << 10 };

struct archive_writer {
    struct new_file file;
    struct archive_header header;
    struct pool *pool; /* may be NULL */
    json_t *entries;
    uint64_t end; /* of the room given out so far */
    uint64_t sum;
    uint64_t chunk_offset;
    size_t chunk_used;
    uint8_t chunk[CHUNK_BYTES]; /* not yet in the file */
};

struct archive_writer *archive_create(const char *path, const char *kind, struct error *err)
{
    struct archive_writer *w = calloc(1, sizeof *w);
    if (!w) {
        fail_memory(err);
        return NULL;
    }
    assert(strlen(kind) < sizeof w->header.kind);
    memcpy(w->header.magic, ARCHIVE_MAGIC, sizeof w->header.magic);
    memcpy(w->header.kind, kind, strlen(kind) + 1);
    w->end = sizeof w->header;
    w->entries = json_object();
    if ((w->entries || fail_memory(err)) && new_file_open(&w->file, path, err))
        return w;
    archive_writer_close(w);
    return NULL;
}

void archive_writer_close(struct archive_writer *w)
{
    if (!w)
        return;
    new_file_close(&w->file);
    json_decref(w->entries);
    free(w);
}

void archive_use_pool(struct archive_writer *w, struct pool *pool)
{
    w->pool = pool;
}

static uint64_t reserve(struct archive_writer *w, uint64_t size, size_t alignment)
{
    w->end = round_up(w->end, alignment) + size;
    return w->end - size;
}

uint64_t archive_reserve(struct archive_writer *w, uint64_t size)
{
    return reserve(w, size, ARCHIVE_PAGE_BYTES);
}

static bool write_out(struct archive_writer *w, uint64_t offset, const void *bytes, size_t size,
                      struct error *err)
{
    if (!new_file_write_at(&w->file, offset, bytes, size, err))
        return false;
    /* The disk works meanwhile, and not all at the commit. */
    sync_file_range(w->file.descriptor, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
    return true;
}

static bool flush_chunk(struct archive_writer *w, size_t size, struct error *err)
{
    size_t used = w->chunk_used;
    if (!used)
        return true;
    memset(w->chunk + used, 0, size - used);
    w->chunk_used = 0;
    return write_out(w, w->chunk_offset, w->chunk, size, err);
}

static bool put(struct archive_writer *w, uint64_t offset, const uint8_t *bytes, size_t size,
                struct error *err)
{
    assert(!size || offset >= w->chunk_offset + w->chunk_used);
    for (size_t step; size; offset += step, bytes += step, size -= step) {
        if (offset >= w->chunk_offset + CHUNK_BYTES && !flush_chunk(w, CHUNK_BYTES, err))
            return false;
        size_t within = offset % CHUNK_BYTES;
        step = MIN(size, CHUNK_BYTES - within);
        w->chunk_offset = offset - within;
        if (step < CHUNK_BYTES) {
            memset(w->chunk + w->chunk_used, 0, within - w->chunk_used);
            memcpy(w->chunk + within, bytes, step);
            w->chunk_used = within + step;
        } else if (!write_out(w, offset, bytes, step, err)) {
            return false;
        }
    }
    return true;
}

struct summing {
    uint64_t offset;
    const uint8_t *bytes;
    size_t size;
    _Atomic uint64_t sum;
};

static void sum_item(void *context, int item, int thread)
{
    (void)thread;
    struct summing *s = context;
    size_t start = (size_t)item * SUM_BYTES;
    s->sum += archive_sum(s->offset + start, s->bytes + start, MIN(s->size - start, SUM_BYTES));
}

bool archive_write_at(struct archive_writer *w, uint64_t offset, const void *bytes, size_t size,
                      struct error *err)
{
    assert(offset % 4 == 0 && offset + size <= w->end);
    struct summing summing = {offset, bytes, size, 0};
    if (w->pool && size > SUM_BYTES)
        pool_run(w->pool, (int)divide_up(size, SUM_BYTES), sum_item, &summing);
    else
        summing.sum = archive_sum(offset, bytes, size);
    w->sum += summing.sum;
    return put(w, offset, bytes, size, err);
}

static bool add_entry(struct archive_writer *w, const char *name, json_t *entry, struct error *err)
{
    return json_object_set_new(w->entries, name, entry) == 0 || fail_memory(err);
}

bool archive_name_blob(struct archive_writer *w, const char *name, uint64_t offset, uint64_t size,
                       struct error *err)
{
    return add_entry(w, name, json_pack("[II]", (json_int_t)offset, (json_int_t)size), err);
}

bool archive_add_blob(struct archive_writer *w, const char *name, const void *bytes, size_t size,
                      struct error *err)
{
    uint64_t offset = reserve(w, size, BLOB_ALIGNMENT);
    return archive_write_at(w, offset, bytes, size, err) &&
           archive_name_blob(w, name, offset, size, err);
}

bool archive_name_matrix(struct archive_writer *w, const char *name, uint64_t offset,
                         const struct matrix *m, struct error *err)
{
    json_t *entry = json_pack("[IIsii]", (json_int_t)offset, (json_int_t)m->stride,
                              weight_formats[m->type].name, m->rows, m->width);
    return add_entry(w, name, entry, err);
}

bool archive_add_matrix(struct archive_writer *w, const char *name, const struct matrix *m,
                        struct error *err)
{
    struct matrix stored = *m;
    stored.stride = row_bytes(m->type, m->width);
    uint64_t offset = archive_reserve(w, matrix_bytes(m));
    int rows_at_once = m->stride == stored.stride ? m->rows : 1;
    for (int row = 0; row < m->rows; row += rows_at_once)
        if (!archive_write_at(w, offset + row * stored.stride, matrix_row(m, row),
                              rows_at_once * stored.stride, err))
            return false;
    return archive_name_matrix(w, name, offset, &stored, err);
}

static char *table_text(struct archive_writer *w, json_t *metadata)
{
    json_t *table =
        json_pack("{s:o, s:I, s:O}", "metadata", metadata ? json_incref(metadata) : json_object(),
                  "sum", (json_int_t)w->sum, "entries", w->entries);
    char *text = table ? json_dumps(table, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    json_decref(table);
    return text;
}

bool archive_commit(struct archive_writer *w, json_t *metadata, struct error *err)
{
    struct archive_header *header = &w->header;
    char *text = table_text(w, metadata);
    if (!text)
        return fail_memory(err);
    header->table_offset = round_up(w->end + WEIGHT_SLACK_BYTES, BLOB_ALIGNMENT);
    header->table_bytes = strlen(text);
    const uint8_t *bytes = (const uint8_t *)text;
    bool ok = (SHA256(bytes, header->table_bytes, header->table_hash) || fail_memory(err)) &&
              put(w, header->table_offset, bytes, header->table_bytes, err) &&
              flush_chunk(w, round_up(w->chunk_used, ARCHIVE_PAGE_BYTES), err) &&
              new_file_write_at(&w->file, 0, header, sizeof *header, err);
    free(text);
    if (!ok)
        return false;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {time(NULL), archive_seal(header)}};
    futimens(w->file.descriptor, times); /* if it fails, opening is slower but still right */
    return new_file_commit(&w->file, err);
}
