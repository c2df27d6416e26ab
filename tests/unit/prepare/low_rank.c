#include "engine/prepare/low_rank.h"

#include <criterion/criterion.h>
#include <math.h>

#include "engine/base/random.h"
#include "tests/unit/prepare/support.h"

enum { TOKENS = 2000, CAUSES = 32, NOISE_PERCENT = 20 };

static float uniform(uint64_t *seed)
{
    return (float)(2 * random_unit(seed) - 1);
}

/* Inputs around a mean, made of a few causes and some noise. */
static struct floats draw_inputs(int width, uint64_t seed)
{
    struct floats inputs = floats_new(TOKENS, width);
    for (int t = 0; t < TOKENS; t++) {
        float causes[CAUSES];
        for (int c = 0; c < CAUSES; c++)
            causes[c] = uniform(&seed);
        for (int i = 0; i < width; i++)
            floats_row(inputs, t)[i] =
                (float)(i % 3) + causes[i % CAUSES] + uniform(&seed) * NOISE_PERCENT / 100;
    }
    return inputs;
}

static double dot(const float *a, const float *b, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

Test(low_rank, finds_the_causes_and_knows_its_own_error)
{
    struct error err = {0};
    struct model *model = synthetic_model(synthetic_relu());
    const struct linear *up = &model->layers[0].ffn.up;
    int width = up->matrix.width, outputs = 40;
    struct floats inputs = draw_inputs(width, 1), others = draw_inputs(width, 2);
    struct floats weights = floats_new(outputs, width);
    floats_decode(weights, &up->matrix, 0);
    struct algebra algebra;
    struct low_rank fit;
    MUST(algebra_open(&algebra, 1, &err));
    MUST(low_rank_fit(&fit, &algebra, up, 1, NULL, inputs, 2 * CAUSES, &err));

    double missed = 0, foreseen = 0, variance = 0;
    for (int t = 0; t < TOKENS; t++) {
        float hidden[CAUSES];
        for (int k = 0; k < CAUSES; k++)
            hidden[k] = (float)dot(floats_row(fit.project, k), floats_row(others, t), width) +
                        fit.project_bias[k];
        for (int n = 0; n < outputs; n++) {
            double truth = dot(floats_row(weights, n), floats_row(others, t), width) + up->bias[n];
            missed += pow(truth - fit.means[n] - dot(floats_row(fit.expand, n), hidden, CAUSES), 2);
            foreseen += pow(low_rank_error(&fit, n, CAUSES), 2);
            variance += pow(truth - fit.means[n], 2);
        }
    }
    /* The noise is 4% of the causes' variance. The fit allows for more of it than it has seen. */
    cr_expect_leq(missed / variance, 0.04, "%g", missed / variance);
    cr_expect(foreseen >= missed && foreseen <= 2 * missed, "%g", foreseen / missed);
    low_rank_close(&fit);
    algebra_close(&algebra);
    free(inputs.data);
    free(others.data);
    free(weights.data);
    synthetic_close(model);
}
