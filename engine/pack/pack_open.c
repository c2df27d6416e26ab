#include "engine/pack/pack.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "engine/base/numbers.h"
#include "engine/import/source_parts.h"
#include "engine/model/selector.h"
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
    m->layers = calloc(shape->layers, sizeof *m->layers);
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
        return m->predictors != NULL;
    if (part == PART_GATE || part == PART_ROUTER)
        return part_is_required(&m->shape, part);
    return part_is_required(&m->shape, part) || archive_has(a, part_entry(layer, part).text);
}

static bool open_part(const struct archive *a, struct model *m, int layer, enum part part,
                      struct error *err)
{
    struct part_size size = part_size(&m->shape, part);
    struct slot slot = part_slot(m, layer, part);
    struct entry_name name = part_entry(layer, part), bias = part_bias_entry(layer, part);
    if (slot.matrix ? !archive_matrix(a, name.text, size.rows, size.width, slot.matrix, err)
                    : !open_vector(a, name, size.rows, slot.weight, err))
        return false;
    return !part_may_have_bias(&m->shape, part) || !archive_has(a, bias.text) ||
           open_vector(a, bias, size.bias, slot.bias, err);
}

static bool open_positions(const struct archive *a, struct model *m, int layer, struct error *err)
{
    struct layer *l = &m->layers[layer];
    struct rotary *r = &l->rotary;
    double magnitude;
    json_t *facts = json_array_get(json_object_get(a->metadata, "layers"), layer);
    if (json_unpack(facts, "{s:i, s:i, s:i, s:F}", "window", &l->window, "rotary_dims", &r->dims,
                    "long_context", &r->long_context, "magnitude", &magnitude) != 0 ||
        l->window < 0 || l->window > MAX_POSITIONS || r->dims < 0 || r->dims > m->shape.head_dim ||
        r->dims % 2 != 0 || r->long_context < 0)
        return fail_unsound(a, err);
    r->magnitude = (float)magnitude;
    return !r->dims ||
           (open_vector(a, entry_name(layer, "frequencies"), r->dims / 2, &r->frequencies, err) &&
            (!r->long_context || open_vector(a, entry_name(layer, "long_frequencies"), r->dims / 2,
                                             &r->long_frequencies, err)));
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

static bool is_sound(const struct model *m, int layer)
{
    const struct layer *l = &m->layers[layer];
    const struct matrix *record[] = {&l->gate.matrix, &l->up.matrix, &l->down.matrix};
    int first = shape_has_gate_in_record(&m->shape) ? 0 : 1;
    const struct predictor *p = m->predictors ? &m->predictors[layer] : NULL;
    return form_records(record + first, 3 - first) &&
           (!l->router.data || l->router.type == WEIGHT_F16) &&
           (!p || (p->project.matrix.rows == p->score.matrix.width &&
                   p->project.matrix.rows <= MAX_WIDTH)) &&
           !l->q_norm.weight == !l->k_norm.weight && shape_allows_order(&m->shape, l->source_index);
}

static bool open_layer(const struct archive *a, struct model *m, int layer, struct error *err)
{
    for (enum part part = part_first(layer); part < PART_COUNT; part++)
        if (is_present(a, m, layer, part) && !open_part(a, m, layer, part, err))
            return false;
    struct layer *l = &m->layers[layer];
    size_t neurons = m->shape.neurons;
    l->source_index =
        archive_blob(a, entry_name(layer, "source_index").text, neurons * sizeof(int32_t), err);
    return l->source_index &&
           open_vector(a, entry_name(layer, "down_norm"), neurons, &l->down_norm, err) &&
           open_positions(a, m, layer, err) && (is_sound(m, layer) || fail_unsound(a, err));
}

static bool open_weights(const struct archive *a, struct model *m, struct error *err)
{
    for (int layer = 0; layer < m->shape.layers; layer++)
        if (!open_layer(a, m, layer, err))
            return false;
    m->predictor_threshold =
        (float)json_number_value(json_object_get(a->metadata, "predictor_threshold"));
    struct entry_name counts = entry_name(0, "activation_counts");
    return !archive_has(a, counts.text) ||
           open_vector(a, counts, (size_t)m->shape.layers * m->shape.neurons, &m->activation_counts,
                       err);
}

struct model *model_open(const char *path, struct error *err)
{
    struct archive a;
    struct shape shape = {0};
    if (!archive_open(&a, path, PACK_KIND, err))
        return NULL;
    if (!shape_from_json(&shape, json_object_get(a.metadata, "shape")) ||
        !shape_check(&shape, path, err)) {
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
