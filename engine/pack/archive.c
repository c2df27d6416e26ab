#include "engine/pack/archive.h"

#include <fcntl.h>
#include <limits.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "engine/base/numbers.h"
#include "engine/base/reader.h"
#include "engine/pack/archive_format.h"

enum { MAX_TABLE_BYTES = 8 << 20, ALWAYS_SUMMED_BYTES = 16 << 20, SUM_STEP_BYTES = 8 << 20 };

/* Word n of the file counts 2n + 1 times. As in Fletcher's sum, that takes only additions. */
uint64_t archive_sum(uint64_t offset, const void *bytes, size_t size)
{
    uint64_t plain = 0, running = 0;
    size_t count = size / 4;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, (const uint8_t *)bytes + 4 * i, sizeof word);
        running += plain += word;
    }
    uint32_t last = 0;
    if (size % 4)
        memcpy(&last, (const uint8_t *)bytes + 4 * count, size % 4);
    return (2 * (offset / 4 + count) + 1) * (plain + last) - 2 * running;
}

long archive_seal(const struct archive_header *header)
{
    uint32_t hash;
    memcpy(&hash, header->table_hash, sizeof hash);
    return (hash % 999999 + 1) * 1000L; /* whole microseconds, which most file systems keep */
}

static bool damaged(const struct archive *a, const char *what, struct error *err)
{
    return fail(err, "%s is damaged (%s); delete it, and it will be made again", a->path, what);
}

static const struct archive_header *header_of(const struct archive *a)
{
    return (const struct archive_header *)a->file.data;
}

static bool read_table(struct archive *a, const char *kind, struct error *err)
{
    const struct archive_header *header = header_of(a);
    if (a->file.size < sizeof *header || memcmp(header->magic, ARCHIVE_MAGIC, 8) != 0)
        return damaged(a, "it does not begin as our files do", err);
    if (strncmp(header->kind, kind, sizeof header->kind) != 0)
        return fail(err,
                    "%s is from another version of Hearth; delete it, and it will be made again",
                    a->path);
    struct reader r = reader_over(a->file.data, a->file.size);
    reader_take(&r, header->table_offset);
    const uint8_t *text = reader_take(&r, header->table_bytes);
    if (!text || header->table_offset < sizeof *header + WEIGHT_SLACK_BYTES ||
        a->file.size != round_up(a->file.size - reader_left(&r), ARCHIVE_PAGE_BYTES))
        return damaged(a, "it has the wrong length", err);
    uint8_t hash[ARCHIVE_HASH_BYTES];
    if (header->table_bytes <= MAX_TABLE_BYTES && SHA256(text, header->table_bytes, hash) &&
        memcmp(hash, header->table_hash, sizeof hash) == 0)
        a->table = json_loadb((const char *)text, header->table_bytes, 0, NULL);
    a->metadata = json_object_get(a->table, "metadata");
    if (!json_is_object(a->metadata))
        return damaged(a, "its table of contents has changed", err);
    string_hex(a->identity, hash, sizeof a->identity / 2);
    return true;
}

static bool check_contents(const struct archive *a, struct error *err)
{
    const struct archive_header *header = header_of(a);
    struct stat status = {0};
    bool large = a->file.size > ALWAYS_SUMMED_BYTES;
    if (large && stat(a->path, &status) == 0 && status.st_mtim.tv_nsec == archive_seal(header))
        return true;
    uint64_t sum = 0;
    for (uint64_t at = sizeof *header; at < header->table_offset; at += SUM_STEP_BYTES) {
        size_t size = MIN((uint64_t)SUM_STEP_BYTES, header->table_offset - at);
        sum += archive_sum(at, a->file.data + at, size);
        mapping_release(a->file.data + at, size);
    }
    if (sum != (uint64_t)json_integer_value(json_object_get(a->table, "sum")))
        return damaged(a, "its contents have changed", err);
    if (large) { /* it was only copied or touched: spare the next opening this work */
        struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                   {status.st_mtime, archive_seal(header)}};
        utimensat(AT_FDCWD, a->path, times, 0);
    }
    return true;
}

bool archive_open(struct archive *a, const char *path, const char *kind, struct error *err)
{
    *a = (struct archive){.path = strdup(path)};
    if ((a->path || fail_memory(err)) && mapping_open(&a->file, path, err) &&
        read_table(a, kind, err) && check_contents(a, err))
        return true;
    archive_close(a);
    return false;
}

void archive_close(struct archive *a)
{
    mapping_close(&a->file);
    json_decref(a->table);
    free(a->path);
    *a = (struct archive){0};
}

static json_t *find_entry(const struct archive *a, const char *name)
{
    return json_object_get(json_object_get(a->table, "entries"), name);
}

bool archive_has(const struct archive *a, const char *name)
{
    return find_entry(a, name) != NULL;
}

/* The start of `size` bytes of the contents, or NULL if they are not all inside. */
static const uint8_t *locate(const struct archive *a, uint64_t offset, uint64_t size)
{
    struct reader r = reader_over(a->file.data, header_of(a)->table_offset - WEIGHT_SLACK_BYTES);
    reader_take(&r, offset);
    return offset >= sizeof(struct archive_header) ? reader_take(&r, size) : NULL;
}

static bool bad_entry(const struct archive *a, const char *name, struct error *err)
{
    char what[160];
    snprintf(what, sizeof what, "%s is missing or has the wrong size", name);
    return damaged(a, what, err);
}

const void *archive_blob(const struct archive *a, const char *name, size_t size, struct error *err)
{
    json_int_t offset, stored_size;
    const uint8_t *start = NULL;
    if (json_unpack(find_entry(a, name), "[II!]", &offset, &stored_size) == 0 &&
        (uint64_t)stored_size == size && offset % 64 == 0)
        start = locate(a, offset, size);
    if (!start)
        bad_entry(a, name, err);
    return start;
}

static enum weight_type type_named(const char *name)
{
    int type = 0;
    while (type < WEIGHT_TYPE_COUNT && strcmp(weight_formats[type].name, name) != 0)
        type++;
    return type;
}

static bool read_matrix(const struct archive *a, json_t *entry, struct matrix *m)
{
    json_int_t offset, stride, rows, width;
    const char *type;
    if (json_unpack(entry, "[IIsII!]", &offset, &stride, &type, &rows, &width) != 0 || rows <= 0 ||
        rows > INT_MAX || width <= 0 || width > INT_MAX / 2 || width % GROUP_WEIGHTS != 0 ||
        stride <= 0 || stride > INT_MAX || (offset | stride) % 4 != 0)
        return false;
    *m = (struct matrix){.stride = stride, .type = type_named(type), .rows = rows, .width = width};
    if (m->type == WEIGHT_TYPE_COUNT || m->stride < row_bytes(m->type, m->width))
        return false;
    m->data = locate(a, offset, (rows - 1) * stride + row_bytes(m->type, m->width));
    return m->data != NULL;
}

bool archive_matrix(const struct archive *a, const char *name, int rows, int width,
                    struct matrix *m, struct error *err)
{
    struct matrix found;
    if (!read_matrix(a, find_entry(a, name), &found) || (rows && found.rows != rows) ||
        (width && found.width != width))
        return bad_entry(a, name, err);
    *m = found;
    return true;
}
