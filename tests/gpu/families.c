/* Each family's tiny model, split across both devices, gives transformers' answers. */
#include <string.h>

#include "tests/support/families.h"
#include "tests/unit/cuda/rig.h"

static double split_error(struct gpu *g, const struct family_case *c, const struct model *model,
                          bool one_by_one)
{
    const struct shape *shape = &model->shape;
    struct layer_placement layers[16];
    cr_assert_leq(shape->layers, 16);
    for (int i = 0; i < shape->layers; i++) {
        const struct ffn *f = layer_divisible(&model->layers[i]);
        int cut = ffn_cut_neurons(f), half = (f->neurons / cut + 1) / 2 * cut;
        layers[i] = (struct layer_placement){true, half, 0};
    }
    struct placement placement = {.layers = layers, .gpu_head = true};
    struct gpu_job job = {.model = model,
                          .context = c->count,
                          .batch = 64,
                          .placement = &placement,
                          .budget_bytes = UINT64_MAX};
    struct error err;
    struct device *d = gpu_device_open(g, &job, NULL, &err);
    cr_assert(d, "%s", err.message);
    struct session_options options = {
        .context = c->count, .batch = 64, .pool = rig_pool(), .placement = &placement, .gpu = d};
    struct session *session = session_open(model, &options, &err);
    cr_assert(session, "%s", err.message);
    double error = family_case_error(c, model, session, one_by_one);
    session_close(session);
    d->ops->close(d);
    return error;
}

static void expect_answers(bool one_by_one)
{
    struct gpu *g = rig_gpu();
    struct family_case c;
    int tried = 0;
    for (int i = 0; family_case_at(i, &c); i++) {
        /* Another file format makes the same pack. */
        if (strstr(c.name, ".gguf"))
            continue;
        struct model *model = pack_and_open(c.path, NULL, rig_pool());
        double error = split_error(g, &c, model, one_by_one);
        cr_expect(error <= c.tolerance, "%s: off by %g", c.name, error);
        model_close(model);
        tried++;
    }
    cr_expect_gt(tried, 15);
    rig_close(g);
}

Test(families, in_batches)
{
    expect_answers(false);
}

Test(families, token_by_token)
{
    expect_answers(true);
}
