#include "cuda/test_model.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/pack/quantize.h"
#include "engine/run/session.h"

enum {
    WIDTH = 1184, /* more quartets than a team has lanes, and a short one at the end */
    NARROWED_WIDTH = 96,
    INNER_WIDTH = 64, /* of all heads together, and of the predictor */
    NEURONS = 128,
    WIDE_ROWS = 2 * NEURONS,
    NUMBERS = 2 * WIDTH + NEURONS, /* near one, near zero, and the predictor's biases */
};

static bool make_rows(struct matrix *m, uint64_t *random)
{
    m->stride = row_bytes(m->type, m->width);
    uint8_t *data = calloc(1, m->stride * m->rows + WEIGHT_SLACK_BYTES);
    float values[WIDTH];
    for (int r = 0; data && r < m->rows; r++) {
        for (int i = 0; i < m->width; i++)
            values[i] = (float)((random_unit(random) - 0.5) * sqrt(12.0 / m->width));
        row_quantize(m->type, values, NULL, m->width, data + r * m->stride);
    }
    return (m->data = data) != NULL;
}

static struct linear some_rows(struct matrix m, int first, int count, const float *bias)
{
    m.data = m.data ? matrix_row(&m, first) : NULL;
    m.rows = count;
    return (struct linear){m, bias};
}

static struct shape make_shape(enum test_model_style style, int width)
{
    bool relu = style == TEST_MODEL_RELU, experts = style == TEST_MODEL_EXPERTS;
    return (struct shape){
        .layers = 1,
        .width = width,
        .vocabulary = TEST_MODEL_VOCABULARY,
        .heads = 4,
        .kv_heads = 2,
        .head_dim = INNER_WIDTH / 4,
        .neurons = NEURONS,
        .max_positions = TEST_MODEL_CONTEXT,
        .norm = relu ? NORM_LAYER : NORM_RMS,
        .norm_epsilon = 1e-5F,
        .activation = relu ? ACTIVATION_RELU : ACTIVATION_SILU,
        .gated = !relu,
        .experts = experts ? 4 : 0,
        .experts_used = experts ? 2 : 0,
        .embedding_scale = 1,
        .attention_scale = 0.25F,
    };
}

/* Points the model at the rows and numbers. Rows need not be there yet. */
static void assemble(struct test_model *s, enum test_model_style style, int width)
{
    static const float frequencies[] = {1, 0.5F, 0.2F, 0.1F, 0.05F, 0.02F, 0.01F, 0.005F};
    const float *ones = s->numbers, *bias = style == TEST_MODEL_RELU ? s->numbers + WIDTH : NULL;
    s->wide.width = width;
    s->narrow.rows = MAX(width, NEURONS);
    s->layer = (struct layer){
        .attention_norm = {ones, bias},
        .q = some_rows(s->wide, 3, INNER_WIDTH, bias),
        .k = some_rows(s->wide, 70, INNER_WIDTH / 2, bias),
        .v = some_rows(s->wide, 110, INNER_WIDTH / 2, bias),
        .output = some_rows(s->narrow, 0, width, bias),
        .rotary = {.dims = 16, .frequencies = frequencies, .magnitude = 1},
        .ffn_norm = {ones, bias},
        .up = some_rows(s->wide, NEURONS, NEURONS, bias),
        .down = some_rows(s->wide, 61, NEURONS, bias),
        .down_norm = ones,
    };
    if (style != TEST_MODEL_RELU)
        s->layer.gate = some_rows(s->wide, 0, NEURONS, NULL);
    if (style == TEST_MODEL_EXPERTS)
        s->layer.router = some_rows(s->wide, 200, 4, NULL).matrix;
    if (style == TEST_MODEL_RELU)
        s->selector = (struct selector){
            .kind = SELECTOR_PREDICTOR,
            .predictor = {.project = some_rows(s->wide, 9, INNER_WIDTH, bias),
                          .score = some_rows(s->narrow, 0, NEURONS, bias + WIDTH)},
        };
    s->model = (struct model){
        .shape = make_shape(style, width),
        .embedding = some_rows(s->wide, 150, TEST_MODEL_VOCABULARY, NULL).matrix,
        .layers = &s->layer,
        .final_norm = {ones, bias},
        .head = some_rows(s->wide, 30, TEST_MODEL_VOCABULARY, NULL),
    };
}

static bool build(struct test_model *s, enum test_model_style style)
{
    uint64_t random = 1;
    if (!(s->numbers = malloc(NUMBERS * sizeof *s->numbers)))
        return false;
    for (int i = 0; i < NUMBERS; i++)
        s->numbers[i] = (float)(i < WIDTH) + (float)(random_unit(&random) - 0.5) / 8;
    /* These leave no score near the threshold, where the devices might round to different sides. */
    for (int n = 0; n < NEURONS; n++)
        s->numbers[2 * WIDTH + n] = n % 3 ? -8 : 8;
    assemble(s, style, WIDTH);
    s->narrowed = gpu_job_bytes(&s->job) > s->job.budget_bytes;
    assemble(s, style, s->narrowed ? NARROWED_WIDTH : WIDTH);
    if (!make_rows(&s->wide, &random) || !make_rows(&s->narrow, &random))
        return false;
    assemble(s, style, s->wide.width);
    return true;
}

struct test_model *test_model_open(struct gpu *g, enum test_model_style style,
                                   enum weight_type type, uint64_t budget_bytes)
{
    struct test_model *s = calloc(1, sizeof *s);
    if (s) {
        s->wide = (struct matrix){.type = type, .rows = WIDE_ROWS};
        s->narrow = (struct matrix){.type = type, .width = INNER_WIDTH};
        s->place = (struct layer_placement){.gpu_attention = true, .gpu_neurons = NEURONS / 2};
        s->placement = (struct placement){.layers = &s->place, .gpu_head = true};
        s->job = (struct gpu_job){
            .model = &s->model,
            .selectors = &s->selector,
            .context = TEST_MODEL_CONTEXT,
            .batch = TEST_MODEL_BATCH,
            .kv = type == WEIGHT_F16 ? KV_F16 : KV_Q8,
            .placement = &s->placement,
            .budget_bytes = budget_bytes,
        };
    }
    if (s && build(s, style))
        return s;
    test_model_close(s);
    card_fail(g, GPU_FAILED, "out of memory");
    return NULL;
}

void test_model_close(struct test_model *s)
{
    if (!s)
        return;
    free((void *)s->wide.data);
    free((void *)s->narrow.data);
    free(s->numbers);
    free(s);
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
    if (!session)
        return false;
    int32_t tokens[TEST_MODEL_BATCH];
    for (int i = 0; i < TEST_MODEL_BATCH; i++)
        tokens[i] = i * 37 % TEST_MODEL_VOCABULARY;
    session_set_selectors(session, &s->selector);
    bool ok = true;
    for (int i = 0; ok && i <= TEST_MODEL_DECODED; i++) {
        ok = i ? session_decode(session, i, err)
               : session_sync(session, tokens, TEST_MODEL_BATCH, NULL, err);
        if (ok)
            memcpy(logits + i * TEST_MODEL_VOCABULARY, session_logits(session),
                   TEST_MODEL_VOCABULARY * sizeof *logits);
    }
    session_close(session);
    return ok;
}
