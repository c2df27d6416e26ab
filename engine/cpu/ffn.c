/* A layer's FFN: scoring its neurons, summing the chosen ones, and accounting for them. */
#include "engine/base/vectors.h"
#include "engine/cpu/cpu.h"

static struct selector selector_of(const struct cpu *c, int layer)
{
    return step_selector(c->step, c->shape, layer);
}

static void predict(struct cpu *c, const struct predictor *p)
{
    int tokens = c->step->tokens, rank = p->project.matrix.rows;
    operand_set(c, p->reads_residual ? c->unnormed : c->ffn_input, tokens, c->shape->width);
    linear_run(c, &(struct linear_job){&p->project, c->projected}, 1);
    for (int i = 0; p->rectified && i < tokens * rank; i++)
        c->projected[i] = MAX(c->projected[i], 0);
    operand_set(c, c->projected, tokens, rank);
    linear_run(c, &(struct linear_job){&p->score, c->scores}, 1);
}

void ffn_select(struct cpu *c, int layer)
{
    struct selector s = selector_of(c, layer);
    if (s.kind == SELECTOR_PREDICTOR)
        predict(c, &s.predictor);
    if (s.kind != SELECTOR_ROUTER)
        return;
    struct linear router = {.matrix = c->model->layers[layer].router};
    operand_set(c, c->ffn_input, c->step->tokens, c->shape->width);
    linear_run(c, &(struct linear_job){&router, c->scores}, 1);
}

/* Gives each expert that one token takes its weight, and the others 0. */
static void route(const struct shape *s, const float *scores, float *weights)
{
    float peak = -INFINITY, all = 0, taken = 0;
    for (int e = 0; e < s->experts; e++)
        peak = MAX(peak, scores[e]);
    for (int e = 0; e < s->experts; e++) {
        all += expf(scores[e] - peak);
        weights[e] = 0;
    }
    for (int i = 0; i < s->experts_used; i++) {
        int best = -1;
        for (int e = 0; e < s->experts; e++)
            if (weights[e] == 0 && (best < 0 || scores[e] > scores[best]))
                best = e;
        weights[best] = MAX(expf(scores[best] - peak), 1e-30F);
        taken += weights[best];
    }
    for (int e = 0; e < s->experts; e++)
        weights[e] /= s->experts_renormalized ? taken : all;
}

/* Adds the threads' counts to the step's, with the bytes that decoding reads for them. */
static void gather_tallies(const struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    const struct layer *l = job->layer;
    struct tally t = {.disk_bytes = cold_finish(job)};
    for (int i = 0; i < pool_threads(c->pool); i++) {
        tally_add(&t, &c->workspaces[i].tally);
        c->workspaces[i].tally = (struct tally){0};
    }
    uint64_t tokens = (uint64_t)MAX(c->step->tokens - c->step->dense_tokens, 0);
    t.offered = tokens * (job->end - job->first);
    bool full_audit = c->batch; /* a batch sees every neuron, which decoding would not read */
    uint64_t computed = t.offered - t.unseen + (full_audit ? 0 : t.audited);
    if (job->selector.kind == SELECTOR_ROUTER)
        computed = t.chosen;
    t.bytes = computed * row_bytes(l->up.matrix.type, c->shape->width) +
              t.added * row_bytes(l->down.matrix.type, c->shape->width);
    if (c->shape->gated)
        t.bytes += (job->gates_first ? t.offered : computed) *
                   row_bytes(l->gate.matrix.type, c->shape->width);
    if (c->step->tallies)
        tally_add(&c->step->tallies[job->index], &t);
}

void ffn_run(struct cpu *c, int layer, int first, int end)
{
    const struct shape *s = c->shape;
    struct ffn_job job = {.cpu = c,
                          .layer = &c->model->layers[layer],
                          .selector = selector_of(c, layer),
                          .index = layer,
                          .first = first,
                          .end = end};
    cold_begin(&job);
    enum selector_kind kind = job.selector.kind;
    job.gates_first = s->gated && kind != SELECTOR_PREDICTOR && kind != SELECTOR_ROUTER;
    for (int token = 0; s->experts && token < c->step->tokens; token++)
        route(s, c->ffn.scores + token * s->experts, c->routing + token * s->experts);
    if (c->batch)
        ffn_batch(&job);
    else
        ffn_decode(&job);
    gather_tallies(&job);
}

/* From a sum of neurons to what the residual takes. */
static void complete(struct cpu *c, const struct layer *l, const float *partial, float *sum)
{
    int width = c->shape->width, tokens = c->step->tokens;
    if (partial)
        c->kernels->accumulate(sum, partial, 1, tokens * width);
    for (int token = 0; l->down.bias && token < tokens; token++)
        c->kernels->accumulate(sum + (size_t)token * width, l->down.bias, 1, width);
    if (l->ffn_post_norm.weight)
        norm_run(c, &l->ffn_post_norm, sum, tokens, sum);
}

static void compare_outputs(struct cpu *c, int layer, struct tally *t)
{
    size_t width = (size_t)c->shape->width;
    bool skips = selector_of(c, layer).down_threshold >= 0;
    if (skips)
        complete(c, &c->model->layers[layer], NULL, c->dense_result);
    for (int token = c->step->dense_tokens; token < c->step->tokens; token++) {
        size_t at = token * width;
        t->cosine_sum +=
            skips ? vector_cosine(c->result + at, c->dense_result + at, (int)width) : 1;
        t->cosine_tokens++;
    }
}

void ffn_finish(struct cpu *c, int layer, const float *partial)
{
    const struct step *step = c->step;
    complete(c, &c->model->layers[layer], partial, c->result);
    observe(c, TAP_FFN_OUTPUT, layer, c->result, c->shape->width);
    c->kernels->accumulate(c->residual, c->result, 1, step->tokens * c->shape->width);
    if (!step->tallies)
        return;
    struct tally *t = &step->tallies[layer];
    struct selector s = selector_of(c, layer);
    uint64_t tokens = (uint64_t)MAX(step->tokens - step->dense_tokens, 0);
    t->tokens += tokens;
    t->bytes += tokens * matrix_bytes(&c->model->layers[layer].router);
    if (s.kind == SELECTOR_PREDICTOR)
        t->bytes += tokens * (matrix_bytes(&s.predictor.project.matrix) +
                              matrix_bytes(&s.predictor.score.matrix));
    if (step->compare_outputs && !partial)
        compare_outputs(c, layer, t);
}
