#include "engine/pack/pack.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "engine/base/numbers.h"
#include "engine/pack/archive.h"
#include "engine/pack/convert.h"
#include "engine/pack/layout.h"

/* Records are made in a slab of memory and written in one piece. Shuffled rows come from all over
 * the source, which is read again for each slab, so their slabs are larger. */
enum { SLAB_BYTES = 16 << 20, SHUFFLED_SLAB_BYTES = 256 << 20 };

struct packer {
    const struct source *source;
    const struct shape *shape;
    const struct pack_settings *settings;
    struct archive_writer *archive;
    struct pool *pool;
    const struct progress *progress;
    struct error *err;
    double done_bytes, total_bytes;
    uint8_t *slab;
    size_t slab_capacity;

    /* Of the layer in hand. */
    int layer;
    struct pack_layer known;
    bool shuffled;
    int32_t *order, *place; /* [neurons]: each is the other's inverse */
    int32_t expert_place[MAX_EXPERTS];
    float *down_norm; /* [neurons] */
    float *counts;    /* [layers][neurons], in stored order; or NULL */
};

static bool check_room(const char *path, uint64_t bytes, struct error *err)
{
    char *copy = strdup(path);
    if (!copy)
        return fail_memory(err);
    const char *folder = dirname(copy);
    struct statvfs disk;
    bool ok = true;
    if (statvfs(folder, &disk) == 0 && disk.f_blocks &&
        (uint64_t)disk.f_bavail * disk.f_frsize < bytes)
        ok = fail(err,
                  "not enough disk space in %s: the prepared model needs %zu MiB, and %llu MiB "
                  "are free; make room, or point XDG_CACHE_HOME at another disk",
                  folder, divide_up(bytes, 1 << 20),
                  (unsigned long long)disk.f_bavail * disk.f_frsize >> 20);
    free(copy);
    return ok;
}

static int compare_counts(const void *left, const void *right, void *counts)
{
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    float first = ((const float *)counts)[a], second = ((const float *)counts)[b];
    return first != second ? (first < second) - (first > second) : a - b;
}

static bool order_neurons(struct packer *p)
{
    int neurons = p->shape->neurons, run = neurons / MAX(p->shape->experts, 1);
    size_t start = (size_t)p->layer * neurons;
    float *counts = p->counts ? p->source->activation_counts + start : NULL;
    for (int n = 0; n < neurons; n++)
        p->order[n] = p->known.order ? p->known.order[n] : n;
    if (counts && !p->known.order)
        qsort_r(p->order, neurons, sizeof *p->order, compare_counts, counts);
    if (!shape_allows_order(p->shape, p->order))
        return fail(p->err,
                    "the profile's order for layer %d does not fit this model; prepare it again",
                    p->layer);
    p->shuffled = counts || p->known.order;
    for (int n = 0; n < neurons; n++) {
        p->place[p->order[n]] = n;
        p->expert_place[p->order[n] / run] = n / run;
        if (counts)
            p->counts[start + n] = counts[p->order[n]];
    }
    return true;
}

static const int32_t *places_for(const struct packer *p, enum part part)
{
    if (!p->shuffled)
        return NULL;
    return part == PART_ROUTER ? p->expert_place : part >= PART_SCORE ? p->place : NULL;
}

static const float *importance_for(const struct packer *p, enum part part)
{
    switch (part) {
    case PART_EMBEDDING:
        return p->source->binding.tied_head ? p->settings->head_importance : NULL;
    case PART_HEAD:
        return p->settings->head_importance;
    case PART_Q:
    case PART_K:
    case PART_V:
        return p->known.attention_importance;
    case PART_OUTPUT:
        return p->known.output_importance;
    case PART_GATE:
    case PART_UP:
        return p->known.ffn_importance;
    case PART_DOWN:
        return p->known.down_importance;
    default:
        return NULL;
    }
}

static bool fill_slab(struct packer *p, const struct region *r, int first, int end)
{
    size_t bytes = (end - first) * r->stride;
    if (bytes > p->slab_capacity) {
        free(p->slab);
        p->slab = malloc(p->slab_capacity = bytes);
    }
    if (!p->slab)
        return fail_memory(p->err);
    if (r->members->part == PART_PROJECT) /* its padding has no rows in the source */
        memset(p->slab, 0, bytes);
    for (const struct member *m = r->members; m < r->members + r->member_count; m++) {
        struct conversion conversion = {
            .part = source_part(p->source, p->layer, m->part),
            .target = m->matrix,
            .importance = importance_for(p, m->part),
            .place = places_for(p, m->part),
            .first = first,
            .end = end,
            .out = p->slab + m->offset,
            .lengths = m->part == PART_DOWN ? p->down_norm : NULL,
        };
        if (!progress_report(p->progress, "packing", p->done_bytes, p->total_bytes, p->err) ||
            !convert_rows(&conversion, p->pool, p->source->info.path, p->err))
            return false;
        tensor_set_release(&p->source->tensors);
        p->done_bytes += (double)(end - first) * (double)row_bytes(m->matrix.type, m->matrix.width);
    }
    return true;
}

static bool write_region(struct packer *p, const struct region *r)
{
    uint64_t offset = archive_reserve(p->archive, r->rows * r->stride);
    for (const struct member *m = r->members; m < r->members + r->member_count; m++) {
        bool is_head_too = m->part == PART_EMBEDDING && p->source->binding.tied_head;
        if (!archive_name_matrix(p->archive, part_entry(p->layer, m->part).text, offset + m->offset,
                                 &m->matrix, p->err) ||
            (is_head_too && !archive_name_matrix(p->archive, part_entry(0, PART_HEAD).text, offset,
                                                 &m->matrix, p->err)))
            return false;
    }
    int slab_rows =
        (int)((places_for(p, r->members->part) ? SHUFFLED_SLAB_BYTES : SLAB_BYTES) / r->stride);
    for (int first = 0; first < r->rows; first += slab_rows) {
        int end = MIN(first + slab_rows, r->rows);
        if (!fill_slab(p, r, first, end) ||
            !archive_write_at(p->archive, offset + first * r->stride, p->slab,
                              (end - first) * r->stride, p->err))
            return false;
    }
    return true;
}

/* `values` are four bytes each. With none, nothing is written. */
static bool write_values(struct packer *p, struct entry_name name, const void *values, size_t count)
{
    return !count || archive_add_blob(p->archive, name.text, values, count * sizeof(float), p->err);
}

static bool write_vector(struct packer *p, struct entry_name name, const struct view *v,
                         const int32_t *place, float addend)
{
    float *values = malloc(v->rows * sizeof *values);
    bool ok = (values || fail_memory(p->err)) &&
              convert_vector(v, place, values, p->source->info.path, p->err);
    for (int i = 0; ok && i < v->rows; i++)
        values[i] += addend;
    ok = ok && write_values(p, name, values, v->rows);
    free(values);
    return ok;
}

static bool write_vectors(struct packer *p)
{
    int layer = p->layer;
    for (enum part part = part_first(layer); part < PART_COUNT; part++) {
        const struct bound_part *bound = source_part(p->source, layer, part);
        if (bound->pieces && part_is_norm(part) &&
            !write_vector(p, part_entry(layer, part), bound->pieces, NULL,
                          p->source->binding.norm_addend))
            return false;
        const int32_t *place = part == PART_DOWN ? NULL : places_for(p, part);
        if (bound->bias.name &&
            !write_vector(p, part_bias_entry(layer, part), &bound->bias, place, 0))
            return false;
    }
    const struct rope *rope = blueprint_rope(&p->source->blueprint, layer);
    return write_values(p, entry_name(layer, "source_index"), p->order, p->shape->neurons) &&
           write_values(p, entry_name(layer, "down_norm"), p->down_norm, p->shape->neurons) &&
           write_values(p, entry_name(layer, "frequencies"), rope->frequencies, rope->dims / 2) &&
           write_values(p, entry_name(layer, "long_frequencies"), rope->long_frequencies,
                        rope->long_context ? rope->dims / 2 : 0);
}

static bool write_layer(struct packer *p)
{
    p->known = p->settings->layers ? p->settings->layers[p->layer] : (struct pack_layer){0};
    if (!order_neurons(p))
        return false;
    struct region regions[PART_COUNT];
    int count = layout_layer(p->source, p->settings->precision, p->layer, regions);
    for (int i = 0; i < count; i++)
        if (!write_region(p, &regions[i]))
            return false;
    return write_vectors(p);
}

static json_t *describe(const struct source *s)
{
    json_t *layers = json_array();
    for (int i = 0; layers && i < s->info.shape.layers; i++) {
        const struct rope *rope = blueprint_rope(&s->blueprint, i);
        json_t *facts =
            json_pack("{s:i, s:i, s:i, s:f}", "window", s->blueprint.windows[i], "rotary_dims",
                      rope->dims, "long_context", rope->long_context, "magnitude", rope->magnitude);
        if (json_array_append_new(layers, facts) != 0) {
            json_decref(layers);
            return NULL;
        }
    }
    return json_pack("{s:o, s:o, s:f}", "shape", shape_to_json(&s->info.shape), "layers", layers,
                     "predictor_threshold", s->predictor_threshold);
}

static bool write_all(struct packer *p)
{
    for (p->layer = 0; p->layer < p->shape->layers; p->layer++) {
        bool written = write_layer(p); /* a spoilt source is the better reason for a failure */
        if (!tensor_set_is_intact(&p->source->tensors, p->err) || !written)
            return false;
    }
    size_t counts = p->counts ? (size_t)p->shape->layers * p->shape->neurons : 0;
    json_t *metadata = describe(p->source);
    bool ok = (metadata || fail_memory(p->err)) &&
              write_values(p, entry_name(0, "activation_counts"), p->counts, counts) &&
              progress_report(p->progress, "packing", p->total_bytes, p->total_bytes, p->err) &&
              archive_commit(p->archive, metadata, p->err);
    json_decref(metadata);
    return ok;
}

bool pack_write(const struct source *s, const struct pack_settings *settings, const char *path,
                struct pool *pool, const struct progress *progress, struct error *err)
{
    if (!s->tensors.count)
        return fail(err, "%s has no weights, only a config; download them", s->info.path);
    uint64_t bytes = pack_bytes(s, settings->precision);
    if (!check_room(path, bytes, err))
        return false;
    size_t neurons = s->info.shape.neurons;
    struct packer p = {
        .source = s,
        .shape = &s->info.shape,
        .settings = settings,
        .pool = pool,
        .progress = progress,
        .err = err,
        .total_bytes = (double)bytes,
        .order = calloc(neurons, sizeof *p.order),
        .place = calloc(neurons, sizeof *p.place),
        .down_norm = calloc(neurons, sizeof *p.down_norm),
        .counts =
            s->activation_counts ? calloc(neurons * s->info.shape.layers, sizeof *p.counts) : NULL,
    };
    bool ok = ((p.order && p.place && p.down_norm && !p.counts == !s->activation_counts) ||
               fail_memory(err)) &&
              (p.archive = archive_create(path, PACK_KIND, err)) && write_all(&p);
    archive_writer_close(p.archive);
    free(p.slab);
    free(p.order);
    free(p.place);
    free(p.down_norm);
    free(p.counts);
    return ok;
}
