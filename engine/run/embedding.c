/* What a step's tokens bring to the layers: their embeddings, and each layer's own input. */
#include "engine/base/numbers.h"
#include "engine/base/vectors.h"
#include "engine/cpu/device.h"
#include "engine/run/forward.h"

/* Unless a resident head reads the same rows, a row of a table is resident only while it is read.
 * One fault may map as much as a huge page. */
static void read_row(const struct forward *f, const struct matrix *table, int32_t token, float *out)
{
    enum { REACH_BYTES = 2 << 20 };
    row_decode(table->type, matrix_row(table, token), table->width, out);
    bool head_is_away = f->placement && f->placement->gpu_head;
    if (!f->model->path || (table->data == f->model->head.matrix.data && !head_is_away))
        return;
    size_t at = (size_t)token * table->stride, first = at - MIN(at, REACH_BYTES);
    mapping_release(table->data + first, MIN(at + REACH_BYTES, matrix_bytes(table)) - first);
}

void forward_embed(const struct forward *f, const int32_t *tokens, int count, int position,
                   float *residual)
{
    const struct model *model = f->model;
    const struct matrix *places = &model->positions;
    int width = model->shape.width;
    for (int i = 0; i < count; i++) {
        float *out = residual + (size_t)i * width;
        read_row(f, &model->embedding, tokens[i], out);
        vector_scale(out, width, model->shape.embedding_scale);
        if (places->data)
            row_add(places->type, matrix_row(places, position + i), width, out);
    }
}

size_t forward_per_layer_floats(const struct shape *s, int tokens)
{
    size_t row = (size_t)s->layers * s->per_layer_width;
    return row ? (2 * row + s->width) * tokens + row : 0;
}

void forward_embed_per_layer(const struct forward *f, const int32_t *tokens, int first_layer,
                             int end_layer, float *room)
{
    const struct shape *s = &f->model->shape;
    const struct per_layer_inputs *parts = &f->model->per_layer;
    size_t size = s->per_layer_width, count = f->step->tokens, all = s->layers * size * count;
    float *projected = room + all, *embeddings = projected + all;
    float *row = embeddings + count * s->width;
    struct linear wanted = parts->projection;
    wanted.matrix.data = matrix_row(&wanted.matrix, first_layer * (int)size);
    wanted.matrix.rows = (end_layer - first_layer) * (int)size;
    forward_embed(f, tokens, (int)count, 0, embeddings);
    vector_scale(embeddings, (int)count * s->width, 1 / sqrtf((float)s->width));
    cpu_multiply(f->cpu, &wanted, embeddings, projected);
    for (size_t token = 0; token < count; token++) {
        read_row(f, &parts->table, tokens[token], row);
        for (int layer = first_layer; layer < end_layer; layer++, projected += size) {
            float *out = room + (layer * count + token) * size, own = sqrtf((float)size / 2);
            float square = (float)vector_square(projected, (int)size) / (float)size;
            float normed = 1 / sqrtf(2 * (square + s->norm_epsilon));
            for (size_t i = 0; i < size; i++)
                out[i] =
                    own * row[layer * size + i] + normed * projected[i] * parts->norm.weight[i];
        }
    }
}
