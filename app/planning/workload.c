#include "app/planning/workload.h"

#include "cuda/gpu.h"
#include "engine/base/numbers.h"
#include "engine/cpu/device.h"
#include "engine/disk/queue.h"
#include "engine/disk/tier.h"
#include "engine/prepare/preparation.h"
#include "planner/cost.h"

enum {
    SECTOR_BYTES = 512,
    PROGRAM_BYTES = 21 << 20, /* the code, its libraries, the screen and the database */
    TOKEN_BYTES = 128,        /* the tokenizer's and the sampler's, for each token that they know */
    NEURON_BYTES = 40,        /* biases, lengths, the profile and the selectors' own */
    RECORDS_PER_CACHE = 100,
};

static uint64_t linear_bytes(const struct linear *l)
{
    return matrix_bytes(&l->matrix) + (l->bias ? sizeof(float) * (size_t)l->matrix.rows : 0);
}

static uint64_t row_size(const struct linear *l)
{
    return l->matrix.data ? row_bytes(l->matrix.type, l->matrix.width) : 0;
}

/* What widening a read of such records to whole sectors adds, on average. They start on a page. */
static double widening_bytes(size_t stride)
{
    return (double)(SECTOR_BYTES - MIN(stride & -stride, SECTOR_BYTES));
}

static uint64_t kv_bytes(const struct planning_request *request, int positions)
{
    const struct shape *shape = &request->model->shape;
    return kv_head_bytes(request->kv, shape->head_dim, positions) * (uint64_t)shape->kv_heads;
}

static void fill_attention(struct layer_load *load, const struct planning_request *request,
                           int index, enum selector_kind in_use)
{
    const struct layer *layer = &request->model->layers[index];
    load->attention_bytes = linear_bytes(&layer->q) + linear_bytes(&layer->k) +
                            linear_bytes(&layer->v) + linear_bytes(&layer->output) +
                            matrix_bytes(&layer->router);
    if (request->selectors && request->selectors[index].kind == SELECTOR_PREDICTOR) {
        const struct predictor *predictor = &request->selectors[index].predictor;
        load->predictor_bytes = linear_bytes(&predictor->project) + linear_bytes(&predictor->score);
    }
    load->kv_bytes = kv_bytes(request, request->context);
    int seen =
        MIN(MIN(request->context, WORKLOAD_DEPTH), layer->window ? layer->window : INT32_MAX);
    load->attention_read_bytes = (double)(load->attention_bytes + kv_bytes(request, seen));
    if (in_use == SELECTOR_PREDICTOR)
        load->attention_read_bytes += (double)load->predictor_bytes;
}

static void fill_neurons(struct layer_load *load, const struct shape *shape,
                         const struct layer *layer, const struct layer_activity *activity)
{
    uint64_t count = (uint64_t)activity_step_neurons(shape);
    uint64_t gate = count * row_size(&layer->gate), up = count * row_size(&layer->up);
    uint64_t down = count * row_size(&layer->down);
    load->steps = shape->neurons / (int)count;
    load->step_bytes = gate + up + down;
    load->pinned_bytes = load->step_bytes - MIN(load->step_bytes, count * layer->up.matrix.stride);
    uint64_t always = activity->selector == SELECTOR_GATE ? gate
                      : activity->selector == SELECTOR_UP ? gate + up
                                                          : 0;
    load->always_bytes = (double)always;
    load->chosen_bytes = (double)(gate + up - always) + (double)down * activity->added_share;
    load->firing = activity->firing;
    load->chosen = activity->chosen;
    /* A selector that reads a row of every record has all records fetched. */
    load->fetched = always > load->pinned_bytes ? curve_level(1, load->steps) : load->chosen;

    /* Neighbours that are both wanted share a read, and each read is widened to whole sectors. */
    double records = (double)(load->step_bytes - load->pinned_bytes);
    double wanted = shape->experts ? 1 : curve_total(&load->fetched) / load->steps;
    load->disk_reads = (double)count * (1 - wanted) + records / DISK_LONGEST_READ_BYTES;
    load->disk_bytes = records + load->disk_reads * widening_bytes(layer->up.matrix.stride);
}

static void fill_head(struct workload *w, const struct planning_request *request)
{
    w->head_bytes = linear_bytes(&request->model->head);
    w->head_gpu_read_bytes = w->head_cpu_read_bytes = w->head_disk_bytes = (double)w->head_bytes;
    w->head_disk_reads = w->head_disk_bytes / DISK_LONGEST_READ_BYTES;
    if (!request->preparation)
        return;
    /* Like the predictors, the sketch has its room at any budget, since that can change mid-chat.
     */
    w->ram_scratch_bytes += preparation_head_forecast(request->preparation, INFINITY).sketch_bytes;
    struct head_forecast head = preparation_head_forecast(request->preparation, request->sparsity);
    if (!head.sketch_bytes)
        return;
    w->head_cpu_read_bytes = head.read_bytes;
    w->head_disk_reads = head.exact_rows;
    size_t stride = request->model->head.matrix.stride;
    w->head_disk_bytes = head.exact_rows * ((double)stride + widening_bytes(stride));
}

static uint64_t small_bytes(const struct shape *shape)
{
    return (uint64_t)shape->layers * (uint64_t)shape->neurons * NEURON_BYTES;
}

static uint64_t record_bytes(const struct workload *w)
{
    uint64_t records = 0;
    for (const struct layer_load *l = w->layers; l < w->layers + w->layer_count; l++)
        records += (l->step_bytes - l->pinned_bytes) * (uint64_t)l->steps;
    return records;
}

uint64_t workload_disk_cache_bytes(const struct workload *w)
{
    return (record_bytes(w) + w->head_bytes) / RECORDS_PER_CACHE + 1;
}

static void take_gpu_sizes(struct workload *w, const struct planning_request *request)
{
    struct gpu_job job = {.model = request->model,
                          .selectors = request->selectors,
                          .context = request->context,
                          .batch = request->batch,
                          .kv = request->kv};
    int step_neurons = activity_step_neurons(&request->model->shape);
    for (int i = 0; i < w->layer_count; i++) {
        struct layer_load *load = &w->layers[i];
        uint64_t records = load->step_bytes - load->pinned_bytes;
        load->attention_bytes = gpu_attention_bytes(&job, i);
        load->predictor_bytes = gpu_predictor_bytes(&job, i);
        load->kv_bytes = gpu_kv_bytes(&job);
        load->step_bytes = gpu_neuron_bytes(&job, i, step_neurons);
        load->pinned_bytes = load->step_bytes - MIN(records, load->step_bytes);
    }
    w->head_bytes = gpu_head_bytes(&job);
    w->vram_scratch_bytes = gpu_scratch_bytes(&job);
    w->ram_scratch_bytes += gpu_pinned_bytes(&job);
}

void workload_fill(struct workload *w, const struct planning_request *request,
                   const struct layer_activity *activity, bool with_gpu)
{
    const struct model *model = request->model;
    const struct shape *shape = &model->shape;
    *w = (struct workload){.layer_count = shape->layers, .layers = w->layers};
    for (int i = 0; i < shape->layers; i++) {
        w->layers[i] = (struct layer_load){0};
        fill_attention(&w->layers[i], request, i, activity[i].selector);
        fill_neurons(&w->layers[i], shape, &model->layers[i], &activity[i]);
    }
    fill_head(w, request);
    int threads = request->pool ? pool_threads(request->pool) : 1;
    w->ram_scratch_bytes += PROGRAM_BYTES + (uint64_t)shape->vocabulary * TOKEN_BYTES +
                            cpu_scratch_bytes(model, request->batch, threads) +
                            model->positions.stride * (size_t)request->context + small_bytes(shape);
    w->disk_scratch_bytes = disk_tier_buffer_bytes(model) + workload_disk_cache_bytes(w);
    if (with_gpu)
        take_gpu_sizes(w, request);
}

uint64_t workload_bytes(const struct workload *w)
{
    uint64_t bytes = w->head_bytes + w->ram_scratch_bytes;
    for (int i = 0; i < w->layer_count; i++)
        bytes += cost_layer_ram(&w->layers[i], (struct layer_split){0});
    return bytes;
}

uint64_t workload_core_bytes(const struct workload *w)
{
    bool head_is_skipped = w->head_cpu_read_bytes < w->head_gpu_read_bytes;
    return workload_bytes(w) + w->disk_scratch_bytes - record_bytes(w) -
           (head_is_skipped ? w->head_bytes : 0);
}

uint64_t workload_kv_bytes(const struct workload *w)
{
    return w->layers[0].kv_bytes * (uint64_t)w->layer_count;
}
