#include "engine/formats/gguf_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/formats/diagnosis.h"
#include "engine/formats/tensor.h"

enum { MAX_KEYS = 1 << 16, MAX_KEY_BYTES = 1024, MAX_METADATA_BYTES = 256 << 20, MAX_NESTING = 4 };

enum value_type {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    F32,
    FLAG,
    STRING,
    ARRAY,
    U64,
    I64,
    F64,
    VALUE_TYPES
};

/* For strings and arrays, the least that one can take. */
static const int value_bytes[VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

static bool is_magic(const void *bytes)
{
    return memcmp(bytes, "GGUF", 4) == 0 || memcmp(bytes, "PWRI", 4) == 0;
}

bool gguf_is_file(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    char magic[4];
    bool found = read(descriptor, magic, sizeof magic) == sizeof magic && is_magic(magic);
    close(descriptor);
    return found;
}

struct gguf_string gguf_take_string(struct reader *r)
{
    uint64_t size = reader_unsigned(r, 8);
    const char *data = (const char *)reader_take(r, size);
    return data ? (struct gguf_string){data, size} : (struct gguf_string){"", 0};
}

/* False if the values are malformed; running out of bytes shows in the reader instead. */
static bool skip_values(struct reader *r, uint64_t type, uint64_t count, int depth)
{
    if (type >= VALUE_TYPES || depth > MAX_NESTING)
        return false;
    if ((type != STRING && type != ARRAY) || count > reader_left(r) / value_bytes[type]) {
        reader_take_items(r, count, value_bytes[type]);
        return true;
    }
    for (uint64_t i = 0; i < count && !r->failed; i++) {
        if (type == STRING) {
            gguf_take_string(r);
            continue;
        }
        uint64_t inner_type = reader_unsigned(r, 4);
        if (!skip_values(r, inner_type, reader_unsigned(r, 8), depth + 1))
            return false;
    }
    return true;
}

static bool read_entry(struct gguf *g, struct gguf_entry *entry, struct error *err)
{
    struct reader *r = &g->rest;
    struct gguf_string key = gguf_take_string(r);
    if (key.size > MAX_KEY_BYTES)
        return fail_damaged(g->path, err, "a key is over the limit of %d bytes", MAX_KEY_BYTES);
    entry->key = strndup(key.data, key.size);
    if (!entry->key)
        return fail_memory(err);
    uint64_t type = reader_unsigned(r, 4), count = 1;
    entry->is_array = type == ARRAY;
    if (entry->is_array) {
        type = reader_unsigned(r, 4);
        count = reader_unsigned(r, 8);
    }
    entry->value = (struct gguf_array){.count = count, .type = (int)type, .items = *r};
    if (!skip_values(r, type, count, 0))
        return fail_damaged(g->path, err,
                            "the key %s holds an unknown kind of value, or arrays nested past the "
                            "limit of %d levels",
                            entry->key, MAX_NESTING);
    entry->value.items.end = r->next;
    return !r->failed || fail_cut_short(g->path, err);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct gguf_entry *)a)->key, ((const struct gguf_entry *)b)->key);
}

static bool read_entries(struct gguf *g, uint64_t count, struct error *err)
{
    if (count > MAX_KEYS)
        return fail_damaged(g->path, err, "it claims %llu keys, and the limit is %d",
                            (unsigned long long)count, MAX_KEYS);
    g->entries = calloc(count + 1, sizeof *g->entries);
    if (!g->entries)
        return fail_memory(err);
    while (g->entry_count < count)
        if (!read_entry(g, &g->entries[g->entry_count++], err))
            return false;
    qsort(g->entries, count, sizeof *g->entries, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (compare_keys(&g->entries[i - 1], &g->entries[i]) == 0)
            return fail_damaged(g->path, err, "the key %s comes twice", g->entries[i].key);
    return true;
}

/* The reader is shortened meanwhile, so that a wrong count cannot send it through the weights. */
static bool read_metadata(struct gguf *g, uint64_t keys, struct error *err)
{
    struct reader *r = &g->rest;
    const uint8_t *end = r->end;
    if (reader_left(r) > MAX_METADATA_BYTES)
        r->end = r->next + MAX_METADATA_BYTES;
    bool ok = read_entries(g, keys, err);
    if (r->failed && r->end != end)
        return fail_damaged(g->path, err, "its metadata is over the limit of %d MiB",
                            MAX_METADATA_BYTES >> 20);
    r->end = end;
    return ok;
}

static bool read_header(struct gguf *g, size_t size, struct error *err)
{
    struct reader *r = &g->rest;
    const uint8_t *magic = reader_take(r, 4);
    if (magic && (memcmp(magic, "tjgg", 4) == 0 || memcmp(magic, "lmgg", 4) == 0))
        return fail(err, "%s is in the old GGML format; download a GGUF file instead", g->path);
    if (!magic || !is_magic(magic))
        return fail_not_a("a GGUF file", g->path, g->start, size, err);
    g->powerinfer = magic[0] == 'P';
    unsigned version = reader_unsigned(r, 4);
    g->tensor_count = reader_unsigned(r, 8);
    uint64_t keys = reader_unsigned(r, 8);
    if (r->failed)
        return fail_cut_short(g->path, err);
    if (version == 2U << 24 || version == 3U << 24)
        return fail(err, "%s is a big-endian GGUF; download the little-endian one", g->path);
    if (version != 2 && version != 3)
        return fail(err, "%s is GGUF version %u, and Hearth reads 2 and 3; download another copy",
                    g->path, version);
    return read_metadata(g, keys, err);
}

struct gguf *gguf_parse(const void *bytes, size_t size, const char *name, struct error *err)
{
    return gguf_parse_start(bytes, size, name, &(bool){0}, err);
}

struct gguf *gguf_parse_start(const void *bytes, size_t size, const char *name, bool *goes_on,
                              struct error *err)
{
    struct gguf *g = calloc(1, sizeof *g);
    if (g)
        *g = (struct gguf){.path = strdup(name), .start = bytes, .rest = reader_over(bytes, size)};
    if (g && g->path ? read_header(g, size, err) : fail_memory(err))
        return g;
    *goes_on = g && g->rest.failed && size < MAX_METADATA_BYTES;
    gguf_close(g);
    return NULL;
}

static struct gguf *open_file(const char *path, struct error *err)
{
    struct mapping mapping;
    if (!mapping_open(&mapping, path, err))
        return NULL;
    struct gguf *g = gguf_parse(mapping.data, mapping.size, path, err);
    if (g)
        g->mapping = mapping;
    else
        mapping_close(&mapping);
    return g;
}

struct gguf *gguf_open(const char *path, struct error *err)
{
    struct gguf *g = open_file(path, err);
    int64_t index = 0;
    if (!g || !gguf_integer(g, "split.no", &index) || index == 0)
        return g;
    char *first = gguf_part_path(g, 0, err);
    gguf_close(g);
    g = first ? open_file(first, err) : NULL;
    free(first);
    return g;
}

void gguf_close(struct gguf *g)
{
    if (!g)
        return;
    for (size_t i = 0; i < g->entry_count; i++)
        free(g->entries[i].key);
    free(g->entries);
    mapping_close(&g->mapping);
    free(g->path);
    free(g);
}

int64_t gguf_part_count(const struct gguf *g)
{
    int64_t count = 1;
    gguf_integer(g, "split.count", &count);
    return count > 1 ? count : 1;
}

char *gguf_part_path(const struct gguf *g, int64_t index, struct error *err)
{
    int64_t count = gguf_part_count(g);
    if (count > TENSOR_MAX_FILES) {
        fail_damaged(g->path, err, "it claims more than %d parts", TENSOR_MAX_FILES);
        return NULL;
    }
    char ending[32];
    snprintf(ending, sizeof ending, "-of-%05d", (int)count);
    const char *found = NULL;
    for (const char *at = basename(g->path); (at = strstr(at, ending)); at++)
        found = at;
    if (!found || found - g->path < 5) {
        fail(err, "%s is one of %d parts; name them NAME-00001%s.gguf and so on, in one folder",
             g->path, (int)count, ending);
        return NULL;
    }
    char *path =
        string_format("%.*s%05d%s", (int)(found - g->path - 5), g->path, (int)index + 1, found);
    if (!path)
        fail_memory(err);
    else if (file_exists(path))
        return path;
    else
        fail(err, "%s is missing: it is part %d of %d; download it into the same folder", path,
             (int)index + 1, (int)count);
    free(path);
    return NULL;
}

const char *gguf_path(const struct gguf *g)
{
    return g->path;
}

bool gguf_is_powerinfer(const struct gguf *g)
{
    return g->powerinfer;
}

const char *gguf_key(const struct gguf *g, size_t index)
{
    return index < g->entry_count ? g->entries[index].key : NULL;
}

static bool find(const struct gguf *g, const char *key, bool is_array, struct gguf_array *value)
{
    struct gguf_entry wanted = {.key = (char *)key};
    const struct gguf_entry *entry =
        bsearch(&wanted, g->entries, g->entry_count, sizeof wanted, compare_keys);
    if (!entry || entry->is_array != is_array)
        return false;
    *value = entry->value;
    return true;
}

static bool next_integer(struct gguf_array *array, int64_t *value)
{
    int type = array->type;
    if (type == F32 || type == F64 || type == STRING || type == ARRAY ||
        !reader_left(&array->items))
        return false;
    if (type == I8 || type == I16 || type == I32 || type == I64) {
        *value = reader_signed(&array->items, value_bytes[type]);
    } else {
        uint64_t size = reader_unsigned(&array->items, value_bytes[type]);
        *value = size > INT64_MAX ? INT64_MAX : (int64_t)size;
    }
    return true;
}

bool gguf_next_number(struct gguf_array *array, double *value)
{
    int64_t integer;
    if (next_integer(array, &integer))
        *value = (double)integer;
    else if (array->type == F32 && reader_left(&array->items))
        *value = reader_float(&array->items);
    else if (array->type == F64 && reader_left(&array->items))
        *value = reader_double(&array->items);
    else
        return false;
    return true;
}

bool gguf_next_string(struct gguf_array *array, struct gguf_string *value)
{
    if (array->type != STRING || !reader_left(&array->items))
        return false;
    *value = gguf_take_string(&array->items);
    return true;
}

bool gguf_integer(const struct gguf *g, const char *key, int64_t *value)
{
    struct gguf_array one;
    return find(g, key, false, &one) && one.type != FLAG && next_integer(&one, value);
}

bool gguf_number(const struct gguf *g, const char *key, double *value)
{
    struct gguf_array one;
    return find(g, key, false, &one) && one.type != FLAG && gguf_next_number(&one, value);
}

bool gguf_flag(const struct gguf *g, const char *key, bool *value)
{
    struct gguf_array one;
    if (!find(g, key, false, &one) || one.type != FLAG)
        return false;
    *value = reader_unsigned(&one.items, 1) != 0;
    return true;
}

bool gguf_string(const struct gguf *g, const char *key, struct gguf_string *value)
{
    struct gguf_array one;
    return find(g, key, false, &one) && gguf_next_string(&one, value);
}

bool gguf_array(const struct gguf *g, const char *key, struct gguf_array *value)
{
    return find(g, key, true, value);
}

bool gguf_string_is(struct gguf_string string, const char *text)
{
    return string.size == strlen(text) &&
           (!string.size || memcmp(string.data, text, string.size) == 0);
}
