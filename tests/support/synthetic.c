#include "tests/support/synthetic.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/model/random_row.h"
#include "engine/model/shape.h"
#include "engine/pack/quantize.h"

enum {
    PAGE_BYTES = 4096,
    LARGE_WEIGHTS = 1 << 19, /* a matrix this large repeats rows */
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
        .shape = {.layers = 3, .width = 288, .vocabulary = 301, .norm = NORM_RMS},
        .heads = 6,
        .kv_heads = 2,
        .neurons = 416,
        .gated = true,
        .activation = ACTIVATION_SILU,
        .seed = 1,
        .type = WEIGHT_Q8,
    };
}

struct synthetic synthetic_relu(void)
{
    struct synthetic spec = synthetic_swiglu();
    spec.neurons = 864;
    spec.shape.norm = NORM_LAYER;
    spec.activation = ACTIVATION_RELU;
    spec.gated = false;
    spec.biases = spec.learned_positions = true;
    return spec;
}

struct synthetic synthetic_experts(void)
{
    struct synthetic spec = synthetic_swiglu();
    spec.experts = 6;
    spec.experts_used = 2;
    spec.neurons = 6 * 96;
    spec.experts_renormalized = true;
    return spec;
}

struct synthetic synthetic_relu_experts(void)
{
    struct synthetic spec = synthetic_experts();
    spec.activation = ACTIVATION_RELU_SQUARED;
    spec.gated = false;
    spec.routing = ROUTING_SIGMOID;
    spec.shared_neurons = 64;
    spec.skips_in_experts = true;
    return spec;
}

struct synthetic synthetic_hybrid(void)
{
    struct synthetic spec = synthetic_experts();
    spec.recurrence = MIXER_DELTA_NET;
    spec.shared_neurons = 160;
    spec.attention_extras = spec.head_norms = true;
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
        if (weight_type_is_imported(m->type)) {
            row_make_random(m->type, m->width, deviation, &b->random, (uint8_t *)matrix_row(m, r));
            continue;
        }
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
    rotary.dims = spec->rotary_dims ? spec->rotary_dims : spec->head_dim;
    rotary.frequencies = make_frequencies(b, rotary.dims, 1e4F);
    if (spec->long_context) {
        rotary.long_frequencies = make_frequencies(b, rotary.dims, 1e6F);
        rotary.long_context = spec->long_context;
        rotary.magnitude = 1.19F;
    }
    return rotary;
}

static void make_attention(struct builder *b, struct attention *a, int index)
{
    const struct synthetic *spec = b->spec;
    int width = b->shape->width, dim = spec->head_dim;
    *a = (struct attention){.heads = spec->heads,
                            .kv_heads = spec->kv_heads,
                            .head_dim = dim,
                            .window = index % 2 == 0 ? spec->window : 0,
                            .scale = 1 / sqrtf(dim)};
    a->q = make_linear(b, a->heads * dim, width, 1);
    a->k = make_linear(b, a->kv_heads * dim, width, 1);
    if (!spec->attention_extras || index % 2 == 0)
        a->v = make_linear(b, a->kv_heads * dim, width, 1);
    a->output = make_linear(b, width, a->heads * dim, 1 / sqrtf(b->shape->layers));
    a->rotary = make_rotary(b);
    if (spec->head_norms) {
        a->q_norm = make_norm(b, dim, 1);
        a->k_norm = make_norm(b, dim, 1);
    }
    if (spec->attention_extras) {
        a->gate = make_linear(b, a->heads * dim, width, 1);
        a->v_norm = make_norm(b, dim, 1);
        a->sinks = make_vector(b, a->heads, 0, 1);
    }
}

static void make_recurrence(struct builder *b, struct recurrence *r, int index)
{
    const struct synthetic *spec = b->spec;
    bool mamba = spec->recurrence == MIXER_MAMBA;
    *r = (struct recurrence){.heads = spec->heads,
                             .groups = spec->kv_heads,
                             .key_dim = MIN(spec->head_dim + 16, 128),
                             .value_dim = MIN(spec->head_dim, 128),
                             .interleaved = !mamba && index % 4 == 2};
    int width = b->shape->width, channels = recurrence_channels(r), mixed = r->heads * r->value_dim;
    r->input = make_linear(b, channels, width, 1);
    r->gate = make_linear(b, mixed, width, 1);
    r->rate = make_linear(b, r->heads, width, 1);
    r->output = make_linear(b, width, mixed, 1 / sqrtf(b->shape->layers));
    r->convolution = make_vector(b, CONVOLUTION_TAPS * channels, 0, 0.5F);
    r->decay = make_vector(b, r->heads, -0.2F, 0.05F);
    r->rate_bias = make_vector(b, r->heads, -0.5F, 0.5F);
    r->norm = make_norm(b, mamba ? mixed : r->value_dim, 1);
    if (mamba) {
        r->convolution_bias = make_vector(b, channels, 0, 0.1F);
        r->skip = make_vector(b, r->heads, 1, 0.1F);
    } else {
        r->strength = make_linear(b, r->heads, width, 1);
    }
}

static struct norm make_post_norm(struct builder *b)
{
    return b->spec->post_norms ? make_norm(b, b->shape->width, 1 / sqrtf(b->shape->layers))
                               : (struct norm){0};
}

static void make_mixer(struct builder *b, struct mixer *m, int index)
{
    m->kind = b->spec->recurrence && index % 2 == 0 ? b->spec->recurrence : MIXER_ATTENTION;
    m->norm = make_norm(b, b->shape->width, 1);
    if (m->kind == MIXER_ATTENTION)
        make_attention(b, &m->attention, index);
    else
        make_recurrence(b, &m->recurrence, index);
    m->post_norm = make_post_norm(b);
}

static float *make_firing_bias(struct builder *b, int neurons, int period)
{
    float *bias = make_vector(b, neurons, 0, 0);
    float mean = normal_quantile(b->spec->firing_share) * hypotf(1, FIRING_SPREAD);
    for (int n = 0; bias && n < neurons; n++)
        bias[n] = mean - FIRING_SPREAD * normal_quantile((n % period + 0.5) / period);
    return bias;
}

static void make_neuron_facts(struct builder *b, struct ffn *f)
{
    const struct matrix *down = &f->down.matrix;
    int32_t *index = take(b, f->neurons * sizeof *index, 64);
    float *norms = make_vector(b, f->neurons, 0, 0);
    for (int n = 0; index && n < down->rows; n++) {
        row_decode(down->type, matrix_row(down, n), down->width, b->row);
        for (int i = 0; i < down->width; i++)
            norms[n] += b->row[i] * b->row[i];
        norms[n] = sqrtf(norms[n]);
        index[n] = n;
    }
    f->source_index = index;
    f->down_norm = norms;
}

static void make_records(struct builder *b, struct ffn *f, float down_deviation)
{
    struct matrix *record[] = {&f->gate.matrix, &f->up.matrix, &f->down.matrix};
    for (int i = !f->gated; i < 3; i++)
        *record[i] = describe(b, f->neurons, b->shape->width);
    if (weight_type_is_imported(f->down.matrix.type))
        f->down.matrix.type = WEIGHT_Q5; /* as in a pack */
    int first = ffn_has_gate_in_record(f) ? 0 : 1;
    if (f->gated && first)
        place(b, record, 1);
    place(b, record + first, 3 - first);
    fill(b, &f->gate.matrix, 1 / sqrtf(b->shape->width));
    fill(b, &f->up.matrix, 1 / sqrtf(b->shape->width));
    fill(b, &f->down.matrix, down_deviation);
    make_neuron_facts(b, f);
}

static void make_slices(struct builder *b, struct ffn *f, float down_deviation)
{
    int width = b->shape->width;
    if (f->gated)
        f->gate.matrix = describe(b, f->slice_neurons, width);
    f->up.matrix = describe(b, f->slice_neurons, width);
    f->down.matrix = f->down_transposed ? describe(b, f->slice_neurons, width)
                                        : describe(b, width, f->slice_neurons);
    if (f->down_transposed && weight_type_is_imported(f->down.matrix.type))
        f->down.matrix.type = WEIGHT_Q5; /* as in a pack */
    const uint8_t *blob = take(b, ffn_stored_bytes(f, f->neurons), SLICE_ALIGNMENT);
    if (!blob)
        return;
    struct slice s = ffn_slice_at(f, 0, blob);
    f->gate.matrix = s.gate.matrix;
    f->up.matrix = s.up.matrix;
    f->down.matrix = s.down;
    for (int i = 0; i < ffn_slice_count(f); i++) {
        s = ffn_slice(f, i);
        fill(b, &s.gate.matrix, 1 / sqrtf(width));
        fill(b, &s.up.matrix, 1 / sqrtf(width));
        fill(b, &s.down, down_deviation);
    }
}

/* `experts` is 1 for a dense FFN. */
static struct ffn make_ffn(struct builder *b, int neurons, int slice_neurons, int experts)
{
    const struct synthetic *spec = b->spec;
    struct ffn f = {.neurons = neurons,
                    .slice_neurons = slice_neurons,
                    .activation = spec->activation,
                    .activation_threshold = spec->activation_threshold,
                    .gated = spec->gated,
                    .down_transposed = experts > 1 && spec->skips_in_experts,
                    .norm = make_norm(b, b->shape->width, 1)};
    float working = (float)neurons / experts * (spec->firing_share > 0 ? spec->firing_share : 0.5F);
    (slice_neurons ? make_slices : make_records)(b, &f, 1 / sqrtf(working * b->shape->layers));
    f.gate.bias = f.gated ? make_bias(b, neurons) : NULL;
    f.up.bias = make_bias(b, neurons);
    f.down.bias = make_bias(b, experts * b->shape->width);
    if (spec->firing_share > 0)
        (f.gated ? &f.gate : &f.up)->bias = make_firing_bias(b, neurons, neurons / experts);
    return f;
}

static void make_experts(struct builder *b, struct layer *l)
{
    const struct synthetic *spec = b->spec;
    int width = b->shape->width, count = spec->experts;
    struct experts *e = &l->experts;
    *e = (struct experts){.count = count,
                          .used = spec->experts_used,
                          .routing = spec->routing,
                          .renormalized = spec->experts_renormalized,
                          .scale = spec->routing == ROUTING_SIGMOID ? 1.5F : 1,
                          .ffn = make_ffn(b, spec->neurons, spec->neurons / count, count)};
    e->router.matrix = make_half_matrix(b, count, width, 1.5F / sqrtf(width));
    e->router.bias = make_bias(b, count);
    if (spec->routing == ROUTING_SIGMOID) {
        e->choice_bias = make_vector(b, count, 0, 0.1F);
        e->scales = make_vector(b, count, 1, 0.1F);
    }
    if (!l->ffn.neurons)
        return;
    l->ffn.output_gate.matrix = make_half_matrix(b, 1, width, 1 / sqrtf(width));
    l->ffn.post_norm = make_post_norm(b);
    e->ffn.post_norm = make_post_norm(b);
    if (spec->post_norms)
        e->router_norm = make_norm(b, width, 1);
}

static void make_layer(struct builder *b, struct layer *l, int index)
{
    const struct synthetic *spec = b->spec;
    *l = (struct layer){.parallel = spec->parallel,
                        .branch_scale = spec->branch_scale,
                        .output_scale = spec->output_scale};
    if (!spec->one_block || index % 3 != 1)
        make_mixer(b, &l->mixer, index);
    if (spec->one_block && index % 3 == 0)
        return;
    if (!spec->experts)
        l->ffn = make_ffn(b, spec->neurons, spec->slice_neurons, 1);
    if (spec->shared_neurons)
        l->ffn = make_ffn(b, spec->shared_neurons,
                          MIN(spec->shared_neurons, b->shape->width / 64 * 32), 1);
    if (spec->experts && index >= spec->dense_layers)
        make_experts(b, l);
    l->ffn_post_norm = make_post_norm(b);
}

static void build(struct builder *b, struct model *m)
{
    const struct synthetic *spec = b->spec;
    const struct shape *s = b->shape;
    m->embedding = make_matrix(b, describe(b, s->vocabulary, s->width), 1 / s->embedding_scale);
    if (spec->learned_positions)
        m->positions = make_half_matrix(b, s->max_positions, s->width, 0.3F);
    for (int i = 0; i < s->layers; i++)
        make_layer(b, &m->layers[i], i);
    float tied_size = LOGIT_SPREAD * s->embedding_scale / sqrtf(s->width);
    m->final_norm = make_norm(b, s->width, spec->tied_head ? tied_size : 1);
    m->head = spec->tied_head ? (struct linear){m->embedding, make_bias(b, s->vocabulary)}
                              : make_linear(b, s->vocabulary, s->width, LOGIT_SPREAD);
    take(b, WEIGHT_SLACK_BYTES, 1);
}

static struct synthetic with_defaults(struct synthetic spec)
{
    struct shape *s = &spec.shape;
    spec.kv_heads = spec.kv_heads ? spec.kv_heads : spec.heads;
    spec.head_dim = spec.head_dim ? spec.head_dim : s->width / spec.heads;
    s->max_positions = s->max_positions ? s->max_positions : 2048;
    s->norm_epsilon = s->norm_epsilon > 0 ? s->norm_epsilon : 1e-5F;
    float *scales[] = {&s->embedding_scale, &s->logit_scale, &spec.branch_scale,
                       &spec.output_scale};
    for (size_t i = 0; i < COUNT_OF(scales); i++)
        *scales[i] = *scales[i] > 0 ? *scales[i] : 1;
    return spec;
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
    b.row = calloc(MAX_WIDTH, sizeof *b.row);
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
    struct synthetic whole = with_defaults(*spec);
    struct model *m = calloc(1, sizeof *m);
    if (m) {
        m->shape = whole.shape;
        m->layers = calloc(m->shape.layers, sizeof *m->layers);
    }
    if (m && m->layers && map_and_build(m, &whole))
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
