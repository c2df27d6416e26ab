/* The self-check: small models read a prompt and decode, on the CPU alone and split. */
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

static bool check_one(struct check *c, struct test_model_kind kind, struct error *err)
{
    struct test_model *s = test_model_open(c->gpu, kind, c->budget_bytes);
    if (!s)
        return card_check(c->gpu, err);
    c->complete = c->complete && s->kind.width == kind.width;
    if (gpu_job_bytes(&s->job) > c->budget_bytes) { /* then no real model has room either */
        test_model_close(s);
        return true;
    }
    float cpu[TEST_MODEL_RESULTS], gpu[TEST_MODEL_RESULTS];
    struct device *device = gpu_device_open(c->gpu, &s->job, NULL, err);
    bool ok = device && test_model_run(s, c->pool, NULL, cpu, err) &&
              test_model_run(s, c->pool, device, gpu, err) && compare(c->gpu, kind.type, cpu, gpu);
    if (device)
        device->ops->close(device);
    test_model_close(s);
    return card_check(c->gpu, err) && ok;
}

/* Each width ends in a short block. 1,184 gives a team's lanes more than one turn, and the two
 * large ones have the larger teams, as real models do. What chooses is in f16: with integer
 * weights, rounding could tip a choice one way here and the other way there. */
static bool check_all(struct check *c, struct error *err)
{
    static const struct test_model_kind others[] = {
        {TEST_MODEL_RELU, WEIGHT_F16, 288, TEST_MODEL_BATCH},
        {TEST_MODEL_HYBRID, WEIGHT_F16, 160, TEST_MODEL_BATCH},
        {TEST_MODEL_GATED, WEIGHT_Q4, 288, TEST_MODEL_BATCH},
        {TEST_MODEL_GATED, WEIGHT_Q4M, 4128, 1},
        {TEST_MODEL_GATED, WEIGHT_Q6S, 8224, 1},
    };
    bool ok = true;
    for (int type = 0; ok && type < WEIGHT_TYPE_COUNT; type++)
        ok = check_one(
            c, (struct test_model_kind){TEST_MODEL_GATED, type, 1184, MAX_DECODE_TOKENS + 1}, err);
    for (size_t i = 0; ok && i < COUNT_OF(others); i++)
        ok = check_one(c, others[i], err);
    return ok;
}

/* The plainer products take over from tensor cores that fail. */
static bool check_with_fallback(struct check *c, struct error *err)
{
    struct gpu *g = c->gpu;
    if (check_all(c, err))
        return true;
    if (g->fault != GPU_MISMATCH || !g->facts.uses_tensor_cores)
        return false;
    g->facts.uses_tensor_cores = g->failed = false;
    g->fault = GPU_FINE;
    return check_all(c, err);
}

bool gpu_self_check(struct gpu *g, struct pool *pool, uint64_t budget_bytes,
                    const char *cache_folder, struct error *err)
{
    char *records[2] = {0}; /* by whether tensor cores are used */
    for (int i = 0; cache_folder && i < 2; i++)
        records[i] = string_format("%s/gpu-%s%s.checked", cache_folder, g->facts.identity,
                                   i ? "" : "-plain");
    if (records[0] && file_exists(records[0]))
        g->facts.uses_tensor_cores = false;
    const char *record = records[g->facts.uses_tensor_cores];
    bool ok = record && file_exists(record);
    struct check c = {.gpu = g, .pool = pool, .complete = true};
    if (!ok && gpu_available_bytes(g, &c.budget_bytes, err)) {
        c.budget_bytes = MIN(c.budget_bytes, budget_bytes);
        ok = check_with_fallback(&c, err);
        record = records[g->facts.uses_tensor_cores];
        /* If the pass cannot be recorded, the check only runs again. */
        struct error ignored = {0};
        if (ok && c.complete && record && folder_create(cache_folder, &ignored))
            file_write(record, "passed\n", 7, &ignored);
    }
    free(records[0]);
    free(records[1]);
    return ok;
}
