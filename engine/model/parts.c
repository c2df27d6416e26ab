#include "engine/model/parts.h"

#include <stdio.h>

#include "engine/model/selector.h"

enum kind { KIND_MATRIX, KIND_LINEAR, KIND_NORM, KIND_VECTOR };

#define OF_MODEL(part, field, kind) {#field, KIND_##kind, offsetof(struct model, field)},
#define OF_LAYER(part, field, kind) {#field, KIND_##kind, offsetof(struct layer, field)},
#define OF_PREDICTOR(part, field, kind) {#field, KIND_##kind, offsetof(struct predictor, field)},

static const struct {
    const char *name;
    enum kind kind;
    size_t offset;
} parts[PART_COUNT] = {MODEL_PARTS(OF_MODEL) LAYER_PARTS(OF_LAYER) PREDICTOR_PARTS(OF_PREDICTOR)
                           NEURON_PARTS(OF_LAYER)};

static int mixer_rows(const struct shape *s, const struct mixer *m, enum part part)
{
    const struct attention *a = &m->attention;
    const struct recurrence *r = &m->recurrence;
    switch (part) {
    case PART_Q:
    case PART_ATTENTION_GATE:
        return a->heads * a->head_dim;
    case PART_K:
    case PART_V:
        return attention_cached_heads(a) * a->head_dim;
    case PART_Q_NORM:
        return a->head_dim;
    case PART_K_NORM:
    case PART_V_NORM:
        return a->cache_back ? 0 : a->head_dim;
    case PART_SINKS:
        return a->heads;
    case PART_RECURRENT_INPUT:
    case PART_CONVOLUTION_BIAS:
        return recurrence_channels(r);
    case PART_CONVOLUTION:
        return CONVOLUTION_TAPS * recurrence_channels(r);
    case PART_RECURRENT_GATE:
        return r->heads * r->value_dim;
    case PART_RECURRENT_NORM:
        return m->kind == MIXER_MAMBA ? r->heads * r->value_dim : r->value_dim;
    case PART_RATE:
    case PART_DECAY:
    case PART_RATE_BIAS:
        return r->heads;
    case PART_STRENGTH:
        return m->kind == MIXER_DELTA_NET ? r->heads : 0;
    case PART_SKIP:
        return m->kind == MIXER_MAMBA ? r->heads : 0;
    default:
        return m->kind == MIXER_NONE ? 0 : s->width;
    }
}

static int part_rows(const struct shape *s, const struct layer *l, enum part part)
{
    const struct ffn *f = &l->ffn, *e = &l->experts.ffn;
    switch (part) {
    case PART_EMBEDDING:
    case PART_HEAD:
    case PART_PER_LAYER_TABLE:
        return s->vocabulary;
    case PART_PER_LAYER_PROJECTION:
        return s->layers * s->per_layer_width;
    case PART_PER_LAYER_NORM:
    case PART_PER_LAYER_GATE:
        return s->per_layer_width;
    case PART_PER_LAYER_OUTPUT:
    case PART_PER_LAYER_POST_NORM:
        return s->per_layer_width ? s->width : 0;
    case PART_POSITIONS:
        return s->max_positions;
    case PART_FINAL_NORM:
    case PART_JOIN:
    case PART_JOIN_EMBEDDING_NORM:
    case PART_JOIN_STATE_NORM:
    case PART_JOIN_FINAL_NORM:
        return s->width;
    case PART_FFN_NORM:
    case PART_FFN_OWN_POST_NORM:
        return f->neurons ? s->width : 0;
    case PART_FFN_OUTPUT_GATE:
        return f->neurons && e->neurons;
    case PART_ROUTER_NORM:
    case PART_EXPERTS_NORM:
    case PART_EXPERTS_POST_NORM:
        return e->neurons ? s->width : 0;
    case PART_ROUTER:
    case PART_CHOICE_BIAS:
    case PART_EXPERT_SCALES:
        return l->experts.count;
    case PART_FFN_POST_NORM:
        return layer_units(l) ? s->width : 0;
    case PART_PROJECT:
        return 0;
    case PART_GATE:
        return f->gated ? f->neurons : 0;
    case PART_SCORE:
    case PART_UP:
    case PART_DOWN:
        return f->neurons;
    case PART_EXPERT_GATE:
        return e->gated ? e->neurons : 0;
    case PART_EXPERT_UP:
    case PART_EXPERT_DOWN:
        return e->neurons;
    default:
        return mixer_rows(s, &l->mixer, part);
    }
}

struct part_size part_size(const struct shape *s, const struct layer *l, enum part part)
{
    const struct attention *a = &l->mixer.attention;
    const struct recurrence *r = &l->mixer.recurrence;
    int rows = part_rows(s, l, part);
    int width = part_is_floats(part)            ? 1
                : part == PART_OUTPUT           ? a->heads * a->head_dim
                : part == PART_RECURRENT_OUTPUT ? r->heads * r->value_dim
                : part == PART_JOIN             ? 2 * s->width
                : part == PART_PER_LAYER_TABLE  ? s->layers * s->per_layer_width
                : part == PART_PER_LAYER_OUTPUT ? s->per_layer_width
                : part == PART_SCORE            ? 0
                                                : s->width;
    int bias = part == PART_DOWN          ? s->width
               : part == PART_EXPERT_DOWN ? l->experts.count * s->width
                                          : rows;
    return (struct part_size){rows, width, bias};
}

bool part_is_floats(enum part part)
{
    return parts[part].kind == KIND_NORM || parts[part].kind == KIND_VECTOR;
}

static struct slot slot_in(void *owner, enum part part)
{
    void *field = (char *)owner + parts[part].offset;
    struct linear *linear = field;
    struct norm *norm = field;
    switch (parts[part].kind) {
    case KIND_LINEAR:
        return (struct slot){.matrix = &linear->matrix, .bias = &linear->bias};
    case KIND_NORM:
        return (struct slot){.weight = &norm->weight, .bias = &norm->bias};
    case KIND_VECTOR:
        return (struct slot){.weight = field};
    default:
        return (struct slot){.matrix = field};
    }
}

struct slot layer_slot(struct layer *l, enum part part)
{
    return slot_in(l, part);
}

struct slot part_slot(struct model *m, int layer, enum part part)
{
    if (part == PART_PROJECT || part == PART_SCORE)
        return slot_in(&m->predictors[layer], part);
    return part < PART_FIRST_OF_LAYER ? slot_in(m, part) : slot_in(&m->layers[layer], part);
}

size_t layer_fixed_bytes(const struct layer *l)
{
    size_t bytes =
        l->experts.count && l->ffn.neurons ? ffn_stored_bytes(&l->ffn, l->ffn.neurons) : 0;
    for (enum part part = PART_FIRST_OF_LAYER; part < PART_END_OF_PLAIN; part++)
        if (!part_is_floats(part))
            bytes += matrix_bytes(layer_slot((struct layer *)l, part).matrix);
    return bytes;
}

static struct entry_name join(int layer, const char *what, const char *ending)
{
    struct entry_name name;
    snprintf(name.text, sizeof name.text, "%d.%s%s", layer, what, ending);
    return name;
}

struct entry_name entry_name(int layer, const char *what)
{
    return join(layer, what, "");
}

struct entry_name part_entry(int layer, enum part part)
{
    return join(layer, parts[part].name, "");
}

struct entry_name part_bias_entry(int layer, enum part part)
{
    return join(layer, parts[part].name, ".bias");
}
