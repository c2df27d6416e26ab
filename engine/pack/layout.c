/* After changing a choice here, raise the number in PACK_KIND. */
#include "engine/pack/layout.h"

#include "engine/base/numbers.h"
#include "engine/pack/convert.h"
#include "engine/pack/pack_model.h"

enum { VECTOR_ALIGNMENT = 64, TABLE_BYTES_PER_LAYER = 4096 };

/* Placeholders lie as the real views would, but at addresses that no process can read. */
static const uintptr_t NOWHERE = (uintptr_t)1 << 55;

struct outliner {
    const struct source *source;
    enum precision precision;
    struct model *model;
    int layer;
    uint64_t end;
};

bool layout_transposes(const struct layer *l, enum part part)
{
    return part == PART_DOWN ? ffn_has_records(&l->ffn)
                             : part == PART_EXPERT_DOWN && layer_skips_in_experts(l);
}

struct view layout_view(const struct source *s, const struct layer *l, int layer, enum part part,
                        int expert)
{
    struct view v = source_part(s, layer, part)->pieces[expert];
    return layout_transposes(l, part) ? view_transposed(v) : v;
}

static enum weight_type type_for_floats(enum precision precision, enum part part)
{
    bool is_finer = part == PART_HEAD || part == PART_PER_LAYER_TABLE ||
                    part == PART_PER_LAYER_PROJECTION || part == PART_PER_LAYER_GATE ||
                    part == PART_PER_LAYER_OUTPUT;
    if (precision == PRECISION_Q4)
        return is_finer ? WEIGHT_Q6S : part == PART_V ? WEIGHT_Q5M : WEIGHT_Q4M;
    return precision == PRECISION_Q8 ? WEIGHT_Q8 : WEIGHT_F16;
}

/* Rows that cannot be moved, above all the records' down rows, are rounded a second time, and so
 * into more bits. Turned rows get plain scales, with which they are summed faster. */
static enum weight_type type_for_quantized(const struct view *v, bool may_import)
{
    enum weight_type exact = convert_exact_type(v);
    if (exact != WEIGHT_TYPE_COUNT && (may_import || !weight_type_is_imported(exact)))
        return exact;
    int bits = tensor_formats[v->type].bits;
    if (v->transposed && bits > 2 && bits <= 6)
        return bits <= 4 ? WEIGHT_Q5 : WEIGHT_Q6;
    return bits <= 2 ? WEIGHT_Q4M : bits <= 4 ? WEIGHT_Q5M : bits <= 6 ? WEIGHT_Q6S : WEIGHT_Q8;
}

static enum weight_type choose_type(const struct outliner *o, enum part part)
{
    const struct bound_part *bound = source_part(o->source, o->layer, part);
    int finest = 0; /* experts share one type, whatever theirs were */
    bool may_import = !layout_transposes(&o->model->layers[o->layer], part);
    for (int i = 1; i < bound->piece_count; i++) {
        may_import &= bound->pieces[i].type == bound->pieces[0].type;
        if (tensor_formats[bound->pieces[i].type].bits >
            tensor_formats[bound->pieces[finest].type].bits)
            finest = i;
    }
    struct view v = layout_view(o->source, &o->model->layers[o->layer], o->layer, part, finest);
    if (part == PART_ROUTER || part == PART_POSITIONS)
        return WEIGHT_F16;
    if (tensor_type_is_quantized(v.type))
        return type_for_quantized(&v, may_import);
    if (part == PART_RATE || part == PART_STRENGTH || part == PART_FFN_OUTPUT_GATE)
        return WEIGHT_F16; /* they are small, and each of their rows steers much */
    bool serves_as_head = part == PART_EMBEDDING && o->source->blueprint.tied_head;
    return type_for_floats(o->precision, serves_as_head ? PART_HEAD : part);
}

static const void *take(struct outliner *o, uint64_t size, size_t alignment)
{
    o->end = round_up(o->end, alignment) + size;
    return (const void *)(NOWHERE + o->end - size);
}

static const void *take_vector(struct outliner *o, size_t count)
{
    return count ? take(o, count * sizeof(float), VECTOR_ALIGNMENT) : NULL;
}

static struct matrix *size_matrix(const struct outliner *o, enum part part)
{
    struct view v = layout_view(o->source, &o->model->layers[o->layer], o->layer, part, 0);
    struct matrix *m = part_slot(o->model, o->layer, part).matrix;
    *m = (struct matrix){.type = choose_type(o, part), .rows = v.rows};
    m->width = (int)round_up(v.width, GROUP_WEIGHTS); /* a predictor's rank is padded with zeros */
    if (part == PART_PROJECT)
        m->rows = (int)round_up(m->rows, GROUP_WEIGHTS);
    return m;
}

/* The parts from `first` to `last` make a run of records, each with one row of every part. */
static void outline_rows(struct outliner *o, enum part first, enum part last)
{
    size_t stride = 0;
    const uint8_t *start = take(o, 0, ARCHIVE_PAGE_BYTES);
    for (enum part part = first; part <= last; part++) {
        struct matrix *m = size_matrix(o, part);
        m->data = start + stride;
        stride += row_bytes(m->type, m->width);
    }
    for (enum part part = first; part <= last; part++)
        part_slot(o->model, o->layer, part).matrix->stride = stride;
    o->end += stride * part_slot(o->model, o->layer, first).matrix->rows;
}

static void outline_records(struct outliner *o, struct ffn *f)
{
    if (f->gated && !ffn_has_gate_in_record(f))
        outline_rows(o, PART_GATE, PART_GATE);
    outline_rows(o, ffn_has_gate_in_record(f) ? PART_GATE : PART_UP, PART_DOWN);
    f->source_index = take_vector(o, f->neurons);
    f->down_norm = take_vector(o, f->neurons);
}

static void outline_slices(struct outliner *o, struct ffn *f, enum part gate)
{
    for (enum part part = gate + !f->gated; part <= gate + 2; part++)
        size_matrix(o, part);
    struct slice first =
        ffn_slice_at(f, 0, take(o, ffn_stored_bytes(f, f->neurons), SLICE_ALIGNMENT));
    f->gate.matrix = first.gate.matrix;
    f->up.matrix = first.up.matrix;
    f->down.matrix = first.down;
}

static void outline_vectors(struct outliner *o, struct layer *l)
{
    for (enum part part = part_first(o->layer); part < PART_COUNT; part++) {
        const struct bound_part *bound = source_part(o->source, o->layer, part);
        struct part_size size = part_size(&o->model->shape, l, part);
        if (bound->pieces && part_is_floats(part))
            *part_slot(o->model, o->layer, part).weight = take_vector(o, size.rows);
        if (bound->biases)
            *part_slot(o->model, o->layer, part).bias = take_vector(o, size.bias);
    }
    struct rotary *r = &l->mixer.attention.rotary;
    r->frequencies = take_vector(o, r->dims / 2);
    r->long_frequencies = take_vector(o, r->long_context ? r->dims / 2 : 0);
}

static void outline_layer(struct outliner *o, enum ffn_form form)
{
    struct layer *l = &o->model->layers[o->layer];
    *l = o->source->info.layers[o->layer];
    if (form == FORM_RECORDS && o->layer < o->model->shape.layers) {
        l->ffn.slice_neurons = l->experts.count ? l->ffn.slice_neurons : 0;
        l->experts.ffn.down_transposed = layer_has_relu_experts(l);
    }
    for (enum part part = part_first(o->layer); part < PART_FIRST_OF_NEURONS; part++)
        if (source_part(o->source, o->layer, part)->pieces && !part_is_floats(part))
            outline_rows(o, part, part);
    if (ffn_has_records(&l->ffn))
        outline_records(o, &l->ffn);
    else if (l->ffn.neurons)
        outline_slices(o, &l->ffn, PART_GATE);
    if (l->experts.count)
        outline_slices(o, &l->experts.ffn, PART_EXPERT_GATE);
    outline_vectors(o, l);
}

struct model *pack_outline(const struct source *s, enum precision precision, enum ffn_form form,
                           struct error *err)
{
    struct model *m =
        model_create(&s->info.shape, s->binding.has_predictors, &(struct archive){0}, err);
    if (!m)
        return NULL;
    struct outliner o = {s, source_precision(s, precision), m, .end = ARCHIVE_PAGE_BYTES};
    for (; o.layer < s->binding.layer_count; o.layer++)
        outline_layer(&o, form);
    model_share_parts(m);
    m->predictor_threshold = s->predictor_threshold;
    if (s->activation_counts)
        m->activation_counts = take_vector(&o, (size_t)m->shape.layers * m->layers->ffn.neurons);
    o.end += (s->binding.layer_count + 1) * TABLE_BYTES_PER_LAYER;
    m->file = (struct mapping){(const uint8_t *)NOWHERE, round_up(o.end, ARCHIVE_PAGE_BYTES)};
    return m;
}

uint64_t pack_bytes(const struct source *s, enum precision precision, enum ffn_form form)
{
    struct error err;
    struct model *m = pack_outline(s, precision, form, &err);
    uint64_t bytes = m ? m->file.size : 0;
    model_close(m);
    return bytes;
}
