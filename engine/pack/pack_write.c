#include "engine/pack/pack.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "engine/base/numbers.h"
#include "engine/pack/archive.h"
#include "engine/pack/convert.h"
#include "engine/pack/description.h"
#include "engine/pack/layout.h"

/* Rows are made in a slab of memory and written in one piece. Shuffled rows come from
 * all over the source, which is read again for each slab, so their slabs are larger. */
enum { SLAB_BYTES = 16 << 20, SHUFFLED_SLAB_BYTES = 256 << 20 };

struct packer {
    const struct source *source;
    struct model *outline;
    const struct pack_settings *settings;
    struct archive_writer *archive;
    struct pool *pool;
    const struct progress *progress;
    struct error *err;
    double done_bytes;
    uint8_t *slab;
    size_t slab_capacity;
    struct conversion conversions[CONVERT_MAX_AT_ONCE]; /* that are to fill it */
    int conversion_count;
    float *counts; /* [layers][neurons], in stored order; or NULL */

    /* Of the layer in hand. */
    int index;
    const struct layer *layer;
    struct pack_layer known;
    bool shuffled;
    int32_t *order, *place; /* [neurons]: each is the other's inverse */
    float *down_norm;       /* [neurons] */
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
    int neurons = p->layer->ffn.neurons;
    size_t start = (size_t)p->index * neurons;
    float *counts = p->counts && p->index < p->outline->shape.layers
                        ? p->source->activation_counts + start
                        : NULL;
    p->shuffled = ffn_has_records(&p->layer->ffn) && (counts || p->known.order);
    for (int n = 0; n < neurons; n++)
        p->order[n] = p->shuffled && p->known.order ? p->known.order[n] : n;
    if (p->shuffled && !p->known.order)
        qsort_r(p->order, neurons, sizeof *p->order, compare_counts, counts);
    if (!order_is_sound(p->order, neurons))
        return fail(p->err,
                    "the profile's order for layer %d does not fit this model; prepare it again",
                    p->index);
    for (int n = 0; n < neurons; n++) {
        p->place[p->order[n]] = n;
        if (counts)
            p->counts[start + n] = counts[p->order[n]];
    }
    return true;
}

static const int32_t *places_for(const struct packer *p, enum part part)
{
    return p->shuffled && part >= PART_SCORE ? p->place : NULL;
}

static const float *importance_for(const struct packer *p, enum part part)
{
    if (layout_transposes(p->layer, part))
        return p->known.down_importance;
    switch (part) {
    case PART_EMBEDDING:
        return p->source->blueprint.tied_head ? p->settings->head_importance : NULL;
    case PART_HEAD:
        return p->settings->head_importance;
    case PART_Q:
    case PART_K:
    case PART_V:
    case PART_ATTENTION_GATE:
    case PART_RECURRENT_INPUT:
    case PART_RECURRENT_GATE:
        return p->known.attention_importance;
    case PART_OUTPUT:
    case PART_RECURRENT_OUTPUT:
        return p->known.output_importance;
    case PART_GATE:
    case PART_UP:
    case PART_EXPERT_GATE:
    case PART_EXPERT_UP:
        return p->known.ffn_importance;
    case PART_DOWN:
        return p->known.neuron_importance;
    default:
        return NULL;
    }
}

static const struct matrix *matrix_of(const struct packer *p, enum part part)
{
    return part_slot(p->outline, p->index, part).matrix;
}

static bool start_slab(struct packer *p, size_t bytes)
{
    if (bytes > p->slab_capacity) {
        free(p->slab);
        p->slab = malloc(p->slab_capacity = bytes);
    }
    p->conversion_count = 0;
    return p->slab || fail_memory(p->err);
}

/* It makes every row, until the caller says otherwise. */
static struct conversion *add_conversion(struct packer *p, enum part part, int expert,
                                         const struct matrix *target, const uint8_t *out)
{
    struct conversion *c = &p->conversions[p->conversion_count++];
    *c = (struct conversion){
        .source = layout_view(p->source, p->layer, p->index, part, expert),
        .target = *target,
        .importance = importance_for(p, part),
        .place = places_for(p, part),
        .end = target->rows,
        .out = (uint8_t *)out,
    };
    return c;
}

static bool report(const struct packer *p, double done_bytes)
{
    return progress_report(p->progress, "packing", done_bytes, (double)p->outline->file.size,
                           p->err);
}

static bool finish_slab(struct packer *p, uint64_t offset, size_t bytes)
{
    if (!report(p, p->done_bytes) ||
        !convert_rows(p->conversions, p->conversion_count, p->pool, p->source->info.path, p->err))
        return false;
    tensor_set_release(&p->source->tensors);
    p->done_bytes += (double)bytes;
    return archive_write_at(p->archive, offset, p->slab, bytes, p->err);
}

/* Names the matrices of parts that lie together, the first of them at `offset`. */
static bool name_matrices(struct packer *p, enum part first, enum part last, uint64_t offset)
{
    for (enum part part = first; part <= last; part++) {
        const struct matrix *m = matrix_of(p, part);
        if (!archive_name_matrix(p->archive, part_entry(p->index, part).text,
                                 offset + (m->data - matrix_of(p, first)->data), m, p->err))
            return false;
    }
    return true;
}

/* The parts from `first` to `last` make a run of records, each with one row of every part. */
static bool write_rows(struct packer *p, enum part first, enum part last)
{
    const struct matrix *lead = matrix_of(p, first);
    uint64_t offset = archive_reserve(p->archive, lead->rows * lead->stride);
    int slab_rows = (int)((places_for(p, first) ? SHUFFLED_SLAB_BYTES : SLAB_BYTES) / lead->stride);
    for (int row = 0; row < lead->rows; row += slab_rows) {
        int end = MIN(row + slab_rows, lead->rows);
        size_t bytes = (end - row) * lead->stride;
        if (!start_slab(p, bytes))
            return false;
        if (first == PART_PROJECT) /* its padding has no rows in the source */
            memset(p->slab, 0, bytes);
        for (enum part part = first; part <= last; part++) {
            const struct matrix *m = matrix_of(p, part);
            struct conversion *c = add_conversion(p, part, 0, m, p->slab + (m->data - lead->data));
            c->first = row;
            c->end = end;
            c->lengths = part == PART_DOWN ? p->down_norm : NULL;
        }
        if (!finish_slab(p, offset + row * lead->stride, bytes))
            return false;
    }
    return name_matrices(p, first, last, offset);
}

/* A slice is all of one expert, or some of the neurons of a dense FFN. */
static void add_slice(struct packer *p, const struct ffn *f, enum part gate, int index,
                      uint8_t *blob, size_t bytes)
{
    struct slice s = ffn_slice_at(f, index, blob);
    int expert = gate == PART_EXPERT_GATE ? index : 0, first = gate == PART_GATE ? s.first : 0;
    const struct matrix *inward[] = {&s.gate.matrix, &s.up.matrix};
    for (int i = !f->gated; i < 2; i++) {
        struct conversion *c = add_conversion(p, gate + i, expert, inward[i], inward[i]->data);
        c->first = first;
        c->end = first + s.neurons;
    }
    struct conversion *down = add_conversion(p, gate + 2, expert, &s.down, s.down.data);
    if (!f->down_transposed)
        down->source = view_of_columns(down->source, first, s.neurons);
    if (down->importance)
        down->importance += first;
    size_t used = s.down.data + matrix_bytes(&s.down) - blob;
    memset(blob + used, 0, bytes - used);
}

static size_t slices_bytes(const struct ffn *f, int count)
{
    return ffn_stored_bytes(f, MIN(count * f->slice_neurons, f->neurons));
}

static bool write_slices(struct packer *p, const struct ffn *f, enum part gate, const char *name)
{
    int count = ffn_slice_count(f);
    int at_once = (int)MIN(divide_up(SLAB_BYTES, slices_bytes(f, 1)), CONVERT_MAX_AT_ONCE / 3);
    uint64_t offset = archive_reserve(p->archive, slices_bytes(f, count));
    for (int first = 0; first < count; first += at_once) {
        int end = MIN(first + at_once, count);
        size_t start = slices_bytes(f, first), bytes = slices_bytes(f, end) - start;
        if (!start_slab(p, bytes))
            return false;
        for (int i = first; i < end; i++)
            add_slice(p, f, gate, i, p->slab + (slices_bytes(f, i) - start),
                      slices_bytes(f, i + 1) - slices_bytes(f, i));
        if (!finish_slab(p, offset + start, bytes))
            return false;
    }
    return archive_name_blob(p->archive, entry_name(p->index, name).text, offset,
                             slices_bytes(f, count), p->err) &&
           name_matrices(p, gate + !f->gated, gate + 2, offset);
}

/* `values` are four bytes each. With none, nothing is written. */
static bool write_values(struct packer *p, struct entry_name name, const void *values, size_t count)
{
    return !count || archive_add_blob(p->archive, name.text, values, count * sizeof(float), p->err);
}

static bool write_records(struct packer *p, const struct ffn *f)
{
    bool together = ffn_has_gate_in_record(f);
    return (!f->gated || together || write_rows(p, PART_GATE, PART_GATE)) &&
           write_rows(p, together ? PART_GATE : PART_UP, PART_DOWN) &&
           write_values(p, entry_name(p->index, "source_index"), p->order, f->neurons) &&
           write_values(p, entry_name(p->index, "down_norm"), p->down_norm, f->neurons);
}

static bool write_vector(struct packer *p, enum part part, bool is_bias)
{
    const struct bound_part *bound = source_part(p->source, p->index, part);
    const struct view *views = is_bias ? bound->biases : bound->pieces;
    struct adjustment adjustment = is_bias ? (struct adjustment){.factor = 1} : bound->adjustment;
    const int32_t *place = part == PART_DOWN ? NULL : places_for(p, part);
    size_t each = (size_t)views->rows * views->width, count = each * bound->piece_count;
    float *values = malloc(count * sizeof *values);
    bool ok = values || fail_memory(p->err);
    for (int i = 0; ok && i < bound->piece_count; i++)
        ok = convert_vector(&views[i], adjustment, place, values + i * each, p->source->info.path,
                            p->err);
    ok = ok &&
         write_values(p, is_bias ? part_bias_entry(p->index, part) : part_entry(p->index, part),
                      values, count);
    free(values);
    return ok;
}

static bool write_vectors(struct packer *p)
{
    for (enum part part = part_first(p->index); part < PART_COUNT; part++) {
        const struct bound_part *bound = source_part(p->source, p->index, part);
        if ((bound->pieces && part_is_floats(part) && !write_vector(p, part, false)) ||
            (bound->biases && !write_vector(p, part, true)))
            return false;
    }
    const struct rope *rope = blueprint_rope(&p->source->blueprint, p->index);
    const struct rotary *r = &p->layer->mixer.attention.rotary;
    return write_values(p, entry_name(p->index, "frequencies"), rope->frequencies, r->dims / 2) &&
           write_values(p, entry_name(p->index, "long_frequencies"), rope->long_frequencies,
                        r->long_context ? r->dims / 2 : 0);
}

static bool write_layer(struct packer *p)
{
    const struct layer *l = p->layer = &p->outline->layers[p->index];
    p->known = p->settings->layers && p->index < p->outline->shape.layers
                   ? p->settings->layers[p->index]
                   : (struct pack_layer){0};
    bool ok = order_neurons(p);
    for (enum part part = part_first(p->index); ok && part < PART_FIRST_OF_NEURONS; part++)
        if (source_part(p->source, p->index, part)->pieces && !part_is_floats(part))
            ok = write_rows(p, part, part);
    if (ok && l->ffn.neurons)
        ok = ffn_has_records(&l->ffn) ? write_records(p, &l->ffn)
                                      : write_slices(p, &l->ffn, PART_GATE, "ffn");
    if (ok && l->experts.count)
        ok = write_slices(p, &l->experts.ffn, PART_EXPERT_GATE, "experts");
    return ok && write_vectors(p);
}

static bool write_all(struct packer *p)
{
    const struct model *m = p->outline;
    archive_use_pool(p->archive, p->pool);
    for (p->index = 0; p->index < p->source->binding.layer_count; p->index++) {
        bool written = write_layer(p); /* a spoilt source is the better reason for a failure */
        if (!tensor_set_is_intact(&p->source->tensors, p->err) || !written)
            return false;
    }
    size_t counts = p->counts ? (size_t)m->shape.layers * m->layers->ffn.neurons : 0;
    json_t *metadata = description_of(m);
    bool ok = (metadata || fail_memory(p->err)) &&
              write_values(p, entry_name(0, "activation_counts"), p->counts, counts) &&
              report(p, (double)m->file.size) && archive_commit(p->archive, metadata, p->err);
    json_decref(metadata);
    return ok;
}

static bool allocate(struct packer *p)
{
    size_t neurons = model_extremes(p->outline).neurons + 1;
    p->order = calloc(neurons, sizeof *p->order);
    p->place = calloc(neurons, sizeof *p->place);
    p->down_norm = calloc(neurons, sizeof *p->down_norm);
    bool counted = p->source->activation_counts;
    p->counts = counted ? calloc(neurons * p->outline->shape.layers, sizeof *p->counts) : NULL;
    return (p->order && p->place && p->down_norm && (p->counts || !counted)) || fail_memory(p->err);
}

bool pack_write(const struct source *s, const struct pack_settings *settings, const char *path,
                struct pool *pool, const struct progress *progress, struct error *err)
{
    if (!s->tensors.count)
        return fail(err, "%s has no weights, only a config; download them", s->info.path);
    struct packer p = {
        .source = s,
        .outline = pack_outline(s, settings->precision, settings->form, err),
        .settings = settings,
        .pool = pool,
        .progress = progress,
        .err = err,
    };
    bool ok = p.outline && check_room(path, p.outline->file.size, err) && allocate(&p) &&
              (p.archive = archive_create(path, PACK_KIND, err)) && write_all(&p);
    archive_writer_close(p.archive);
    model_close(p.outline);
    free(p.slab);
    free(p.order);
    free(p.place);
    free(p.down_norm);
    free(p.counts);
    return ok;
}
