#include "app/planning/workload.h"

#include <math.h>

#include "app/planning/typical.h"
#include "cuda/gpu.h"
#include "engine/base/buffer.h"
#include "engine/base/numbers.h"
#include "engine/cpu/device.h"
#include "engine/disk/queue.h"
#include "engine/disk/tier.h"
#include "engine/model/parts.h"
#include "engine/run/expert_tiers.h"
#include "engine/run/forward.h"
#include "engine/run/session.h"
#include "planner/cost.h"

enum {
    SECTOR_BYTES = 512,
    PROGRAM_BYTES = 21 << 20, /* the code, its libraries, the screen and the database */
    TOKEN_BYTES = 128,        /* the tokenizer's and the sampler's, for each token that they know */
    UNIT_BYTES = 40,          /* biases, lengths, the profile and the selectors' own */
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

static struct state_size state_size_of(const struct planning_request *request)
{
    return (struct state_size){request->kv, request->context, request->batch};
}

static uint64_t predictor_bytes(const struct planning_request *request, int index)
{
    if (!request->selectors || request->selectors[index].kind != SELECTOR_PREDICTOR)
        return 0;
    const struct predictor *predictor = &request->selectors[index].predictor;
    return linear_bytes(&predictor->project) + linear_bytes(&predictor->score);
}

static void fill_attention(struct layer_load *load, const struct planning_request *request,
                           int index, enum selector_kind in_use)
{
    const struct layer *layer = &request->model->layers[index];
    load->attention_bytes = layer_fixed_bytes(layer);
    load->predictor_bytes = layer->experts.count ? 0 : predictor_bytes(request, index);
    load->tied = model_shares_cache_across(request->model, index);
    load->kv_bytes = layer_state_bytes(layer, state_size_of(request));
    int position = MIN(request->context, WORKLOAD_DEPTH) - 1;
    load->attention_read_bytes =
        (double)(load->attention_bytes + layer_state_read_bytes(layer, request->kv, position));
    if (in_use == SELECTOR_PREDICTOR)
        load->attention_read_bytes += (double)load->predictor_bytes;
}

/* From disk a slice or an expert is read whole, whatever is skipped in it. */
static void fill_slices(struct layer_load *load, const struct ffn *ffn, double read_share)
{
    load->step_bytes = ffn_stored_bytes(ffn, ffn->slice_neurons);
    load->short_bytes = load->step_bytes * load->steps - ffn_stored_bytes(ffn, ffn->neurons);
    load->disk_bytes = (double)ffn_stored_bytes(ffn, ffn->neurons) / load->steps;
    load->chosen_bytes = load->disk_bytes * read_share;
    load->disk_reads = ceil(load->disk_bytes / DISK_LONGEST_READ_BYTES);
}

static void fill_records(struct layer_load *load, const struct ffn *ffn,
                         const struct layer_activity *activity)
{
    uint64_t count = GROUP_WEIGHTS;
    uint64_t gate = count * row_size(&ffn->gate), up = count * row_size(&ffn->up);
    uint64_t down = count * row_size(&ffn->down);
    load->step_bytes = gate + up + down;
    load->pinned_bytes = load->step_bytes - MIN(load->step_bytes, count * ffn->up.matrix.stride);
    uint64_t always = activity->selector == SELECTOR_GATE ? gate
                      : activity->selector == SELECTOR_UP ? gate + up
                                                          : 0;
    load->always_bytes = (double)always;
    load->chosen_bytes = (double)(gate + up - always) + (double)down * activity->added_share;
    /* A selector that reads a row of every record has all records fetched. */
    if (always > load->pinned_bytes)
        load->fetched = curve_level(1, load->steps);

    /* Neighbours that are both wanted share a read, and each read is widened to whole sectors. */
    double records = (double)(load->step_bytes - load->pinned_bytes);
    double wanted = curve_total(&load->fetched) / load->steps;
    load->disk_reads = (double)count * (1 - wanted) + records / DISK_LONGEST_READ_BYTES;
    load->disk_bytes = records + load->disk_reads * widening_bytes(ffn->up.matrix.stride);
}

static void fill_neurons(struct layer_load *load, const struct layer *layer,
                         const struct layer_activity *activity)
{
    const struct ffn *ffn = layer_divisible(layer);
    load->steps = activity_steps(layer);
    load->routed = layer->experts.used;
    load->firing = activity->firing;
    load->chosen = load->fetched = activity->chosen;
    if (ffn_has_records(ffn))
        fill_records(load, ffn, activity);
    else if (ffn->neurons)
        fill_slices(load, ffn, activity->read_share);
}

static uint64_t movable_bytes(const struct workload *w)
{
    uint64_t records = 0;
    for (const struct layer_load *l = w->layers; l < w->layers + w->layer_count; l++)
        records += (l->step_bytes - l->pinned_bytes) * (uint64_t)l->steps - l->short_bytes;
    return records;
}

uint64_t workload_disk_cache_bytes(const struct workload *w, const struct model *model)
{
    return ffn_has_records(&typical_of(model)->ffn) ? movable_bytes(w) / RECORDS_PER_CACHE : 0;
}

static void take_gpu_sizes(struct workload *w, const struct planning_request *request)
{
    struct gpu_job job = {.model = request->model,
                          .selectors = request->selectors,
                          .context = request->context,
                          .batch = request->batch,
                          .kv = request->kv};
    for (int i = 0; i < w->layer_count; i++) {
        struct layer_load *load = &w->layers[i];
        const struct ffn *ffn = layer_divisible(&request->model->layers[i]);
        uint64_t records = load->step_bytes - load->pinned_bytes;
        load->attention_bytes = gpu_attention_bytes(&job, i);
        load->predictor_bytes = gpu_predictor_bytes(&job, i);
        load->kv_bytes = gpu_state_bytes(&job, i);
        load->step_bytes = ffn->neurons ? gpu_neuron_bytes(&job, i, ffn_cut_neurons(ffn)) : 0;
        load->pinned_bytes = load->step_bytes - MIN(records, load->step_bytes);
    }
    w->head_bytes = gpu_head_bytes(&job);
    w->vram_scratch_bytes = gpu_scratch_bytes(&job);
    w->ram_scratch_bytes += gpu_pinned_bytes(&job) + expert_tiers_moving_bytes(job.model);
}

static void scale_weights(struct workload *w, double scale)
{
    w->head_bytes = (uint64_t)((double)w->head_bytes * scale);
    for (struct layer_load *l = w->layers; l < w->layers + w->layer_count; l++) {
        l->attention_read_bytes += (double)l->attention_bytes * (scale - 1);
        uint64_t *sizes[] = {&l->attention_bytes, &l->step_bytes, &l->pinned_bytes,
                             &l->short_bytes};
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            *sizes[i] = (uint64_t)((double)*sizes[i] * scale);
        l->always_bytes *= scale;
        l->chosen_bytes *= scale;
        l->disk_bytes *= scale;
    }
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
        fill_neurons(&w->layers[i], &model->layers[i], &activity[i]);
        w->ram_scratch_bytes += (uint64_t)layer_marks(&model->layers[i]) * UNIT_BYTES;
        w->ram_predictor_bytes += model->layers[i].experts.count ? predictor_bytes(request, i) : 0;
    }
    w->head_bytes = linear_bytes(&model->head);
    int threads = request->pool ? pool_threads(request->pool) : 1;
    w->ram_scratch_bytes += PROGRAM_BYTES + (uint64_t)shape->vocabulary * TOKEN_BYTES +
                            cpu_scratch_bytes(model, request->batch, threads) +
                            model->positions.stride * (size_t)request->context +
                            linear_bytes(&model->per_layer.projection) +
                            sizeof(float) * forward_per_layer_floats(shape, request->batch) +
                            session_snapshot_bytes(model, state_size_of(request));
    w->disk_scratch_bytes = disk_tier_buffer_bytes(model) + workload_disk_cache_bytes(w, model);
    if (with_gpu)
        take_gpu_sizes(w, request);
    if (request->weight_scale > 0)
        scale_weights(w, request->weight_scale);
}

uint64_t workload_bytes(const struct workload *w)
{
    uint64_t bytes = w->head_bytes + w->ram_scratch_bytes + w->ram_predictor_bytes;
    for (int i = 0; i < w->layer_count; i++)
        bytes += cost_layer_ram(&w->layers[i], (struct layer_split){0});
    return bytes;
}

uint64_t workload_core_bytes(const struct workload *w)
{
    return workload_bytes(w) + w->disk_scratch_bytes - movable_bytes(w);
}

uint64_t workload_kv_bytes(const struct workload *w)
{
    uint64_t bytes = 0;
    for (int i = 0; i < w->layer_count; i++)
        bytes += w->layers[i].kv_bytes;
    return bytes;
}
