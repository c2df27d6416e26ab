/* The VRAM that a device works in. Its size depends on the model and the batch, not on the card
 * or the placement, so that a plan can be made for a card that is not there. */
#pragma once

#include "cuda/card.h"

enum {
    STREAM_SLOTS = 2,
    MAX_SPLITS = 32, /* of one token's past */
    MAX_SCRATCH_BUFFERS = 56,
};

struct scratch {
    int tokens; /* the most in a step */
    struct extremes most;
    int marked_neurons; /* the most that gpu_marked_neurons() gives */
    size_t predicted;   /* the most scores of a predictor in a step */
    int inner_width;    /* the most that `inner` can hold */

    float *residual; /* [token][width] */
    float *sum;      /* [token][width]: what a mixer or an FFN made */
    float *spare;    /* [token][width]: the shared expert's result, or the dense one to compare */

    float *per_layer; /* the step's per_layer_inputs */

    struct input normed;         /* for a mixer's first matrices, and the head */
    struct input inner;          /* for a mixer's output matrix, and a predictor's second */
    struct input ffn_input;      /* for layer_divisible() */
    struct input selector_input; /* for a router or predictor that does not read that */
    struct input shared_input;   /* likewise for a shared expert */
    struct input values;         /* of neurons, for down; its width is each FFN's to set */

    float *vectors; /* all that a mixer works on; later the predictor's hidden values */
    float *mixes;
    struct softmax *softmaxes;
    int mix_count; /* tokens times splits */

    float *scores;                  /* the predictor's or the router's */
    float *gate_weight, *down_norm; /* [neurons], for a selector that is not held */
    float *output_gate;             /* [token] */
    float *gate, *up;               /* [pair][a slice's neurons] */
    float *partials;                /* [pair][width], or for records [token][block][width] */

    struct route *routes, *kept, *left; /* [pair]; see route_arguments */
    struct task *tasks;
    int *pairs;
    int task_count;

    uint8_t *slots[STREAM_SLOTS]; /* each holds a chunk that is not resident */
    size_t slot_bytes;

    uint8_t *report; /* see struct report */
    uint32_t *arrivals;

    struct gpu *gpu;
    void *buffers[MAX_SCRATCH_BUFFERS];
    int buffer_count;
    uint64_t bytes;
};

/* The marks that kernels write for one token. */
static inline int gpu_marked_neurons(const struct layer *l)
{
    return layer_marks(l) - l->experts.count;
}

/* With no card this only works out the sizes. Failures stay with the card. */
void scratch_open(struct scratch *s, struct gpu *g, const struct gpu_job *job);
void scratch_close(struct scratch *s);

/* How many of an FFN's neurons a batch takes at a time. */
int scratch_chunk_neurons(const struct ffn *f, bool routed);
/* The most blocks that share so many records in decoding. */
int scratch_record_blocks(int neurons);

/* What the host wants of a step lies together, so that decoding reads back once. These are offsets,
 * after a stopwatch for each layer. A batch fetches its routes and marks layer by layer. */
struct report {
    size_t routes; /* [layer][token][most.experts_used] */
    size_t marks;  /* [layer][token][marked_neurons] */
    size_t logits;
};

struct report scratch_report(const struct scratch *s, const struct shape *shape,
                             int decoded_tokens);
