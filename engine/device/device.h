/* A device runs the coarse stages of the forward pass on buffers of its own.
 *
 * Each layer has a home device, which holds its mixer and state, routes its tokens and adds its
 * result. Where that is a GPU, the CPU may help with the part that layer_divisible() names.
 *
 * Stages may be queued and run late. Only those that return bool wait, and they report any
 * failure since the last one; a failed device ignores further stages. */
#pragma once

#include "engine/base/pool.h"
#include "engine/model/tally.h"

/* Places in a layer where an observer may look. Each is [token][so many floats]. */
enum tap {
    TAP_MIXER_INPUT, /* what the mixer's first matrices read: width */
    TAP_MIXER_MIX,   /* what its output matrix reads */
    TAP_FFN_INPUT,   /* what gate and up read, those of layer_divisible(): width */
    TAP_GATE,        /* gated layers without experts: activation(gate), neurons */
    TAP_UP,          /* the same layers: up, as the gate multiplies it, neurons */
    TAP_NEURONS,     /* those, and ReLU experts: values before any choice, layer_offered_neurons */
    TAP_FFN_OUTPUT,  /* `ffn + experts` after its norm, before `branch_scale`: width */
    TAP_HEAD_INPUT,  /* what the head reads: width; `layer` is the layer count */
};

struct observer {
    /* Called between stages on the session's thread, so it may use the pool. Rows of `values` are
     * `stride` floats apart. */
    void (*see)(void *context, enum tap tap, int layer, const float *values, size_t stride,
                int tokens);
    void *context;
};

/* A sequence's state, apart from any weights: see layer_state_bytes(). */
struct state {
    struct state_size size;
    uint8_t **layers; /* [layers], in the memory of each one's home; a shared cache is repeated */
    int copy;         /* of the recurrent state, the one that holds the tokens so far */
};

struct route {
    int32_t expert;
    float weight;
};

enum tier { TIER_RAM, TIER_VRAM, TIER_DISK };

/* One trip through the layers, for tokens at consecutive positions.
 *
 * A decoding step has 1 to MAX_DECODE_TOKENS. It fetches each row once, reads only the records
 * that a token chooses, and audits a sample of the rest. Each token's sums run in the order that
 * they would have alone, so its logits are the same bits in a step of any length.
 *
 * Any other step is a batch: every neuron is computed, and those not chosen are zeroed. */
struct step {
    int position, tokens;
    bool decoding;
    const struct state *state;
    const float *per_layer_inputs;    /* [layers][token][per_layer_width], if the model has any */
    const struct selector *selectors; /* [layers]; NULL for dense */
    int dense_tokens;  /* in a batch, this many leading tokens skip nothing and get no marks */
    float audit_share; /* of the unseen neurons, when decoding */
    uint64_t audit_seed;
    bool compare_outputs;            /* in a batch, also measure the tallies' cosine */
    const struct observer *observer; /* in a batch; or NULL */
    /* [layers][extremes.experts] of enum tier: where each expert is for this step. */
    const uint8_t *expert_tiers;

    /* If not NULL, the CPU's head makes only the logits of these rows. */
    const int32_t *head_rows;
    int head_row_count;

    /* These are written by the time `head` or `store` returns. */
    uint8_t *marks; /* [token][layers][extremes.units], zeroed first; only neurons'. Or NULL */
    struct route *routes; /* [token][layers][extremes.experts_used], by rising expert */
    struct tally
        *tallies; /* [layers], of which a device adds only to the last few fields. Or NULL */
};

static inline struct selector step_selector(const struct step *step, const struct model *model,
                                            int layer)
{
    bool applies = step->selectors && step->dense_tokens < step->tokens;
    return selector_for_layer(applies ? &step->selectors[layer] : NULL, &model->layers[layer]);
}

/* Only the CPU does that, so it must then get every expert that it would get when decoding. */
static inline bool step_predicts_in_experts(const struct step *step, const struct model *model,
                                            int layer)
{
    return model->layers[layer].experts.count &&
           step_selector(step, model, layer).kind == SELECTOR_PREDICTOR;
}

struct device;

struct device_ops {
    /* Starts a step, which the device borrows. `residual` is [token][width], or NULL when the
     * device only helps. */
    void (*load)(struct device *d, const struct step *step, const float *residual);
    bool (*store)(struct device *d, float *residual, struct error *err);

    /* Adds the mixer's result, if there is a mixer, and makes the input of layer_divisible(). */
    void (*mix)(struct device *d, int layer);
    /* The other three are not called for a layer with neither FFN nor experts, and `mix` then ends
     * the layer. This one scores the neurons or routes the tokens, where the layer does either. */
    void (*select)(struct device *d, int layer);
    /* Sums the chosen neurons or experts: all, or only those that lie in the device's memory. A
     * shared expert is computed too. */
    void (*ffn)(struct device *d, int layer, bool all);
    /* Ends the layer, with that sum and the helper's `partial` [token][width], if any. */
    void (*add)(struct device *d, int layer, const float *partial);
    /* Logits [count][vocabulary] for the step's tokens from `first`, before any scale or cap. */
    bool (*head)(struct device *d, int first, int count, float *logits, struct error *err);

    /* After a decoding step, writes a recurrent layer's new copy again, as if the step had had
     * only its first `tokens`. */
    void (*rewind)(struct device *d, const struct state *state, int layer, int tokens);
    /* The memory for one state's layers here, which the device frees when it closes. */
    uint8_t *(*state_memory)(struct device *d, size_t bytes, struct error *err);
    /* Copy between that memory and the host's. */
    bool (*state_read)(struct device *d, void *to, const uint8_t *from, size_t bytes,
                       struct error *err);
    bool (*state_write)(struct device *d, uint8_t *to, const void *from, size_t bytes,
                        struct error *err);
    void (*close)(struct device *d);
};

/* What a home leaves to its helper. */
struct handoff {
    const float *input;  /* [token][width], after the FFN's norm */
    const float *scores; /* the predictor's, [token][neurons] */
    int first_neuron;    /* of a dense FFN: the helper takes it and all after it */
    /* [token][experts used], by rising expert. Those that the home computes have the expert -1. */
    const struct route *routes;
};

/* For a device that can be helped. `send` is queued before its own `ffn`, and `collect` waits for
 * nothing later than `send`. */
struct sharing_ops {
    void (*send)(struct device *d, int layer);
    bool (*collect)(struct device *d, struct handoff *out, struct error *err);

    /* Experts move between steps. The device opens with each layer's first ones in its slots. */
    bool (*holds_expert)(struct device *d, int layer, int expert);
    /* Gives up `evicted` at once, and starts to copy `expert` into its slot while steps go on. */
    void (*move_expert)(struct device *d, int layer, int evicted, int expert);
    /* Waits for all such copies, and holds their experts from then on. After a failure it holds
     * none that did not arrive whole. */
    bool (*finish_moves)(struct device *d, struct error *err);
};

struct device {
    const struct device_ops *ops;
    const struct sharing_ops *sharing; /* or NULL */
};

/* Where one layer lives. What is divisible lies as [ GPU | RAM | disk ], cut where
 * ffn_cut_neurons() allows. For experts that gives each tier its slots, and the first holders. */
struct layer_placement {
    bool gpu_attention; /* the GPU is its home; without that, gpu_neurons is 0 */
    int gpu_neurons, disk_neurons;
};

struct placement {
    struct layer_placement *layers;
    bool gpu_head;
};

struct session_options {
    int context; /* positions; memory is taken only as they fill */
    int batch;   /* the most tokens in a step; 0 for the default */
    enum kv_type kv;
    struct pool *pool;
    const struct placement *placement; /* NULL puts everything in RAM */
    struct device *gpu;                /* opened for the same placement, context, batch and kv */
    bool fixed_experts;                /* they keep the tiers that they begin in */
    uint64_t disk_cache_bytes;         /* for recent records, if some are on disk */
};
