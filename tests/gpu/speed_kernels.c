/* Each kernel alone, over more weights than the card's cache holds. */
#include <stdio.h>
#include <stdlib.h>

#include "cuda/measure.h"
#include "cuda/state.h"
#include "engine/base/numbers.h"
#include "tests/gpu/speed.h"

struct rig {
    struct gpu_device *device;
    struct model *model;
    struct step step;
    struct selector *selectors;
    float *residual;
    void (*stage)(struct rig *r, int layer);
};

struct synthetic speed_llama(const struct trial *t, enum weight_type type, int layers)
{
    struct synthetic spec = synthetic_swiglu();
    spec.type = type;
    spec.shape.layers = 2;
    spec.shape.width = 96;
    if (t->small)
        return spec;
    spec.shape.width = 4096;
    spec.shape.heads = spec.shape.kv_heads = 32;
    spec.shape.neurons = 11008;
    spec.shape.vocabulary = 32000;
    uint64_t layer_bytes = row_bytes(type, 4096) * (4 * 4096 + 3 * 11008);
    spec.shape.layers = (int)MAX(MIN((uint64_t)layers, t->vram_bytes / 3 * 2 / layer_bytes), 1);
    return spec;
}

static void stage_dot(struct rig *r, int layer)
{
    const struct held_attention *held = &r->device->layers[layer].attention;
    const struct scratch *s = &r->device->scratch;
    struct dot_arguments a = {.products = {{.rows = held->q, .out = s->vectors},
                                           {.rows = held->k, .out = s->vectors},
                                           {.rows = held->v, .out = s->vectors}},
                              .input = s->ffn_input};
    launch_dot(r->device->gpu, grid_line(r->device->gpu->facts.processors), &a);
}

static void stage_ffn(struct rig *r, int layer)
{
    gpu_ffn(&r->device->base, layer, 0, r->model->shape.neurons);
}

static void stage_attention(struct rig *r, int layer)
{
    gpu_attention(&r->device->base, layer);
}

static void queue_layers(void *context)
{
    struct rig *r = context;
    for (int layer = 0; layer < r->model->shape.layers; layer++)
        r->stage(r, layer);
}

/* The seconds that a stage takes for one layer. */
static double time_stage(struct rig *r, void (*stage)(struct rig *, int), int position, int tokens,
                         const struct selector *selectors)
{
    r->step = (struct step){.position = position, .tokens = tokens, .selectors = selectors};
    r->stage = stage;
    gpu_load(&r->device->base, &r->step, r->residual);
    gpu_attention(&r->device->base, 0);
    return card_time(r->device->gpu, queue_layers, r) / r->model->shape.layers;
}

static void rig_close(struct rig *r)
{
    if (r->device)
        r->device->base.ops->close(&r->device->base);
    synthetic_close(r->model);
    free(r->selectors);
    free(r->residual);
}

static bool rig_open(struct rig *r, struct trial *t, const struct synthetic *spec, int context,
                     enum kv_type kv)
{
    struct layer_placement layers[8];
    for (int i = 0; i < spec->shape.layers; i++)
        layers[i] = (struct layer_placement){true, spec->shape.neurons, 0};
    struct gpu_job job = {.context = context,
                          .batch = t->small ? 8 : 256,
                          .kv = kv,
                          .placement = &(struct placement){.layers = layers},
                          .budget_bytes = t->vram_bytes,
                          .pool = t->pool};
    size_t values = (size_t)job.batch * spec->shape.width;
    *r = (struct rig){.model = synthetic_open(spec, &t->err),
                      .selectors = calloc(spec->shape.layers, sizeof *r->selectors),
                      .residual = calloc(values, sizeof *r->residual)};
    if (!r->model || !r->selectors || !r->residual)
        return fail_memory(&t->err);
    for (size_t i = 0; i < values; i++)
        r->residual[i] = (float)(i * i % 29) / 8 - 1.7F;
    job.model = r->model;
    if (!(r->device = as_gpu(gpu_device_open(t->gpu, &job, NULL, &t->err))))
        return false;
    for (int i = 0; i < spec->shape.layers; i++)
        card_clear(t->gpu, r->device->layers[i].cache, gpu_kv_bytes(&job));
    return true;
}

static void print_rate(const struct trial *t, double bytes, double seconds)
{
    printf("  %8.1f %4.0f%%", bytes / seconds / 1e9,
           100 * bytes / seconds / t->rates.read_bytes_per_s);
}

/* The neurons kernel on a random tenth. The scores are given, so that no predictor is timed. */
static double time_tenth(struct rig *r)
{
    const struct shape *shape = &r->model->shape;
    struct gpu_device *d = r->device;
    for (uint32_t n = 0; n < (uint32_t)shape->neurons; n++)
        uploader_send(&d->uploader, d->scratch.scores + n,
                      &(float){(n * 2654435761U >> 16) % 10 ? -1.0F : 1.0F}, sizeof(float));
    uploader_deliver(&d->uploader);
    for (int i = 0; i < shape->layers; i++)
        r->selectors[i].kind = SELECTOR_PREDICTOR;
    return time_stage(r, stage_ffn, 0, 1, r->selectors);
}

static bool time_type(struct trial *t, enum weight_type type)
{
    struct synthetic spec = speed_llama(t, type, type == WEIGHT_F16 ? 4 : 8);
    struct rig r;
    bool ok = rig_open(&r, t, &spec, 256, KV_F16);
    if (ok) {
        const struct layer *l = r.model->layers;
        double qkv = (double)matrix_bytes(&l->q.matrix) + 2.0 * (double)matrix_bytes(&l->k.matrix);
        double ffn = 3.0 * (double)matrix_bytes(&l->up.matrix);
        int batch = r.device->job.batch;
        double operations = 6.0 * batch * spec.shape.neurons * spec.shape.width;
        printf("  %-5s", weight_formats[type].name);
        print_rate(t, qkv, time_stage(&r, stage_dot, 0, 1, NULL));
        print_rate(t, ffn, time_stage(&r, stage_ffn, 0, 1, NULL));
        print_rate(t, ffn / 10, time_tenth(&r));
        printf("  %14.2f\n", operations / time_stage(&r, stage_ffn, 0, batch, NULL) / 1e12);
    }
    rig_close(&r);
    return ok && card_check(t->gpu, &t->err);
}

/* What a long past adds to the attention stage is the time that reading its cache takes. */
static bool time_attention(struct trial *t, enum kv_type kv, int group)
{
    struct synthetic spec = speed_llama(t, WEIGHT_Q4, 8);
    spec.shape.kv_heads = MAX(spec.shape.heads / group, 1);
    spec.shape.neurons = GROUP_WEIGHTS;
    int depth = t->small ? 1024 : 4096 * group;
    struct rig r;
    bool ok = rig_open(&r, t, &spec, depth, kv);
    if (ok) {
        double seconds = time_stage(&r, stage_attention, depth - 1, 1, NULL) -
                         time_stage(&r, stage_attention, 0, 1, NULL);
        printf("  %-3s cache, %2d KV heads, %5d positions", kv == KV_F16 ? "f16" : "q8",
               spec.shape.kv_heads, depth);
        print_rate(t, (double)gpu_kv_bytes(&r.device->job), seconds);
        printf("\n");
    }
    rig_close(&r);
    return ok && card_check(t->gpu, &t->err);
}

bool speed_of_kernels(struct trial *t)
{
    printf("\nKernels, in GB/s and as a share of a plain read\n");
    printf("  %-5s  %14s  %14s  %14s  %14s\n", "type", "dot (q, k, v)", "all neurons",
           "10% of neurons", "batch, TOP/s");
    for (int type = 0; type < WEIGHT_TYPE_COUNT; type++)
        if (!time_type(t, type))
            return false;
    printf("\nAttention, likewise\n");
    for (int i = 0; i < 4; i++)
        if (!time_attention(t, i % 2 ? KV_Q8 : KV_F16, i < 2 ? 1 : 4))
            return false;
    return true;
}
