/* A device runs the coarse stages of the forward pass on buffers of its own.
 *
 * Stages may be queued and run late. Only those that return bool wait, and they report any
 * failure since the last one; a failed device ignores further stages. */
#pragma once

#include "engine/base/pool.h"
#include "engine/model/kv.h"
#include "engine/model/selector.h"

/* Places in a layer where an observer may look. */
enum tap {
    TAP_ATTENTION_INPUT, /* what q, k and v read: [token][width] */
    TAP_ATTENTION_MIX,   /* what the output matrix reads: [token][heads * head_dim] */
    TAP_FFN_INPUT,       /* what gate and up read: [token][width] */
    TAP_GATE,            /* gated layers without experts: activation(gate), [neuron][token] */
    TAP_UP,              /* the same layers: up, [neuron][token] */
    TAP_NEURONS,         /* every neuron's value before any choice: [neuron][token] */
    TAP_FFN_OUTPUT,      /* what the FFN adds to the residual: [token][width] */
    TAP_HEAD_INPUT,      /* what the head reads: [token][width]; `layer` is the layer count */
};

struct observer {
    /* Called between stages on the session's thread, so it may use the pool. Rows of `values` are
     * `stride` floats apart. */
    void (*see)(void *context, enum tap tap, int layer, const float *values, size_t stride,
                int tokens);
    void *context;
};

struct shortlist;

/* One trip through the layers, for tokens at consecutive positions. One token decodes: it reads
 * only the rows that it chooses, and audits a sample of the rest. More tokens, or any that are
 * observed, form a batch: every neuron is computed and those not chosen are zeroed. */
struct step {
    int position, tokens;
    const struct selector *selectors; /* [layers]; NULL for dense */
    int dense_tokens;  /* this many leading tokens skip nothing and are not tallied */
    float audit_share; /* of the unseen neurons, when decoding */
    uint64_t audit_seed;
    bool compare_outputs;            /* in a batch, also measure the tallies' cosine */
    const struct observer *observer; /* or NULL */
    struct tally *tallies;           /* [layers], added to by the time `head` or `store` returns */
    uint8_t *marks; /* [token][layers][neurons] of MARK_ bits, likewise; zeroed first. Or NULL */

    /* For the CPU's head. Without a shortlist it is exact, and the other two are not used. */
    const struct shortlist *shortlist;
    const int32_t *sequence; /* every token from position 0 to the step's last */
    uint64_t *head_bytes;    /* what it reads is added here */
};

/* The rule that a step applies to a layer. Its down threshold is negative if it skips nothing. */
static inline struct selector step_selector(const struct step *step, const struct shape *shape,
                                            int layer)
{
    struct selector s = step->selectors ? step->selectors[layer] : (struct selector){0};
    if (shape->experts)
        s.kind = SELECTOR_ROUTER;
    else if (step->dense_tokens >= step->tokens || (s.kind == SELECTOR_GATE && !shape->gated))
        s.kind = SELECTOR_DENSE;
    if (s.kind == SELECTOR_DENSE || s.kind == SELECTOR_ROUTER)
        s.down_threshold = -1; /* even zeros are added */
    else if (s.kind == SELECTOR_GATE)
        s.down_threshold = 0; /* only zeros are not */
    return s;
}

/* What a device needs to compute some neurons of a layer whose attention ran elsewhere. */
struct handoff {
    const float *input;  /* [token][width], after the FFN's norm */
    const float *scores; /* the predictor's [token][neurons], the router's [token][experts] */
};

struct device;

struct device_ops {
    /* Starts a step, which the device borrows. `residual` is [token][width], or NULL when the
     * device only helps with neurons. */
    void (*load)(struct device *d, const struct step *step, const float *residual);
    bool (*store)(struct device *d, float *residual, struct error *err);

    /* Adds attention to the residual, and makes the FFN's input. */
    void (*attention)(struct device *d, int layer);
    /* Scores all neurons, where a predictor or a router does that. */
    void (*select)(struct device *d, int layer);
    /* Sums the chosen neurons among first to end - 1, both multiples of 32. */
    void (*ffn)(struct device *d, int layer, int first, int end);
    /* Adds that sum, another device's `partial` [token][width] if any, and the bias. */
    void (*add)(struct device *d, int layer, const float *partial);
    /* Logits [count][vocabulary] for the step's tokens from `first`. */
    bool (*head)(struct device *d, int first, int count, float *logits, struct error *err);

    /* The hand-off, on the device that ran attention: `send` is queued before its own `ffn`, and
     * `collect` waits for nothing later than `send`. */
    void (*send)(struct device *d, int layer);
    bool (*collect)(struct device *d, struct handoff *out, struct error *err);
    /* The hand-off, on the device that helps: computes neurons first to end - 1 at once, and
     * returns their sum [token][width], good until its next stage. NULL on failure. */
    const float *(*assist)(struct device *d, int layer, const struct handoff *in, int first,
                           int end, struct error *err);

    /* Copies the tiles that hold the first `positions` of each head, packed [kv_head][tile]. */
    bool (*kv_save)(struct device *d, int layer, int positions, void *out, struct error *err);
    bool (*kv_restore)(struct device *d, int layer, int positions, const void *in,
                       struct error *err);
    void (*close)(struct device *d);
};

struct device {
    const struct device_ops *ops;
};

/* Where one layer lives. Neurons are stored hottest first, as [ GPU | RAM | disk ]. */
struct layer_placement {
    bool gpu_attention; /* with its KV cache and its predictor; without it gpu_neurons is 0 */
    int gpu_neurons, disk_neurons; /* multiples of 32, and of an expert's size */
};

struct placement {
    struct layer_placement *layers;
    bool gpu_head;
    bool disk_head; /* its rows are read when they are wanted; not with gpu_head */
};

struct session_options {
    int context; /* positions; memory is taken only as they fill */
    int batch;   /* the most tokens in a step; 0 for the default */
    enum kv_type kv;
    struct pool *pool;
    const struct placement *placement; /* NULL puts everything in RAM */
    struct device *gpu;                /* opened for the same placement, context, batch and kv */
    uint64_t disk_cache_bytes;         /* for recent neurons, if some are on disk */
};
