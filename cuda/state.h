/* A GPU device's state, and what the files that run its stages offer each other. */
#pragma once

#include "cuda/scratch.h"
#include "cuda/vram_weights.h"

enum { NO_SLOT = -1 };

struct gpu_layer {
    struct layer_placement place;
    struct held_layer held;
    struct held_selector selector;
    struct held_neurons neurons;
    /* Where among those neurons each expert is, or NO_SLOT; below that, see moves.c. */
    int16_t slots[MAX_EXPERTS];
    bool shares_input; /* the shared expert's norm is the same as the experts' */

    /* In the current step. */
    bool mixed;
    int marked; /* so many neurons, from the first */
};

/* Where `ffn` left the sum of layer_divisible(). */
enum ffn_result { RESULT_NONE, RESULT_IN_SUM, RESULT_IN_PARTIALS, RESULT_BY_PAIR };

/* The host's lists for a batch's experts. Each is as in scratch. */
struct expert_lists {
    struct route *kept, *left;
    struct task *tasks;
    int *pairs;
    int count, resident; /* of tasks; those whose experts the card has come first */
    bool made;           /* for the current layer */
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
    uint8_t *state;
    size_t state_bytes;

    struct scratch scratch;
    struct uploader uploader;
    struct CUevent_st *slot_freed[STREAM_SLOTS];
    int slot;

    struct pinned inbox;   /* the residual and any per-layer inputs, or the CPU's partial result */
    struct pinned outbox;  /* what is handed off */
    struct pinned landing; /* everything else that is read back */
    struct CUevent_st *sent;
    /* Uses of the inbox: all so far, those before the last `send`, and those known to be over. */
    uint64_t inbox_uses, inbox_sent, inbox_over;
    struct handoff handoff;

    const struct step *step;
    int position; /* of the last step, for `rewind` */
    struct report report;
    bool reported;
    int normed_for; /* the layer whose first input is made: `layers` for the head, or -1 */
    enum ffn_result result;
    int partial_count;
    struct expert_lists lists;

    void *host; /* for observers and a batch's marks; grown as needed */
    size_t host_bytes;
    float *neuron_taps[3]; /* TAP_GATE, TAP_UP and TAP_NEURONS */
};

static inline struct gpu_device *as_gpu(struct device *base)
{
    return (struct gpu_device *)base;
}

static inline bool step_is_scored(const struct step *step)
{
    return step->dense_tokens < step->tokens;
}

static inline const struct layer *gpu_source(const struct gpu_device *d, int layer)
{
    return &d->job.model->layers[layer];
}

static inline struct selector gpu_selector(const struct gpu_device *d, int layer)
{
    const struct layer *l = gpu_source(d, layer); /* experts' predictors are the CPU's alone */
    return l->experts.count ? selector_for_layer(NULL, l)
                            : step_selector(d->step, d->job.model, layer);
}

static inline struct rows held_rows(const struct gpu_device *d, int layer, enum part part)
{
    return d->layers[layer].held.parts[part].rows;
}

static inline struct normalizer held_norm(const struct gpu_device *d, int layer, enum part part)
{
    return d->layers[layer].held.parts[part].norm;
}

static inline const float *held_vector(const struct gpu_device *d, int layer, enum part part)
{
    return held_norm(d, layer, part).weight;
}

static inline struct input narrowed(struct input input, int width)
{
    input.width = width;
    return input;
}

/* device.c */
void gpu_visit(struct gpu_device *d, int layer);
/* What is in VRAM need not stay in RAM too. */
void gpu_release(const struct gpu_device *d, const uint8_t *data, size_t bytes);
uint8_t *gpu_layer_state(const struct gpu_device *d, const struct state *state, int layer);
/* Room for weights that pass through. Release it once the work that reads them is queued. */
struct vram_weights gpu_slot_take(struct gpu_device *d);
void gpu_slot_release(struct gpu_device *d);

/* exchange.c: what crosses between the host and the card. */
void gpu_send(struct device *base, int layer);
bool gpu_collect(struct device *base, struct handoff *out, struct error *err);
void gpu_load(struct device *base, const struct step *step, const float *residual);
bool gpu_store(struct device *base, float *residual, struct error *err);
bool gpu_state_read(struct device *base, void *to, const uint8_t *from, size_t bytes,
                    struct error *err);
bool gpu_state_write(struct device *base, uint8_t *to, const void *from, size_t bytes,
                     struct error *err);
/* Puts [token][width] where the next kernel can read it, and returns that address. */
const float *gpu_receive(struct gpu_device *d, const float *vectors);
/* Waits for all work, and returns a copy of at most `landing.bytes`. NULL once the card has failed.
 */
const uint8_t *gpu_land(struct gpu_device *d, const void *from, size_t bytes);
/* Likewise copies `count` runs of `bytes`, packed on the card, to `stride` apart. */
bool gpu_fetch_runs(struct gpu_device *d, void *to, size_t stride, const void *from, size_t bytes,
                    size_t count);
bool gpu_fetch(struct gpu_device *d, void *to, const void *from, size_t bytes);

/* products.c */
/* Ordinary matrices times the step's tokens, to which gpu_list_product() gives them. */
struct products gpu_products(const struct gpu_device *d, struct input input, int layer);
/* Does nothing for absent rows. */
void gpu_list_product(struct products *p, struct rows rows, float *out, int stride);
/* `then`, which may be NULL, follows for each token. */
void gpu_run_products(struct gpu_device *d, const struct products *p, const struct add_norm *then);
/* With the batches' kernel: see multiply_arguments. */
void gpu_multiply(struct gpu_device *d, const struct products *p, bool adds);
void gpu_add_norm(struct gpu_device *d, int tokens, const struct add_norm *add_norm);
/* The same, with the sum of `count` of scratch.partials for each token as its result. */
void gpu_add_partials(struct gpu_device *d, int count, struct add_norm then);
struct stopwatch *gpu_stopwatch(const struct gpu_device *d, int layer);

/* attention.c and recurrence.c: from scratch.normed to the input of the mixer's output matrix. */
struct input gpu_attend(struct gpu_device *d, int layer);
struct input gpu_recur(struct gpu_device *d, int layer);
void gpu_rewind(struct device *base, const struct state *state, int layer, int tokens);

/* stages.c */
void gpu_mix(struct device *base, int layer);
void gpu_select(struct device *base, int layer);
void gpu_add(struct device *base, int layer, const float *partial);
bool gpu_head(struct device *base, int first, int count, float *logits, struct error *err);

/* ffn.c */
void gpu_ffn(struct device *base, int layer, bool all);
/* From the residual, in scratch.normed, to what the layer's per_layer.output reads. */
struct input gpu_gate_own_input(struct gpu_device *d, int layer);
/* Gate and up, activation, and down into scratch.partials, for each pair of the tasks. */
void gpu_run_pairs(struct gpu_device *d, int layer, const struct held_neurons *neurons,
                   struct tasks tasks);

/* experts.c */
void gpu_route(struct gpu_device *d, int layer);
/* Decides, for a batch, which routes the card takes, and lists them. It waits for the routes. */
void gpu_list_experts(struct gpu_device *d, int layer, bool all);
void gpu_run_experts(struct gpu_device *d, int layer, bool all);

/* moves.c */
bool gpu_holds_expert(struct device *base, int layer, int expert);
void gpu_move_expert(struct device *base, int layer, int evicted, int expert);
bool gpu_finish_moves(struct device *base, struct error *err);

/* report.c: what observers, marks, routes and tallies get. */
void gpu_show(struct gpu_device *d, enum tap tap, int layer, const float *values, int width,
              int tokens);
/* Keeps [token][count] of scratch.values, to be shown once the layer has all its neurons. */
void gpu_keep_neurons(struct gpu_device *d, enum tap tap, int first, int count);
void gpu_show_neurons(struct gpu_device *d, int layer);
/* Between scratch.sum and `dense`. */
void gpu_report_cosines(struct gpu_device *d, int layer, const float *dense);
/* Where kernels put a layer's marks, or NULL if the step wants none. */
uint8_t *gpu_marks(const struct gpu_device *d, int layer);
struct route *gpu_routes(const struct gpu_device *d, int layer);
void gpu_report_routes(struct gpu_device *d, int layer, const struct route *routes);
void gpu_report_batch_marks(struct gpu_device *d, int layer);
/* Reads the step's report back, with `count` floats of its logits. */
void gpu_report_step(struct gpu_device *d, float *logits, size_t count);
