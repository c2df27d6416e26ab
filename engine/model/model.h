/* A loaded model: what its layers share, and views of its weights. Nothing here names a family. */
#pragma once

#include "engine/base/file.h"
#include "engine/model/layer.h"

enum norm_kind { NORM_RMS, NORM_LAYER };

struct shape {
    int layers, width, vocabulary;
    int max_positions;
    int per_layer_width; /* of each layer's own input, at most `width`; 0 if they have none */
    enum norm_kind norm;
    float norm_epsilon;
    float embedding_scale; /* multiplies the token's row */
    float logit_scale;     /* multiplies the head's result */
    float logit_cap;       /* if not 0, a logit x then becomes cap * tanh(x / cap) */
};

/* A layer that guesses the token after the next. Its input is `join` times the next token's
 * embedding and the model's output after its final norm, in that order and each after its own norm.
 * The layer itself follows the model's last, and its output goes to the model's head. */
struct multi_token {
    struct norm embedding_norm, state_norm, final_norm;
    struct linear join; /* [width][2 * width]; absent if there is no such layer */
};

/* Gemma 4's per-layer embeddings. With n for `per_layer_width`, a layer's input is its n columns of
 * (sqrt(n) * the token's row of `table` + norm(projection . embedding / sqrt(width))) / sqrt(2). */
struct per_layer_inputs {
    struct matrix table;      /* [vocabulary][layers * n] */
    struct linear projection; /* [layers * n][width] */
    struct norm norm;         /* [n] */
};

struct model {
    struct shape shape;
    struct matrix embedding;
    struct matrix positions; /* row p is added at position p; absent with rotary positions */
    struct layer *layers;
    struct norm final_norm;
    struct linear head; /* may view the same rows as `embedding` */
    struct per_layer_inputs per_layer;
    struct multi_token multi_token;

    /* What PowerInfer's files bring; otherwise NULL. */
    struct predictor *predictors;   /* [layers], scoring neurons in their stored order */
    float predictor_threshold;      /* for every layer */
    const float *activation_counts; /* [layers][neurons], in stored order; ranks, not rates */

    struct mapping file; /* the pack, which every view points into */
    const char *path;    /* of the pack */
    char identity[33];   /* hex; differs whenever the weights or their order do */
};

/* The most that any layer has of each thing. Buffers, and rows of marks, are sized by these. */
struct extremes {
    int units;                 /* see layer_marks */
    int neurons;               /* that one token can use in a dense FFN, or in its experts */
    int experts, experts_used; /* 0 unless it is a mixture */
    int heads, head_dim;       /* of attention */
    int projected;             /* the rows of a mixer's tallest matrix */
    bool recurrent, windowed;
};

struct extremes model_extremes(const struct model *m);
/* Whether this layer, or a later one, reads the cache of a layer before this one. The two must then
 * have the same home. */
bool model_shares_cache_across(const struct model *m, int layer);
