/* What the stages of the CPU device share. Only engine/cpu includes this. */
#pragma once

#include <stdalign.h>

#include "engine/cpu/device.h"
#include "engine/cpu/kernels.h"

enum {
    RUN_NEURONS = 32,   /* records are chosen, counted and unpacked in runs of this many */
    MAX_FFN_ITEMS = 64, /* when decoding records; each has a sum of its own */
    MAX_KV_SPANS = 16,  /* the most parts that one query's past is cut into */
    MAX_SLAB_NEURONS = 4096,
};

/* Where each of some tokens has its row: at base + stride * (picks ? picks[i] : i). */
struct tokens {
    void *base;
    size_t stride; /* in bytes */
    const int32_t *picks;
};

static inline struct tokens float_rows(const float *values, size_t width)
{
    return (struct tokens){(void *)values, width * sizeof(float), NULL};
}

static inline void *token_row(struct tokens t, int index)
{
    return (uint8_t *)t.base + t.stride * (size_t)(t.picks ? t.picks[index] : index);
}

/* out[token][row] = the row . in[token] + its bias. `in` is in the form that the rows' type needs.
 */
struct product {
    struct linear linear;
    struct tokens in, out;
    int tokens;
    const int32_t *listed; /* if not NULL, only these rows are computed */
    int listed_count;
};

/* The step's values at some point, which are rounded when integer rows first want them. */
struct operand {
    const float *values; /* [token][width] */
    int tokens, width;
    bool is_rounded;
};

/* Some neurons, and the tokens that use them: a slice, an expert, or a run of records. */
struct task {
    struct slice slice;
    int tokens;
    const int32_t *picks; /* which tokens; NULL for all */
    const float *weights; /* [tokens], by the router; or NULL */
    int unit;             /* its number among the slices; for records, of the last */
    bool on_disk;
    struct tokens gates, values; /* floats [tokens][its neurons] */
    struct tokens rounded;       /* the values again */
    const int32_t *listed;       /* if not NULL, only these of its neurons are computed */
    int listed_count;
};

/* One thread's scratch. */
struct workspace {
    alignas(64) struct panel panel;
    float queries[ATTEND_QUERIES][MAX_HEAD_DIM], mixes[ATTEND_QUERIES][MAX_HEAD_DIM];
    const void **inputs;  /* [tokens] */
    float **outs;         /* [tokens] */
    float *factors;       /* [2][tokens] */
    int32_t *neurons;     /* [neurons] */
    const uint8_t **rows; /* likewise, and some more */
    float *amounts;       /* the same */
};

struct cpu {
    struct device device;
    const struct model *model;
    const struct shape *shape;
    struct extremes most;
    const struct kernels *kernels;
    struct prefetching prefetching;
    struct pool *pool;
    const struct step *step;

    struct disk_tier *disk; /* NULL unless something is on disk */
    bool failed;            /* a read from it did: the rest of the step is ignored */
    struct error failure;

    float *residual, *normed, *result; /* [token][width] */
    struct operand operand;
    uint8_t *rounded; /* the operand's */
    struct product *products;
    int *first_runs; /* for each of those, and one more */

    /* Mixers. A recurrence keeps in q what its matrices gave, and in k that after its convolution.
     */
    float *q, *k, *v, *gate, *mix; /* [token][so many] */
    float *rope_table; /* [token][head_dim]: the cosines, then the sines, of `rope_table_of` */
    const struct rotary *rope_table_of;
    struct partial_softmax *spans; /* when decoding: [token][head][MAX_KV_SPANS] */
    float *span_mixes;             /* the same, by [head_dim] */

    float *unnormed;      /* [token][width]: the layer's input, where the FFN is parallel */
    float *ffn_input;     /* [token][width] */
    float *side_result;   /* the same: a shared expert's, or the dense result to compare with */
    float *projected;     /* [token][rank] */
    float *scores;        /* [token][neurons], or [token][experts] */
    struct route *routes; /* [token][experts used] */
    struct handoff ffn;   /* the above, or another device's */

    struct task *tasks;
    int32_t *picks;          /* [token * experts used], by expert */
    int32_t *pairs;          /* likewise: each one's place among the routes */
    float *weights;          /* likewise */
    float *gates, *values;   /* [token][neurons], or those of its experts */
    float *expert_scores;    /* a predictor's, for the same */
    uint8_t *rounded_values; /* for the tasks to share out */
    uint8_t *wanted;         /* [neurons]: what is to be read from disk */

    /* Decoding records, or inside experts. */
    int32_t *listed;    /* [token][neurons]: for the tasks to share out */
    uint8_t *marks;     /* [token][neurons] */
    int *chosen_in_run; /* [token][neurons / RUN_NEURONS] */
    float *item_sums;   /* [token][MAX_FFN_ITEMS][sum_length] */
    /* A batch's records go a slab of neurons at a time. */
    int slab_neurons;
    struct panel *down_panels; /* [slab_neurons / PANEL_WIDTH][sum_length / PANEL_ROWS] */
    float *sums;               /* [token][sum_length] */

    struct workspace *workspaces; /* [threads] */
    uint8_t *memory;              /* holds all of the above; pages are taken as they are touched */
    size_t memory_bytes;
    uint8_t *state;
    size_t state_bytes;
};

/* Where item `item` of `items` begins, among `count` things. Items shrink towards the end, so that
 * threads finish together with few hand-outs. */
static inline int tapered_start(int item, int items, int count)
{
    int64_t left = items - item;
    return count - (int)(count * left * left / ((int64_t)items * items));
}

static inline float sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

static inline uint8_t *step_marks(const struct cpu *c, int token, int layer)
{
    return c->step->marks + ((size_t)token * c->shape->layers + layer) * c->most.units;
}

/* Some of a matrix's rows, with their biases. */
static inline struct linear linear_rows(const struct linear *all, int first, int count)
{
    struct linear l = *all;
    if (l.matrix.data) {
        l.matrix.data = matrix_row(&l.matrix, first);
        l.matrix.rows = count;
    }
    l.bias = l.bias ? l.bias + first : NULL;
    return l;
}

/* scratch.c: points the buffers into `memory`, or with none only adds up `memory_bytes`. With
 * `for_chat` it leaves out what a chat never touches. */
void scratch_lay_out(struct cpu *c, int batch, int threads, bool for_chat);

/* products.c */

/* Each product has outputs of its own. */
void products_run(struct cpu *c, const struct product *products, int count);
/* They have the same number of rows, and add to what is there, in their order. */
void products_add(struct cpu *c, const struct product *products, int count);

/* linear.c */

/* Runs an item for each token: on the pool, unless they are too few to pay for waking it. */
void tokens_run(struct cpu *c, int tokens, pool_task *task, void *context);
void operand_set(struct cpu *c, const float *values, int tokens, int width);
/* The operand, in the form that rows of this type take. */
struct tokens operand_for(struct cpu *c, enum weight_type type);
/* The operand times a matrix, into [token][rows]. An absent matrix gives a product of no rows. */
struct product operand_times(struct cpu *c, const struct linear *l, float *out);
void linear_run(struct cpu *c, const struct linear *l, float *out);
/* Normalises each of `tokens` rows of the model's width, unless the norm is absent. */
void norm_run(struct cpu *c, const struct norm *norm, const float *values, int tokens, float *out);
void observe(const struct cpu *c, enum tap tap, int layer, const float *values, size_t stride);

/* attention.c and recurrence.c: from the operand to `mix`. They return its width. */
int attention_run(struct cpu *c, int layer);
/* Only stores the keys and values of the operand. */
void attention_store(struct cpu *c, int layer);
int recurrence_run(struct cpu *c, int layer);
void recurrence_rewind(struct cpu *c, const struct state *state, int layer, int tokens);

/* ffn.c */
void ffn_select(struct cpu *c, int layer);
/* Leaves in `result` the sum of what `c->ffn` names. */
void ffn_run(struct cpu *c, int layer);
void ffn_finish(struct cpu *c, int layer, const float *partial);

/* One FFN, or a part of one, for the operand. */
struct ffn_job {
    struct cpu *cpu;
    const struct ffn *ffn;
    struct selector selector;
    int layer, first;       /* it takes the neurons from `first` on */
    bool is_judged;         /* it is the layer's only FFN, whose neurons are marked and observed */
    bool is_routed;         /* it is the layer's experts */
    const struct ffn *cold; /* as it is seen for the neurons on disk; NULL if none can be */
    int cold_first;         /* of those, unless they are experts */
    float *result;          /* [token][width] */
    int task_count;
};

static inline const struct ffn *ffn_holding(const struct ffn_job *job, int neuron)
{
    return neuron < job->cold_first ? job->ffn : job->cold;
}

/* Makes up what its gate multiplies. */
static inline float gated_up(const struct ffn *f, float up)
{
    if (f->activation == ACTIVATION_CLAMPED_SWIGLU)
        return MAX(MIN(up, f->activation_threshold), -f->activation_threshold) + 1;
    return f->activation == ACTIVATION_DOUBLE_RELU ? MAX(up, 0) : up;
}

/* experts.c */
void experts_route(struct cpu *c, int layer);
/* An expert's weights, wherever the job finds them. */
struct slice experts_slice(const struct ffn_job *job, int expert);
/* Makes a task of each expert that `c->ffn` routes to. */
void experts_list(struct ffn_job *job);
/* Call it while the operand is still the experts' input, once their own reads have arrived. */
void experts_read_ahead(struct cpu *c, int layer);
void experts_add_biases(const struct ffn_job *job);

/* sparse_experts.c: the stages of experts whose neurons can be skipped. */

/* Runs any predictor, and when decoding lists the neurons that each task is to compute. */
void sparse_experts_choose(const struct ffn_job *job);
/* Marks the values of one of a task's tokens, and zeroes those that are not to be added. */
void sparse_experts_judge(const struct ffn_job *job, const struct task *t, int member);
void sparse_experts_add_down(const struct ffn_job *job);

/* item_sums.c: in decoding, the down rows of each token are summed in items. */
struct item_sums {
    const struct ffn_job *job;
    int items; /* the most that a token has */
    int counts[MAX_DECODE_TOKENS];
    int starts[MAX_DECODE_TOKENS][MAX_FFN_ITEMS + 1]; /* neurons; the end, past the last item */
};

/* Cuts the neurons from the job's first to `neurons`, by `chosen_in_run`. */
struct item_sums item_sums_cut(const struct ffn_job *job, int neurons);
/* Zeroes an item's sum, and returns it. */
float *item_sums_begin(const struct item_sums *s, int token, int item);
/* Adds them up, into the job's result. */
void item_sums_join(struct item_sums *s);

/* tasks.c: every listed neuron is computed. */
void tasks_list_dense(struct ffn_job *job);
void tasks_run(const struct ffn_job *job);

/* records_batch.c: the down rows of records, times the tasks' values. */
void records_add_down(const struct ffn_job *job, float *result);

/* records_decode.c: only the chosen neurons are computed. */
void records_decode(const struct ffn_job *job);
/* Marks a run of a token's neurons as chosen, to be audited or neither. Returns the chosen. */
int records_choose_run(const struct ffn_job *job, int token, int run, const float *evidence,
                       uint8_t *marks);

/* One token's part in that. */
struct record_pass {
    const struct ffn_job *job;
    const void *gate_input, *up_input;
    const float *gates; /* [neurons], activated; NULL unless all are computed before the choice */
    const float *evidence; /* [neurons], as is_wanted() takes it */
    uint8_t *marks;        /* [neurons] */
    int *chosen_in_run;
};

/* records_pipeline.c: computes and judges the marked neurons from first to end - 1. */
void records_sum(const struct record_pass *pass, int first, int end, struct workspace *space,
                 float *sum);

/* cold.c: the FFN's dealings with the disk, in units of a slice or a record. */
void cold_begin(struct ffn_job *job);
/* Starts reading the units on disk that are not 0 in `wanted`; NULL is all. */
void cold_fetch(const struct ffn_job *job, const uint8_t *wanted);
/* Waits for those below `end`, and returns a bound, no less, below which all have arrived. After
 * a failure it never waits, and the job's result means nothing. */
int cold_await(const struct ffn_job *job, int end);
void cold_finish(const struct ffn_job *job);
