#include "tests/support/synthetic.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/model/shape.h"
#include "engine/pack/quantize.h"

enum {
    PAGE_BYTES = 4096,
    LARGE_WEIGHTS = 1 << 20, /* a matrix this large repeats rows */
    DISTINCT_ROWS = 2053,
    MAX_BANKS = 64,
};

static const float LOGIT_SPREAD = 2, FIRING_SPREAD = 0.95F;

/* Rows already rounded, for later large matrices of the same kind to copy. */
struct bank {
    struct matrix rows;
    float deviation;
};

/* A model is built twice: first without `memory`, only to learn its size. */
struct builder {
    const struct synthetic *spec;
    const struct shape *shape;
    uint8_t *memory;
    size_t used;
    uint64_t random;
    int next_type;
    float *row;
    struct bank banks[MAX_BANKS];
    int bank_count;
};

struct synthetic synthetic_swiglu(void)
{
    return (struct synthetic){
        .shape = {.layers = 3,
                  .width = 288,
                  .vocabulary = 301,
                  .neurons = 416,
                  .gated = true,
                  .heads = 6,
                  .kv_heads = 2,
                  .norm = NORM_RMS,
                  .activation = ACTIVATION_SILU},
        .seed = 1,
        .type = WEIGHT_Q8,
    };
}

struct synthetic synthetic_relu(void)
{
    struct synthetic spec = synthetic_swiglu();
    spec.shape.neurons = 864;
    spec.shape.norm = NORM_LAYER;
    spec.shape.activation = ACTIVATION_RELU;
    spec.shape.gated = false;
    spec.biases = spec.learned_positions = true;
    return spec;
}

struct synthetic synthetic_experts(void)
{
    struct synthetic spec = synthetic_swiglu();
    spec.shape.experts = 6;
    spec.shape.experts_used = 2;
    spec.shape.neurons = 6 * 96;
    spec.shape.experts_renormalized = true;
    return spec;
}

/* Close to normal: the sum of four uniform numbers. */
static float draw(struct builder *b, float deviation)
{
    uint64_t bits = random_next(&b->random);
    int sum = 0;
    for (int i = 0; i < 4; i++)
        sum += (uint16_t)(bits >> 16 * i);
    return (float)(sum - 2 * UINT16_MAX) / 37837.2F * deviation;
}

/* The value below which this share of a standard normal lies. */
static float normal_quantile(double share)
{
    double low = -8, high = 8;
    while (high - low > 1e-3) {
        double middle = (low + high) / 2;
        *(erfc(-middle / M_SQRT2) / 2 < share ? &low : &high) = middle;
    }
    return (float)low;
}

static void *take(struct builder *b, size_t size, size_t alignment)
{
    b->used = round_up(b->used, alignment) + size;
    return b->memory ? b->memory + b->used - size : NULL;
}

static float *make_vector(struct builder *b, int count, float mean, float deviation)
{
    float *values = take(b, count * sizeof *values, 64);
    for (int i = 0; values && i < count; i++)
        values[i] = mean + draw(b, deviation);
    return values;
}

static float *make_bias(struct builder *b, int count)
{
    return b->spec->biases ? make_vector(b, count, 0, 0.1F) : NULL;
}

static struct norm make_norm(struct builder *b, int width, float size)
{
    struct norm norm = {.weight = make_vector(b, width, size, 0.1F * size)};
    if (b->shape->norm == NORM_LAYER)
        norm.bias = make_vector(b, width, 0, 0.05F * size);
    return norm;
}

static struct matrix describe(struct builder *b, int rows, int width)
{
    enum weight_type type = b->spec->mixed_types
                                ? (enum weight_type)(b->next_type++ % WEIGHT_TYPE_COUNT)
                                : b->spec->type;
    return (struct matrix){.type = type, .rows = rows, .width = width};
}

/* Lays the matrices' rows side by side, as records. */
static void place(struct builder *b, struct matrix *const *members, int count)
{
    size_t stride = 0;
    for (int i = 0; i < count; i++)
        stride += row_bytes(members[i]->type, members[i]->width);
    uint8_t *next = take(b, stride * members[0]->rows, PAGE_BYTES);
    for (int i = 0; next && i < count; i++) {
        members[i]->data = next;
        members[i]->stride = stride;
        next += row_bytes(members[i]->type, members[i]->width);
    }
}

static void draw_rows(struct builder *b, const struct matrix *m, float deviation)
{
    for (int r = 0; r < m->rows; r++) {
        for (int i = 0; i < m->width; i++)
            b->row[i] = draw(b, deviation);
        row_quantize(m->type, b->row, NULL, m->width, (uint8_t *)matrix_row(m, r));
    }
}

static const struct matrix *find_bank(const struct builder *b, const struct matrix *m,
                                      float deviation)
{
    for (const struct bank *bank = b->banks; bank < b->banks + b->bank_count; bank++)
        if (bank->rows.type == m->type && bank->rows.width == m->width &&
            bank->deviation == deviation)
            return &bank->rows;
    return NULL;
}

static void fill(struct builder *b, const struct matrix *m, float deviation)
{
    if (!m->data)
        return;
    bool large = (size_t)m->rows * m->width >= LARGE_WEIGHTS;
    const struct matrix *bank = large ? find_bank(b, m, deviation) : NULL;
    struct matrix drawn = *m;
    drawn.rows = bank ? 0 : large ? MIN(m->rows, DISTINCT_ROWS) : m->rows;
    draw_rows(b, &drawn, deviation);
    if (large && !bank && b->bank_count < MAX_BANKS)
        b->banks[b->bank_count++] = (struct bank){drawn, deviation};
    bank = bank ? bank : &drawn;
    for (int r = drawn.rows; r < m->rows; r++)
        memcpy((uint8_t *)matrix_row(m, r), matrix_row(bank, random_next(&b->random) % bank->rows),
               row_bytes(m->type, m->width));
}

static struct matrix make_matrix(struct builder *b, struct matrix m, float deviation)
{
    place(b, (struct matrix *[]){&m}, 1);
    fill(b, &m, deviation);
    return m;
}

static struct matrix make_half_matrix(struct builder *b, int rows, int width, float deviation)
{
    return make_matrix(b, (struct matrix){.type = WEIGHT_F16, .rows = rows, .width = width},
                       deviation);
}

static struct linear make_linear(struct builder *b, int rows, int width, float gain)
{
    struct matrix matrix = make_matrix(b, describe(b, rows, width), gain / sqrtf(width));
    return (struct linear){matrix, make_bias(b, rows)};
}

static float *make_frequencies(struct builder *b, int dims, float base)
{
    float *frequencies = make_vector(b, dims / 2, 0, 0);
    for (int i = 0; frequencies && i < dims / 2; i++)
        frequencies[i] = powf(base, -2.0F * i / dims);
    return frequencies;
}

static struct rotary make_rotary(struct builder *b)
{
    const struct synthetic *spec = b->spec;
    struct rotary rotary = {.magnitude = 1};
    if (spec->learned_positions)
        return rotary;
    rotary.dims = spec->rotary_dims ? spec->rotary_dims : b->shape->head_dim;
    rotary.frequencies = make_frequencies(b, rotary.dims, 1e4F);
    if (spec->long_context) {
        rotary.long_frequencies = make_frequencies(b, rotary.dims, 1e6F);
        rotary.long_context = spec->long_context;
        rotary.magnitude = 1.19F;
    }
    return rotary;
}

static void make_attention(struct builder *b, struct layer *layer)
{
    const struct shape *s = b->shape;
    layer->attention_norm = make_norm(b, s->width, 1);
    layer->q = make_linear(b, s->heads * s->head_dim, s->width, 1);
    layer->k = make_linear(b, s->kv_heads * s->head_dim, s->width, 1);
    layer->v = make_linear(b, s->kv_heads * s->head_dim, s->width, 1);
    layer->output = make_linear(b, s->width, s->heads * s->head_dim, 1 / sqrtf(s->layers));
    layer->rotary = make_rotary(b);
    if (b->spec->head_norms) {
        layer->q_norm = make_norm(b, s->head_dim, 1);
        layer->k_norm = make_norm(b, s->head_dim, 1);
    }
    if (b->spec->post_norms)
        layer->attention_post_norm = make_norm(b, s->width, 1 / sqrtf(s->layers));
}

static float *make_firing_bias(struct builder *b)
{
    int neurons = b->shape->neurons;
    float *bias = make_vector(b, neurons, 0, 0);
    float mean = normal_quantile(b->spec->firing_share) * hypotf(1, FIRING_SPREAD);
    for (int n = 0; bias && n < neurons; n++)
        bias[n] = mean - FIRING_SPREAD * normal_quantile((n + 0.5) / neurons);
    return bias;
}

static void make_ffn_biases(struct builder *b, struct layer *layer)
{
    const struct shape *s = b->shape;
    layer->gate.bias = s->gated ? make_bias(b, s->neurons) : NULL;
    layer->up.bias = make_bias(b, s->neurons);
    layer->down.bias = make_bias(b, s->width);
    if (b->spec->firing_share > 0)
        (s->gated ? &layer->gate : &layer->up)->bias = make_firing_bias(b);
}

static void make_neuron_facts(struct builder *b, struct layer *layer)
{
    const struct matrix *down = &layer->down.matrix;
    int32_t *index = take(b, b->shape->neurons * sizeof *index, 64);
    float *norms = make_vector(b, b->shape->neurons, 0, 0);
    for (int n = 0; index && n < down->rows; n++) {
        row_decode(down->type, matrix_row(down, n), down->width, b->row);
        for (int i = 0; i < down->width; i++)
            norms[n] += b->row[i] * b->row[i];
        norms[n] = sqrtf(norms[n]);
        index[n] = n;
    }
    layer->source_index = index;
    layer->down_norm = norms;
}

static void make_ffn(struct builder *b, struct layer *layer)
{
    const struct shape *s = b->shape;
    struct matrix *record[] = {&layer->gate.matrix, &layer->up.matrix, &layer->down.matrix};
    for (int i = !s->gated; i < 3; i++)
        *record[i] = describe(b, s->neurons, s->width);
    int first = shape_has_gate_in_record(s) ? 0 : 1;
    if (s->gated && first)
        place(b, record, 1);
    place(b, record + first, 3 - first);

    float working = s->experts ? (float)s->neurons / s->experts : s->neurons;
    working *= b->spec->firing_share > 0 ? b->spec->firing_share : 0.5F;
    fill(b, &layer->gate.matrix, 1 / sqrtf(s->width));
    fill(b, &layer->up.matrix, 1 / sqrtf(s->width));
    fill(b, &layer->down.matrix, 1 / sqrtf(working * s->layers));
    make_neuron_facts(b, layer);

    layer->ffn_norm = make_norm(b, s->width, 1);
    if (s->experts)
        layer->router = make_half_matrix(b, s->experts, s->width, 1.5F / sqrtf(s->width));
    else
        make_ffn_biases(b, layer);
    if (b->spec->post_norms)
        layer->ffn_post_norm = make_norm(b, s->width, 1 / sqrtf(s->layers));
}

static void build(struct builder *b, struct model *m)
{
    const struct synthetic *spec = b->spec;
    const struct shape *s = b->shape;
    m->embedding = make_matrix(b, describe(b, s->vocabulary, s->width), 1 / s->embedding_scale);
    if (spec->learned_positions)
        m->positions = make_half_matrix(b, s->max_positions, s->width, 0.3F);
    for (int i = 0; i < s->layers; i++) {
        m->layers[i].window = i % 2 == 0 ? spec->window : 0;
        make_attention(b, &m->layers[i]);
        make_ffn(b, &m->layers[i]);
    }
    float tied_size = LOGIT_SPREAD * s->embedding_scale / sqrtf(s->width);
    m->final_norm = make_norm(b, s->width, spec->tied_head ? tied_size : 1);
    m->head = spec->tied_head ? (struct linear){m->embedding, make_bias(b, s->vocabulary)}
                              : make_linear(b, s->vocabulary, s->width, LOGIT_SPREAD);
    take(b, WEIGHT_SLACK_BYTES, 1);
}

static struct shape with_defaults(struct shape s)
{
    s.kv_heads = s.kv_heads ? s.kv_heads : s.heads;
    s.head_dim = s.head_dim ? s.head_dim : s.width / s.heads;
    s.max_positions = s.max_positions ? s.max_positions : 2048;
    s.norm_epsilon = s.norm_epsilon > 0 ? s.norm_epsilon : 1e-5F;
    s.embedding_scale = s.embedding_scale > 0 ? s.embedding_scale : 1;
    s.attention_scale = s.attention_scale > 0 ? s.attention_scale : 1 / sqrtf(s.head_dim);
    return s;
}

static bool map_and_build(struct model *m, const struct synthetic *spec)
{
    struct builder measure = {.spec = spec, .shape = &m->shape, .random = spec->seed};
    struct builder b = measure;
    build(&measure, m);
    /* Shared, so that released pages keep their contents, as a file's do. */
    b.memory = mmap(NULL, measure.used, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (b.memory == MAP_FAILED)
        return false;
    m->file = (struct mapping){b.memory, measure.used};
    b.row = calloc(MAX(m->shape.width, m->shape.heads * m->shape.head_dim), sizeof *b.row);
    if (!b.row)
        return false;
    build(&b, m);
    free(b.row);
    snprintf(m->identity, sizeof m->identity, "%016llx%014llx%02x",
             (unsigned long long)random_next(&b.random),
             (unsigned long long)(b.used & 0xffffffffffffU), (unsigned)(uint8_t)spec->type);
    return true;
}

struct model *synthetic_open(const struct synthetic *spec, struct error *err)
{
    struct model *m = calloc(1, sizeof *m);
    if (m) {
        m->shape = with_defaults(spec->shape);
        m->layers = calloc(m->shape.layers, sizeof *m->layers);
    }
    if (m && m->layers && map_and_build(m, spec))
        return m;
    synthetic_close(m);
    fail_memory(err);
    return NULL;
}

void synthetic_close(struct model *m)
{
    if (!m)
        return;
    mapping_close(&m->file);
    free(m->layers);
    free(m);
}
