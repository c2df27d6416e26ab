/* A part's rows within a source's tensor, however that is fused, turned or shuffled. */
#pragma once

#include "engine/formats/tensor.h"
#include "engine/model/weights.h"

/* The tensor is a list of lines. A vector is a column: its lines hold one value each. */
struct view {
    const char *name; /* of the tensor; NULL if there is none */
    const uint8_t *data;
    enum tensor_type type;
    size_t line_values;
    int rows, width;
    bool transposed; /* a row runs across the lines, not along one */
    /* Row r is stored at first + r / run * step + r % run; `run` is 0 for one unbroken run. */
    int first, run, step;
    /* In each head of `head_dim` rows, the first `paired` are stored as j, j + paired / 2, ... */
    int head_dim, paired;
};

/* Reading is quickest this many rows at a time, starting at a multiple of it. */
int view_tile_rows(const struct view *v);

/* Writes `count` rows, `stride` floats apart. `first` and `count` make at most one tile. */
void view_read(const struct view *v, int first, int count, float *values, size_t stride);

/* The weight type that holds the view's rows exactly, or WEIGHT_TYPE_COUNT. */
enum weight_type view_exact_type(const struct view *v);
/* Copies a row into that type, without rounding. False if a scale in it is not finite. */
bool view_move_row(const struct view *v, int row, uint8_t *out);
