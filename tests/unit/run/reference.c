#include "tests/unit/run/reference.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "tests/support/activation.h"

enum { WIDEST = 2048, LONGEST = 512 };

struct token {
    double residual[WIDEST], key[WIDEST], value[WIDEST];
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

static void place_heads(const struct shape *s, const struct layer *l, const struct norm *norm,
                        int heads, int position, double *x)
{
    int half = l->rotary.dims / 2;
    for (; heads-- > 0; x += s->head_dim) {
        normalize(s, norm, x, s->head_dim, x);
        for (int i = 0; i < half; i++) {
            double angle = position * (double)l->rotary.frequencies[i], a = x[i], b = x[i + half];
            x[i] = (a * cos(angle) - b * sin(angle)) * l->rotary.magnitude;
            x[i + half] = (a * sin(angle) + b * cos(angle)) * l->rotary.magnitude;
        }
    }
}

static void attend(const struct shape *s, const struct layer *l, struct token *tokens, int position,
                   double *out)
{
    double x[WIDEST], q[WIDEST], mix[WIDEST] = {0};
    struct token *t = &tokens[position];
    normalize(s, &l->attention_norm, t->residual, s->width, x);
    apply(&l->q, x, q);
    apply(&l->k, x, t->key);
    apply(&l->v, x, t->value);
    place_heads(s, l, &l->q_norm, s->heads, position, q);
    place_heads(s, l, &l->k_norm, s->kv_heads, position, t->key);
    for (int h = 0; h < s->heads; h++) {
        int at = h * s->head_dim, kv = h / (s->heads / s->kv_heads) * s->head_dim;
        double total = 0;
        for (int p = l->window ? MAX(position + 1 - l->window, 0) : 0; p <= position; p++) {
            double score = 0;
            for (int i = 0; i < s->head_dim; i++)
                score += q[at + i] * tokens[p].key[kv + i];
            double weight = exp(score * s->attention_scale);
            total += weight;
            for (int i = 0; i < s->head_dim; i++)
                mix[at + i] += weight * tokens[p].value[kv + i];
        }
        for (int i = 0; i < s->head_dim; i++)
            mix[at + i] /= total;
    }
    apply(&l->output, mix, out);
    normalize(s, &l->attention_post_norm, out, s->width, out);
}

static void route(const struct shape *s, const struct layer *l, const double *x, double *weights)
{
    double scores[WIDEST], total = 0;
    apply(&(struct linear){.matrix = l->router}, x, scores);
    for (int e = 0; e < s->experts; e++) {
        int better = 0;
        for (int other = 0; other < s->experts; other++)
            better += scores[other] > scores[e];
        weights[e] = better < s->experts_used ? exp(scores[e]) : 0;
        total += s->experts_renormalized ? weights[e] : exp(scores[e]);
    }
    for (int e = 0; e < s->experts; e++)
        weights[e] /= total;
}

static void feed_forward(const struct shape *s, const struct layer *l, const struct selector *rule,
                         const double *residual, double *out)
{
    double x[WIDEST], projected[WIDEST], routing[WIDEST];
    normalize(s, &l->ffn_norm, residual, s->width, x);
    const struct predictor *p = &rule->predictor;
    apply(&p->project, p->reads_residual ? residual : x, projected);
    for (int i = 0; p->rectified && i < p->project.matrix.rows; i++)
        projected[i] = fmax(projected[i], 0);
    route(s, l, x, routing);
    for (int i = 0; i < s->width; i++)
        out[i] = l->down.bias ? l->down.bias[i] : 0;
    for (int n = 0; n < s->neurons; n++) {
        double up = row_dot(&l->up, n, x),
               gate = reference_activation(s, s->gated ? row_dot(&l->gate, n, x) : up);
        double value = gate * (!s->gated                                 ? 1
                               : s->activation == ACTIVATION_DOUBLE_RELU ? fmax(up, 0)
                                                                         : up);
        if (s->experts)
            value *= routing[n / (s->neurons / s->experts)];
        if (rule->kind == SELECTOR_PREDICTOR && row_dot(&p->score, n, projected) < rule->threshold)
            continue;
        if (rule->kind == SELECTOR_GATE ? fabs(gate) * rule->gate_weight[n] > rule->threshold
                                        : fabs(value) * l->down_norm[n] > rule->down_threshold)
            add_row(&l->down.matrix, n, value, out);
    }
    normalize(s, &l->ffn_post_norm, out, s->width, out);
}

static void run_layer(const struct shape *s, const struct layer *l, const struct selector *rule,
                      struct token *tokens, int position)
{
    double *residual = tokens[position].residual, attended[WIDEST], fed[WIDEST] = {0};
    attend(s, l, tokens, position, attended);
    for (int i = 0; i < s->width; i++)
        attended[i] += residual[i];
    feed_forward(s, l, rule, s->parallel ? residual : attended, fed);
    for (int i = 0; i < s->width; i++)
        residual[i] = attended[i] + fed[i];
}

float *reference_logits(const struct model *model, const struct selector *selectors,
                        const int32_t *ids, int count)
{
    const struct shape *s = &model->shape;
    cr_assert(count <= LONGEST && s->width <= WIDEST && s->heads * s->head_dim <= WIDEST);
    struct token *tokens = calloc((size_t)count, sizeof *tokens);
    float *logits = calloc((size_t)count * s->vocabulary, sizeof *logits);
    for (int p = 0; p < count; p++) {
        add_row(&model->embedding, ids[p], s->embedding_scale, tokens[p].residual);
        if (model->positions.data)
            add_row(&model->positions, p, 1, tokens[p].residual);
    }
    for (int l = 0; l < s->layers; l++)
        for (int p = 0; p < count; p++)
            run_layer(s, &model->layers[l], selectors ? &selectors[l] : &(struct selector){0},
                      tokens, p);
    for (int p = 0; p < count; p++) {
        normalize(s, &model->final_norm, tokens[p].residual, s->width, tokens[p].residual);
        for (int v = 0; v < s->vocabulary; v++)
            logits[p * s->vocabulary + v] = (float)row_dot(&model->head, v, tokens[p].residual);
    }
    free(tokens);
    return logits;
}
