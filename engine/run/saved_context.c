/* A session's tokens and state in a file: a header, the tokens, each layer, then the snapshots. */
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/pack/archive_format.h"
#include "engine/run/session_state.h"

#define MAGIC_START "hearth kv "
#define MAGIC MAGIC_START "3"

/* All that the cached values depend on, besides the tokens. */
struct context_key {
    char magic[16], weights[32];
    uint32_t kv_type, long_rotary;
};

struct context_header {
    struct context_key key;
    uint64_t sum;                             /* of all that follows it */
    uint32_t count, snapshots[MAX_SNAPSHOTS]; /* of tokens; 0 for no snapshot */
};

static struct context_key key_of(const struct session *s)
{
    const struct rotary *r = &s->model->layers[0].mixer.attention.rotary;
    struct context_key key = {.magic = MAGIC,
                              .kv_type = s->options.kv,
                              .long_rotary =
                                  r->long_frequencies && s->options.context > r->long_context};
    memcpy(key.weights, s->model->identity, sizeof key.weights);
    return key;
}

static size_t layer_bytes(const struct session *s, int layer, int count)
{
    return count ? state_export_bytes(&s->model->layers[layer], s->options.kv, count) : 0;
}

static bool append_summed(struct new_file *f, const void *bytes, size_t size, uint64_t *sum,
                          struct error *err)
{
    *sum += archive_sum(f->size, bytes, size);
    return new_file_append(f, bytes, size, err);
}

static bool append_layer(struct session *s, int layer, struct new_file *f, uint64_t *sum,
                         struct error *err)
{
    size_t size = layer_bytes(s, layer, s->count);
    uint8_t *bytes = size ? malloc(size) : NULL;
    bool ok = !size || ((bytes || fail_memory(err)) && state_export(s, layer, bytes, err) &&
                        append_summed(f, bytes, size, sum, err));
    free(bytes);
    return ok;
}

static uint64_t sum_of_counts(const struct context_header *h)
{
    size_t at = offsetof(struct context_header, count);
    return archive_sum(at, (const uint8_t *)h + at, sizeof *h - at);
}

bool session_save(struct session *s, const char *path, const struct progress *progress,
                  struct error *err)
{
    end_trial(s);
    struct context_header header = {key_of(s), .count = (uint32_t)s->count};
    for (int i = 0; i < s->snapshot_count; i++)
        header.snapshots[i] = (uint32_t)s->snapshots[i].count;
    header.sum = sum_of_counts(&header);
    struct new_file f = {0};
    bool ok = new_file_open(&f, path, err) && new_file_append(&f, &header, sizeof header, err) &&
              append_summed(&f, s->tokens, s->count * sizeof *s->tokens, &header.sum, err);
    f.dispensable = true;
    int layers = s->model->shape.layers;
    for (int layer = 0; ok && layer < layers; layer++)
        ok = progress_report(progress, "saving the context", layer, layers, err) &&
             append_layer(s, layer, &f, &header.sum, err);
    for (const struct snapshot *shot = s->snapshots; ok && shot < s->snapshots + s->snapshot_count;
         shot++)
        ok = append_summed(&f, shot->bytes, state_snapshot_bytes(s, shot->count), &header.sum, err);
    ok = ok && new_file_write_at(&f, 0, &header, sizeof header, err) && new_file_commit(&f, err);
    new_file_close(&f);
    return ok;
}

/* Reads the header, and checks it against the session and the file's length. */
static bool read_header(const struct session *s, const struct mapping *file, const char *path,
                        struct context_header *h, struct error *err)
{
    struct context_key key = key_of(s);
    *h = (struct context_header){0};
    if (file->size >= sizeof *h)
        memcpy(h, file->data, sizeof *h);
    if (memcmp(&h->key, &key, sizeof key) != 0 || h->count > (uint32_t)s->options.context)
        return fail(err, "%s was saved with other weights or settings", path);
    size_t size = sizeof *h + h->count * sizeof *s->tokens;
    for (int layer = 0; layer < s->model->shape.layers; layer++)
        size += layer_bytes(s, layer, (int)h->count);
    for (int i = 0; i < MAX_SNAPSHOTS && h->snapshots[i]; i++) {
        if (h->snapshots[i] > h->count || (i && h->snapshots[i] <= h->snapshots[i - 1]))
            return fail(err, "%s is damaged: its snapshots are out of order", path);
        size += state_snapshot_bytes(s, (int)h->snapshots[i]);
    }
    return file->size == size || fail(err, "%s is damaged: it has the wrong length", path);
}

/* All of it is checked before any is used: a NaN would spoil even the slots that nothing holds. */
static bool is_intact(const struct mapping *file, uint64_t sum)
{
    enum { PIECE_BYTES = 4 << 20 };
    for (size_t at = offsetof(struct context_header, count); at < file->size; at += PIECE_BYTES) {
        size_t size = MIN(PIECE_BYTES, file->size - at);
        sum -= archive_sum(at, file->data + at, size);
        mapping_release(file->data + at, size);
    }
    return sum == 0;
}

static const uint8_t *take(const uint8_t **next, size_t size)
{
    return (*next += size) - size;
}

static bool restore(struct session *s, const struct mapping *file, const char *path,
                    struct error *err)
{
    struct context_header header;
    if (!read_header(s, file, path, &header, err))
        return false;
    int count = (int)header.count;
    const uint8_t *next = file->data + sizeof header;
    if (!is_intact(file, header.sum))
        return fail(err, "%s is damaged: its contents have changed", path);
    memcpy(s->tokens, take(&next, count * sizeof *s->tokens), count * sizeof *s->tokens);
    for (int layer = 0; layer < s->model->shape.layers; layer++) {
        size_t size = layer_bytes(s, layer, count);
        const uint8_t *bytes = take(&next, size);
        if (size && !state_import(s, layer, count, bytes, err))
            return false;
        mapping_release(bytes, size);
    }
    for (int i = 0; i < MAX_SNAPSHOTS && header.snapshots[i]; i++) {
        size_t size = state_snapshot_bytes(s, (int)header.snapshots[i]);
        uint8_t *bytes = malloc(size + 1);
        if (!bytes)
            return fail_memory(err);
        s->snapshots[s->snapshot_count++] =
            (struct snapshot){(int)header.snapshots[i], memcpy(bytes, take(&next, size), size)};
    }
    for (int i = 0; i < count; i++)
        if (s->tokens[i] < 0 || s->tokens[i] >= s->model->shape.vocabulary)
            return fail(err, "%s is damaged: it has a token that the model lacks", path);
    s->count = count;
    return true;
}

bool session_restore(struct session *s, const char *path, struct error *err)
{
    session_truncate(s, 0);
    struct mapping file;
    if (!mapping_open(&file, path, err))
        return false;
    bool ok = restore(s, &file, path, err);
    mapping_close(&file);
    if (!ok)
        session_truncate(s, 0);
    return ok;
}

int32_t *session_saved_tokens(const struct session *s, const char *path, int *count)
{
    struct error ignored;
    struct mapping file = {0};
    struct context_header header;
    bool fits =
        mapping_open(&file, path, &ignored) && read_header(s, &file, path, &header, &ignored);
    int32_t *tokens = fits ? calloc(header.count + 1, sizeof *tokens) : NULL;
    *count = tokens ? (int)header.count : 0;
    if (tokens)
        memcpy(tokens, file.data + sizeof header, header.count * sizeof *tokens);
    mapping_close(&file);
    return tokens;
}

bool session_saved_is_stale(const char *path)
{
    struct mapping file = {0};
    bool stale = mapping_open(&file, path, &(struct error){0}) && file.size >= sizeof MAGIC &&
                 memcmp(file.data, MAGIC_START, strlen(MAGIC_START)) == 0 &&
                 memcmp(file.data, MAGIC, sizeof MAGIC) != 0;
    mapping_close(&file);
    return stale;
}
