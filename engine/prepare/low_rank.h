/* The best few directions from which to estimate a matrix's outputs, in closed form.
 *
 * With C the covariance of the inputs and L its Cholesky factor, the rows of W L are the outputs as
 * functions of white noise. Their principal directions B give
 *
 *     W x + b = (W L B) (B' L^-1 (x - mean)) + (W mean + b) + what B misses.
 *
 * The directions come strongest first, so a fit also holds the fit of every lower rank. */
#pragma once

#include "engine/model/model.h"
#include "engine/prepare/algebra.h"

struct low_rank {
    struct floats project; /* [rank][width]; its results have unit variance */
    float *project_bias;   /* [rank] */
    struct floats expand;  /* [outputs][rank] */
    float *means;          /* [outputs] */
    float *variances;      /* [outputs] */
};

/* The matrix is `slices` of equal size, end to end, and the first has all the biases.
 * Fits to `inputs` [token][width], which it overwrites. Each output counts by its `weights`
 * [outputs] after being scaled to unit variance; NULL counts all alike. `rank` is at most the
 * width. `out` needs low_rank_close() whatever happens. */
bool low_rank_fit(struct low_rank *out, const struct algebra *a, const struct linear *slices,
                  int slice_count, const float *weights, struct floats inputs, int rank,
                  struct error *err);
void low_rank_close(struct low_rank *f);

/* The deviation of the part of an output that the first `rank` directions miss. Never 0. */
float low_rank_error(const struct low_rank *f, int output, int rank);

/* Decodes rows of `m`, from `first`, to fill `out`. */
void floats_decode(struct floats out, const struct matrix *m, int first);
