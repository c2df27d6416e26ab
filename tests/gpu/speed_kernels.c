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
    struct state state;
    uint8_t *states[8];
    struct selector *selectors;
    float *residual;
    void (*stage)(struct rig *r, int layer);
};

struct synthetic speed_llama(const struct trial *t, enum weight_type type, int layers, bool sliced)
{
    struct synthetic spec = synthetic_swiglu();
    spec.type = type;
    spec.shape.layers = 2;
    spec.shape.width = 96;
    spec.slice_neurons = !sliced ? 0 : t->small ? 32 : 256;
    if (t->small)
        return spec;
    spec.shape.width = 4096;
    spec.heads = spec.kv_heads = 32;
    spec.neurons = 11008;
    spec.shape.vocabulary = 32000;
    uint64_t layer_bytes = row_bytes(type, 4096) * (4 * 4096 + 3 * 11008);
    spec.shape.layers = (int)MAX(MIN((uint64_t)layers, t->vram_bytes / 3 * 2 / layer_bytes), 1);
    return spec;
}

static void stage_dot(struct rig *r, int layer)
{
    struct gpu_device *d = r->device;
    struct products p = gpu_products(d, d->scratch.ffn_input, layer);
    for (enum part part = PART_Q; part <= PART_V; part++)
        gpu_list_product(&p, held_rows(d, layer, part), d->scratch.vectors, 0);
    gpu_run_products(d, &p, NULL);
}

static void stage_ffn(struct rig *r, int layer)
{
    gpu_ffn(&r->device->base, layer, true);
}

static void stage_attention(struct rig *r, int layer)
{
    gpu_mix(&r->device->base, layer);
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
    r->step = (struct step){.position = position,
                            .tokens = tokens,
                            .decoding = tokens == 1,
                            .state = &r->state,
                            .selectors = selectors};
    r->stage = stage;
    gpu_load(&r->device->base, &r->step, r->residual);
    gpu_mix(&r->device->base, 0);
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
        layers[i] = (struct layer_placement){true, spec->neurons, 0};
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
    card_clear(t->gpu, r->device->state, r->device->state_bytes);
    r->state = (struct state){{kv, context, job.batch}, r->states, 0};
    for (int i = 0; i < spec->shape.layers; i++)
        r->states[i] = r->device->state + i * gpu_state_bytes(&job, 0);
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
    for (uint32_t n = 0; n < (uint32_t)r->model->layers->ffn.neurons; n++)
        uploader_send(&d->uploader, d->scratch.scores + n,
                      &(float){(n * 2654435761U >> 16) % 10 ? -1.0F : 1.0F}, sizeof(float));
    uploader_deliver(&d->uploader);
    for (int i = 0; i < shape->layers; i++)
        r->selectors[i].kind = SELECTOR_PREDICTOR;
    return time_stage(r, stage_ffn, 0, 1, r->selectors);
}

static void time_form(struct trial *t, struct rig *r)
{
    const struct layer *l = r->model->layers;
    const struct attention *a = &l->mixer.attention;
    const struct matrix *up = &l->ffn.up.matrix;
    double qkv = (double)matrix_bytes(&a->q.matrix) + 2.0 * (double)matrix_bytes(&a->k.matrix);
    double ffn = 3.0 * (double)row_bytes(up->type, up->width) * l->ffn.neurons;
    int batch = r->device->job.batch;
    if (ffn_has_records(&l->ffn)) {
        print_rate(t, qkv, time_stage(r, stage_dot, 0, 1, NULL));
        print_rate(t, ffn, time_stage(r, stage_ffn, 0, 1, NULL));
        print_rate(t, ffn / 10, time_tenth(r));
    } else {
        double operations = 6.0 * batch * l->ffn.neurons * up->width;
        print_rate(t, ffn, time_stage(r, stage_ffn, 0, 1, NULL));
        printf("  %14.2f\n", operations / time_stage(r, stage_ffn, 0, batch, NULL) / 1e12);
    }
}

static bool time_type(struct trial *t, enum weight_type type)
{
    bool ok = true;
    printf("  %-7s", weight_formats[type].name);
    for (int sliced = 0; ok && sliced < 2; sliced++) {
        struct synthetic spec = speed_llama(t, type, type == WEIGHT_F16 ? 4 : 8, sliced);
        struct rig r;
        if ((ok = rig_open(&r, t, &spec, 256, KV_F16)))
            time_form(t, &r);
        rig_close(&r);
    }
    return ok && card_check(t->gpu, &t->err);
}

/* What a long past adds to the attention stage is the time that reading its cache takes. */
static bool time_attention(struct trial *t, enum kv_type kv, int group)
{
    struct synthetic spec = speed_llama(t, WEIGHT_Q4, 8, false);
    spec.kv_heads = MAX(spec.heads / group, 1);
    spec.neurons = GROUP_WEIGHTS;
    int depth = t->small ? 1024 : 4096 * group;
    struct rig r;
    bool ok = rig_open(&r, t, &spec, depth, kv);
    if (ok) {
        double seconds = time_stage(&r, stage_attention, depth - 1, 1, NULL) -
                         time_stage(&r, stage_attention, 0, 1, NULL);
        printf("  %-3s cache, %2d KV heads, %5d positions", kv == KV_F16 ? "f16" : "q8",
               spec.kv_heads, depth);
        print_rate(t, (double)gpu_state_bytes(&r.device->job, 0), seconds);
        printf("\n");
    }
    rig_close(&r);
    return ok && card_check(t->gpu, &t->err);
}

bool speed_of_kernels(struct trial *t)
{
    printf("\nKernels, in GB/s and as a share of a plain read\n");
    printf("  %-7s  %14s  %14s  %14s  %14s  %14s\n", "type", "dot (q, k, v)", "all records",
           "10% of records", "slices", "batch, TOP/s");
    for (int type = 0; type < WEIGHT_TYPE_COUNT; type++)
        if (!time_type(t, type))
            return false;
    printf("\nAttention, likewise\n");
    for (int i = 0; i < 4; i++)
        if (!time_attention(t, i % 2 ? KV_Q8 : KV_F16, i < 2 ? 1 : 4))
            return false;
    return true;
}
