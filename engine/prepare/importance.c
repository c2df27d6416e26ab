#include "engine/prepare/importance.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/vectors.h"

enum { SAMPLED_ROWS = 256 };

void head_input(const struct model *m, const float *residual, float *out)
{
    const struct norm *norm = &m->final_norm;
    int width = m->shape.width;
    double mean = 0;
    for (int i = 0; i < width && m->shape.norm == NORM_LAYER; i++)
        mean += (double)residual[i] / width;
    double variance = fmax(vector_square(residual, width) / width - mean * mean, 0);
    double scale = 1 / sqrt(variance + m->shape.norm_epsilon);
    for (int i = 0; i < width; i++) {
        double value = residual[i];
        if (norm->weight)
            value = (value - mean) * scale * norm->weight[i] + (norm->bias ? norm->bias[i] : 0);
        out[i] = (float)value;
    }
}

/* Adds how strongly `matrix` reads each element through `norm`, scaled to a mean of `weight`.
 * `scratch` is [2][width]. */
static void add_reader(const struct matrix *matrix, const struct norm *norm, float weight,
                       float *scratch, float *sums)
{
    if (!matrix->data)
        return;
    int width = matrix->width;
    float *row = scratch, *columns = scratch + width;
    memset(columns, 0, width * sizeof *columns);
    for (int r = 0; r < matrix->rows; r += MAX(matrix->rows / SAMPLED_ROWS, 1)) {
        row_decode(matrix->type, matrix_row(matrix, r), width, row);
        for (int i = 0; i < width; i++)
            columns[i] += row[i] * row[i];
    }
    double total = 0;
    for (int i = 0; i < width; i++) {
        columns[i] *= norm->weight ? norm->weight[i] * norm->weight[i] : 1;
        total += columns[i];
    }
    for (int i = 0; i < width && total > 0 && isfinite(total); i++)
        sums[i] += (float)(columns[i] * weight * width / total);
}

bool importance_of_residual(const struct model *m, float *out, struct error *err)
{
    int width = m->shape.width, last = m->shape.layers - 1;
    float *scratch = calloc(2 * (size_t)width, sizeof *scratch);
    if (!scratch)
        return fail_memory(err);
    float *sums = memset(out + (size_t)last * width, 0, width * sizeof *out);
    /* The head counts for as much as a quarter of the layers. */
    add_reader(&m->head.matrix, &m->final_norm, (float)m->shape.layers / 2, scratch, sums);
    for (int l = last; l > 0; l--) {
        const struct layer *layer = &m->layers[l];
        sums = memcpy(sums - width, sums, width * sizeof *out);
        const struct mixer *mixer = &layer->mixer;
        add_reader(&mixer->attention.v.matrix, &mixer->norm, 1, scratch, sums);
        add_reader(&mixer->recurrence.input.matrix, &mixer->norm, 1, scratch, sums);
        add_reader(&layer->ffn.up.matrix, &layer->ffn.norm, 1, scratch, sums);
        if (m->path)
            mapping_release(m->file.data, m->file.size);
    }
    for (int l = 0; l <= last; l++) {
        const float *post = m->layers[l].ffn_post_norm.weight;
        for (int i = 0; i < width && post; i++)
            out[(size_t)l * width + i] *= post[i] * post[i];
    }
    free(scratch);
    return true;
}
