/* The BLAS and LAPACK routines that fitting needs. The libraries are loaded only meanwhile, so
 * that their threads never meet a chat. */
#pragma once

#include <cblas.h>
#include <lapacke.h>

#include "engine/base/error.h"

struct algebra {
    void *blas, *lapack;
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_ssyrk) *ssyrk;
    __typeof__(cblas_strmm) *strmm;
    __typeof__(cblas_strsm) *strsm;
    __typeof__(LAPACKE_spotrf) *spotrf;
    __typeof__(LAPACKE_ssyevr) *ssyevr;
};

/* `a` needs algebra_close() whatever happens. */
bool algebra_open(struct algebra *a, int threads, struct error *err);
/* Accepts {0}. */
void algebra_close(struct algebra *a);

/* Rows of floats, `stride` apart. */
struct floats {
    float *data;
    int rows, width, stride;
};

/* Zeroed, and for the caller to free. `data` is NULL if memory ran out. */
struct floats floats_new(int rows, int width);

static inline float *floats_row(struct floats f, int row)
{
    return f.data + (size_t)row * f.stride;
}

/* Views of some rows, or of some columns. */
static inline struct floats floats_rows(struct floats f, int first, int count)
{
    return (struct floats){floats_row(f, first), count, f.width, f.stride};
}

static inline struct floats floats_columns(struct floats f, int first, int count)
{
    return (struct floats){f.data + first, f.rows, count, f.stride};
}

/* Sets every row to `values`, or to zeros if that is NULL. */
void floats_fill(struct floats f, const float *values);

/* Adds to out[i][j] the product of row i of `left` with row j of `right`. */
void algebra_add_products(const struct algebra *a, struct floats left, struct floats right,
                          struct floats out);
/* Adds the products of every two columns of `f` to the lower triangle of `out`. */
void algebra_add_gram(const struct algebra *a, struct floats f, struct floats out);
