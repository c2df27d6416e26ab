/* A loaded model: its shape and views of its weights. Nothing here names a family. */
#pragma once

#include "engine/base/file.h"
#include "engine/model/weights.h"

enum { MAX_HEAD_DIM = 256 }; /* kernels size their arrays by it; shape.h has the other limits */

enum norm_kind { NORM_RMS, NORM_LAYER };

enum activation {
    ACTIVATION_SILU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_GELU_ERF,
    ACTIVATION_RELU,         /* z if z > 0 and z >= activation_threshold, else 0 */
    ACTIVATION_RELU_SQUARED, /* max(z, 0) squared */
    ACTIVATION_DOUBLE_RELU,  /* gated layers only: ReLU on gate and on up */
};

/* Whether a neuron that does not fire is exactly zero. */
static inline bool activation_is_sparse(enum activation activation)
{
    return activation >= ACTIVATION_RELU;
}

struct shape {
    int layers, width, vocabulary;
    int heads, kv_heads, head_dim; /* head_dim is a multiple of 16, at most 256 */
    int neurons;                   /* per layer, all experts together; a multiple of 32 */
    int max_positions;
    enum norm_kind norm;
    float norm_epsilon;
    enum activation activation;
    float activation_threshold;
    bool gated;    /* a neuron is activation(gate) * up; otherwise activation(up) */
    bool parallel; /* the FFN reads the layer's input, not attention's result */
    /* With experts, expert e is the e-th run of neurons / experts neurons, a multiple of 32. The
     * router's scores go through a softmax, and the best `experts_used` are taken. */
    int experts, experts_used;
    bool experts_renormalized; /* the chosen weights are scaled to sum to 1 */
    float embedding_scale;     /* multiplies the token's row */
    float attention_scale;     /* multiplies q . k */
};

/* Absent when `weight` is NULL. The weight multiplies as it stands: any "1 +" is already in it. */
struct norm {
    const float *weight, *bias;
};

struct linear {
    struct matrix matrix;
    const float *bias; /* [outputs], or NULL */
};

/* Turns elements i and i + dims / 2 of each q and k head by position * frequencies[i]. */
struct rotary {
    int dims; /* 0 for none; the rest of the head is left as it is */
    const float *frequencies;
    /* LongRoPE: used instead by a session whose context is over `long_context`. May be NULL. */
    const float *long_frequencies;
    int long_context;
    float magnitude; /* multiplies both cosine and sine */
};

struct layer {
    struct norm attention_norm;
    struct linear q, k, v, output;
    struct norm q_norm, k_norm; /* [head_dim], on each head before it is turned */
    struct rotary rotary;
    int window;                      /* a token sees this many, itself included; 0 for all */
    struct norm attention_post_norm; /* on attention's result, before the residual takes it */

    struct norm ffn_norm; /* always present: a family with one norm per layer repeats it */
    /* Row n of each is neuron n, hottest first (with experts: hottest expert first). A neuron's
     * up and down rows lie together; its gate row lies before them if the activation is sparse or
     * the layer has experts, and otherwise with the other gate rows. down.bias is [width]. */
    struct linear gate, up, down;
    struct matrix router;        /* [experts][width], f16, in the stored order of experts */
    struct norm ffn_post_norm;   /* on the FFN's result, before the residual takes it */
    const int32_t *source_index; /* [neurons]: each neuron's number in the source */
    const float *down_norm;      /* [neurons]: the length of each down row */
};

struct model {
    struct shape shape;
    struct matrix embedding;
    struct matrix positions; /* row p is added at position p; absent with rotary positions */
    struct layer *layers;
    struct norm final_norm;
    struct linear head; /* may view the same rows as `embedding` */

    /* What PowerInfer's files bring; otherwise NULL. */
    struct predictor *predictors;   /* [layers], scoring neurons in their stored order */
    float predictor_threshold;      /* for every layer */
    const float *activation_counts; /* [layers][neurons], in stored order; ranks, not rates */

    struct mapping file; /* the pack, which every view points into */
    const char *path;    /* of the pack */
    char identity[33];   /* hex; differs whenever the weights or their order do */
};
