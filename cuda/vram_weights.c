#include "cuda/vram_weights.h"

#include "engine/base/numbers.h"

void *vram_weights_take(struct vram_weights *s, size_t bytes)
{
    void *address = s->start ? s->start + s->used : NULL;
    s->used += round_up(bytes, VRAM_WEIGHTS_ALIGNMENT);
    return address;
}

static const float *shelve_floats(struct vram_weights *s, const float *values, int first, int count)
{
    if (!values || !count)
        return NULL;
    float *address = vram_weights_take(s, count * sizeof *values);
    if (address)
        uploader_send(s->uploader, address, values + first, count * sizeof *values);
    return address;
}

struct rows shelve_rows(struct vram_weights *s, const struct linear *linear, int first, int count)
{
    const struct matrix *m = &linear->matrix;
    if (!m->rows || !count)
        return (struct rows){0};
    size_t pitch = uploader_pitch(m->type, m->width);
    uint8_t *data = vram_weights_take(s, pitch * count);
    if (data)
        uploader_send_rows(s->uploader, data, m, first, count);
    return (struct rows){
        .data = data,
        .bias = shelve_floats(s, linear->bias, first, count),
        .type = m->type,
        .bits = weight_formats[m->type].bits,
        .scaling = weight_formats[m->type].scaling,
        .count = count,
        .width = m->width,
        .pitch = (int)pitch,
    };
}

static struct rows shelve_linear(struct vram_weights *s, const struct linear *linear)
{
    return shelve_rows(s, linear, 0, linear->matrix.rows);
}

static struct normalizer shelve_norm(struct vram_weights *s, const struct shape *shape,
                                     const struct norm *norm, int width)
{
    struct normalizer held = {.epsilon = shape->norm_epsilon, .centred = shape->norm == NORM_LAYER};
    held.weight = shelve_floats(s, norm->weight, 0, width);
    held.bias = shelve_floats(s, norm->bias, 0, width);
    return held;
}

struct held_attention shelve_attention(struct vram_weights *s, const struct gpu_job *job, int layer)
{
    const struct shape *shape = &job->model->shape;
    const struct layer *l = &job->model->layers[layer];
    const struct rotary *rotary = &l->rotary;
    bool is_long = rotary->long_frequencies && job->context > rotary->long_context;
    struct held_attention held;
    held.norm = shelve_norm(s, shape, &l->attention_norm, shape->width);
    held.q_norm = shelve_norm(s, shape, &l->q_norm, shape->head_dim);
    held.k_norm = shelve_norm(s, shape, &l->k_norm, shape->head_dim);
    held.post_norm = shelve_norm(s, shape, &l->attention_post_norm, shape->width);
    held.ffn_norm = shelve_norm(s, shape, &l->ffn_norm, shape->width);
    held.ffn_post_norm = shelve_norm(s, shape, &l->ffn_post_norm, shape->width);
    held.q = shelve_linear(s, &l->q);
    held.k = shelve_linear(s, &l->k);
    held.v = shelve_linear(s, &l->v);
    held.output = shelve_linear(s, &l->output);
    held.router = shelve_linear(s, &(struct linear){.matrix = l->router});
    held.frequencies = shelve_floats(s, is_long ? rotary->long_frequencies : rotary->frequencies, 0,
                                     rotary->dims / 2);
    held.down_bias = shelve_floats(s, l->down.bias, 0, shape->width);
    return held;
}

struct held_selector shelve_selector(struct vram_weights *s, const struct gpu_job *job, int layer)
{
    struct held_selector held = {0};
    if (!job->selectors)
        return held;
    const struct selector *selector = &job->selectors[layer];
    held.project = shelve_linear(s, &selector->predictor.project);
    held.score = shelve_linear(s, &selector->predictor.score);
    held.gate_weight = shelve_floats(s, selector->gate_weight, 0, job->model->shape.neurons);
    return held;
}

struct held_neurons shelve_neurons(struct vram_weights *s, const struct layer *layer, int first,
                                   int count)
{
    struct held_neurons held = {.first = first};
    held.gate = shelve_rows(s, &layer->gate, first, count);
    held.up = shelve_rows(s, &layer->up, first, count);
    held.down = shelve_rows(s, &(struct linear){.matrix = layer->down.matrix}, first, count);
    held.down_norm = shelve_floats(s, layer->down_norm, first, count);
    return held;
}

struct held_head shelve_head(struct vram_weights *s, const struct model *m)
{
    struct held_head held;
    held.norm = shelve_norm(s, &m->shape, &m->final_norm, m->shape.width);
    held.rows = shelve_linear(s, &m->head);
    return held;
}

struct rows rows_part(struct rows rows, int first, int count)
{
    if (!rows.count)
        return rows;
    rows.data += (size_t)first * rows.pitch;
    rows.bias = rows.bias ? rows.bias + first : NULL;
    rows.count = count;
    return rows;
}

struct held_neurons neurons_part(const struct held_neurons *held, int first, int count)
{
    int skipped = first - held->first;
    return (struct held_neurons){
        .gate = rows_part(held->gate, skipped, count),
        .up = rows_part(held->up, skipped, count),
        .down = rows_part(held->down, skipped, count),
        .down_norm = held->down_norm + skipped,
        .first = first,
    };
}

uint64_t gpu_attention_bytes(const struct gpu_job *job, int layer)
{
    struct vram_weights counter = {0};
    shelve_attention(&counter, job, layer);
    return counter.used;
}

uint64_t gpu_predictor_bytes(const struct gpu_job *job, int layer)
{
    struct vram_weights counter = {0};
    shelve_selector(&counter, job, layer);
    return counter.used;
}

uint64_t gpu_kv_bytes(const struct gpu_job *job)
{
    const struct shape *shape = &job->model->shape;
    return round_up(shape->kv_heads * kv_head_bytes(job->kv, shape->head_dim, job->context),
                    VRAM_WEIGHTS_ALIGNMENT);
}

uint64_t gpu_neuron_bytes(const struct gpu_job *job, int layer, int neurons)
{
    struct vram_weights counter = {0};
    shelve_neurons(&counter, &job->model->layers[layer], 0, neurons);
    return counter.used;
}

uint64_t gpu_head_bytes(const struct gpu_job *job)
{
    struct vram_weights counter = {0};
    shelve_head(&counter, job->model);
    return counter.used;
}

uint64_t vram_weights_job_bytes(const struct gpu_job *job)
{
    uint64_t layers = 0;
    for (int i = 0; i < job->model->shape.layers; i++) {
        const struct layer_placement *place = &job->placement->layers[i];
        if (!place->gpu_attention)
            continue;
        uint64_t bytes = gpu_kv_bytes(job) + gpu_attention_bytes(job, i) +
                         gpu_predictor_bytes(job, i) + gpu_neuron_bytes(job, i, place->gpu_neurons);
        layers = job->one_layer_at_a_time ? MAX(layers, bytes) : layers + bytes;
    }
    return layers + (job->placement->gpu_head ? gpu_head_bytes(job) : 0);
}
