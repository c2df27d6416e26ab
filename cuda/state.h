/* A GPU device's state, and what the files that run its stages offer each other. */
#pragma once

#include "cuda/scratch.h"
#include "cuda/vram_weights.h"

struct gpu_layer {
    struct layer_placement place;
    uint8_t *cache;
    struct held_attention attention;
    struct held_selector selector;
    struct held_neurons neurons;

    /* In the current step. */
    bool attended;
    int first, end; /* the neurons that `ffn` was given */
};

struct gpu_device {
    struct device base;
    struct gpu *gpu;
    struct gpu_job job; /* with copies of its selectors, and its placement moved into `layers` */
    const struct shape *shape;
    struct gpu_layer *layers;
    struct selector *selectors; /* what job.selectors points to */
    struct held_head head;
    uint8_t *weights;  /* those that stay in VRAM */
    size_t head_bytes; /* at its start */
    int visitor;       /* with one layer at a time: the one that is held, or -1 */

    struct scratch scratch;
    struct uploader uploader;
    struct CUevent_st *slot_freed[STREAM_SLOTS];
    int slot;

    struct pinned inbox;   /* the residual, or the CPU's partial result */
    struct pinned outbox;  /* what is handed off */
    struct pinned landing; /* everything else that is read back */
    struct CUevent_st *sent;
    /* Uses of the inbox: all so far, those before the last `send`, and those known to be over. */
    uint64_t inbox_uses, inbox_sent, inbox_over;
    struct handoff handoff;

    const struct step *step;
    bool reported;
    int normed_for; /* the layer whose input scratch.normed holds: `layers` for the head, or -1 */
    int partial_count; /* where `ffn` left its result: in so many partials, */
    bool has_sum;      /* or in scratch.sum, or nowhere */

    void *host; /* for observers and reports; grown as needed, but never in decoding */
    size_t host_bytes;
    float *neuron_taps[3]; /* TAP_GATE, TAP_UP and TAP_NEURONS */
};

static inline struct gpu_device *as_gpu(struct device *base)
{
    return (struct gpu_device *)base;
}

static inline bool step_is_batch(const struct step *step)
{
    return step->tokens > 1 || step->observer || step->compare_outputs;
}

static inline bool step_tallies(const struct step *step)
{
    return step->dense_tokens < step->tokens;
}

static inline struct selector gpu_selector(const struct gpu_device *d, int layer)
{
    return step_selector(d->step, d->shape, layer);
}

/* device.c */
void gpu_visit(struct gpu_device *d, int layer);
/* Room for weights that pass through. Release it once the work that reads them is queued. */
struct vram_weights gpu_slot_take(struct gpu_device *d);
void gpu_slot_release(struct gpu_device *d);

/* exchange.c: what crosses between the host and the card. */
void gpu_load(struct device *base, const struct step *step, const float *residual);
bool gpu_store(struct device *base, float *residual, struct error *err);
void gpu_send(struct device *base, int layer);
bool gpu_collect(struct device *base, struct handoff *out, struct error *err);
bool gpu_kv_save(struct device *base, int layer, int positions, void *out, struct error *err);
bool gpu_kv_restore(struct device *base, int layer, int positions, const void *in,
                    struct error *err);
/* Puts [token][width] where the next kernel can read it, and returns that address. */
const float *gpu_receive(struct gpu_device *d, const float *vectors);
/* Waits for all work, and copies `count` runs of `bytes`, packed on the card, to `stride` apart. */
bool gpu_fetch_runs(struct gpu_device *d, void *to, size_t stride, const void *from, size_t bytes,
                    size_t count);
bool gpu_fetch(struct gpu_device *d, void *to, const void *from, size_t bytes);

/* stages.c and ffn.c */
void gpu_attention(struct device *base, int layer);
void gpu_select(struct device *base, int layer);
void gpu_ffn(struct device *base, int layer, int first, int end);
void gpu_add(struct device *base, int layer, const float *partial);
bool gpu_head(struct device *base, int first, int count, float *logits, struct error *err);
struct stopwatch *gpu_stopwatch(const struct gpu_device *d, int layer);

/* report.c: what observers, tallies and marks get. */
void gpu_show(struct gpu_device *d, enum tap tap, int layer, const float *values, int width,
              int tokens);
/* Keeps scratch.values of a chunk of neurons, to be shown once the layer has them all. */
void gpu_keep_neurons(struct gpu_device *d, enum tap tap, int first, int count);
void gpu_show_neurons(struct gpu_device *d, int layer);
/* Between scratch.sum and scratch.spare. */
void gpu_report_cosines(struct gpu_device *d, int layer);
void gpu_report_batch_marks(struct gpu_device *d, int layer);
void gpu_report_step(struct gpu_device *d);
