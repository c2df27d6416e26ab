#include "engine/pack/pack.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "engine/base/numbers.h"
#include "engine/import/source_parts.h"
#include "engine/model/selector.h"
#include "engine/pack/description.h"
#include "engine/pack/pack_model.h"

struct owner {
    struct model model; /* first, so that a model's address is its owner's */
    struct archive archive;
};

struct model *model_create(const struct shape *shape, bool has_predictors, struct archive *archive,
                           struct error *err)
{
    struct owner *owner = calloc(1, sizeof *owner);
    if (!owner) {
        archive_close(archive);
        fail_memory(err);
        return NULL;
    }
    struct model *m = &owner->model;
    owner->archive = *archive;
    *m = (struct model){.shape = *shape, .file = archive->file, .path = archive->path};
    memcpy(m->identity, archive->identity, sizeof m->identity);
    m->layers = calloc(shape->layers + 1, sizeof *m->layers);
    m->predictors = has_predictors ? calloc(shape->layers, sizeof *m->predictors) : NULL;
    if (!m->layers || (has_predictors && !m->predictors)) {
        model_close(m);
        fail_memory(err);
        return NULL;
    }
    for (int i = 0; has_predictors && i < shape->layers; i++)
        m->predictors[i] = (struct predictor){.rectified = true, .reads_residual = true};
    return m;
}

void model_share_parts(struct model *m)
{
    if (!m->head.matrix.data)
        m->head.matrix = m->embedding;
    for (struct layer *l = m->layers; l < m->layers + model_stored_layers(m); l++)
        if (l->experts.count && !l->experts.ffn.norm.weight)
            l->experts.ffn.norm = l->ffn.norm;
}

void model_close(struct model *m)
{
    if (!m)
        return;
    archive_close(&((struct owner *)m)->archive);
    free(m->layers);
    free(m->predictors);
    free(m);
}

static bool fail_unsound(const struct archive *a, struct error *err)
{
    return fail(
        err, "%s is damaged (its parts do not fit together); delete it, and it will be made again",
        a->path);
}

static bool open_vector(const struct archive *a, struct entry_name name, size_t count,
                        const float **vector, struct error *err)
{
    *vector = archive_blob(a, name.text, count * sizeof(float), err);
    return *vector != NULL;
}

static bool is_present(const struct archive *a, const struct model *m, int layer, enum part part)
{
    if (part == PART_PROJECT || part == PART_SCORE)
        return m->predictors && layer < m->shape.layers;
    if (part_is_multi_token(part))
        return archive_has(a, part_entry(0, PART_JOIN).text);
    struct part_size size = part_size(&m->shape, &m->layers[layer], part);
    return size.rows && size.width &&
           (part_is_required(&m->layers[layer], part) ||
            archive_has(a, part_entry(layer, part).text));
}

/* A matrix of neurons gets its size from its records or slices, and is checked with them. */
static bool open_matrix(const struct archive *a, const char *name, enum part part,
                        struct part_size size, struct matrix *m, struct error *err)
{
    if (part >= PART_FIRST_OF_NEURONS)
        return archive_matrix(a, name, 0, 0, m, err);
    return archive_matrix(a, name, size.rows, size.width, m, err) &&
           (m->stride == row_bytes(m->type, m->width) || fail_unsound(a, err));
}

static bool open_part(const struct archive *a, struct model *m, int layer, enum part part,
                      struct error *err)
{
    struct part_size size = part_size(&m->shape, &m->layers[layer], part);
    struct slot slot = part_slot(m, layer, part);
    struct entry_name name = part_entry(layer, part), bias = part_bias_entry(layer, part);
    if (slot.matrix ? !open_matrix(a, name.text, part, size, slot.matrix, err)
                    : !open_vector(a, name, size.rows, slot.weight, err))
        return false;
    return !part_may_have_bias(&m->shape, part) || !archive_has(a, bias.text) ||
           open_vector(a, bias, size.bias, slot.bias, err);
}

static bool open_rotary(const struct archive *a, int layer, struct rotary *r, struct error *err)
{
    if (!r->dims)
        return !r->long_context || fail_unsound(a, err);
    return open_vector(a, entry_name(layer, "frequencies"), r->dims / 2, &r->frequencies, err) &&
           (!r->long_context || open_vector(a, entry_name(layer, "long_frequencies"), r->dims / 2,
                                            &r->long_frequencies, err));
}

static bool has_size(const struct matrix *m, int rows, int width)
{
    return m->rows == rows && m->width == width;
}

/* Whether the matrices' rows lie side by side, and make up a whole record. */
static bool form_records(const struct matrix *const *members, int count)
{
    size_t offset = 0;
    for (int i = 0; i < count; i++) {
        if (members[i]->data != members[0]->data + offset ||
            members[i]->stride != members[0]->stride)
            return false;
        offset += row_bytes(members[i]->type, members[i]->width);
    }
    return offset == members[0]->stride;
}

static bool open_records(const struct archive *a, int layer, int width, struct ffn *f,
                         struct error *err)
{
    const struct matrix *record[] = {&f->gate.matrix, &f->up.matrix, &f->down.matrix};
    int first = !ffn_has_gate_in_record(f);
    bool sound =
        form_records(record + first, 3 - first) && (!first || !f->gated || form_records(record, 1));
    for (int i = !f->gated; i < 3; i++)
        sound &= has_size(record[i], f->neurons, width);
    f->source_index =
        archive_blob(a, entry_name(layer, "source_index").text, f->neurons * sizeof(int32_t), err);
    return f->source_index &&
           open_vector(a, entry_name(layer, "down_norm"), f->neurons, &f->down_norm, err) &&
           ((sound && order_is_sound(f->source_index, f->neurons)) || fail_unsound(a, err));
}

static bool is_same_place(const struct matrix *a, const struct matrix *b)
{
    return a->data == b->data && a->stride == b->stride;
}

static bool open_slices(const struct archive *a, struct entry_name name, int width,
                        const struct ffn *f, struct error *err)
{
    const struct matrix *down = &f->down.matrix;
    if ((f->gated && !has_size(&f->gate.matrix, f->slice_neurons, width)) ||
        !has_size(&f->up.matrix, f->slice_neurons, width) ||
        !(f->down_transposed
              ? has_size(down, f->slice_neurons, width) && !weight_type_is_imported(down->type)
              : has_size(down, width, f->slice_neurons)))
        return fail_unsound(a, err);
    const uint8_t *blob = archive_blob(a, name.text, ffn_stored_bytes(f, f->neurons), err);
    if (!blob)
        return false;
    struct slice first = ffn_slice_at(f, 0, blob);
    return ((uintptr_t)blob % SLICE_ALIGNMENT == 0 &&
            is_same_place(&first.gate.matrix, &f->gate.matrix) &&
            is_same_place(&first.up.matrix, &f->up.matrix) && is_same_place(&first.down, down)) ||
           fail_unsound(a, err);
}

static bool open_neurons(const struct archive *a, int layer, int width, struct layer *l,
                         struct error *err)
{
    if (ffn_has_records(&l->ffn))
        return l->experts.count || weight_type_is_imported(l->ffn.down.matrix.type)
                   ? fail_unsound(a, err)
                   : open_records(a, layer, width, &l->ffn, err);
    return (!l->ffn.neurons || open_slices(a, entry_name(layer, "ffn"), width, &l->ffn, err)) &&
           (!l->experts.count ||
            open_slices(a, entry_name(layer, "experts"), width, &l->experts.ffn, err));
}

/* Predictors and activation counts are for a model whose layers are all dense and of one size. */
static bool is_plain(const struct model *m, const struct layer *l)
{
    return !l->experts.count && l->ffn.neurons && l->ffn.neurons == m->layers->ffn.neurons;
}

static bool is_sound(const struct model *m, int layer)
{
    const struct layer *l = &m->layers[layer];
    const struct attention *a = &l->mixer.attention;
    bool guesses = layer == m->shape.layers;
    const struct predictor *p = m->predictors && !guesses ? &m->predictors[layer] : NULL;
    if (guesses &&
        (!a->heads || a->window || a->cache_back || !layer_units(l) || m->shape.per_layer_width))
        return false;
    return (!l->experts.count || l->experts.router.matrix.type == WEIGHT_F16) &&
           (!(p || m->activation_counts) || is_plain(m, l)) &&
           (!p || (p->project.matrix.rows == p->score.matrix.width &&
                   p->project.matrix.rows <= MAX_WIDTH)) &&
           (a->cache_back || !a->q_norm.weight == !a->k_norm.weight) &&
           layer_fits_among(&m->shape, m->layers, layer);
}

static bool open_layer(const struct archive *a, struct model *m, int layer, struct error *err)
{
    struct layer *l = &m->layers[layer];
    if (!description_read_layer(a->metadata, layer, l) || !layer_check(l, a->path, err))
        return fail_unsound(a, err);
    for (enum part part = part_first(layer); part < PART_COUNT; part++)
        if (is_present(a, m, layer, part) && !open_part(a, m, layer, part, err))
            return false;
    return open_neurons(a, layer, m->shape.width, l, err) &&
           open_rotary(a, layer, &l->mixer.attention.rotary, err);
}

static bool open_weights(const struct archive *a, struct model *m, struct error *err)
{
    for (int layer = 0; layer < model_stored_layers(m); layer++)
        if (!open_layer(a, m, layer, err))
            return false;
    model_share_parts(m);
    m->predictor_threshold =
        (float)json_number_value(json_object_get(a->metadata, "predictor_threshold"));
    struct entry_name counts = entry_name(0, "activation_counts");
    if (archive_has(a, counts.text) &&
        !open_vector(a, counts, (size_t)m->shape.layers * m->layers->ffn.neurons,
                     &m->activation_counts, err))
        return false;
    for (int layer = 0; layer < model_stored_layers(m); layer++)
        if (!is_sound(m, layer))
            return fail_unsound(a, err);
    return true;
}

struct model *model_open(const char *path, struct error *err)
{
    struct archive a;
    struct shape shape = {0};
    if (!archive_open(&a, path, PACK_KIND, err))
        return NULL;
    if (!description_read_shape(a.metadata, &shape) || !shape_check(&shape, path, err)) {
        fail_unsound(&a, err);
        archive_close(&a);
        return NULL;
    }
    madvise((void *)a.file.data, a.file.size, MADV_HUGEPAGE); /* only advice: it may be refused */
    struct model *m =
        model_create(&shape, archive_has(&a, part_entry(0, PART_PROJECT).text), &a, err);
    if (m && open_weights(&a, m, err))
        return m;
    model_close(m);
    return NULL;
}
