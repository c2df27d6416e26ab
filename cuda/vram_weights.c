#include "cuda/vram_weights.h"

#include "engine/base/numbers.h"

static void *take(struct vram_weights *s, size_t bytes)
{
    void *address = s->start ? s->start + s->used : NULL;
    s->used += round_up(bytes, VRAM_WEIGHTS_ALIGNMENT);
    return address;
}

static const float *hold_floats(struct vram_weights *s, const float *values, int first, int count)
{
    if (!values || !count)
        return NULL;
    float *address = take(s, count * sizeof *values);
    if (address)
        uploader_send(s->uploader, address, values + first, count * sizeof *values);
    return address;
}

static struct rows hold_matrix(struct vram_weights *s, const struct matrix *m, int first, int count,
                               int width)
{
    if (!m->rows || !count)
        return (struct rows){0};
    size_t pitch = uploader_pitch(m->type, width);
    uint8_t *data = take(s, pitch * count);
    if (data)
        uploader_send_rows(s->uploader, data, m, first, count, width);
    return (struct rows){
        .data = data,
        .type = m->type,
        .scaling = weight_formats[m->type].scaling,
        .count = count,
        .width = width,
        .pitch = (int)pitch,
    };
}

struct rows hold_rows(struct vram_weights *s, const struct linear *linear, int first, int count)
{
    struct rows rows = hold_matrix(s, &linear->matrix, first, count, linear->matrix.width);
    rows.bias = hold_floats(s, linear->bias, first, rows.count);
    return rows;
}

static struct rows hold_linear(struct vram_weights *s, const struct linear *linear)
{
    return hold_rows(s, linear, 0, linear->matrix.rows);
}

/* A short last slice is filled up with zeros, so that kernels know only one size. */
struct held_neurons hold_slice(struct vram_weights *s, const struct ffn *f, int index,
                               const uint8_t *blob)
{
    struct slice slice = {.gate = f->gate, .up = f->up, .down = f->down.matrix};
    if (s->start)
        slice = ffn_slice_at(f, index, blob);
    int size = f->slice_neurons, width = f->up.matrix.width;
    size_t before = s->used;
    struct held_neurons held = {.first = index * size, .count = size};
    held.gate = hold_matrix(s, &slice.gate.matrix, 0, f->gated ? size : 0, width);
    held.up = hold_matrix(s, &slice.up.matrix, 0, size, width);
    held.down = f->down_transposed ? hold_matrix(s, &slice.down, 0, size, width)
                                   : hold_matrix(s, &slice.down, 0, width, size);
    held.slot_bytes = s->used - before;
    return held;
}

struct held_neurons hold_neurons(struct vram_weights *s, const struct ffn *f, int first, int count)
{
    struct held_neurons held = {0};
    int size = f->slice_neurons, width = f->up.matrix.width;
    if (!size) {
        held.gate = hold_matrix(s, &f->gate.matrix, first, f->gated ? count : 0, width);
        held.up = hold_matrix(s, &f->up.matrix, first, count, width);
        held.down = hold_matrix(s, &f->down.matrix, first, count, width);
    }
    for (int at = first; size && at < first + count; at += size) {
        struct held_neurons slot =
            hold_slice(s, f, at / size, s->start ? ffn_blob(f, at / size) : NULL);
        held = at == first ? slot : held;
    }
    held.first = first;
    held.count = count;
    return held;
}

static struct held_part hold_part(struct vram_weights *s, const struct model *m, int layer,
                                  enum part part)
{
    struct slot slot = part_slot((struct model *)m, layer, part);
    struct part_size size = part_size(&m->shape, &m->layers[layer], part);
    const float *bias = slot.bias ? *slot.bias : NULL;
    struct held_part held = {
        .norm = {.epsilon = m->shape.norm_epsilon, .centred = m->shape.norm == NORM_LAYER}};
    if (part_is_floats(part)) {
        held.norm.weight = hold_floats(s, *slot.weight, 0, size.rows);
        held.norm.bias = hold_floats(s, bias, 0, size.bias);
    } else if (part < PART_FIRST_OF_NEURONS) {
        held.rows = hold_linear(s, &(struct linear){*slot.matrix, bias});
    } else {
        held.rows.bias = hold_floats(s, bias, 0, size.bias);
    }
    return held;
}

struct held_layer hold_layer(struct vram_weights *s, const struct gpu_job *job, int layer)
{
    const struct layer *l = &job->model->layers[layer];
    const struct rotary *rotary = &l->mixer.attention.rotary;
    bool is_long = rotary->long_frequencies && job->context > rotary->long_context;
    struct held_layer held = {0};
    for (enum part part = PART_FIRST_OF_LAYER; part < PART_COUNT; part++)
        if (part < PART_END_OF_PLAIN || part >= PART_FIRST_OF_NEURONS)
            held.parts[part] = hold_part(s, job->model, layer, part);
    held.frequencies = hold_floats(s, is_long ? rotary->long_frequencies : rotary->frequencies, 0,
                                   rotary->dims / 2);
    held.down_norm = hold_floats(s, l->ffn.down_norm, 0, l->ffn.neurons);
    if (l->experts.count)
        held.shared = hold_neurons(s, &l->ffn, 0, l->ffn.neurons);
    return held;
}

struct held_selector hold_selector(struct vram_weights *s, const struct gpu_job *job, int layer)
{
    struct held_selector held = {0};
    if (!job->selectors || job->model->layers[layer].experts.count)
        return held;
    const struct selector *selector = &job->selectors[layer];
    int neurons = job->model->layers[layer].ffn.neurons;
    held.project = hold_linear(s, &selector->predictor.project);
    held.score = hold_linear(s, &selector->predictor.score);
    held.gate_weight = hold_floats(s, selector->gate_weight, 0, neurons);
    held.down_norm = hold_floats(s, selector->down_norm, 0, neurons);
    return held;
}

struct held_head hold_head(struct vram_weights *s, const struct model *m)
{
    struct held_head held;
    held.norm = hold_part(s, m, 0, PART_FINAL_NORM).norm;
    held.rows = hold_part(s, m, 0, PART_HEAD).rows;
    return held;
}

static struct rows rows_moved(struct rows rows, size_t bytes)
{
    rows.data = rows.count ? rows.data + bytes : NULL;
    return rows;
}

struct rows rows_part(struct rows rows, int first, int count)
{
    rows = rows_moved(rows, (size_t)first * rows.pitch);
    rows.bias = rows.bias ? rows.bias + first : NULL;
    rows.count = rows.count ? count : 0;
    return rows;
}

struct held_neurons neurons_part(struct held_neurons held, int first, int count)
{
    int skipped = first - held.first;
    struct rows *all[] = {&held.gate, &held.up, &held.down};
    size_t bytes = skipped / held.up.count * held.slot_bytes;
    for (int i = 0; i < 3; i++)
        *all[i] = held.slot_bytes ? rows_moved(*all[i], bytes) : rows_part(*all[i], skipped, count);
    held.first = first;
    held.count = count;
    return held;
}

uint64_t gpu_attention_bytes(const struct gpu_job *job, int layer)
{
    struct vram_weights counter = {0};
    hold_layer(&counter, job, layer);
    return counter.used;
}

uint64_t gpu_predictor_bytes(const struct gpu_job *job, int layer)
{
    struct vram_weights counter = {0};
    hold_selector(&counter, job, layer);
    return counter.used;
}

uint64_t gpu_state_bytes(const struct gpu_job *job, int layer)
{
    return layer_state_bytes(&job->model->layers[layer],
                             (struct state_size){job->kv, job->context, job->batch});
}

uint64_t gpu_neuron_bytes(const struct gpu_job *job, int layer, int neurons)
{
    const struct ffn *f = layer_divisible(&job->model->layers[layer]);
    struct vram_weights counter = {0};
    hold_neurons(&counter, f, 0, ffn_cut_neurons(f));
    return counter.used * divide_up(neurons, ffn_cut_neurons(f));
}

uint64_t gpu_head_bytes(const struct gpu_job *job)
{
    struct vram_weights counter = {0};
    hold_head(&counter, job->model);
    return counter.used;
}

/* Over the layers whose home is the GPU: the sum, or if they take turns the most. */
static uint64_t layers_bytes(const struct gpu_job *job,
                             uint64_t (*count)(const struct gpu_job *, int layer))
{
    uint64_t total = 0;
    for (int i = 0; i < job->model->shape.layers; i++) {
        uint64_t bytes = job->placement->layers[i].gpu_attention ? count(job, i) : 0;
        total = job->one_layer_at_a_time ? MAX(total, bytes) : total + bytes;
    }
    return total;
}

static uint64_t placed_bytes(const struct gpu_job *job, int layer)
{
    return gpu_attention_bytes(job, layer) + gpu_predictor_bytes(job, layer) +
           gpu_neuron_bytes(job, layer, job->placement->layers[layer].gpu_neurons);
}

uint64_t vram_weights_job_bytes(const struct gpu_job *job)
{
    return layers_bytes(job, placed_bytes) + (job->placement->gpu_head ? gpu_head_bytes(job) : 0);
}

uint64_t vram_state_job_bytes(const struct gpu_job *job)
{
    return layers_bytes(job, gpu_state_bytes);
}
