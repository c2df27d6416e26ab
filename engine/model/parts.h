/* The parts of a model, numbered, so that reading sources and writing and opening packs are each
 * one loop. The parts that a model has only once count as layer 0's. */
#pragma once

#include "engine/model/model.h"

enum part {
    PART_EMBEDDING,
    PART_POSITIONS,
    PART_FINAL_NORM,
    PART_HEAD,
    PART_ATTENTION_NORM, /* the first that every layer has */
    PART_Q,
    PART_K,
    PART_V,
    PART_OUTPUT,
    PART_Q_NORM,
    PART_K_NORM,
    PART_ATTENTION_POST_NORM,
    PART_FFN_NORM,
    PART_FFN_POST_NORM,
    PART_ROUTER,
    PART_PROJECT, /* of a predictor */
    PART_SCORE,
    PART_GATE,
    PART_UP,
    PART_DOWN,
    PART_COUNT,
};

static inline enum part part_first(int layer)
{
    return layer == 0 ? PART_EMBEDDING : PART_ATTENTION_NORM;
}

/* A norm is a column: its width is 1. A predictor's rank is not in the shape, and shows as 0. */
struct part_size {
    int rows, width, bias;
};

struct part_size part_size(const struct shape *s, enum part part);
bool part_is_norm(enum part part);
/* Whether every model of this shape has the part. */
bool part_is_required(const struct shape *s, enum part part);
bool part_may_have_bias(const struct shape *s, enum part part);

/* Where a model keeps a part: in `matrix`, or for a norm in `weight`. Any may be NULL. */
struct slot {
    struct matrix *matrix;
    const float **weight, **bias;
};

struct slot part_slot(struct model *m, int layer, enum part part);

/* The name of an entry in a pack: "3.q", "3.q.bias". */
struct entry_name {
    char text[48];
};

struct entry_name entry_name(int layer, const char *what);
struct entry_name part_entry(int layer, enum part part);
struct entry_name part_bias_entry(int layer, enum part part);
