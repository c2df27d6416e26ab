/* Walks a source as the writer does, but only counts. */
#include "engine/pack/pack.h"

#include "engine/base/numbers.h"
#include "engine/model/selector.h"
#include "engine/pack/layout.h"
#include "engine/pack/pack_model.h"

enum { VECTOR_ALIGNMENT = 64, TABLE_BYTES_PER_LAYER = 1024 };

/* Placeholders lie as the real views would, but at addresses that no process can read. */
static const uintptr_t NOWHERE = (uintptr_t)1 << 55;

static const void *take(uint64_t *end, uint64_t size, size_t alignment)
{
    *end = round_up(*end, alignment) + size;
    return (const void *)(NOWHERE + *end - size);
}

static const void *take_vector(uint64_t *end, int count)
{
    return count ? take(end, count * sizeof(float), VECTOR_ALIGNMENT) : NULL;
}

/* Describes the source's `layer` in the model's layer `index`. */
static void outline_layer(const struct source *s, enum precision precision, int layer,
                          struct model *m, int index, uint64_t *end)
{
    struct region regions[PART_COUNT];
    int count = layout_layer(s, precision, layer, regions);
    for (const struct region *r = regions; r < regions + count; r++) {
        uintptr_t start = (uintptr_t)take(end, r->rows * r->stride, ARCHIVE_PAGE_BYTES);
        for (const struct member *member = r->members; member < r->members + r->member_count;
             member++) {
            struct matrix *matrix = part_slot(m, index, member->part).matrix;
            *matrix = member->matrix;
            matrix->data = (const uint8_t *)(start + member->offset);
        }
    }
    for (enum part part = part_first(layer); part < PART_COUNT; part++) {
        const struct bound_part *bound = source_part(s, layer, part);
        if (bound->pieces && part_is_norm(part))
            *part_slot(m, index, part).weight = take_vector(end, bound->pieces->rows);
        if (bound->bias.name)
            *part_slot(m, index, part).bias = take_vector(end, bound->bias.rows);
    }
    struct layer *l = &m->layers[index];
    const struct rope *rope = blueprint_rope(&s->blueprint, layer);
    l->window = s->blueprint.windows[layer];
    l->source_index = take_vector(end, s->info.shape.neurons);
    l->down_norm = take_vector(end, s->info.shape.neurons);
    l->rotary = (struct rotary){
        .dims = rope->dims, .long_context = rope->long_context, .magnitude = rope->magnitude};
    l->rotary.frequencies = take_vector(end, rope->dims / 2);
    l->rotary.long_frequencies = take_vector(end, rope->long_context ? rope->dims / 2 : 0);
}

/* Without room for every layer, each is described over the one before. */
static void outline(const struct source *s, enum precision precision, struct model *m,
                    bool has_room)
{
    const struct shape *shape = &s->info.shape;
    uint64_t end = ARCHIVE_PAGE_BYTES;
    for (int layer = 0; layer < shape->layers; layer++)
        outline_layer(s, precision, layer, m, has_room ? layer : 0, &end);
    if (s->binding.tied_head)
        m->head.matrix = m->embedding;
    m->predictor_threshold = s->predictor_threshold;
    m->activation_counts =
        take_vector(&end, s->activation_counts ? shape->layers * shape->neurons : 0);
    end += (shape->layers + 1) * TABLE_BYTES_PER_LAYER;
    m->file = (struct mapping){(const uint8_t *)NOWHERE, round_up(end, ARCHIVE_PAGE_BYTES)};
}

struct model *pack_outline(const struct source *s, enum precision precision, struct error *err)
{
    struct model *m =
        model_create(&s->info.shape, s->binding.has_predictors, &(struct archive){0}, err);
    if (m)
        outline(s, precision, m, true);
    return m;
}

uint64_t pack_bytes(const struct source *s, enum precision precision)
{
    struct layer layer;
    struct predictor predictor;
    struct model m = {.layers = &layer, .predictors = &predictor};
    outline(s, precision, &m, false);
    return m.file.size;
}
