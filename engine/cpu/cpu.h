/* What the stages of the CPU device share. Only engine/cpu includes this. */
#pragma once

#include <stdalign.h>

#include "engine/base/numbers.h"
#include "engine/cpu/device.h"
#include "engine/cpu/kernels.h"

enum {
    RUN_NEURONS = 32,   /* neurons are chosen, counted and unpacked in runs of this many */
    MAX_FFN_ITEMS = 64, /* when decoding; each has a sum of its own */
    MAX_KV_SPANS = 16,  /* the most parts that one query's past is cut into */
};

/* Some tokens' values, made ready for the kernels in whichever forms their rows need. */
struct operand {
    const float *values; /* [token][width] */
    const int *picks;    /* the tokens to take, or NULL for the first `tokens` */
    int tokens, width;
    bool batch;                /* in panels' form; otherwise there is one token, in `dot`'s */
    uint8_t *rounded, *floats; /* for integer rows, and for f16 rows in a batch */
    bool has_rounded, has_floats;
};

/* One thread's scratch. */
struct workspace {
    alignas(64) struct panel panel;
    struct partial_softmax partials[ATTEND_QUERIES];
    struct tally tally; /* gathered at the end of each layer */
    float *tiles[2];    /* [PANEL_ROWS][padded tokens] */
    int32_t *neurons;   /* [neurons] */
};

struct cpu {
    struct device device;
    const struct model *model;
    const struct shape *shape;
    const struct kernels *kernels;
    struct pool *pool;
    const struct step *step;
    bool batch; /* how this step is computed */

    struct disk_tier *disk; /* NULL unless something is on disk */
    bool failed;            /* a read from it did: the rest of the step is ignored */
    struct error failure;

    int context;
    enum kv_type kv_type;
    uint8_t *kv;       /* [layer][kv_head][tile] */
    float *rope_table; /* [token][head_dim]: the cosines, then the sines, of `rope_table_of` */
    const struct rotary *rope_table_of;
    struct partial_softmax *spans; /* [heads][MAX_KV_SPANS], when decoding */

    float *residual, *normed, *result; /* [token][width] */
    float *unnormed;                   /* the FFN's input before its norm; often `residual` */
    float *ffn_input;                  /* [token][width] */
    float *q, *k, *v, *mix;            /* [token][head][head_dim] */
    float *projected;                  /* [token][rank] */
    float *scores;                     /* [token][neurons], or [token][experts] */
    struct handoff ffn;                /* the above, or another device's */
    float *routing;                    /* [token][experts]: weights, 0 where not taken */
    struct operand operand;

    /* Decoding the FFN. */
    float *gates;       /* [neurons] */
    uint8_t *marks;     /* [neurons] */
    int *chosen_in_run; /* [neurons / RUN_NEURONS] */
    float *item_sums;   /* [MAX_FFN_ITEMS][sum_length] */

    /* A batch's FFN goes a slab of neurons at a time. Index 1 is the dense result, to compare. */
    int slab_neurons;
    struct panel *down_panels; /* [slab_neurons / PANEL_WIDTH][sum_length / PANEL_ROWS] */
    uint8_t *hidden[2];        /* the slab's values, as the input of a product */
    float *sums[2];            /* [sum_length][padded tokens] */
    float *dense_result;       /* [token][width] */
    float *taps[3];            /* gate, up and value: [neuron][padded tokens] */
    int *picks;                /* [token] */

    bool *head_marks;     /* [vocabulary]: the tokens that are exact whatever their estimates */
    int32_t *head_tokens; /* [vocabulary] */

    struct workspace *workspaces; /* [threads] */
    uint8_t *memory;              /* holds all of the above; pages are taken as they are touched */
    size_t memory_bytes;
};

/* Where item `item` of `items` begins, among `count` things. Items shrink towards the end, so that
 * threads finish together with few hand-outs. */
static inline int tapered_start(int item, int items, int count)
{
    int64_t left = items - item;
    return count - (int)(count * left * left / ((int64_t)items * items));
}

static inline int padded_tokens(const struct cpu *c, int tokens)
{
    return (int)round_up((size_t)tokens, (size_t)c->kernels->lanes);
}

/* The bytes of one group of a batch's input, for one vector of tokens. */
static inline size_t batch_group_bytes(const struct cpu *c, enum weight_type type)
{
    return (type == WEIGHT_F16 ? GROUP_WEIGHTS : ROUNDED_VECTORS) * sizeof(float) *
           c->kernels->lanes;
}

/* linear.c */

/* out[token][row] = the row . the token's operand + its bias */
struct linear_job {
    const struct linear *linear;
    float *out;
};

/* Sets the operand of the products that follow. */
void operand_set(struct cpu *c, const float *values, int tokens, int width);
void operand_prepare(struct cpu *c, enum weight_type type);
/* The prepared operand of one token, as `dot` takes it for rows of this type. */
const void *operand_for_dot(const struct cpu *c, enum weight_type type);
/* Up to three jobs, on the pool. */
void linear_run(struct cpu *c, const struct linear_job *jobs, int count);
/* The parts of that, for one thread, once the operand is prepared. For one token: out[row]. */
void linear_dot(const struct cpu *c, const struct linear *l, int first, int end, float *out);
/* For a batch, and the 32 rows from `first`: tile[row - first][padded tokens]. */
void linear_tile(const struct cpu *c, const struct linear *l, int first, struct panel *panel,
                 float *tile);
/* Normalises each of `tokens` rows of the model's width. */
void norm_run(struct cpu *c, const struct norm *norm, const float *values, int tokens, float *out);
void observe(const struct cpu *c, enum tap tap, int layer, const float *values, size_t stride);

/* attention.c */
uint8_t *kv_head(const struct cpu *c, int layer, int head);
void attention_run(struct cpu *c, int layer);

/* ffn.c; `ffn_run` leaves its sum in `result`. */
void ffn_select(struct cpu *c, int layer);
void ffn_run(struct cpu *c, int layer, int first, int end);
void ffn_finish(struct cpu *c, int layer, const float *partial);

/* One call of ffn_run. */
struct ffn_job {
    struct cpu *cpu;
    const struct layer *layer;
    struct selector selector; /* the router, with experts */
    int index, first, end;
    /* Whether every neuron's gate is computed before any is chosen. */
    bool gates_first;
    /* From `cold_first` on, neurons are on disk, and their rows are read from `cold`. */
    const struct layer *cold;
    int cold_first;
};

static inline const struct layer *layer_holding(const struct ffn_job *job, int neuron)
{
    return neuron < job->cold_first ? job->layer : job->cold;
}

void ffn_decode(const struct ffn_job *job);
void ffn_batch(const struct ffn_job *job);
/* neurons.c: computes and judges the marked neurons from first to end - 1, on one thread. */
void neurons_sum(const struct ffn_job *job, int first, int end, struct workspace *space,
                 float *sum);

/* cold.c */
void cold_begin(struct ffn_job *job);
/* Starts reading the neurons on disk that are not 0 in `wanted` [neurons]; NULL is all. */
void cold_fetch(const struct ffn_job *job, const uint8_t *wanted);
/* Waits for those below `end`, and returns a bound, no less, below which all have arrived. After
 * a failure it never waits, and the job's result means nothing. */
int cold_await(const struct ffn_job *job, int end);
/* Returns the bytes that were read. */
uint64_t cold_finish(const struct ffn_job *job);

/* head.c */
void head_run(struct cpu *c, int first, int count, float *logits);
