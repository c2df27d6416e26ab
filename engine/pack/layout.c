#include "engine/pack/layout.h"

#include "engine/base/numbers.h"

/* After changing a choice here, raise the number in PACK_KIND. */

static enum weight_type type_for_floats(enum precision precision, enum part part)
{
    if (precision == PRECISION_Q4)
        return part == PART_HEAD ? WEIGHT_Q6S : part == PART_V ? WEIGHT_Q5M : WEIGHT_Q4M;
    return precision == PRECISION_Q8 ? WEIGHT_Q8 : WEIGHT_F16;
}

/* Rows that cannot be moved, above all those of the transposed down matrix, are rounded a second
 * time, and so into more bits. Down rows get plain scales, with which they are summed faster. */
static enum weight_type type_for_quantized(const struct view *v, enum part part)
{
    if (view_exact_type(v) != WEIGHT_TYPE_COUNT)
        return view_exact_type(v);
    int bits = tensor_formats[v->type].bits;
    if (part == PART_DOWN && bits > 2 && bits <= 6)
        return bits <= 4 ? WEIGHT_Q5 : WEIGHT_Q6;
    return bits <= 2 ? WEIGHT_Q4M : bits <= 4 ? WEIGHT_Q5M : bits <= 6 ? WEIGHT_Q6S : WEIGHT_Q8;
}

static enum weight_type choose_type(const struct source *s, enum precision precision, int layer,
                                    enum part part)
{
    const struct bound_part *bound = source_part(s, layer, part);
    const struct view *finest = bound->pieces; /* experts share one type, whatever theirs were */
    for (int i = 1; i < bound->piece_count; i++)
        if (tensor_formats[bound->pieces[i].type].bits > tensor_formats[finest->type].bits)
            finest = &bound->pieces[i];
    if (part == PART_ROUTER || part == PART_POSITIONS)
        return WEIGHT_F16;
    if (tensor_type_is_quantized(finest->type))
        return type_for_quantized(finest, part);
    bool serves_as_head = part == PART_EMBEDDING && s->binding.tied_head;
    return type_for_floats(source_precision(s, precision), serves_as_head ? PART_HEAD : part);
}

static bool joins_record(const struct shape *shape, enum part part)
{
    return part == PART_DOWN || (part == PART_UP && shape_has_gate_in_record(shape));
}

int layout_layer(const struct source *s, enum precision precision, int layer,
                 struct region regions[PART_COUNT])
{
    int count = 0;
    for (enum part part = part_first(layer); part < PART_COUNT; part++) {
        const struct bound_part *bound = source_part(s, layer, part);
        if (!bound->pieces || part_is_norm(part))
            continue;
        struct matrix m = {
            .type = choose_type(s, precision, layer, part),
            .rows = bound->pieces->rows * bound->piece_count,
            .width = (int)round_up(bound->pieces->width, GROUP_WEIGHTS),
        };
        if (part == PART_PROJECT) /* a predictor's rank is padded with zeros */
            m.rows = (int)round_up(m.rows, GROUP_WEIGHTS);
        if (!joins_record(&s->info.shape, part))
            regions[count++] = (struct region){.rows = m.rows};
        struct region *r = &regions[count - 1];
        r->members[r->member_count++] = (struct member){part, r->stride, m};
        r->stride += row_bytes(m.type, m.width);
        for (int i = 0; i < r->member_count; i++)
            r->members[i].matrix.stride = r->stride;
    }
    return count;
}
