/* A session's tokens and KV cache in a file: a header, the tokens, then each layer's tiles. */
#include <stdio.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/pack/archive_format.h"
#include "engine/run/session_state.h"

/* All that the cached values depend on, besides the tokens. */
struct context_key {
    char magic[16], weights[32];
    uint32_t kv_type, long_rotary;
};

struct context_header {
    struct context_key key;
    uint64_t count, sum; /* of the tokens; of all that follows the header */
};

static struct context_key key_of(const struct session *s)
{
    const struct rotary *r = &s->model->layers[0].rotary;
    struct context_key key = {.magic = "hearth kv 1",
                              .kv_type = s->options.kv,
                              .long_rotary =
                                  r->long_frequencies && s->options.context > r->long_context};
    memcpy(key.weights, s->model->identity, sizeof key.weights);
    return key;
}

static size_t layer_bytes(const struct session *s, int count)
{
    const struct shape *shape = &s->model->shape;
    return shape->kv_heads * kv_head_bytes(s->options.kv, shape->head_dim, count);
}

static bool append_summed(struct new_file *f, const void *bytes, size_t size, uint64_t *sum,
                          struct error *err)
{
    *sum += archive_sum(f->size, bytes, size);
    return new_file_append(f, bytes, size, err);
}

bool session_save(struct session *s, const char *path, const struct progress *progress,
                  struct error *err)
{
    struct context_header header = {key_of(s), (uint64_t)s->count, 0};
    size_t bytes = layer_bytes(s, s->count);
    void *tiles = malloc(bytes + 1);
    struct new_file f = {0};
    bool ok = (tiles || fail_memory(err)) && new_file_open(&f, path, err) &&
              new_file_append(&f, &header, sizeof header, err) &&
              append_summed(&f, s->tokens, s->count * sizeof *s->tokens, &header.sum, err);
    f.dispensable = true;
    int layers = s->model->shape.layers;
    for (int layer = 0; ok && s->count && layer < layers; layer++) {
        struct device *d = forward_home(&s->forward, layer);
        ok = progress_report(progress, "saving the context", layer, layers, err) &&
             d->ops->kv_save(d, layer, s->count, tiles, err) &&
             append_summed(&f, tiles, bytes, &header.sum, err);
    }
    ok = ok && new_file_write_at(&f, 0, &header, sizeof header, err) && new_file_commit(&f, err);
    new_file_close(&f);
    free(tiles);
    return ok;
}

static bool restore(struct session *s, const struct mapping *file, const char *path,
                    struct error *err)
{
    struct context_header header = {0};
    struct context_key key = key_of(s);
    if (file->size >= sizeof header)
        memcpy(&header, file->data, sizeof header);
    if (memcmp(&header.key, &key, sizeof key) != 0 || header.count > (uint64_t)s->options.context)
        return fail(err, "%s was saved with other weights or settings", path);
    int count = (int)header.count, layers = s->model->shape.layers;
    size_t at = sizeof header, token_bytes = count * sizeof *s->tokens,
           bytes = layer_bytes(s, count);
    if (file->size != at + token_bytes + layers * bytes)
        return fail(err, "%s is damaged: it has the wrong length", path);

    memcpy(s->tokens, file->data + at, token_bytes);
    uint64_t sum = archive_sum(at, s->tokens, token_bytes);
    at += token_bytes;
    for (int layer = 0; count && layer < layers; layer++, at += bytes) {
        struct device *d = forward_home(&s->forward, layer);
        if (!d->ops->kv_restore(d, layer, count, file->data + at, err))
            return false;
        sum += archive_sum(at, file->data + at, bytes);
        mapping_release(file->data + at, bytes);
    }
    if (sum != header.sum)
        return fail(err, "%s is damaged: its contents have changed", path);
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
    return ok;
}

int32_t *session_saved_tokens(const struct session *s, const char *path, int *count)
{
    struct context_header header = {0};
    struct context_key key = key_of(s);
    FILE *file = fopen(path, "re");
    bool fits = file && fread(&header, sizeof header, 1, file) == 1 &&
                memcmp(&header.key, &key, sizeof key) == 0 &&
                header.count <= (uint64_t)s->options.context;
    int32_t *tokens = fits ? calloc(header.count + 1, sizeof *tokens) : NULL;
    *count = tokens ? (int)fread(tokens, sizeof *tokens, header.count, file) : 0;
    if (file)
        fclose(file);
    return tokens;
}
