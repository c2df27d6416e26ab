/* The CPU rounds as it adds down rows, so agreeing with it shows the GPU's sum only to a few
 * percent. Here that sum is held to one in double precision. */
#include <stdio.h>

#include "tests/unit/cuda/rig.h"

enum { WIDTH = 1184 };

struct reference {
    const struct matrix *down;
    float added[WIDTH];
};

static void add_rows(void *context, enum tap tap, int layer, const float *values, size_t stride,
                     int tokens)
{
    (void)layer, (void)stride, (void)tokens;
    struct reference *r = context;
    if (tap != TAP_NEURONS)
        return;
    double sum[WIDTH] = {0};
    float row[WIDTH];
    for (int n = 0; n < r->down->rows; n++) {
        row_decode(r->down->type, matrix_row(r->down, n), WIDTH, row);
        for (int i = 0; i < WIDTH; i++)
            sum[i] += (double)values[n] * row[i];
    }
    for (int i = 0; i < WIDTH; i++)
        r->added[i] = (float)sum[i];
}

static void run_ffn(struct device *d, const struct step *step, float *added)
{
    float before[WIDTH];
    struct error err;
    for (int i = 0; i < WIDTH; i++)
        before[i] = (float)(i * i % 31) / 9 - 1.6F;
    d->ops->load(d, step, before);
    d->ops->mix(d, 0);
    cr_assert(d->ops->store(d, before, &err), "%s", err.message);
    d->ops->ffn(d, 0, true);
    d->ops->add(d, 0, NULL);
    cr_assert(d->ops->store(d, added, &err), "%s", err.message);
    for (int i = 0; i < WIDTH; i++)
        added[i] -= before[i];
}

Test(exactness, down_rows_of_every_type_are_added_without_rounding)
{
    struct gpu *g = rig_gpu();
    for (int type = 0; !weight_type_is_imported(type); type++) {
        char name[32];
        snprintf(name, sizeof name, "%s, %d wide", weight_formats[type].name, WIDTH);
        struct comparison c = {.gpu = g, .subject = rig_subject(rig_case(name))};
        subject_place(c.subject, 0, 1, false);
        struct device *d = gpu_device_open(g, &c.subject->job, NULL, &c.err);
        cr_assert(d, "%s", c.err.message);
        struct reference want = {.down = &c.subject->model->layers[0].ffn.down.matrix};
        struct state *state = rig_state(d, &c.subject->job);
        struct step steps[] = {
            {.tokens = 1, .state = state, .observer = &(struct observer){add_rows, &want}},
            {.tokens = 1, .decoding = true, .state = state}};
        for (int i = 0; i < 2; i++) {
            float got[WIDTH];
            run_ffn(d, &steps[i], got);
            cr_expect(compare_values(&c, i ? "decoding" : "a batch", got, want.added, WIDTH, 1e-5),
                      "%s", c.err.message);
        }
        d->ops->close(d);
        subject_close(c.subject);
    }
    rig_close(g);
}
