/* What the host tells each kernel. Every pointer here is an address on the card.
 *
 * A row on the card is a row of engine/model/weights.h made ready for 16-byte loads. Its groups
 * are padded with zeros to a multiple of four, P in all, and after its lines come:
 *
 *   SCALING_PLAIN   f16 scale[P]
 *   SCALING_OFFSET  u8 scale[P], u8 minimum[P], f16 {d, m}[B]
 *   SCALING_SPLIT   i8 first[P], i8 second[P], f16 d[B] */
#pragma once

#include "engine/model/kv.h"
#include "engine/model/model.h"
#include "engine/model/selector.h"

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
    MAX_WIDTH = 16384,
    MAX_EXPERTS = WIDE_BLOCK,
};

/* X(name, threads), each taking one `struct name_arguments`. */
#define KERNELS(X)                                                                                 \
    X(add_norm, WIDE_BLOCK)                                                                        \
    X(dot, WIDE_BLOCK)                                                                             \
    X(attend, BLOCK)                                                                               \
    X(merge, BLOCK)                                                                                \
    X(neurons, WIDE_BLOCK)                                                                         \
    X(add, WIDE_BLOCK)                                                                             \
    X(hand_over, BLOCK)                                                                            \
    X(kv_append, BLOCK)                                                                            \
    X(multiply, BLOCK)                                                                             \
    X(activate, BLOCK)                                                                             \
    X(accumulate, BLOCK)                                                                           \
    X(route, WIDE_BLOCK)                                                                           \
    X(enlist, WIDE_BLOCK)                                                                          \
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
    int type, bits, scaling;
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

/* Absent when `weight` is NULL. */
struct normalizer {
    const float *weight, *bias;
    float epsilon;
    bool centred;
};

/* added = post_norm(result + partial + bias); residual += added; input = norm(residual).
 * Any part may be absent. Vectors but the bias are [token][width]. */
struct add_norm {
    const float *result, *partial, *bias;
    struct normalizer post_norm;
    float *added, *residual;
    struct normalizer norm;
    struct input input;
    int width;
};

/* Starts as zeros; both only grow. */
struct stopwatch {
    uint64_t inverted_start, end; /* nanoseconds */
};

/* As in a tally. */
enum counter {
    COUNT_CHOSEN,
    COUNT_ADDED,
    COUNT_HITS,
    COUNT_DROPPED,
    COUNT_UNSEEN,
    COUNT_AUDITED,
    COUNT_AUDITED_FIRED,
    COUNTERS,
};

/* The tokens of a batch that take part: those listed, or with no list the first `tokens`. */
struct members {
    const int *list, *count;
    int tokens;
};

struct product {
    struct rows rows;
    float *out;
    int row_stride, token_stride; /* of `out`, in a batch */
};

/* A run of a layer's neurons, and how to choose among them. Arrays start at its first neuron. */
struct choice {
    int first, count;
    bool gated;
    int activation, selector;
    float activation_threshold, threshold, down_threshold, firing_level;
    const float *down_norm, *gate_weight;
    const float *scores; /* the predictor's, [token][stride] */
    uint8_t *marks;      /* [token][stride], or NULL */
    int stride;
    uint32_t *counters; /* or NULL */
};

struct routing {
    const float *scores; /* [token][experts] */
    int experts, used, size;
    bool renormalized;
};

struct heads {
    const float *q, *k, *v; /* [token][head][head_dim] */
    uint8_t *cache;
    size_t head_bytes, tile_bytes;
    int kv;
    int heads, kv_heads, head_dim;
    int position, tokens, window;
    struct normalizer q_norm, k_norm;
    const float *frequencies;
    int rotary_dims;
    float magnitude, scale;
};

/* Of part of a query's scores: the largest, and the sum of exp(score - largest). */
struct softmax {
    float largest, sum;
};

struct add_norm_arguments {
    struct add_norm add_norm;
};

struct dot_arguments {
    struct product products[3];
    struct input input;
    bool rectified;
    uint32_t *arrivals; /* if not NULL, the last block goes on to `then` */
    struct add_norm then;
    struct stopwatch *stopwatch;
};

struct attend_arguments {
    struct heads heads;
    float *mixes;              /* [token][split][head][head_dim] */
    struct softmax *softmaxes; /* [token][split][head] */
    bool appends;              /* the one token, in place of a launch of `kv_append` */
};

struct merge_arguments {
    const float *mixes;
    const struct softmax *softmaxes;
    int splits, head_dim;
    struct input input;
};

struct neurons_arguments {
    struct rows rows[2]; /* gate and up, or only up */
    struct rows down;
    struct input input;
    struct choice choice;
    struct routing routing; /* with no experts, {0} */
    uint64_t audit_seed;
    float audit_share;
    float *partials; /* [block][width] */
    struct stopwatch *stopwatch;
};

struct add_arguments {
    const float *partials;
    int count;
    float *sum; /* what `then` takes as its result */
    uint32_t *arrivals;
    struct add_norm then;
};

struct hand_over_arguments {
    const float *input, *scores;
    size_t input_count, score_count;
    float *out;
};

struct kv_append_arguments {
    struct heads heads;
};

struct multiply_arguments {
    struct product products[3];
    struct input input;
    struct members members;
    bool rectified;
    struct stopwatch *stopwatch;
};

enum activation_result { VALUES_ADDED, VALUES_ALL, VALUES_OF_GATE, VALUES_OF_UP };

struct activate_arguments {
    const float *gate, *up; /* [neuron][stride], as `values` */
    float *values;
    int stride, result;
    struct members members;
    const float *weights; /* [token] of the expert, or NULL */
    int dense_tokens;
    struct choice choice;
};

struct accumulate_arguments {
    struct rows rows;
    const float *values; /* [row][stride], which is a multiple of 4 */
    int stride;
    struct members members;
    float *sums; /* [token][width] */
    struct stopwatch *stopwatch;
};

struct route_arguments {
    struct routing routing;
    float *weights; /* [expert][token]; negative where the expert is not used */
};

struct enlist_arguments {
    const float *weights;
    int tokens;
    int *lists, *counts; /* [expert][token], [expert] */
};

struct sweep_arguments {
    const uint8_t *data;
    size_t bytes;
    uint32_t *sink;
};
