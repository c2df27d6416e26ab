/* Gated DeltaNet and Mamba-2: the convolution, each head's state, and the gated norm. */
#include "engine/base/vectors.h"
#include "engine/cpu/cpu.h"

enum { HISTORY = CONVOLUTION_TAPS - 1 };

struct recurring {
    struct cpu *cpu;
    const struct recurrence *r;
    bool is_delta_net;
    int tokens, channels;
    size_t stride;       /* of `inputs` */
    float *inputs;       /* [token] of {input, rate, strength} */
    const float *before; /* the copy of the state that is read */
    float *after;
};

static struct recurring open_state(struct cpu *c, const struct state *state, int layer, int tokens)
{
    const struct mixer *m = &c->model->layers[layer].mixer;
    float *copies = (float *)state->layers[layer];
    size_t floats = recurrence_copy_floats(&m->recurrence);
    return (struct recurring){.cpu = c,
                              .r = &m->recurrence,
                              .is_delta_net = m->kind == MIXER_DELTA_NET,
                              .tokens = tokens,
                              .channels = recurrence_channels(&m->recurrence),
                              .stride = recurrence_log_floats(&m->recurrence),
                              .inputs = copies + 2 * floats,
                              .before = copies + state->copy * floats,
                              .after = copies + !state->copy * floats};
}

static size_t history_start(const struct recurrence *r)
{
    return (size_t)r->heads * r->key_dim * r->value_dim;
}

/* The convolution's input at a token of the step; before the first, it is in the state. */
static const float *input_at(const struct recurring *w, int token)
{
    return token >= 0 ? w->inputs + token * w->stride
                      : w->before + history_start(w->r) + (size_t)(HISTORY + token) * w->channels;
}

/* One head's channels of q, k or v. */
static void convolve_item(void *context, int item, int thread)
{
    (void)thread;
    const struct recurring *w = context;
    const struct recurrence *r = w->r;
    const struct kernels *k = w->cpu->kernels;
    int keys = MIN(item, 2 * r->groups), count = item < 2 * r->groups ? r->key_dim : r->value_dim;
    int first = keys * r->key_dim + (item - keys) * r->value_dim;
    for (int token = 0; token < w->tokens; token++) {
        float *out = w->cpu->k + (size_t)token * w->channels + first, term[MAX_HEAD_DIM];
        for (int i = 0; i < count; i++)
            out[i] = r->convolution_bias ? r->convolution_bias[first + i] : 0;
        for (int tap = 0; tap < CONVOLUTION_TAPS; tap++) {
            memcpy(term, input_at(w, token - HISTORY + tap) + first, count * sizeof *term);
            k->scale(term, r->convolution + (size_t)tap * w->channels + first, 1, count);
            k->accumulate(out, term, 1, count);
        }
        k->activate(ACTIVATION_SILU, 0, out, count);
        if (w->is_delta_net && item < 2 * r->groups) {
            float square = (float)vector_square(out, count) + 1e-6F;
            k->scale(out, NULL, 1 / sqrtf(square * (item < r->groups ? (float)count : 1)), count);
        }
    }
    for (int i = 0; i < HISTORY; i++)
        memcpy(w->after + history_start(r) + (size_t)i * w->channels + first,
               input_at(w, w->tokens - HISTORY + i) + first, count * sizeof(float));
}

static float softplus(float x)
{
    return x > 20 ? x : log1pf(expf(x));
}

static void head_item(void *context, int head, int thread)
{
    const struct recurring *w = context;
    const struct recurrence *r = w->r;
    const struct cpu *c = w->cpu;
    float *decays = c->workspaces[thread].factors, *gains = decays + w->tokens;
    for (int token = 0; token < w->tokens; token++) {
        const float *rates = w->inputs + token * w->stride + w->channels;
        float time = softplus(rates[head] + r->rate_bias[head]);
        decays[token] = expf(time * r->decay[head]);
        gains[token] = w->is_delta_net ? sigmoid(rates[r->heads + head]) : time;
    }
    int group = r->interleaved ? head % r->groups : head / (r->heads / r->groups);
    size_t at = (size_t)head * r->key_dim * r->value_dim;
    struct recurrent_head h = {.before = w->before + at,
                               .after = w->after + at,
                               .key_dim = r->key_dim,
                               .value_dim = r->value_dim,
                               .tokens = w->tokens,
                               .corrects = w->is_delta_net,
                               .q = c->k + group * r->key_dim,
                               .k = c->k + (r->groups + group) * r->key_dim,
                               .v = c->k + 2 * r->groups * r->key_dim + head * r->value_dim,
                               .stride = (size_t)w->channels,
                               .decays = decays,
                               .gains = gains,
                               .out = c->mix + head * r->value_dim,
                               .out_stride = (size_t)r->heads * r->value_dim};
    c->kernels->recur(&h);
    for (int token = 0; r->skip && token < w->tokens; token++)
        c->kernels->accumulate(h.out + token * h.out_stride, h.v + token * h.stride, r->skip[head],
                               r->value_dim);
}

static void advance(struct recurring *w)
{
    pool_run(w->cpu->pool, 2 * w->r->groups + w->r->heads, convolve_item, w);
    pool_run(w->cpu->pool, w->r->heads, head_item, w);
}

static void gated_norm_item(void *context, int token, int thread)
{
    (void)thread;
    const struct recurring *w = context;
    const struct recurrence *r = w->r;
    const struct cpu *c = w->cpu;
    int width = r->heads * r->value_dim, run = width / (w->is_delta_net ? r->heads : r->groups);
    float *mix = c->mix + (size_t)token * width, *gate = c->gate + (size_t)token * width;
    c->kernels->activate(ACTIVATION_SILU, 0, gate, width);
    if (!w->is_delta_net)
        c->kernels->scale(mix, gate, 1, width);
    for (int at = 0; at < width; at += run) {
        struct norm norm = {.weight = r->norm.weight + (w->is_delta_net ? 0 : at)};
        c->kernels->normalize(c->shape, &norm, mix + at, run, mix + at);
    }
    if (w->is_delta_net)
        c->kernels->scale(mix, gate, 1, width);
}

int recurrence_run(struct cpu *c, int layer)
{
    struct recurring w = open_state(c, c->step->state, layer, c->step->tokens);
    const struct recurrence *r = w.r;
    if (!c->step->decoding) /* only a decoding step fits in the log */
        w.inputs = c->q;
    struct product products[] = {operand_times(c, &r->input, w.inputs),
                                 operand_times(c, &r->rate, w.inputs + w.channels),
                                 operand_times(c, &r->strength, w.inputs + w.channels + r->heads),
                                 operand_times(c, &r->gate, c->gate)};
    for (int i = 0; i < 3; i++)
        products[i].out.stride = w.stride * sizeof(float);
    products_run(c, products, COUNT_OF(products));
    advance(&w);
    tokens_run(c, w.tokens, gated_norm_item, &w);
    return r->heads * r->value_dim;
}

void recurrence_rewind(struct cpu *c, const struct state *state, int layer, int tokens)
{
    struct recurring w = open_state(c, state, layer, tokens);
    advance(&w);
}
