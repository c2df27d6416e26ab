#include "engine/prepare/low_rank.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/vectors.h"

enum { BLOCK_ROWS = 1024 }; /* of the matrix, held as floats at one time */

struct workspace {
    const struct algebra *algebra;
    const struct linear *slices;
    int width, outputs;
    struct floats mean;   /* [1][width] */
    struct floats factor; /* L */
    struct floats gram;   /* of the rows of W L */
    struct floats block;
    struct floats directions; /* [rank][width] */
};

void floats_decode(struct floats out, const struct matrix *m, int first)
{
    for (int row = 0; row < out.rows; row++)
        row_decode(m->type, matrix_row(m, first + row), m->width, floats_row(out, row));
}

static bool fail_to_fit(struct error *err)
{
    return fail(err, "a layer's inputs cannot be fitted; prepare on other text, or use "
                     "--sparsity off");
}

/* The fewer the tokens, the more the covariance is drawn towards white noise: other text will
 * stray into directions that these tokens happened to leave empty. */
static bool factor_covariance(struct workspace *w, struct floats inputs, struct error *err)
{
    float *mean = w->mean.data, share = 1 / (float)inputs.rows;
    for (int t = 0; t < inputs.rows; t++)
        for (int i = 0; i < w->width; i++)
            mean[i] += floats_row(inputs, t)[i] * share;
    for (int t = 0; t < inputs.rows; t++)
        for (int i = 0; i < w->width; i++)
            floats_row(inputs, t)[i] = (floats_row(inputs, t)[i] - mean[i]) * sqrtf(share);
    algebra_add_gram(w->algebra, inputs, w->factor);

    double trace = 0;
    for (int i = 0; i < w->width; i++)
        trace += floats_row(w->factor, i)[i];
    double shrinkage = 0.01 + 0.1 * w->width / inputs.rows;
    for (int i = 0; i < w->width; i++)
        floats_row(w->factor, i)[i] += (float)(shrinkage * trace / w->width + 1e-12);
    /* LAPACK counts by columns, so its upper triangle is our lower one. */
    return w->algebra->spotrf(LAPACK_COL_MAJOR, 'U', w->width, w->factor.data, w->width) == 0 ||
           fail_to_fit(err);
}

static struct floats decode_block(const struct workspace *w, int first)
{
    struct floats block = floats_rows(w->block, 0, MIN(BLOCK_ROWS, w->outputs - first));
    for (int row = 0, size = w->slices->matrix.rows; row < block.rows; row++)
        floats_decode(floats_rows(block, row, 1), &w->slices[(first + row) / size].matrix,
                      (first + row) % size);
    return block;
}

static void whiten_outputs(const struct workspace *w, const float *weights, struct low_rank *out)
{
    int outputs = w->outputs;
    struct floats means = {out->means, 1, outputs, outputs};
    floats_fill(means, w->slices->bias);
    for (int first = 0; first < outputs; first += BLOCK_ROWS) {
        struct floats block = decode_block(w, first);
        algebra_add_products(w->algebra, w->mean, block, floats_columns(means, first, block.rows));
        w->algebra->strmm(CblasRowMajor, CblasRight, CblasLower, CblasNoTrans, CblasNonUnit,
                          block.rows, w->width, 1, w->factor.data, w->width, block.data, w->width);
        for (int row = 0; row < block.rows; row++) {
            double variance = vector_square(floats_row(block, row), w->width) + 1e-20;
            double weight = weights ? weights[first + row] : 1;
            out->variances[first + row] = (float)variance;
            vector_scale(floats_row(block, row), w->width, (float)sqrt(weight / variance));
        }
        algebra_add_gram(w->algebra, block, w->gram);
    }
}

static bool find_directions(const struct workspace *w, struct floats scratch, struct error *err)
{
    int rank = w->directions.rows, width = w->width;
    lapack_int found = 0, *support = calloc(2 * (size_t)width, sizeof *support);
    if (!support)
        return fail_memory(err);
    lapack_int status = w->algebra->ssyevr(LAPACK_COL_MAJOR, 'V', 'I', 'U', width, w->gram.data,
                                           width, 0, 0, width - rank + 1, width, 0, &found,
                                           w->block.data, scratch.data, width, support);
    free(support);
    for (int k = 0; k < rank; k++) /* they come weakest first */
        floats_fill(floats_rows(w->directions, k, 1), floats_row(scratch, rank - 1 - k));
    return (status == 0 && found == rank) || fail_to_fit(err);
}

static void split_matrix(const struct workspace *w, struct low_rank *out)
{
    const struct algebra *a = w->algebra;
    int rank = w->directions.rows, width = w->width;
    memcpy(out->project.data, w->directions.data, (size_t)rank * width * sizeof(float));
    a->strsm(CblasRowMajor, CblasRight, CblasLower, CblasNoTrans, CblasNonUnit, rank, width, 1,
             w->factor.data, width, out->project.data, width);
    algebra_add_products(a, w->mean, out->project,
                         (struct floats){out->project_bias, 1, rank, rank});
    vector_scale(out->project_bias, rank, -1);

    a->strmm(CblasRowMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, rank, width, 1,
             w->factor.data, width, w->directions.data, width);
    for (int first = 0; first < out->expand.rows; first += BLOCK_ROWS) {
        struct floats block = decode_block(w, first);
        algebra_add_products(a, block, w->directions, floats_rows(out->expand, first, block.rows));
    }
}

bool low_rank_fit(struct low_rank *out, const struct algebra *a, const struct linear *slices,
                  int slice_count, const float *weights, struct floats inputs, int rank,
                  struct error *err)
{
    int width = slices->matrix.width, outputs = slice_count * slices->matrix.rows;
    *out = (struct low_rank){
        .project = floats_new(rank, width),
        .project_bias = calloc(rank, sizeof(float)),
        .expand = floats_new(outputs, rank),
        .means = calloc(outputs, sizeof(float)),
        .variances = calloc(outputs, sizeof(float)),
    };
    struct floats room = floats_new(1 + 2 * width + BLOCK_ROWS + rank, width);
    if (!room.data || !out->project.data || !out->project_bias || !out->expand.data ||
        !out->means || !out->variances) {
        free(room.data);
        return fail_memory(err);
    }
    struct workspace w = {
        .algebra = a,
        .slices = slices,
        .width = width,
        .outputs = outputs,
        .mean = floats_rows(room, 0, 1),
        .factor = floats_rows(room, 1, width),
        .gram = floats_rows(room, 1 + width, width),
        .block = floats_rows(room, 1 + 2 * width, BLOCK_ROWS),
        .directions = floats_rows(room, 1 + 2 * width + BLOCK_ROWS, rank),
    };
    bool ok = factor_covariance(&w, inputs, err);
    if (ok)
        whiten_outputs(&w, weights, out);
    ok = ok && find_directions(&w, out->project, err);
    if (ok)
        split_matrix(&w, out);
    free(room.data);
    return ok;
}

void low_rank_close(struct low_rank *f)
{
    free(f->project.data);
    free(f->project_bias);
    free(f->expand.data);
    free(f->means);
    free(f->variances);
    *f = (struct low_rank){0};
}

float low_rank_error(const struct low_rank *f, int output, int rank)
{
    double missed = f->variances[output] - vector_square(floats_row(f->expand, output), rank);
    return (float)sqrt(fmax(missed, 1e-3 * f->variances[output]));
}
