/* The CPU's kernels, as one table for each instruction set.
 *
 * All are built from the templates in engine/cpu/kernels/, over vectors of `lanes` 32-bit lanes.
 * When decoding, a lane is a group of a row; in a batch, it is a row. */
#pragma once

#include "engine/base/numbers.h"
#include "engine/model/model.h"

enum {
    MAX_LANES = 16,
    /* The words that a group of 32 inputs is rounded to: eight of bytes, a scale and three sums. */
    ROUNDED_WORDS = 12,
    ADD_ROWS = 8,
    PANEL_ROWS = 32,
    PANEL_GROUPS = 16,
    PANEL_WIDTH = PANEL_GROUPS * GROUP_WEIGHTS,
    ATTEND_QUERIES = 4,
};

/* Rows of one type, anywhere in memory. While row i is used, `ahead_bytes` at ahead[i] are
 * prefetched, evenly and in address order: hardware cannot guess a list. */
struct row_list {
    const uint8_t *const *rows, *const *ahead;
    size_t ahead_bytes;
    enum weight_type type;
    int count, width;
};

/* 32 outputs by up to 512 inputs, unpacked to be multiplied by many tokens. It holds either
 * bytes, whose value is scale * code - offset, or the floats of f16 weights. */
struct panel {
    union {
        struct {
            uint32_t quads[PANEL_GROUPS][GROUP_WEIGHTS / 4][PANEL_ROWS];
            float scales[PANEL_GROUPS][PANEL_ROWS], offsets[PANEL_GROUPS][PANEL_ROWS];
        };
        float floats[PANEL_WIDTH][PANEL_ROWS];
    };
};

/* outs[token][first_output...] += panel x inputs[token][first_group...] */
struct panel_product {
    const struct panel *panel;
    enum weight_type type; /* of the rows that it was unpacked from */
    bool from_columns;
    bool overwrites; /* instead of adding */
    int first_group, groups;
    int first_output, outputs;
    const void *const *inputs; /* as `dot` takes them */
    float *const *outs;
    int tokens;
    const uint8_t *ahead; /* `ahead_bytes` here are prefetched meanwhile */
    size_t ahead_bytes;
};

/* One query's attention over some positions: mix = the sum of exp(score - peak) * value. */
struct partial_softmax {
    const float *query;
    float *mix;
    int first, end;
    float peak, total; /* the total of those weights; 0 if there were no positions */
};

/* One KV head's past. */
struct kv_ring {
    const uint8_t *tiles;
    enum kv_type type;
    int head_dim, tile_count;
};

/* One head of a recurrence, over some tokens. See struct recurrence. */
struct recurrent_head {
    const float *before; /* S */
    float *after;
    int key_dim, value_dim, tokens;
    bool corrects;          /* u is gain * (v - S'k), and not just gain * v */
    const float *q, *k, *v; /* of the first token; the next is `stride` floats on */
    size_t stride;
    const float *decays, *gains; /* [token] */
    float *out;
    size_t out_stride;
};

struct kernels {
    const char *name;
    int lanes;

    /* Rounds one token's values to 8 bits, with a scale for each group: rounded_bytes() of them. */
    void (*round)(const float *values, int width, void *rounded);
    /* out[token][i] = row i . inputs[token], for up to MAX_DECODE_TOKENS. An input is floats for
     * f16 rows, and otherwise rounded. No sum depends on the other rows or tokens. */
    void (*dot)(const struct row_list *list, const void *const *inputs, int tokens, float *out);
    /* sum += amounts[i] * row i, for exactly ADD_ROWS rows. See sum_place for its order. */
    void (*add)(const struct row_list *list, const float *amounts, float *sum);

    /* 32 rows are the panel's outputs, and their groups from `first_group` on its inputs. */
    void (*unpack_rows)(const struct row_list *list, int first_group, struct panel *panel);
    /* 32 rows, each times its factor, become input group `group` of a run of panels, whose
     * outputs are the rows' columns in the order of sum_place. */
    void (*unpack_columns)(const struct row_list *list, const float *factors, int group,
                           struct panel *panels);
    void (*multiply)(const struct panel_product *product);

    /* Reads one head's tiles once for up to ATTEND_QUERIES queries, none of which affects another.
     */
    void (*attend)(const struct kv_ring *past, struct partial_softmax *partials, int count);
    void (*recur)(const struct recurrent_head *head);

    /* Counts are multiples of 16, except for `activate`. `out` may be `values`. */
    void (*normalize)(const struct shape *shape, const struct norm *norm, const float *values,
                      int count, float *out);
    void (*activate)(enum activation activation, float threshold, float *values, int count);
    void (*accumulate)(float *sum, const float *part, float factor, int count);
    /* values *= factor, and also each by its own of `factors` unless that is NULL. */
    void (*scale)(float *values, const float *factors, float factor, int count);
    /* Any number of values become cap * tanh(value * factor / cap), or with no cap value * factor.
     */
    void (*soft_cap)(float *values, size_t count, float factor, float cap);
    /* Reads a multiple of 1,024 bytes as fast as they will come, and returns their checksum. */
    uint32_t (*read)(const uint8_t *bytes, size_t size);
};

extern const struct kernels kernels_portable, kernels_avx2, kernels_avx512, kernels_neon;

/* Those that this processor can run, slowest first; then NULL. */
const struct kernels *kernels_available(int index);
/* The fastest of them that $HEARTH_CPU allows. NULL if it names none that exists. */
const struct kernels *kernels_choose(struct error *err);

/* How this processor reads a matrix fastest. No result depends on it. */
struct prefetching {
    bool two_streams; /* rows are taken in turn from the two halves */
    int ahead_bytes;
};

struct prefetching kernels_prefetching(void);

static inline size_t rounded_bytes(int width)
{
    return round_up((size_t)width / GROUP_WEIGHTS, MAX_LANES) * ROUNDED_WORDS * sizeof(uint32_t);
}

/* The floats in a sum of rows of this width. */
static inline int sum_length(const struct kernels *k, int width)
{
    int block = k->lanes * GROUP_WEIGHTS;
    return (width + block - 1) / block * block;
}

/* Where a sum keeps a group's first column, and how far apart the group's columns are. Integer
 * rows are summed a group to a lane, and are put in order only once, at the end. */
struct sum_place {
    int first, step;
};

static inline struct sum_place sum_place(const struct kernels *k, enum weight_type type, int group)
{
    if (type == WEIGHT_F16)
        return (struct sum_place){group * GROUP_WEIGHTS, 1};
    int lane = group % k->lanes;
    return (struct sum_place){(group - lane) * GROUP_WEIGHTS + lane, k->lanes};
}

/* Copies columns first to end - 1, both multiples of 32, from such a sum to their places in `out`.
 */
static inline void sum_put_in_order(const struct kernels *k, enum weight_type type,
                                    const float *sum, int first, int end, float *out)
{
    for (int group = first / GROUP_WEIGHTS; group < end / GROUP_WEIGHTS; group++) {
        struct sum_place place = sum_place(k, type, group);
        for (int i = 0; i < GROUP_WEIGHTS; i++)
            out[group * GROUP_WEIGHTS + i] = sum[place.first + i * place.step];
    }
}
