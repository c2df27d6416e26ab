/* The self-check: small models read a prompt and decode, on the CPU alone and split with the GPU.
 */
#include <stdlib.h>

#include "cuda/test_model.h"
#include "engine/base/numbers.h"

/* Both devices round inputs to 8 bits for integer weights, but not at all the same places. */
static const double HALF_TOLERANCE = 0.005, INTEGER_TOLERANCE = 0.08;

struct check {
    struct gpu *gpu;
    struct pool *pool;
    uint64_t budget_bytes;
    bool complete;
};

static bool compare(struct gpu *g, enum weight_type type, const float *cpu, const float *gpu)
{
    double error = 0, size = 0;
    for (int i = 0; i < TEST_MODEL_RESULTS; i++) {
        error += ((double)gpu[i] - cpu[i]) * ((double)gpu[i] - cpu[i]);
        size += (double)cpu[i] * cpu[i];
    }
    double difference = sqrt(error / size);
    return difference <= (type == WEIGHT_F16 ? HALF_TOLERANCE : INTEGER_TOLERANCE) ||
           card_fail(g, GPU_MISMATCH,
                     "%s's results for %s weights differ from the CPU's by %.1f%%; please report "
                     "this, with the output of `make gpu-check`",
                     g->facts.name, weight_formats[type].name, 100 * difference);
}

static bool check_one(struct check *c, enum test_model_style style, enum weight_type type,
                      struct error *err)
{
    struct test_model *s = test_model_open(c->gpu, style, type, c->budget_bytes);
    if (!s)
        return card_check(c->gpu, err);
    c->complete = c->complete && !s->narrowed;
    if (gpu_job_bytes(&s->job) > c->budget_bytes) { /* then no real model has room either */
        test_model_close(s);
        return true;
    }
    float cpu[TEST_MODEL_RESULTS], gpu[TEST_MODEL_RESULTS];
    struct device *device = gpu_device_open(c->gpu, &s->job, NULL, err);
    bool ok = device && test_model_run(s, c->pool, NULL, cpu, err) &&
              test_model_run(s, c->pool, device, gpu, err) && compare(c->gpu, type, cpu, gpu);
    if (device)
        device->ops->close(device);
    test_model_close(s);
    return card_check(c->gpu, err) && ok;
}

static bool check_all(struct check *c, struct error *err)
{
    for (int type = 0; type < WEIGHT_TYPE_COUNT; type++)
        if (!check_one(c, TEST_MODEL_GATED, type, err))
            return false;
    /* With integer weights, rounding could tip a choice one way here and the other way there. */
    return check_one(c, TEST_MODEL_RELU, WEIGHT_F16, err) &&
           check_one(c, TEST_MODEL_EXPERTS, WEIGHT_F16, err);
}

bool gpu_self_check(struct gpu *g, struct pool *pool, uint64_t budget_bytes,
                    const char *cache_folder, struct error *err)
{
    char *record =
        cache_folder ? string_format("%s/gpu-%s.checked", cache_folder, g->facts.identity) : NULL;
    bool ok = record && file_exists(record);
    struct check c = {.gpu = g, .pool = pool, .complete = true};
    if (!ok && gpu_available_bytes(g, &c.budget_bytes, err)) {
        c.budget_bytes = MIN(c.budget_bytes, budget_bytes);
        ok = check_all(&c, err);
        /* If the pass cannot be recorded, the check only runs again. */
        struct error ignored = {0};
        if (ok && c.complete && record && folder_create(cache_folder, &ignored))
            file_write(record, "passed\n", 7, &ignored);
    }
    free(record);
    return ok;
}
