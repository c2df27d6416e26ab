#include "tests/gpu/planted.h"

#include <stdlib.h>

#include "app/cli/settings.h"
#include "app/planning/typical.h"
#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/pack/quantize.h"
#include "tests/support/synthetic.h"

enum { DISTINCT_NEURONS = 1021 };

/* In standard deviations. It has the predictor choose a few times as many neurons as fire. */
static const float MARGIN = 0.6F;

/* Draws a row that takes inputs of unit size to an output of unit size. */
static void draw_row(float *values, int width, uint64_t *random)
{
    for (int i = 0; i < width; i++)
        values[i] = (float)((random_unit(random) - 0.5) * sqrt(12.0 / width));
}

static bool make_matrix(struct matrix *m, int rows, int width)
{
    size_t stride = row_bytes(WEIGHT_Q8, width);
    *m = (struct matrix){calloc(1, stride * rows + WEIGHT_SLACK_BYTES), stride, WEIGHT_Q8, rows,
                         width};
    return m->data;
}

static void put_row(const struct matrix *m, int row, const float *values)
{
    row_quantize(m->type, values, NULL, m->width, (uint8_t *)matrix_row(m, row));
}

static void copy_row(const struct matrix *to, int row, const struct matrix *from, int source)
{
    memmove((uint8_t *)matrix_row(to, row), matrix_row(from, source),
            row_bytes(to->type, to->width));
}

/* `floats` has room for the projection, and two more rows. */
static void plant_rows(const struct planted *p, float *floats)
{
    const struct shape *shape = &p->model->shape;
    const struct matrix *first = &p->model->layers[0].ffn.up.matrix;
    size_t width = shape->width;
    int rank = p->project.rows, distinct = MIN(DISTINCT_NEURONS, p->score.rows);
    float *score = floats + rank * width, *up = score + width;
    uint64_t random = 7;
    for (int k = 0; k < rank; k++) {
        draw_row(floats + k * width, shape->width, &random);
        put_row(&p->project, k, floats + k * width);
    }
    for (int n = 0; n < distinct; n++) {
        draw_row(score, rank, &random);
        memset(up, 0, width * sizeof *up);
        for (int k = 0; k < rank; k++)
            for (size_t i = 0; i < width; i++)
                up[i] += score[k] * floats[k * width + i];
        put_row(&p->score, n, score);
        put_row(first, n, up);
    }
    for (int n = 0; n < p->score.rows; n++) {
        copy_row(&p->score, n, &p->score, n % distinct);
        for (int layer = 0; layer < shape->layers; layer++)
            copy_row(&p->model->layers[layer].ffn.up.matrix, n, first, n % distinct);
    }
}

/* A neuron fires at the rate at which a standard normal is above minus its bias. */
static void plant_biases(const struct planted *p, double *rates)
{
    const struct shape *shape = &p->model->shape;
    skew_rates(typical_layer(p->model->layers, SPARSITY_SAFE).firing, rates, p->score.rows);
    for (int n = 0; n < p->score.rows; n++) {
        p->bias[n] = 0;
        for (int halving = 0; halving < 12; halving++)
            p->bias[n] += ldexpf(erfc(-p->bias[n] / M_SQRT2) / 2 < rates[n] ? 3 : -3, -halving);
    }
    for (int layer = 0; layer < shape->layers; layer++) {
        p->model->layers[layer].ffn.up.bias = p->bias;
        p->selectors[layer] = (struct selector){
            .kind = SELECTOR_PREDICTOR,
            .threshold = -MARGIN,
            .predictor = {.project = {p->project, NULL}, .score = {p->score, p->bias}},
        };
    }
}

bool planted_open(struct planted *p, bool small, struct error *err)
{
    struct synthetic spec = synthetic_relu();
    spec.type = WEIGHT_Q4;
    spec.firing_share = 0.03F;
    spec.shape.layers = small ? 4 : 32;
    spec.shape.width = small ? 128 : 4096;
    spec.heads = spec.kv_heads = small ? 2 : 32;
    spec.neurons = small ? 2048 : 16384;
    spec.shape.vocabulary = small ? 301 : 50272;
    int rank = small ? 32 : 256, width = spec.shape.width, neurons = spec.neurons;
    *p = (struct planted){.model = synthetic_open(&spec, err),
                          .selectors = calloc(spec.shape.layers, sizeof *p->selectors),
                          .bias = calloc(neurons, sizeof *p->bias)};
    float *floats = calloc((size_t)(rank + 2) * width, sizeof *floats);
    double *rates = calloc(neurons, sizeof *rates);
    bool ok = p->model && p->selectors && p->bias && floats && rates &&
              make_matrix(&p->project, rank, width) && make_matrix(&p->score, neurons, rank);
    if (ok) {
        plant_rows(p, floats);
        plant_biases(p, rates);
    }
    free(floats);
    free(rates);
    return ok || fail_memory(err);
}

void planted_close(struct planted *p)
{
    synthetic_close(p->model);
    free(p->selectors);
    free((void *)p->project.data);
    free((void *)p->score.data);
    free(p->bias);
}
