/* The CPU's kernels, as one table for each instruction set.
 *
 * All are built from the templates in engine/cpu/kernels/, over vectors of `lanes` 32-bit lanes.
 * When decoding, a lane is a group of a row; in a batch, it is a token. */
#pragma once

#include "engine/model/kv.h"
#include "engine/model/model.h"

enum {
    MAX_LANES = 16,
    ROUNDED_VECTORS = 11, /* what `round` makes of 32 */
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
            uint32_t quads[PANEL_ROWS * PANEL_WIDTH / 4];
            float scales[PANEL_ROWS * PANEL_GROUPS], offsets[PANEL_ROWS * PANEL_GROUPS];
        };
        float floats[PANEL_ROWS * PANEL_WIDTH];
    };
};

/* out[output][token] += panel x input */
struct product {
    const struct panel *panel;
    enum weight_type type; /* of the rows that it was unpacked from */
    bool from_columns;
    int groups;
    uint32_t live_outputs; /* a bit for each; the others' results mean nothing */
    /* [token / lanes][group], each 32 vectors of floats for f16 weights, and otherwise what
     * `round` makes of them. `input_stride` is the bytes from one run of tokens to the next. */
    const uint8_t *input;
    size_t input_stride;
    int token_vectors;
    float *out; /* [PANEL_ROWS][token_vectors * lanes] */
};

/* One query's attention over some positions: mix = the sum of exp(score - peak) * value. */
struct partial_softmax {
    float query[MAX_HEAD_DIM], mix[MAX_HEAD_DIM];
    int first, end;
    float peak, total; /* the total of those weights; 0 if there were no positions */
};

struct kernels {
    const char *name;
    int lanes;

    /* Rounds 32 vectors, `stride` floats apart, to 8 bits with a scale for each lane. */
    void (*round)(const float *values, size_t stride, void *rounded);
    /* out[i] = row i . input. The input is floats for f16 rows, and otherwise rounded with a group
     * in each lane, zeros past the last. */
    void (*dot)(const struct row_list *list, const void *input, float *out);
    /* sum += amounts[i] * row i, for exactly ADD_ROWS rows. See sum_place for its order. */
    void (*add)(const struct row_list *list, const float *amounts, float *sum);

    /* Rows are the panel's outputs, and their groups from `first_group` on its inputs. */
    void (*unpack_rows)(const struct row_list *list, int first_group, struct panel *panel);
    /* 32 rows, each times its factor, become input group `group` of a run of panels, whose
     * outputs are the rows' columns in the order of sum_place. */
    void (*unpack_columns)(const struct row_list *list, const float *factors, int group,
                           struct panel *panels);
    void (*multiply)(const struct product *product);

    /* Reads one head's tiles once for up to ATTEND_QUERIES queries. */
    void (*attend)(const uint8_t *tiles, enum kv_type type, int head_dim,
                   struct partial_softmax *partials, int count);

    /* Counts are multiples of 16, except for `activate`. `out` may be `values`. */
    void (*normalize)(const struct shape *shape, const struct norm *norm, const float *values,
                      int count, float *out);
    void (*activate)(const struct shape *shape, float *values, int count);
    void (*accumulate)(float *sum, const float *part, float factor, int count);
    /* Reads a multiple of 1,024 bytes as fast as they will come, and returns their checksum. */
    uint32_t (*read)(const uint8_t *bytes, size_t size);
};

extern const struct kernels kernels_portable, kernels_avx2, kernels_avx512, kernels_neon;

/* Those that this processor can run, slowest first; then NULL. */
const struct kernels *kernels_available(int index);
/* The fastest of them that $HEARTH_CPU allows. NULL if it names none that exists. */
const struct kernels *kernels_choose(struct error *err);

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
