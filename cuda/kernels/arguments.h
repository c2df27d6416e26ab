/* What the host tells each kernel. Every pointer here is an address on the card.
 *
 * A row on the card is a row of engine/model/weights.h made ready for 16-byte loads. Its groups
 * are padded with zeros to a multiple of four, and its runs come before its head. */
#pragma once

#include "engine/device/device.h"

#ifdef __CUDACC__
#define HOST_AND_DEVICE static inline __host__ __device__
#else
#define HOST_AND_DEVICE static inline
#endif

enum {
    WARP = 32,
    BLOCK = 256,                    /* threads */
    WIDE_BLOCK = 512,               /* likewise, for kernels that take a whole multiprocessor */
    TILE = 64,                      /* outputs, and tokens, of a block in a batch's products */
    BLOCK_QUERIES = BLOCK / WARP,   /* that attend together */
    SPAN = BLOCK_QUERIES * KV_TILE, /* positions that they take at once */
    MAX_PRODUCTS = 4,
    MAX_WIDTH = 16384,
    MAX_EXPERTS = WIDE_BLOCK,
    MAX_EXPERTS_USED = WIDE_BLOCK / MAX_DECODE_TOKENS,
    COLUMN_LANES = 8, /* that share a column of a recurrent state */
    MAX_KEY_DIM = 256,
    FIRED_COLUMNS = 256, /* of a block that adds down rows: a 32-byte sector of each line */
};

/* X(name, threads), each taking one `struct name_arguments`. */
#define KERNELS(X)                                                                                 \
    X(add_norm, WIDE_BLOCK)                                                                        \
    X(dot, WIDE_BLOCK)                                                                             \
    X(multiply, BLOCK)                                                                             \
    X(kv_append, BLOCK)                                                                            \
    X(attend, BLOCK)                                                                               \
    X(merge, BLOCK)                                                                                \
    X(convolve, BLOCK)                                                                             \
    X(recur, BLOCK)                                                                                \
    X(group_norm, BLOCK)                                                                           \
    X(route, WIDE_BLOCK)                                                                           \
    X(activate, BLOCK)                                                                             \
    X(neurons, WIDE_BLOCK)                                                                         \
    X(accumulate, BLOCK)                                                                           \
    X(add_fired, WIDE_BLOCK)                                                                       \
    X(add, WIDE_BLOCK)                                                                             \
    X(hand_over, BLOCK)                                                                            \
    X(sweep, WIDE_BLOCK)

struct words {
    uint32_t at[4];
};

struct floats {
    float at[4];
};

HOST_AND_DEVICE int padded_groups(int width)
{
    return (width / GROUP_WEIGHTS + 3) / 4 * 4;
}

/* Absent when `count` is 0. */
struct rows {
    const uint8_t *data;
    const float *bias; /* [count], or NULL */
    int type;
    enum weight_scaling scaling;
    int count, width, pitch;
};

/* What a matrix reads: floats for f16 weights, and signed bytes, laid out as an 8-bit row, for the
 * integer types. */
struct input {
    float *values;   /* [token][width] */
    uint32_t *codes; /* [token][quad][P] */
    float *scales;   /* [token][P] */
    uint32_t *sums;  /* [token][P]: the sums of the codes of each half, as two int16 */
    int width;
};

/* The same, from a later token on. */
HOST_AND_DEVICE struct input input_from(struct input input, int token)
{
    size_t groups = (size_t)token * padded_groups(input.width);
    input.values += (size_t)token * input.width;
    input.codes += 8 * groups;
    input.scales += groups;
    input.sums += groups;
    return input;
}

/* Absent when `weight` is NULL. */
struct normalizer {
    const float *weight, *bias;
    float epsilon;
    bool centred;
};

/* x = own_norm(result + partial + bias) * sigmoid(gate)
 * added = post_norm(x + other)
 * residual = (residual + added * branch_scale) * output_scale
 * input = norm(residual), or without a residual norm(added)
 *
 * Any part may be absent. Vectors but the bias are [token][width], and the gate is [token]. */
struct add_norm {
    const float *result, *partial, *bias, *gate, *other;
    struct normalizer own_norm, post_norm;
    float *added, *residual;
    float branch_scale, output_scale;
    struct normalizer norm;
    struct input input;
    int width;
};

/* Starts as zeros; both only grow. */
struct stopwatch {
    uint64_t inverted_start, end; /* nanoseconds */
};

/* One slice of an FFN, for some of a step's tokens: its members. Its weights lie in a slot. A pair
 * is one token's use of one slice, and is numbered token * per_token + its place among them. */
struct task {
    int slot, slice;
    int count;       /* in a batch: its members are the first so many */
    uint32_t tokens; /* in decoding: a bit for each token, and member t is token t */
};

/* What one launch works through. Without a list, every token uses the first `count` slices, in
 * as many slots. An ordinary matrix is one such slice. */
struct tasks {
    const struct task *list;
    const int *pairs; /* [task][members], -1 where there is none; goes with the list */
    int count, members, per_token;
    size_t slot_bytes;
};

struct product {
    struct rows rows; /* as they lie in slot 0 */
    float *out;       /* [pair][stride] */
    int stride;
};

/* Matrices of one width, times the same input. */
struct products {
    struct product list[MAX_PRODUCTS];
    int count;
    struct input input;
    struct tasks tasks;
    bool reads_pairs; /* the input has a row for each pair, not for each token */
    bool rectified;
    struct stopwatch *stopwatch;
};

/* How an FFN's neurons get their values, and are chosen. Arrays cover the whole FFN. */
struct choice {
    int neurons;
    bool gated, watching;
    int activation, selector;
    float activation_threshold, threshold, down_threshold, firing_level;
    const float *gate_bias, *up_bias, *down_norm, *gate_weight; /* each may be NULL */
    const float *scores;                                        /* the predictor's, by token */
    uint8_t *marks; /* by token, or experts' by pair; or NULL */
};

struct heads {
    const float *q, *k, *v; /* [token][head][head_dim] */
    uint8_t *cache;
    size_t tile_bytes;
    int kv, tiles; /* of one head's ring */
    int heads, kv_heads, head_dim;
    int position, tokens, window;
    struct normalizer q_norm, k_norm, v_norm;
    const float *frequencies;
    int rotary_dims;
    float magnitude, scale;
};

/* Of part of a query's scores: the largest, and the sum of exp(score - largest). */
struct softmax {
    float largest, sum;
};

/* See struct recurrence. */
struct recurrent {
    int heads, groups, key_dim, value_dim, channels;
    bool interleaved, is_mamba;
    int tokens;
    const float *log; /* [token]{input, rate, strength} */
    int log_floats;
    float *convolved;    /* [token][channels] */
    const float *before; /* a copy of the state, or NULL for zeros */
    float *after;
};

struct add_norm_arguments {
    struct add_norm add_norm;
    /* Experts' results [pair][width], which take the place of its `result`. Those of the expert -1
     * are left out. */
    const float *by_pair, *expert_biases;
    const struct route *routes;
    int used;
};

struct dot_arguments {
    struct products products;
    uint32_t *arrivals; /* if not NULL, the last block goes on to `then` */
    struct add_norm then;
};

struct multiply_arguments {
    struct products products;
    bool adds;            /* the tasks' results together to what `out` has for each token */
    bool on_tensor_cores; /* for integer weights */
};

struct kv_append_arguments {
    struct heads heads;
};

struct attend_arguments {
    struct heads heads;
    float *mixes;              /* [token][split][head][head_dim] */
    struct softmax *softmaxes; /* [token][split][head] */
    int most_splits;
    bool tokens_apart; /* no block has queries of two tokens */
};

struct merge_arguments {
    const float *mixes;
    const struct softmax *softmaxes;
    int splits, head_dim;
    const float *sinks, *gate; /* [head] and [token][width], or NULL */
    struct input input;
};

struct convolve_arguments {
    struct recurrent recurrent;
    const float *taps, *bias;
};

struct recur_arguments {
    struct recurrent recurrent;
    const float *decay, *rate_bias, *skip;
    const float *gate; /* [token][heads * value_dim], as `out` */
    float *out;        /* or NULL */
};

struct group_norm_arguments {
    const float *values, *gate; /* [token][width]; the gate's SiLU comes last, if there is one */
    const float *weight;        /* [period] */
    int group, period;
    float epsilon;
    struct input input;
};

struct route_arguments {
    const float *scores, *choice_bias, *scales;
    int tokens, experts, used, routing;
    bool renormalized;
    float scale;
    struct route *routes; /* [pair] */
    /* The rest is for decoding, in one block; otherwise `tasks` is NULL. */
    struct route *kept, *left; /* [pair]: in each, what belongs to the other has the expert -1 */
    struct task *tasks;        /* [pair] */
    int *pairs;
    int16_t slots[MAX_EXPERTS]; /* negative where the card does not have the expert */
};

enum activation_result { VALUES_ADDED, VALUES_ALL, VALUES_OF_GATE, VALUES_OF_UP };

struct activate_arguments {
    const float *gate, *up; /* [pair][values.width] */
    struct input values;
    struct tasks tasks;
    int first_neuron; /* of slice 0 */
    int result, dense_tokens;
    struct choice choice;
};

struct neurons_arguments {
    struct rows rows[2]; /* gate and up, or only up */
    struct rows down;
    struct input input;
    int tokens;
    struct choice choice;
    uint64_t audit_seed;
    float audit_share;
    float *partials; /* [token][block][width] */
    struct stopwatch *stopwatch;
};

struct accumulate_arguments {
    struct rows rows;
    const float *values; /* [token][rows] */
    int tokens;
    float *sums; /* [token][width] */
    struct stopwatch *stopwatch;
};

struct add_fired_arguments {
    struct rows down; /* as they lie in slot 0 */
    struct tasks tasks;
    const float *values; /* [pair][down.count] */
    float *out;          /* [pair][width] */
    struct stopwatch *stopwatch;
};

struct add_arguments {
    const float *partials; /* [token][count][width] */
    int count;
    float *sum;         /* what `then` takes as its result */
    uint32_t *arrivals; /* [token] */
    struct add_norm then;
};

struct hand_over_arguments {
    const uint32_t *input, *choices; /* scores or routes */
    size_t input_words, choice_words;
    uint32_t *out;
};

struct sweep_arguments {
    const uint8_t *data;
    size_t bytes;
    uint32_t *sink;
};
