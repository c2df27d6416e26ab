/* The VRAM that a device works in. Its size depends on the model and the batch, not on the card
 * or the placement, so that a plan can be made for a card that is not there. */
#pragma once

#include "cuda/card.h"

enum {
    STREAM_SLOTS = 2,
    MAX_SPLITS = 32, /* of one token's past */
    MAX_SCRATCH_BUFFERS = 48,
};

struct layer_counts {
    struct stopwatch stopwatch;
    uint32_t counters[COUNTERS];
};

struct scratch {
    float *residual; /* [token][width] */
    float *sum;      /* [token][width]: what attention or the FFN made */
    float *spare;    /* [token][width]: the dense result, to compare with */
    float *vectors;  /* q, k and v, each [token][rows]; later the predictor's hidden values */
    int inner_width; /* the most that `normed` and the hidden values can hold */

    struct input normed; /* in turn for q, k and v, the output, the predictor's scores, the head */
    struct input ffn_input; /* after the FFN's norm */
    struct input unnormed;  /* before it */

    float *mixes;
    struct softmax *softmaxes;
    int mix_count; /* tokens times splits */

    float *scores; /* the predictor's, the router's, or logits */
    size_t score_count;
    float *gate_weight; /* [neurons], for a selector that is not held */

    float *partials; /* [block][width] */
    int partial_count;

    int chunk, stride;         /* a batch takes `chunk` neurons at a time */
    float *gate, *up, *values; /* [chunk][stride] */
    float *expert_weights;     /* [expert][token] */
    int *expert_lists, *expert_counts;
    uint8_t *slots[STREAM_SLOTS]; /* each holds a chunk that is not resident */
    size_t slot_bytes;

    uint8_t *marks;              /* [layer][neurons] in decoding; [token][neurons] in a batch */
    struct layer_counts *counts; /* [layer] */
    uint32_t *arrivals;

    struct gpu *gpu;
    void *buffers[MAX_SCRATCH_BUFFERS];
    int buffer_count;
    uint64_t bytes;
};

/* With no card this only works out the sizes. Failures stay with the card. */
void scratch_open(struct scratch *s, struct gpu *g, const struct gpu_job *job);
void scratch_close(struct scratch *s);
