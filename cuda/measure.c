#include "cuda/measure.h"

#include <stdlib.h>

#include "cuda/test_model.h"
#include "cuda/uploader.h"
#include "engine/base/clock.h"
#include "engine/base/numbers.h"

enum {
    ROW_WIDTH = 4096,
    INPUT_BYTES = 8192, /* its codes, scales and sums */
    MOST_READ_BYTES = 1 << 30,
    UPLOAD_BYTES = 4 << 20,
};

static const double LEAST_SECONDS = 0.025;

double card_time(struct gpu *g, void (*queue)(void *context), void *context)
{
    double seconds = 0;
    for (int calls = 1, rounds = 0; !g->failed; calls *= 2, rounds++) {
        double start = clock_seconds();
        for (int i = 0; i < calls; i++)
            queue(context);
        CARD_DO(g, cuStreamSynchronize, g->work);
        seconds = (clock_seconds() - start) / calls;
        if (rounds && seconds * calls >= LEAST_SECONDS)
            break;
    }
    return seconds;
}

struct stretch {
    struct gpu *gpu;
    uint8_t *memory;
    size_t bytes;
    struct dot_arguments dot;
    struct pinned pinned;
};

static void queue_sweep(void *context)
{
    struct stretch *s = context;
    launch_sweep(s->gpu, grid_line(2 * (size_t)s->gpu->facts.processors),
                 &(struct sweep_arguments){s->memory, s->bytes, (uint32_t *)s->memory});
}

static void queue_dot(void *context)
{
    struct stretch *s = context;
    launch_dot(s->gpu, grid_line(s->gpu->facts.processors), &s->dot);
}

static void queue_upload(void *context)
{
    struct stretch *s = context;
    CARD_DO(s->gpu, cuMemcpyHtoDAsync_v2, s->memory, s->pinned.memory, s->pinned.bytes,
            s->gpu->work);
}

/* Takes the stretch for an input, as many 4-bit rows as fit, and their results. */
static struct dot_arguments describe_dot(const struct stretch *s)
{
    size_t pitch = uploader_pitch(WEIGHT_Q4, ROW_WIDTH);
    struct rows rows = {.data = s->memory + INPUT_BYTES,
                        .type = WEIGHT_Q4,
                        .count = (int)((s->bytes - INPUT_BYTES) / (pitch + sizeof(float))),
                        .width = ROW_WIDTH,
                        .pitch = (int)pitch};
    return (struct dot_arguments){
        .products = {
            .list = {{.rows = rows, .out = (float *)(rows.data + pitch * rows.count)}},
            .count = 1,
            .input = {.values = (float *)s->memory,
                      .codes = (uint32_t *)s->memory,
                      .scales = (float *)(s->memory + ROW_WIDTH),
                      .sums = (uint32_t *)(s->memory + ROW_WIDTH + ROW_WIDTH / 8),
                      .width = ROW_WIDTH},
            .tasks = {.count = 1, .members = 1, .per_token = 1},
        }};
}

uint64_t gpu_measured_bytes(const struct gpu *g, uint64_t budget_bytes)
{
    /* A sixteenth of any card is several times its cache. */
    size_t bytes = MIN(MAX(g->facts.total_bytes / 16, 2 * (size_t)INPUT_BYTES), MOST_READ_BYTES);
    return MIN(bytes, budget_bytes) / 16 * 16;
}

static void measure_bandwidths(struct gpu *g, uint64_t budget_bytes, struct gpu_rates *rates)
{
    struct stretch s = {.gpu = g, .bytes = gpu_measured_bytes(g, budget_bytes)};
    s.memory = card_allocate(g, s.bytes);
    s.pinned = card_pin(g, MIN(s.bytes, UPLOAD_BYTES));
    CARD_DO(g, cuMemsetD8Async, s.memory, 0x21, s.bytes, g->work);
    if (!g->failed) {
        memset(s.pinned.memory, 0, s.pinned.bytes);
        s.dot = describe_dot(&s);
        const struct rows *rows = &s.dot.products.list[0].rows;
        rates->read_bytes_per_s = (double)s.bytes / card_time(g, queue_sweep, &s);
        rates->decode_bytes_per_s = (double)rows->count * rows->pitch / card_time(g, queue_dot, &s);
        rates->upload_bytes_per_s = (double)s.pinned.bytes / card_time(g, queue_upload, &s);
    }
    card_drain(g);
    card_unpin(g, &s.pinned);
    card_free(g, s.memory);
}

static void queue_layer(void *context)
{
    struct device *d = context;
    d->ops->mix(d, 0);
    d->ops->ffn(d, 0, false);
    d->ops->add(d, 0, NULL);
}

/* There and back with no neurons on either side, so that nothing hides the wait. */
static void queue_handoff(void *context)
{
    struct device *d = context;
    struct handoff handoff;
    struct error kept_by_card;
    d->sharing->send(d, 0);
    if (d->sharing->collect(d, &handoff, &kept_by_card))
        d->ops->add(d, 0, handoff.input);
}

/* A layer with next to no weights takes only what launching it takes. */
static void measure_latencies(struct gpu *g, const struct test_model *s, struct gpu_rates *rates)
{
    struct error kept_by_card;
    struct device *d = gpu_device_open(g, &s->job, NULL, &kept_by_card);
    if (!d)
        return;
    struct state state = {{s->job.kv, s->job.context, s->job.batch},
                          (uint8_t *[]){d->ops->state_memory(d, 0, &kept_by_card)},
                          0};
    struct step step = {.tokens = 1, .decoding = true, .state = &state};
    d->ops->load(d, &step, s->model.final_norm.weight);
    rates->launch_seconds = card_time(g, queue_layer, d);
    d->ops->mix(d, 0);
    rates->handoff_seconds = card_time(g, queue_handoff, d);
    d->ops->close(d);
}

bool gpu_measure(struct gpu *g, uint64_t budget_bytes, struct gpu_rates *rates, struct error *err)
{
    uint64_t available;
    if (!gpu_available_bytes(g, &available, err))
        return false;
    budget_bytes = MIN(budget_bytes, available);
    struct test_model *s = test_model_open(
        g, (struct test_model_kind){TEST_MODEL_GATED, WEIGHT_Q4, 1184, 1}, budget_bytes);
    if (s)
        measure_latencies(g, s, rates);
    test_model_close(s);
    measure_bandwidths(g, budget_bytes, rates);
    return card_check(g, err);
}
