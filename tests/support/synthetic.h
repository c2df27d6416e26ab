/* Seeded random models in memory, laid out as a pack is. It needs no test library. */
#pragma once

#include "engine/base/error.h"
#include "engine/model/model.h"

struct synthetic {
    /* Zeros take defaults: kv_heads = heads, head_dim = width / heads, 2,048 positions, an epsilon
     * of 1e-5, and scales of 1. */
    struct shape shape;
    int heads, kv_heads, head_dim;
    int neurons;       /* of a layer's FFN, or of all its experts together */
    int slice_neurons; /* of a dense FFN in matrices; 0 for records */
    enum activation activation;
    float activation_threshold;
    bool gated, parallel;
    float branch_scale, output_scale;

    int experts, experts_used;
    enum routing routing; /* a sigmoid router also gets biases on its choice, and scales */
    bool experts_renormalized;
    bool skips_in_experts; /* which must be ReLU ones */
    int shared_neurons; /* of a gated shared expert; with `post_norms`, each branch has its own */
    int dense_layers;   /* so many leading layers of a mixture have only the shared expert */

    enum mixer_kind recurrence; /* if not MIXER_NONE, even layers have it in place of attention */
    bool one_block;             /* every third layer has no FFN, and the next no mixer */
    bool attention_extras;      /* a gate, sinks and a norm on v; odd layers have no v matrix */

    uint64_t seed;
    enum weight_type type;
    bool mixed_types;       /* matrices take every type in turn, instead of `type` */
    bool biases;            /* on attention's matrices, the FFN's, the router and the head */
    bool head_norms;        /* q_norm and k_norm */
    bool post_norms;        /* after attention and after the FFN */
    bool learned_positions; /* instead of rotary ones */
    bool tied_head;
    int rotary_dims;  /* 0 for the whole head */
    int long_context; /* if not 0: LongRoPE's second frequencies, and a magnitude above 1 */
    int window;       /* on even layers */
    /* If not 0, biases make about this share of neurons fire, the first ones most often. */
    float firing_share;
};

/* Small models of each style, to be adjusted: grouped heads, and widths that end in a short
 * block. */
struct synthetic synthetic_swiglu(void);  /* as Llama, in records */
struct synthetic synthetic_relu(void);    /* as OPT: LayerNorm, biases, learned positions */
struct synthetic synthetic_experts(void); /* as Mixtral */
struct synthetic
synthetic_hybrid(void); /* as Qwen3.5: DeltaNet, gated attention, a shared expert */
struct synthetic synthetic_relu_experts(void); /* as Nemotron 3's, with down transposed */

/* Activations stay near unit size at any shape. Large matrices repeat a few thousand different
 * rows, so that building one costs little more than filling its memory. `file` covers the
 * weights, and `path` is NULL. NULL on failure, with `err` set. */
struct model *synthetic_open(const struct synthetic *spec, struct error *err);
void synthetic_close(struct model *m);
