#include "cuda/test_model.h"

#include <assert.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/model/parts.h"
#include "engine/model/random_row.h"
#include "engine/pack/quantize.h"
#include "engine/run/session.h"

enum {
    NARROWED_WIDTH = 96,
    NEURONS = 96,
    RANK = 64,
    DISTINCT_ROWS = 29, /* of a matrix: rounding every row would take longer than the check */
};

static void *allocate(struct test_model *s, size_t bytes)
{
    assert(s->block_count < TEST_MODEL_BLOCKS);
    void *block = s->blocks[s->block_count++] = calloc(1, bytes + WEIGHT_SLACK_BYTES);
    s->lacks_memory |= !block;
    return block;
}

static float draw(struct test_model *s, float centre, float spread)
{
    return centre + spread * (float)(random_unit(&s->random) - 0.5);
}

static float *make_floats(struct test_model *s, int count, float centre, float spread)
{
    float *values = allocate(s, count * sizeof *values);
    for (int i = 0; values && i < count; i++)
        values[i] = draw(s, centre, spread);
    return values;
}

/* The rows take inputs of unit size to outputs of unit size, in sums of `terms`. */
static void fill_rows(struct test_model *s, const struct matrix *m, int terms)
{
    float values[MAX_WIDTH];
    for (int r = 0; m->data && r < m->rows; r++) {
        uint8_t *row = (uint8_t *)matrix_row(m, r);
        for (int i = 0; r < DISTINCT_ROWS && i < m->width; i++)
            values[i] = draw(s, 0, sqrtf(12.0F / (float)terms));
        if (r < DISTINCT_ROWS && weight_type_is_imported(m->type))
            row_make_random(m->type, m->width, 1 / sqrtf((float)terms), &s->random, row);
        else if (r < DISTINCT_ROWS)
            row_quantize(m->type, values, NULL, m->width, row);
        else
            memcpy(row, matrix_row(m, r % DISTINCT_ROWS), row_bytes(m->type, m->width));
    }
}

static struct matrix outline(const struct test_model *s, int rows, int width)
{
    return (struct matrix){NULL, row_bytes(s->kind.type, width), s->kind.type, rows, width};
}

static struct matrix make_matrix(struct test_model *s, int rows, int width)
{
    struct matrix m = outline(s, rows, width);
    m.data = allocate(s, m.stride * rows);
    fill_rows(s, &m, width);
    return m;
}

/* The list ends with PART_COUNT. */
static void make_parts(struct test_model *s, int layer, const enum part *parts)
{
    for (const enum part *part = parts; *part != PART_COUNT; part++) {
        struct slot slot = part_slot(&s->model, layer, *part);
        struct part_size size = part_size(&s->model.shape, &s->layers[layer], *part);
        if (size.rows && slot.matrix)
            *slot.matrix = make_matrix(s, size.rows, size.width);
        else if (size.rows)
            *slot.weight = make_floats(s, size.rows, *part == PART_DECAY ? -0.3F : 1, 0.5F);
        if (size.rows && slot.bias && s->kind.style == TEST_MODEL_RELU)
            *slot.bias = make_floats(s, size.bias, 0, 0.125F);
    }
}

#define MAKE_PARTS(s, layer, ...) make_parts(s, layer, (const enum part[]){__VA_ARGS__, PART_COUNT})

/* With a sparse activation, they are experts whose neurons can be skipped. */
static void make_slices(struct test_model *s, struct ffn *f, int neurons, int size,
                        enum activation activation)
{
    int width = s->kind.width;
    *f = (struct ffn){neurons, size, activation, .gated = true,
                      .down_transposed = activation_is_sparse(activation)};
    f->norm.weight = make_floats(s, width, 1, 0.5F);
    f->gate.matrix = f->up.matrix = outline(s, size, width);
    f->down.matrix = f->down_transposed ? f->up.matrix : outline(s, width, size);
    if (!(f->gate.matrix.data = allocate(s, ffn_stored_bytes(f, neurons))))
        return;
    for (int i = ffn_slice_count(f) - 1; i >= 0; i--) {
        struct slice slice = ffn_slice(f, i);
        fill_rows(s, &slice.gate.matrix, width);
        fill_rows(s, &slice.up.matrix, width);
        fill_rows(s, &slice.down, size);
        f->up = slice.up;
        f->down.matrix = slice.down;
    }
}

static void make_records(struct test_model *s, int layer, enum activation activation)
{
    struct ffn *f = &s->layers[layer].ffn;
    *f = (struct ffn){NEURONS, 0, activation, .gated = !activation_is_sparse(activation)};
    MAKE_PARTS(s, layer, PART_FFN_NORM, PART_GATE);
    f->down_norm = make_floats(s, NEURONS, 1, 0);
    f->up.matrix = make_matrix(s, 2 * NEURONS, s->kind.width);
    f->down.matrix = f->up.matrix;
    f->down.matrix.data = f->up.matrix.data ? matrix_row(&f->up.matrix, 1) : NULL;
    f->up.matrix.rows = f->down.matrix.rows = NEURONS;
    f->up.matrix.stride = f->down.matrix.stride *= 2;
}

static void make_attention(struct test_model *s, int layer, int heads, int head_dim)
{
    static const float frequencies[] = {1, 0.5F, 0.2F, 0.1F, 0.05F, 0.02F, 0.01F, 0.005F};
    s->layers[layer].mixer = (struct mixer){
        .kind = MIXER_ATTENTION,
        .attention = {heads, heads / 2, head_dim, .scale = 1 / sqrtf((float)head_dim),
                      .rotary = {.dims = 16, .frequencies = frequencies, .magnitude = 1}},
    };
    MAKE_PARTS(s, layer, PART_MIXER_NORM, PART_Q, PART_K, PART_V, PART_OUTPUT);
}

static void make_recurrence(struct test_model *s, int layer, enum mixer_kind kind)
{
    s->layers[layer].mixer = (struct mixer){
        kind, .recurrence = {.heads = 2, .groups = 1, .key_dim = 128, .value_dim = 32}};
    MAKE_PARTS(s, layer, PART_MIXER_NORM, PART_RECURRENT_INPUT, PART_RECURRENT_GATE, PART_RATE,
               PART_STRENGTH, PART_RECURRENT_OUTPUT, PART_CONVOLUTION, PART_DECAY, PART_RATE_BIAS,
               PART_SKIP, PART_RECURRENT_NORM);
}

static void make_gated(struct test_model *s)
{
    s->model.shape.layers = weight_type_is_imported(s->kind.type) ? 1 : 2;
    make_attention(s, 0, 4, 16);
    make_slices(s, &s->layers[0].ffn, NEURONS, 64, ACTIVATION_SILU);
    if (s->model.shape.layers > 1)
        make_records(s, 1, ACTIVATION_SILU);
    s->places[0].gpu_neurons = s->places[1].gpu_neurons = 64;
}

static void make_relu(struct test_model *s)
{
    s->model.shape.layers = 1;
    s->model.shape.norm = NORM_LAYER;
    make_attention(s, 0, 2, 128);
    make_records(s, 0, ACTIVATION_RELU);
    s->places[0].gpu_neurons = 64;
    /* These leave no score near the threshold, where the devices might round to different sides. */
    float *bias = make_floats(s, NEURONS, 8, 0);
    for (int n = 0; bias && n < NEURONS; n++)
        bias[n] *= n % 3 ? -1 : 1;
    s->selectors[0].kind = SELECTOR_PREDICTOR;
    s->selectors[0].predictor.project.matrix = make_matrix(s, RANK, s->kind.width);
    s->selectors[0].predictor.score = (struct linear){make_matrix(s, NEURONS, RANK), bias};
}

static void make_experts(struct test_model *s, int layer, enum activation activation)
{
    struct experts *e = &s->layers[layer].experts;
    *e = (struct experts){4, 2, ROUTING_SOFTMAX, .renormalized = true, .scale = 1};
    make_slices(s, &e->ffn, 4 * 32, 32, activation);
    MAKE_PARTS(s, layer, PART_ROUTER);
    s->places[layer].gpu_neurons = 2 * 32;
}

static void make_hybrid(struct test_model *s)
{
    s->model.shape.layers = 3;
    make_recurrence(s, 0, MIXER_DELTA_NET);
    make_recurrence(s, 1, MIXER_MAMBA);
    make_attention(s, 2, 2, MAX_HEAD_DIM);
    struct layer *l = &s->layers[2];
    l->mixer.attention.window = 20;
    make_experts(s, 1, ACTIVATION_RELU_SQUARED);
    make_experts(s, 2, ACTIVATION_SILU);
    make_slices(s, &l->ffn, 32, 32, ACTIVATION_SILU);
    MAKE_PARTS(s, 2, PART_ATTENTION_GATE, PART_SINKS, PART_V_NORM, PART_FFN_OUTPUT_GATE);
}

static struct test_model *build(struct test_model_kind kind, uint64_t budget_bytes)
{
    static void (*const styles[])(struct test_model *) = {make_gated, make_relu, make_hybrid};
    struct test_model *s = calloc(1, sizeof *s);
    if (!s)
        return NULL;
    s->kind = kind;
    s->random = 1;
    s->model.layers = s->layers;
    s->model.shape = (struct shape){.width = kind.width,
                                    .vocabulary = TEST_MODEL_VOCABULARY,
                                    .max_positions = TEST_MODEL_CONTEXT,
                                    .norm_epsilon = 1e-5F,
                                    .embedding_scale = sqrtf((float)kind.width),
                                    .logit_scale = 1};
    for (int i = 0; i < TEST_MODEL_LAYERS; i++) {
        s->layers[i].branch_scale = s->layers[i].output_scale = 1;
        s->places[i].gpu_attention = true;
    }
    styles[kind.style](s);
    MAKE_PARTS(s, 0, PART_EMBEDDING, PART_FINAL_NORM, PART_HEAD);
    s->placement = (struct placement){.layers = s->places, .gpu_head = true};
    s->job = (struct gpu_job){
        .model = &s->model,
        .selectors = s->selectors,
        .context = TEST_MODEL_CONTEXT,
        .batch = MAX(kind.prompt, MAX_DECODE_TOKENS),
        .kv = kind.type == WEIGHT_F16 ? KV_F16 : KV_Q8,
        .placement = &s->placement,
        .budget_bytes = budget_bytes,
    };
    if (!s->lacks_memory)
        return s;
    test_model_close(s);
    return NULL;
}

struct test_model *test_model_open(struct gpu *g, struct test_model_kind kind,
                                   uint64_t budget_bytes)
{
    struct test_model *s = build(kind, budget_bytes);
    if (s && gpu_job_bytes(&s->job) > budget_bytes) {
        test_model_close(s);
        kind.width = NARROWED_WIDTH;
        s = build(kind, budget_bytes);
    }
    if (!s)
        card_fail(g, GPU_FAILED, "out of memory");
    return s;
}

void test_model_close(struct test_model *s)
{
    while (s && s->block_count)
        free(s->blocks[--s->block_count]);
    free(s);
}

static bool converse(struct session *session, int prompt, float *logits, struct error *err)
{
    enum { ROW = TEST_MODEL_VOCABULARY };
    int32_t tokens[TEST_MODEL_BATCH];
    for (int i = 0; i < TEST_MODEL_BATCH; i++)
        tokens[i] = i * 37 % TEST_MODEL_VOCABULARY;
    if (!session_sync(session, tokens, prompt, NULL, err))
        return false;
    memcpy(logits, session_logits(session), sizeof(float[ROW]));
    const float *tried = session_try(session, (int32_t[]){1, 2, 3}, 3, err);
    if (!tried)
        return false;
    memcpy(logits + ROW, tried, sizeof(float[3][ROW]));
    session_accept(session);
    session_accept(session);
    if (!session_decode(session, 4, err))
        return false;
    memcpy(logits + 4 * ROW, session_logits(session), sizeof(float[ROW]));
    return true;
}

bool test_model_run(const struct test_model *s, struct pool *pool, struct device *device,
                    float *logits, struct error *err)
{
    struct session_options options = {.context = s->job.context,
                                      .batch = s->job.batch,
                                      .kv = s->job.kv,
                                      .pool = pool,
                                      .placement = device ? &s->placement : NULL,
                                      .gpu = device};
    struct session *session = session_open(&s->model, &options, err);
    if (session)
        session_set_selectors(session, s->selectors);
    bool ok = session && converse(session, s->kind.prompt, logits, err);
    session_close(session);
    return ok;
}
