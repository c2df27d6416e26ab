#include "tests/unit/run/reference.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "tests/support/activation.h"

enum { WIDEST = 2048, LONGEST = 512, MOST_STATE = 1 << 16 };

struct token {
    double residual[WIDEST], key[WIDEST], value[WIDEST]; /* a recurrence keeps its input in key */
};

static double row_dot(const struct linear *l, int row, const double *x)
{
    float weights[WIDEST];
    row_decode(l->matrix.type, matrix_row(&l->matrix, row), l->matrix.width, weights);
    double sum = l->bias ? l->bias[row] : 0;
    for (int i = 0; i < l->matrix.width; i++)
        sum += weights[i] * x[i];
    return sum;
}

static void add_row(const struct matrix *m, int row, double amount, double *sum)
{
    float weights[WIDEST];
    row_decode(m->type, matrix_row(m, row), m->width, weights);
    for (int i = 0; i < m->width; i++)
        sum[i] += amount * weights[i];
}

static void apply(const struct linear *l, const double *x, double *out)
{
    for (int row = 0; row < l->matrix.rows; row++)
        out[row] = row_dot(l, row, x);
}

static void normalize(const struct shape *s, const struct norm *n, const double *x, int count,
                      double *out)
{
    double mean = 0, variance = 0;
    for (int i = 0; s->norm == NORM_LAYER && i < count; i++)
        mean += x[i] / count;
    for (int i = 0; i < count; i++)
        variance += (x[i] - mean) * (x[i] - mean) / count;
    for (int i = 0; i < count; i++)
        out[i] = !n->weight ? x[i]
                            : (x[i] - mean) / sqrt(variance + s->norm_epsilon) * n->weight[i] +
                                  (n->bias ? n->bias[i] : 0);
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static void place_heads(const struct shape *s, const struct attention *a, const struct norm *norm,
                        int heads, int position, double *x)
{
    int half = a->rotary.dims / 2;
    for (; heads-- > 0; x += a->head_dim) {
        normalize(s, norm, x, a->head_dim, x);
        for (int i = 0; i < half; i++) {
            double angle = position * (double)a->rotary.frequencies[i], u = x[i], v = x[i + half];
            x[i] = (u * cos(angle) - v * sin(angle)) * a->rotary.magnitude;
            x[i + half] = (u * sin(angle) + v * cos(angle)) * a->rotary.magnitude;
        }
    }
}

static void attend(const struct shape *s, const struct attention *a, const double *x,
                   struct token *tokens, int position, double *out)
{
    double q[WIDEST], mix[WIDEST] = {0};
    struct token *t = &tokens[position];
    apply(&a->q, x, q);
    apply(&a->k, x, t->key);
    apply(a->v.matrix.data ? &a->v : &a->k, x, t->value);
    place_heads(s, a, &a->q_norm, a->heads, position, q);
    place_heads(s, a, &a->k_norm, a->kv_heads, position, t->key);
    for (double *v = t->value; v < t->value + a->kv_heads * a->head_dim; v += a->head_dim)
        normalize(s, &a->v_norm, v, a->head_dim, v);
    for (int h = 0; h < a->heads; h++) {
        int at = h * a->head_dim, kv = h / (a->heads / a->kv_heads) * a->head_dim;
        double total = a->sinks ? exp((double)a->sinks[h]) : 0;
        for (int p = a->window ? MAX(position + 1 - a->window, 0) : 0; p <= position; p++) {
            double score = 0;
            for (int i = 0; i < a->head_dim; i++)
                score += q[at + i] * tokens[p].key[kv + i];
            double weight = exp(score * a->scale);
            total += weight;
            for (int i = 0; i < a->head_dim; i++)
                mix[at + i] += weight * tokens[p].value[kv + i];
        }
        for (int i = at; i < at + a->head_dim; i++)
            mix[i] *= (a->gate.matrix.data ? sigmoid(row_dot(&a->gate, i, x)) : 1) / total;
    }
    apply(&a->output, mix, out);
}

static void convolve(const struct mixer *m, const struct token *tokens, int position, double *out)
{
    const struct recurrence *r = &m->recurrence;
    int channels = r->input.matrix.rows;
    for (int i = 0; i < channels; i++) {
        double sum = r->convolution_bias ? r->convolution_bias[i] : 0;
        for (int back = 0; back <= MIN(position, 3); back++)
            sum += r->convolution[(3 - back) * channels + i] * tokens[position - back].key[i];
        out[i] = sum * sigmoid(sum);
    }
    for (int g = 0; m->kind == MIXER_DELTA_NET && g < 2 * r->groups; g++, out += r->key_dim) {
        double square = 1e-6;
        for (int i = 0; i < r->key_dim; i++)
            square += out[i] * out[i];
        for (int i = 0; i < r->key_dim; i++)
            out[i] /= sqrt(square) * (g < r->groups ? sqrt(r->key_dim) : 1);
    }
}

/* `state` is [head][value][key]. */
static void recur(const struct shape *s, const struct mixer *m, const double *x,
                  struct token *tokens, int position, double *state, double *out)
{
    const struct recurrence *r = &m->recurrence;
    bool delta = m->kind == MIXER_DELTA_NET;
    double qkv[WIDEST], mix[WIDEST] = {0}, gates[WIDEST];
    int width = r->heads * r->value_dim, run = delta ? r->value_dim : width / r->groups;
    apply(&r->input, x, tokens[position].key);
    apply(&r->gate, x, gates);
    convolve(m, tokens, position, qkv);
    for (int at = 0; at < width; at++, state += r->key_dim) {
        int h = at / r->value_dim, g = r->interleaved ? h % r->groups : h * r->groups / r->heads;
        const double *q = qkv + g * r->key_dim, *k = q + r->groups * r->key_dim;
        double v = qkv[2 * r->groups * r->key_dim + at], known = 0;
        double time = log(1 + exp(row_dot(&r->rate, h, x) + r->rate_bias[h]));
        for (int i = 0; i < r->key_dim; i++)
            known += (state[i] *= exp(time * r->decay[h])) * k[i];
        double u = delta ? sigmoid(row_dot(&r->strength, h, x)) * (v - known) : time * v;
        for (int i = 0; i < r->key_dim; i++)
            mix[at] += (state[i] += k[i] * u) * q[i];
        gates[at] *= sigmoid(gates[at]);
        if (!delta)
            mix[at] = (mix[at] + r->skip[h] * v) * gates[at];
    }
    for (int at = 0; at < width; at += run)
        normalize(s, &(struct norm){.weight = r->norm.weight + (delta ? 0 : at)}, mix + at, run,
                  mix + at);
    for (int at = 0; delta && at < width; at++)
        mix[at] *= gates[at];
    apply(&r->output, mix, out);
}

static void route(const struct experts *e, const double *x, double *weights)
{
    double scores[WIDEST], all = 0, taken = 0;
    apply(&e->router, x, scores);
    for (int i = 0; i < e->count; i++)
        all += scores[i] = e->routing == ROUTING_SIGMOID ? sigmoid(scores[i]) : exp(scores[i]);
    for (int i = 0; i < e->count; i++) {
        int better = 0;
        for (int other = 0; other < e->count; other++)
            better += scores[other] - scores[i] >
                      (e->choice_bias ? e->choice_bias[i] - e->choice_bias[other] : 0);
        taken += weights[i] = better < e->used ? scores[i] : 0;
    }
    double total = e->renormalized ? taken : e->routing == ROUTING_SOFTMAX ? all : 1;
    for (int i = 0; i < e->count; i++)
        weights[i] *= e->scale * (e->scales ? e->scales[i] : 1) / total;
}

/* A neuron's value, and its gate after the activation. */
static double fire(const struct ffn *f, int n, const double *x, double *gate)
{
    struct slice s = f->slice_neurons ? ffn_slice(f, n / f->slice_neurons)
                                      : (struct slice){.gate = f->gate, .up = f->up};
    double up = row_dot(&s.up, n - s.first, x), limit = f->activation_threshold;
    *gate = reference_activation(f->activation, limit,
                                 f->gated ? row_dot(&s.gate, n - s.first, x) : up);
    if (f->activation == ACTIVATION_CLAMPED_SWIGLU)
        return *gate * (fmax(fmin(up, limit), -limit) + 1);
    return *gate * (!f->gated ? 1 : f->activation == ACTIVATION_DOUBLE_RELU ? fmax(up, 0) : up);
}

static void add_down(const struct ffn *f, const double *values, int width, double *out)
{
    for (int n = 0; !f->slice_neurons && n < f->neurons; n++)
        add_row(&f->down.matrix, n, values[n], out);
    for (int n = 0; f->slice_neurons && n < f->neurons; n += f->slice_neurons) {
        struct linear down = {.matrix = ffn_slice(f, n / f->slice_neurons).down};
        for (int i = 0; !f->down_transposed && i < width; i++)
            out[i] += row_dot(&down, i, values + n);
        for (int i = 0; f->down_transposed && i < f->slice_neurons; i++)
            add_row(&down.matrix, i, values[n + i], out);
    }
}

static void run_dense(const struct shape *s, const struct ffn *f, const struct selector *rule,
                      const double *residual, double *out)
{
    double x[WIDEST], projected[WIDEST], values[WIDEST], gate;
    normalize(s, &f->norm, residual, s->width, x);
    const struct predictor *p = &rule->predictor;
    apply(&p->project, p->reads_residual ? residual : x, projected);
    for (int i = 0; p->rectified && i < p->project.matrix.rows; i++)
        projected[i] = fmax(projected[i], 0);
    for (int n = 0; n < f->neurons; n++) {
        double value = fire(f, n, x, &gate);
        bool kept = rule->kind == SELECTOR_GATE
                        ? fabs(gate) * rule->gate_weight[n] > rule->threshold
                        : fabs(value) * (f->down_norm ? f->down_norm[n] : 1) > rule->down_threshold;
        if (rule->kind == SELECTOR_PREDICTOR)
            kept &= row_dot(&p->score, n, projected) >= rule->threshold;
        values[n] = kept ? value : 0;
    }
    add_down(f, values, s->width, out);
    for (int i = 0; f->down.bias && i < s->width; i++)
        out[i] += f->down.bias[i];
    normalize(s, &f->post_norm, out, s->width, out);
    for (int i = 0; f->output_gate.matrix.data && i < s->width; i++)
        out[i] *= sigmoid(row_dot(&f->output_gate, 0, x));
}

static void run_experts(const struct shape *s, const struct experts *e, const struct selector *rule,
                        const double *residual, double *out)
{
    double x[WIDEST], projected[WIDEST], weights[WIDEST], values[WIDEST], gate;
    normalize(s, e->router_norm.weight ? &e->router_norm : &e->ffn.norm, residual, s->width, x);
    route(e, x, weights);
    normalize(s, &e->ffn.norm, residual, s->width, x);
    for (int n = 0; n < e->ffn.neurons; n++)
        values[n] = fire(&e->ffn, n, x, &gate) * weights[n / e->ffn.slice_neurons];
    apply(&rule->predictor.project, x, projected);
    for (int n = 0; rule->kind == SELECTOR_PREDICTOR && n < e->ffn.neurons; n++)
        values[n] *= row_dot(&rule->predictor.score, n, projected) >= rule->threshold;
    add_down(&e->ffn, values, s->width, out);
    for (int i = 0; e->ffn.down.bias && i < e->count * s->width; i++)
        out[i % s->width] += weights[i / s->width] * e->ffn.down.bias[i];
    normalize(s, &e->ffn.post_norm, out, s->width, out);
}

static void run_layer(const struct shape *s, const struct layer *l, const struct selector *rule,
                      struct token *tokens, int position, double *state)
{
    double *residual = tokens[position].residual, x[WIDEST];
    double mixed[WIDEST] = {0}, dense[WIDEST] = {0}, routed[WIDEST] = {0};
    normalize(s, &l->mixer.norm, residual, s->width, x);
    if (l->mixer.kind == MIXER_ATTENTION)
        attend(s, &l->mixer.attention, x, tokens, position, mixed);
    else if (l->mixer.kind != MIXER_NONE)
        recur(s, &l->mixer, x, tokens, position, state, mixed);
    normalize(s, &l->mixer.post_norm, mixed, s->width, mixed);
    for (int i = 0; i < s->width; i++)
        mixed[i] = residual[i] + mixed[i] * l->branch_scale;
    if (l->ffn.neurons)
        run_dense(s, &l->ffn, l->experts.count ? &(struct selector){0} : rule,
                  l->parallel ? residual : mixed, dense);
    if (l->experts.count)
        run_experts(s, &l->experts, rule, l->parallel ? residual : mixed, routed);
    for (int i = 0; i < s->width; i++)
        dense[i] += routed[i];
    normalize(s, &l->ffn_post_norm, dense, s->width, dense);
    for (int i = 0; i < s->width; i++)
        residual[i] = (mixed[i] + dense[i] * l->branch_scale) * l->output_scale;
}

float *reference_logits(const struct model *model, const struct selector *selectors,
                        const int32_t *ids, int count)
{
    const struct shape *s = &model->shape;
    cr_assert(count <= LONGEST && s->width <= WIDEST && model_extremes(model).projected <= WIDEST);
    struct token *tokens = calloc((size_t)count, sizeof *tokens);
    float *logits = calloc((size_t)count * s->vocabulary, sizeof *logits);
    for (int p = 0; p < count; p++) {
        add_row(&model->embedding, ids[p], s->embedding_scale, tokens[p].residual);
        if (model->positions.data)
            add_row(&model->positions, p, 1, tokens[p].residual);
    }
    for (int l = 0; l < s->layers; l++) {
        double *state = calloc(MOST_STATE, sizeof *state);
        for (int p = 0; p < count; p++)
            run_layer(s, &model->layers[l], selectors ? &selectors[l] : &(struct selector){0},
                      tokens, p, state);
        free(state);
    }
    for (int p = 0; p < count; p++) {
        normalize(s, &model->final_norm, tokens[p].residual, s->width, tokens[p].residual);
        for (int v = 0; v < s->vocabulary; v++) {
            double logit = row_dot(&model->head, v, tokens[p].residual) * s->logit_scale;
            logits[p * s->vocabulary + v] =
                (float)(s->logit_cap > 0 ? s->logit_cap * tanh(logit / s->logit_cap) : logit);
        }
    }
    free(tokens);
    return logits;
}
