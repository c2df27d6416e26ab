/* The one table of a model's tensors. Reading sources, writing and opening packs, uploading,
 * warming, releasing and counting bytes are each a loop over it. The parts that a model has only
 * once count as layer 0's. */
#pragma once

#include "engine/model/model.h"

/* X(part, field, kind). A vector is floats alone, and a norm is a vector with a bias. */
#define MODEL_PARTS(X)                                                                             \
    X(EMBEDDING, embedding, MATRIX)                                                                \
    X(POSITIONS, positions, MATRIX)                                                                \
    X(FINAL_NORM, final_norm, NORM)                                                                \
    X(HEAD, head, LINEAR)                                                                          \
    X(PER_LAYER_TABLE, per_layer.table, MATRIX)                                                    \
    X(PER_LAYER_PROJECTION, per_layer.projection, LINEAR)                                          \
    X(PER_LAYER_NORM, per_layer.norm, NORM)                                                        \
    X(JOIN, multi_token.join, LINEAR)                                                              \
    X(JOIN_EMBEDDING_NORM, multi_token.embedding_norm, NORM)                                       \
    X(JOIN_STATE_NORM, multi_token.state_norm, NORM)                                               \
    X(JOIN_FINAL_NORM, multi_token.final_norm, NORM)

#define LAYER_PARTS(X)                                                                             \
    X(MIXER_NORM, mixer.norm, NORM)                                                                \
    X(Q, mixer.attention.q, LINEAR)                                                                \
    X(K, mixer.attention.k, LINEAR)                                                                \
    X(V, mixer.attention.v, LINEAR)                                                                \
    X(ATTENTION_GATE, mixer.attention.gate, LINEAR)                                                \
    X(OUTPUT, mixer.attention.output, LINEAR)                                                      \
    X(Q_NORM, mixer.attention.q_norm, NORM)                                                        \
    X(K_NORM, mixer.attention.k_norm, NORM)                                                        \
    X(V_NORM, mixer.attention.v_norm, NORM)                                                        \
    X(SINKS, mixer.attention.sinks, VECTOR)                                                        \
    X(RECURRENT_INPUT, mixer.recurrence.input, LINEAR)                                             \
    X(RECURRENT_GATE, mixer.recurrence.gate, LINEAR)                                               \
    X(RATE, mixer.recurrence.rate, LINEAR)                                                         \
    X(STRENGTH, mixer.recurrence.strength, LINEAR)                                                 \
    X(RECURRENT_OUTPUT, mixer.recurrence.output, LINEAR)                                           \
    X(CONVOLUTION, mixer.recurrence.convolution, VECTOR)                                           \
    X(CONVOLUTION_BIAS, mixer.recurrence.convolution_bias, VECTOR)                                 \
    X(DECAY, mixer.recurrence.decay, VECTOR)                                                       \
    X(RATE_BIAS, mixer.recurrence.rate_bias, VECTOR)                                               \
    X(SKIP, mixer.recurrence.skip, VECTOR)                                                         \
    X(RECURRENT_NORM, mixer.recurrence.norm, NORM)                                                 \
    X(MIXER_POST_NORM, mixer.post_norm, NORM)                                                      \
    X(FFN_NORM, ffn.norm, NORM)                                                                    \
    X(FFN_OUTPUT_GATE, ffn.output_gate, LINEAR)                                                    \
    X(FFN_OWN_POST_NORM, ffn.post_norm, NORM)                                                      \
    X(ROUTER_NORM, experts.router_norm, NORM)                                                      \
    X(ROUTER, experts.router, LINEAR)                                                              \
    X(CHOICE_BIAS, experts.choice_bias, VECTOR)                                                    \
    X(EXPERT_SCALES, experts.scales, VECTOR)                                                       \
    X(EXPERTS_NORM, experts.ffn.norm, NORM)                                                        \
    X(EXPERTS_POST_NORM, experts.ffn.post_norm, NORM)                                              \
    X(FFN_POST_NORM, ffn_post_norm, NORM)                                                          \
    X(PER_LAYER_GATE, per_layer.gate, LINEAR)                                                      \
    X(PER_LAYER_OUTPUT, per_layer.output, LINEAR)                                                  \
    X(PER_LAYER_POST_NORM, per_layer.post_norm, NORM)

#define PREDICTOR_PARTS(X) X(PROJECT, project, LINEAR) X(SCORE, score, LINEAR)

/* Their matrices lie in slices or records: see struct ffn. */
#define NEURON_PARTS(X)                                                                            \
    X(GATE, ffn.gate, LINEAR)                                                                      \
    X(UP, ffn.up, LINEAR)                                                                          \
    X(DOWN, ffn.down, LINEAR)                                                                      \
    X(EXPERT_GATE, experts.ffn.gate, LINEAR)                                                       \
    X(EXPERT_UP, experts.ffn.up, LINEAR)                                                           \
    X(EXPERT_DOWN, experts.ffn.down, LINEAR)

#define PART_ENUMERATOR(part, field, kind) PART_##part,
enum part {
    MODEL_PARTS(PART_ENUMERATOR) LAYER_PARTS(PART_ENUMERATOR) PREDICTOR_PARTS(PART_ENUMERATOR)
        NEURON_PARTS(PART_ENUMERATOR) PART_COUNT,
    PART_FIRST_OF_LAYER = PART_MIXER_NORM,
    PART_END_OF_PLAIN = PART_PROJECT, /* a layer's parts before this are plain runs of rows */
    PART_FIRST_OF_NEURONS = PART_GATE,
};

static inline bool part_is_multi_token(enum part part)
{
    return part >= PART_JOIN && part < PART_FIRST_OF_LAYER;
}

static inline enum part part_first(int layer)
{
    return layer == 0 ? PART_EMBEDDING : PART_FIRST_OF_LAYER;
}

/* A norm or a vector is a column: its width is 1. Gate, up and down are given whole, a row for each
 * neuron. A predictor's rank is not in the layer, and shows as 0. `bias` counts floats. */
struct part_size {
    int rows, width, bias;
};

/* It reads only the layer's sizes. A part that such a layer cannot have has no rows or no width. */
struct part_size part_size(const struct shape *s, const struct layer *l, enum part part);
/* Whether it is kept as floats: a norm or a vector. */
bool part_is_floats(enum part part);

/* Where a part is kept: in `matrix`, or for floats in `weight`. Any may be NULL. */
struct slot {
    struct matrix *matrix;
    const float **weight, **bias;
};

struct slot part_slot(struct model *m, int layer, enum part part);
/* The same for a layer by itself, and so for neither the model's parts nor a predictor's. */
struct slot layer_slot(struct layer *l, enum part part);

/* The bytes of the matrices that every token reads: all but those of layer_divisible(). */
size_t layer_fixed_bytes(const struct layer *l);

/* The name of an entry in a pack: "3.ffn.up", "3.ffn.up.bias". */
struct entry_name {
    char text[64];
};

struct entry_name entry_name(int layer, const char *what);
struct entry_name part_entry(int layer, enum part part);
struct entry_name part_bias_entry(int layer, enum part part);
