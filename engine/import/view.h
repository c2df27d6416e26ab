/* A part's rows within a source's tensor, however that is fused, turned or shuffled. */
#pragma once

#include "engine/formats/tensor.h"

/* Some of a view's rows. Its row r is stored at first + r / run * step + r % run. */
struct stretch {
    int rows; /* 0 for all that are left */
    int first;
    int run, step; /* 0 for one unbroken run */
};

/* The tensor is a list of lines. A vector is a column: its lines hold one value each. */
struct view {
    const char *name;    /* of the tensor; NULL if there is none */
    const uint8_t *data; /* NULL reads as zeros */
    enum tensor_type type;
    const uint8_t *exponents; /* of TENSOR_MXFP4_APART: a scale for each block; or NULL */
    size_t line_values;
    int rows, width;
    bool transposed; /* a row runs across the lines, not along one */
    struct stretch stretches[3];
    /* In each head of `head_dim` rows, the first `paired` are stored as j, j + paired / 2, ... */
    int head_dim, paired;
};

/* Reading is quickest this many rows at a time, starting at a multiple of it. */
int view_tile_rows(const struct view *v);

/* Writes `count` rows, `stride` floats apart. `first` and `count` make at most one tile. */
void view_read(const struct view *v, int first, int count, float *values, size_t stride);

/* As repack_row, in a quantised view that is not transposed. */
bool view_move_row(const struct view *v, int row, uint8_t *out);

/* These take a view of a whole tensor's rows in their own order, or of one plane's. */
struct view view_transposed(struct view v);
/* `first` and `count` are whole blocks, unless the view is transposed. */
struct view view_of_columns(struct view v, int first, int count);
