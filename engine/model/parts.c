#include "engine/model/parts.h"

#include <stdio.h>

#include "engine/model/selector.h"

enum kind { KIND_MATRIX, KIND_LINEAR, KIND_NORM };
enum owner { OF_MODEL, OF_LAYER, OF_PREDICTOR };

/* clang-format off */
#define MODEL(field, kind) {#field, KIND_##kind, OF_MODEL, offsetof(struct model, field)}
#define LAYER(field, kind) {#field, KIND_##kind, OF_LAYER, offsetof(struct layer, field)}
#define PREDICTOR(field) {#field, KIND_LINEAR, OF_PREDICTOR, offsetof(struct predictor, field)}
/* clang-format on */

static const struct {
    const char *name;
    enum kind kind;
    enum owner owner;
    size_t offset;
} parts[PART_COUNT] = {
    [PART_EMBEDDING] = MODEL(embedding, MATRIX),
    [PART_POSITIONS] = MODEL(positions, MATRIX),
    [PART_FINAL_NORM] = MODEL(final_norm, NORM),
    [PART_HEAD] = MODEL(head, LINEAR),
    [PART_ATTENTION_NORM] = LAYER(attention_norm, NORM),
    [PART_Q] = LAYER(q, LINEAR),
    [PART_K] = LAYER(k, LINEAR),
    [PART_V] = LAYER(v, LINEAR),
    [PART_OUTPUT] = LAYER(output, LINEAR),
    [PART_Q_NORM] = LAYER(q_norm, NORM),
    [PART_K_NORM] = LAYER(k_norm, NORM),
    [PART_ATTENTION_POST_NORM] = LAYER(attention_post_norm, NORM),
    [PART_FFN_NORM] = LAYER(ffn_norm, NORM),
    [PART_FFN_POST_NORM] = LAYER(ffn_post_norm, NORM),
    [PART_ROUTER] = LAYER(router, MATRIX),
    [PART_PROJECT] = PREDICTOR(project),
    [PART_SCORE] = PREDICTOR(score),
    [PART_GATE] = LAYER(gate, LINEAR),
    [PART_UP] = LAYER(up, LINEAR),
    [PART_DOWN] = LAYER(down, LINEAR),
};

static int part_rows(const struct shape *s, enum part part)
{
    switch (part) {
    case PART_EMBEDDING:
    case PART_HEAD:
        return s->vocabulary;
    case PART_POSITIONS:
        return s->max_positions;
    case PART_Q:
        return s->heads * s->head_dim;
    case PART_K:
    case PART_V:
        return s->kv_heads * s->head_dim;
    case PART_Q_NORM:
    case PART_K_NORM:
        return s->head_dim;
    case PART_ROUTER:
        return s->experts;
    case PART_PROJECT:
        return 0;
    default:
        return part >= PART_SCORE ? s->neurons : s->width;
    }
}

struct part_size part_size(const struct shape *s, enum part part)
{
    int rows = part_rows(s, part);
    int width = part_is_norm(part)    ? 1
                : part == PART_OUTPUT ? s->heads * s->head_dim
                : part == PART_SCORE  ? 0
                                      : s->width;
    return (struct part_size){rows, width, part == PART_DOWN ? s->width : rows};
}

bool part_is_norm(enum part part)
{
    return parts[part].kind == KIND_NORM;
}

bool part_is_required(const struct shape *s, enum part part)
{
    switch (part) {
    case PART_POSITIONS:
    case PART_Q_NORM:
    case PART_K_NORM:
    case PART_ATTENTION_POST_NORM:
    case PART_FFN_POST_NORM:
    case PART_PROJECT:
    case PART_SCORE:
        return false;
    case PART_ROUTER:
        return s->experts > 0;
    case PART_GATE:
        return s->gated;
    default:
        return true;
    }
}

bool part_may_have_bias(const struct shape *s, enum part part)
{
    if (part_is_norm(part))
        return s->norm == NORM_LAYER;
    return parts[part].kind == KIND_LINEAR && parts[part].owner != OF_PREDICTOR &&
           !(s->experts && part >= PART_GATE);
}

struct slot part_slot(struct model *m, int layer, enum part part)
{
    enum owner owner = parts[part].owner;
    void *base = owner == OF_MODEL   ? (void *)m
                 : owner == OF_LAYER ? (void *)&m->layers[layer]
                                     : (void *)&m->predictors[layer];
    void *field = (char *)base + parts[part].offset;
    struct linear *linear = field;
    struct norm *norm = field;
    if (parts[part].kind == KIND_LINEAR)
        return (struct slot){.matrix = &linear->matrix, .bias = &linear->bias};
    if (parts[part].kind == KIND_NORM)
        return (struct slot){.weight = &norm->weight, .bias = &norm->bias};
    return (struct slot){.matrix = field};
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
