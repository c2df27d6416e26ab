#include "engine/model/layer.h"

#include "engine/base/numbers.h"
#include "engine/model/model.h"

int ffn_slice_count(const struct ffn *f)
{
    return (int)divide_up((size_t)f->neurons, (size_t)f->slice_neurons);
}

static size_t row_of(const struct linear *l)
{
    return row_bytes(l->matrix.type, l->matrix.width);
}

static size_t blob_bytes(const struct ffn *f, int neurons)
{
    const struct matrix *down = &f->down.matrix;
    size_t inward = (f->gated ? row_of(&f->gate) : 0) + row_of(&f->up);
    size_t outward = f->down_transposed ? row_of(&f->down) * neurons
                                        : row_bytes(down->type, neurons) * down->rows;
    return round_up(inward * neurons + outward, SLICE_ALIGNMENT);
}

size_t ffn_stored_bytes(const struct ffn *f, int neurons)
{
    if (!f->slice_neurons)
        return f->up.matrix.stride * neurons;
    int whole = neurons / f->slice_neurons, rest = neurons % f->slice_neurons;
    return blob_bytes(f, f->slice_neurons) * whole + (rest ? blob_bytes(f, rest) : 0);
}

const uint8_t *ffn_blob(const struct ffn *f, int index)
{
    bool opens_with_gate = f->slice_neurons ? f->gated : ffn_has_gate_in_record(f);
    return (opens_with_gate ? f->gate : f->up).matrix.data +
           ffn_stored_bytes(f, index * f->slice_neurons);
}

static struct matrix take_rows(enum weight_type type, int rows, int width, const uint8_t **next)
{
    struct matrix m = {*next, row_bytes(type, width), type, rows, width};
    *next += m.stride * rows;
    return m;
}

static struct linear take_neurons(const struct linear *all, const struct slice *s,
                                  const uint8_t **next)
{
    return (struct linear){take_rows(all->matrix.type, s->neurons, all->matrix.width, next),
                           all->bias ? all->bias + s->first : NULL};
}

struct slice ffn_slice_at(const struct ffn *f, int index, const uint8_t *blob)
{
    struct slice s = {.first = index * f->slice_neurons};
    s.neurons = MIN(f->slice_neurons, f->neurons - s.first);
    if (f->gated)
        s.gate = take_neurons(&f->gate, &s, &blob);
    s.up = take_neurons(&f->up, &s, &blob);
    const struct matrix *down = &f->down.matrix;
    s.down = f->down_transposed ? take_rows(down->type, s.neurons, down->width, &blob)
                                : take_rows(down->type, down->rows, s.neurons, &blob);
    return s;
}

double layer_read_bytes(const struct layer *l, double gate, double up, double down)
{
    const struct ffn *f = layer_divisible(l);
    double first = gate * (double)matrix_bytes(&f->gate.matrix) +
                   up * (double)matrix_bytes(&f->up.matrix) +
                   down * (double)matrix_bytes(&f->down.matrix);
    return f->slice_neurons ? first * layer_offered_neurons(l) / f->slice_neurons : first;
}

int kv_tiles(const struct attention *a, struct state_size size)
{
    /* A step's first token must still find its window once the last one has been stored, and both
     * ends may lie inside a tile. */
    int ring = a->window + MAX(size.batch, MAX_DECODE_TOKENS) + KV_TILE;
    return (int)divide_up((size_t)(a->window ? MIN(ring, size.context) : size.context), KV_TILE);
}

size_t recurrence_copy_floats(const struct recurrence *r)
{
    return (size_t)r->heads * r->key_dim * r->value_dim +
           (size_t)(CONVOLUTION_TAPS - 1) * recurrence_channels(r);
}

size_t layer_state_bytes(const struct layer *l, struct state_size size)
{
    const struct attention *a = &l->mixer.attention;
    const struct recurrence *r = &l->mixer.recurrence;
    size_t floats = 2 * recurrence_copy_floats(r) + MAX_DECODE_TOKENS * recurrence_log_floats(r);
    size_t tiles = (size_t)attention_cached_heads(a) * kv_tiles(a, size);
    return round_up(tiles * kv_tile_bytes(size.kv, a->head_dim) + floats * sizeof(float), 256);
}

size_t layer_state_read_bytes(const struct layer *l, enum kv_type kv, int position)
{
    const struct attention *a = &l->mixer.attention;
    int seen = a->window ? MIN(position + 1, a->window) : position + 1;
    return a->kv_heads * kv_head_bytes(kv, a->head_dim, seen) +
           recurrence_copy_floats(&l->mixer.recurrence) * sizeof(float);
}

struct extremes model_extremes(const struct model *m)
{
    struct extremes x = {0};
    for (const struct layer *l = m->layers; l < m->layers + m->shape.layers; l++) {
        const struct attention *a = &l->mixer.attention;
        const struct experts *e = &l->experts;
        x.units = MAX(x.units, layer_marks(l));
        x.neurons = MAX(x.neurons, MAX(l->ffn.neurons, layer_offered_neurons(l)));
        x.experts = MAX(x.experts, e->count);
        x.experts_used = MAX(x.experts_used, e->used);
        x.heads = MAX(x.heads, a->heads);
        x.head_dim = MAX(x.head_dim, a->head_dim);
        x.projected = MAX(x.projected, a->heads * a->head_dim);
        x.projected = MAX(x.projected, recurrence_channels(&l->mixer.recurrence));
        x.recurrent |= l->mixer.recurrence.heads > 0;
        x.windowed |= a->window > 0;
    }
    return x;
}

bool model_shares_cache_across(const struct model *m, int layer)
{
    for (int later = layer; later < m->shape.layers; later++)
        if (later - m->layers[later].mixer.attention.cache_back < layer)
            return true;
    return false;
}
