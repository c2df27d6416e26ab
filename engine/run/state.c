/* A sequence's state: its memory, copying it in and out, and cutting it back.
 *
 * A KV cache can be cut anywhere, a ring only a little way back, and a recurrence not at all. So
 * those two go back to a snapshot, and the tokens after it are read again. */
#include <assert.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/run/session_state.h"

bool state_open(struct session *s, struct error *err)
{
    const struct model *m = s->model;
    s->state.size = (struct state_size){s->options.kv, s->options.context, s->options.batch};
    if (!(s->state.layers = calloc((size_t)m->shape.layers, sizeof *s->state.layers)))
        return fail_memory(err);
    struct device *devices[] = {s->forward.cpu, s->forward.gpu};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        size_t bytes = 0;
        for (int layer = 0; layer < m->shape.layers; layer++)
            if (forward_home(&s->forward, layer) == devices[i])
                bytes += layer_state_bytes(&m->layers[layer], s->state.size);
        uint8_t *next = bytes ? devices[i]->ops->state_memory(devices[i], bytes, err) : NULL;
        if (bytes && !next)
            return false;
        for (int layer = 0; next && layer < m->shape.layers; layer++) {
            if (forward_home(&s->forward, layer) != devices[i])
                continue;
            int back = m->layers[layer].mixer.attention.cache_back;
            assert(forward_home(&s->forward, layer - back) == devices[i]);
            s->state.layers[layer] = back ? s->state.layers[layer - back] : next;
            next += layer_state_bytes(&m->layers[layer], s->state.size);
        }
    }
    return true;
}

static void drop_snapshots_past(struct session *s, int count)
{
    while (s->snapshot_count && s->snapshots[s->snapshot_count - 1].count > count)
        free(s->snapshots[--s->snapshot_count].bytes);
}

void state_close(struct session *s)
{
    drop_snapshots_past(s, -1);
    free(s->state.layers);
}

void state_will_write(struct session *s, int end)
{
    for (int layer = 0; s->most.windowed && layer < s->model->shape.layers; layer++) {
        const struct attention *a = &s->model->layers[layer].mixer.attention;
        int lost = a->window ? end - kv_tiles(a, s->state.size) * KV_TILE : 0;
        if (lost > 0)
            s->earliest_cut = MAX(s->earliest_cut, lost + a->window - 1);
    }
}

/* The first position that the next token will see. */
static int first_kept(const struct attention *a, int count)
{
    return a->window ? MAX(count + 1 - a->window, 0) : 0;
}

static size_t kept_tiles(const struct attention *a, int count)
{
    return divide_up((size_t)count, KV_TILE) - (size_t)first_kept(a, count) / KV_TILE;
}

size_t state_export_bytes(const struct layer *l, enum kv_type kv, int count)
{
    const struct attention *a = &l->mixer.attention;
    return attention_cached_heads(a) * kept_tiles(a, count) * kv_tile_bytes(kv, a->head_dim) +
           recurrence_copy_floats(&l->mixer.recurrence) * sizeof(float);
}

struct copying {
    struct device *device;
    uint8_t *host; /* moves on */
    bool exports;
};

static bool copy(struct copying *c, uint8_t *there, size_t bytes, struct error *err)
{
    uint8_t *here = c->host;
    c->host += bytes;
    return !bytes || (c->exports ? c->device->ops->state_read(c->device, here, there, bytes, err)
                                 : c->device->ops->state_write(c->device, there, here, bytes, err));
}

static bool copy_layer(struct session *s, int layer, int count, uint8_t *host, bool exports,
                       struct error *err)
{
    const struct mixer *m = &s->model->layers[layer].mixer;
    const struct attention *a = &m->attention;
    struct copying c = {forward_home(&s->forward, layer), host, exports};
    uint8_t *state = s->state.layers[layer];
    size_t floats = recurrence_copy_floats(&m->recurrence);
    if (floats)
        return copy(&c, state + s->state.copy * floats * sizeof(float), floats * sizeof(float),
                    err);
    size_t tile = kv_tile_bytes(s->options.kv, a->head_dim), kept = kept_tiles(a, count);
    size_t ring = (size_t)kv_tiles(a, s->state.size), start = first_kept(a, count) / KV_TILE % ring;
    size_t unwrapped = MIN(kept, ring - start);
    for (int head = 0; head < attention_cached_heads(a); head++, state += ring * tile)
        if (!copy(&c, state + start * tile, unwrapped * tile, err) ||
            !copy(&c, state, (kept - unwrapped) * tile, err))
            return false;
    return true;
}

/* The rest of a tile may hold another chat's text. */
bool state_export(struct session *s, int layer, uint8_t *out, struct error *err)
{
    const struct attention *a = &s->model->layers[layer].mixer.attention;
    if (!copy_layer(s, layer, s->count, out, true, err))
        return false;
    size_t tile = kv_tile_bytes(s->options.kv, a->head_dim), kept = kept_tiles(a, s->count);
    for (int head = 0; kept && head < attention_cached_heads(a); head++, out += kept * tile) {
        for (int slot = 0; slot < first_kept(a, s->count) % KV_TILE; slot++)
            kv_blank(out, s->options.kv, a->head_dim, slot);
        for (int slot = (s->count - 1) % KV_TILE + 1; slot < KV_TILE; slot++)
            kv_blank(out + (kept - 1) * tile, s->options.kv, a->head_dim, slot);
    }
    return true;
}

bool state_import(struct session *s, int layer, int count, const uint8_t *in, struct error *err)
{
    if (first_kept(&s->model->layers[layer].mixer.attention, count))
        s->earliest_cut = count;
    return copy_layer(s, layer, count, (uint8_t *)in, false, err);
}

static bool needs_snapshots(const struct layer *l, struct state_size size)
{
    const struct attention *a = &l->mixer.attention;
    return l->mixer.recurrence.heads || (a->window && a->window < size.context);
}

static size_t snapshot_bytes(const struct model *m, struct state_size size, int count)
{
    size_t bytes = 0;
    for (const struct layer *l = m->layers; l < m->layers + m->shape.layers; l++)
        bytes += needs_snapshots(l, size) ? state_export_bytes(l, size.kv, count) : 0;
    return bytes;
}

size_t state_snapshot_bytes(const struct session *s, int count)
{
    return snapshot_bytes(s->model, s->state.size, count);
}

size_t session_snapshot_bytes(const struct model *model, struct state_size size)
{
    return MAX_SNAPSHOTS * snapshot_bytes(model, size, size.context | 1);
}

static bool copy_snapshot(struct session *s, struct snapshot shot, bool exports, struct error *err)
{
    for (int layer = 0; layer < s->model->shape.layers; layer++) {
        const struct layer *l = &s->model->layers[layer];
        if (!needs_snapshots(l, s->state.size))
            continue;
        if (!(exports ? state_export(s, layer, shot.bytes, err)
                      : state_import(s, layer, shot.count, shot.bytes, err)))
            return false;
        shot.bytes += state_export_bytes(l, s->options.kv, shot.count);
    }
    return true;
}

/* The first, after the system prompt, outlasts the others. */
bool state_snapshot(struct session *s, struct error *err)
{
    size_t bytes = state_snapshot_bytes(s, s->count);
    if (!bytes || (s->snapshot_count && s->snapshots[s->snapshot_count - 1].count == s->count))
        return true;
    if (s->snapshot_count == MAX_SNAPSHOTS) {
        free(s->snapshots[1].bytes);
        memmove(s->snapshots + 1, s->snapshots + 2,
                (--s->snapshot_count - 1) * sizeof *s->snapshots);
    }
    struct snapshot shot = {s->count, malloc(bytes)};
    if (!(shot.bytes ? copy_snapshot(s, shot, true, err) : fail_memory(err))) {
        free(shot.bytes);
        return false;
    }
    s->snapshots[s->snapshot_count++] = shot;
    return true;
}

/* A device that fails here fails again at the next step, which reports it. */
void session_truncate(struct session *s, int count)
{
    end_trial(s);
    count = MAX(count, 0);
    if (count >= s->count && count)
        return;
    s->logits = NULL;
    s->count = count;
    drop_snapshots_past(s, count);
    if (count && !s->most.recurrent && count >= s->earliest_cut)
        return;
    s->earliest_cut = 0;
    struct snapshot shot =
        s->snapshot_count ? s->snapshots[s->snapshot_count - 1] : (struct snapshot){0};
    s->count = shot.count && copy_snapshot(s, shot, false, &(struct error){0}) ? shot.count : 0;
    drop_snapshots_past(s, s->count);
}
