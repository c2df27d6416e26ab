#include "engine/prepare/sketch.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/vectors.h"
#include "engine/pack/quantize.h"

#define SCORE_TYPE WEIGHT_Q4

/* Per direction: the mean over the tokens, and the mean square of what is left. */
struct columns {
    float *means, *squares;
};

static bool allocate(struct linear *l, enum weight_type type, int rows, int width)
{
    size_t stride = row_bytes(type, width);
    *l = (struct linear){{calloc((size_t)rows, stride), stride, type, rows, width},
                         calloc((size_t)rows, sizeof(float))};
    return l->matrix.data && l->bias;
}

static void put_row(struct linear *l, int row, const float *values, const float *importance,
                    float bias)
{
    const struct matrix *m = &l->matrix;
    row_quantize(m->type, values, importance, m->width, (uint8_t *)matrix_row(m, row));
    ((float *)l->bias)[row] = bias;
}

static void measure_columns(struct floats expand, struct columns c)
{
    float share = 1 / (float)expand.rows;
    for (int token = 0; token < expand.rows; token++)
        for (int k = 0; k < expand.width; k++)
            c.means[k] += floats_row(expand, token)[k] * share;
    vector_fill(c.squares, expand.width, 1e-12F);
    for (int token = 0; token < expand.rows; token++) {
        for (int k = 0; k < expand.width; k++) {
            float rest = floats_row(expand, token)[k] - c.means[k];
            c.squares[k] += rest * rest * share;
        }
    }
}

/* Four bits go furthest on columns of no mean and equal size. An estimate is raised by half the
 * variance of its error, which makes the probability right on average, not the logit. */
static void make_score(struct linear *score, struct low_rank *fit, struct columns c)
{
    int rank = fit->expand.width;
    for (int token = 0; token < fit->expand.rows; token++) {
        float error = low_rank_error(fit, token, rank), *row = floats_row(fit->expand, token);
        for (int k = 0; k < rank; k++)
            row[k] = (row[k] - c.means[k]) / sqrtf(c.squares[k]);
        put_row(score, token, row, c.squares, fit->means[token] + error * error / 2);
    }
}

/* The projection takes over the columns' sizes, and in its last row their means. */
static void make_project(struct linear *project, struct low_rank *fit, struct columns c,
                         float *shift)
{
    int rank = fit->project.rows, width = fit->project.width;
    float shift_bias = 0;
    for (int k = 0; k < rank; k++) {
        float *row = floats_row(fit->project, k), size = sqrtf(c.squares[k]);
        for (int i = 0; i < width; i++)
            shift[i] += c.means[k] * row[i];
        shift_bias += c.means[k] * fit->project_bias[k];
        vector_scale(row, width, size);
        put_row(project, k, row, NULL, fit->project_bias[k] * size);
    }
    put_row(project, rank, shift, NULL, shift_bias);
}

bool sketch_make(struct sketch *s, struct low_rank *fit)
{
    *s = (struct sketch){0};
    int rank = fit->project.rows, width = fit->project.width;
    float *room = calloc(2 * (size_t)rank + (size_t)width, sizeof *room);
    bool ok = room && allocate(&s->score, SCORE_TYPE, fit->expand.rows, rank) &&
              allocate(&s->project, WEIGHT_F16, rank + 1, width);
    if (ok) {
        struct columns c = {room, room + rank};
        measure_columns(fit->expand, c);
        make_score(&s->score, fit, c);
        make_project(&s->project, fit, c, room + 2 * rank);
    }
    free(room);
    return ok;
}

void sketch_close(struct sketch *s)
{
    free((void *)s->project.matrix.data);
    free((void *)s->project.bias);
    free((void *)s->score.matrix.data);
    free((void *)s->score.bias);
    *s = (struct sketch){0};
}
