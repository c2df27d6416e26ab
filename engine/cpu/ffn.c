/* A layer's `ffn + experts`: choosing, handing the work out by form, and ending the layer. */
#include "engine/base/vectors.h"
#include "engine/cpu/cpu.h"

/* What the FFNs' norms read. */
static const float *unnormed(const struct cpu *c, const struct layer *l)
{
    return l->parallel ? c->unnormed : c->residual;
}

static void use_own_norm(struct cpu *c, const struct layer *l, const struct norm *norm)
{
    norm_run(c, norm, unnormed(c, l), c->step->tokens, c->normed);
    operand_set(c, c->normed, c->step->tokens, c->shape->width);
}

static void use_input(struct cpu *c, const float *input)
{
    if (c->operand.values != input)
        operand_set(c, input, c->step->tokens, c->shape->width);
}

static void predict(struct cpu *c, const struct layer *l, const struct predictor *p)
{
    int tokens = c->step->tokens, rank = p->project.matrix.rows;
    use_input(c, p->reads_residual ? unnormed(c, l) : c->ffn_input);
    linear_run(c, &p->project, c->projected);
    if (p->rectified)
        c->kernels->activate(ACTIVATION_RELU, 0, c->projected, tokens * rank);
    operand_set(c, c->projected, tokens, rank);
    linear_run(c, &p->score, c->scores);
}

void ffn_select(struct cpu *c, int layer)
{
    const struct layer *l = &c->model->layers[layer];
    struct selector s = step_selector(c->step, c->model, layer);
    if (!l->experts.count) {
        if (s.kind == SELECTOR_PREDICTOR)
            predict(c, l, &s.predictor);
        return;
    }
    if (l->experts.router_norm.weight)
        use_own_norm(c, l, &l->experts.router_norm);
    experts_route(c, layer);
}

void ffn_run(struct cpu *c, int layer)
{
    const struct layer *l = &c->model->layers[layer];
    struct ffn_job job = {.cpu = c,
                          .ffn = layer_divisible(l),
                          .selector = step_selector(c->step, c->model, layer),
                          .layer = layer,
                          .first = l->experts.count ? 0 : c->ffn.first_neuron,
                          .is_judged = !l->experts.count,
                          .is_routed = l->experts.count,
                          .result = c->result};
    use_input(c, c->ffn.input);
    cold_begin(&job);
    if (l->experts.count) {
        experts_list(&job);
        if (layer_skips_in_experts(l))
            sparse_experts_choose(&job);
        tasks_run(&job);
        experts_add_biases(&job);
    } else if (c->step->decoding && ffn_has_records(job.ffn)) {
        records_decode(&job);
    } else {
        tasks_list_dense(&job);
        tasks_run(&job);
    }
    cold_finish(&job);
}

/* From a dense FFN's sum to its result. */
static void complete(struct cpu *c, const struct ffn *f, float *sum)
{
    int width = c->shape->width;
    for (int token = 0; f->down.bias && token < c->step->tokens; token++)
        c->kernels->accumulate(sum + (size_t)token * width, f->down.bias, 1, width);
    norm_run(c, &f->post_norm, sum, c->step->tokens, sum);
}

static void add_shared_expert(struct cpu *c, int layer)
{
    const struct layer *l = &c->model->layers[layer];
    struct ffn_job job = {c, &l->ffn, .cold_first = l->ffn.neurons, .result = c->side_result};
    use_own_norm(c, l, &l->ffn.norm);
    tasks_list_dense(&job);
    tasks_run(&job);
    complete(c, &l->ffn, c->side_result);
    linear_run(c, &l->ffn.output_gate, c->scores);
    for (int token = 0; token < c->step->tokens; token++) {
        size_t at = (size_t)token * c->shape->width;
        c->kernels->accumulate(c->result + at, c->side_result + at,
                               l->ffn.output_gate.matrix.data ? sigmoid(c->scores[token]) : 1,
                               c->shape->width);
    }
}

static void compare_outputs(struct cpu *c, int layer)
{
    const struct layer *l = &c->model->layers[layer];
    struct tally *t = &c->step->tallies[layer];
    struct selector s = step_selector(c->step, c->model, layer);
    int width = c->shape->width;
    bool differs = !l->experts.count && selector_skips(&s);
    if (step_predicts_in_experts(c->step, c->model, layer))
        return; /* their dense result is not made */
    if (differs) {
        complete(c, &l->ffn, c->side_result);
        norm_run(c, &l->ffn_post_norm, c->side_result, c->step->tokens, c->side_result);
    }
    for (int token = c->step->dense_tokens; token < c->step->tokens; token++) {
        size_t at = (size_t)token * width;
        t->cosine_sum += differs ? vector_cosine(c->result + at, c->side_result + at, width) : 1;
        t->cosine_tokens++;
    }
}

void ffn_finish(struct cpu *c, int layer, const float *partial)
{
    const struct layer *l = &c->model->layers[layer];
    int tokens = c->step->tokens, count = tokens * c->shape->width;
    if (partial)
        c->kernels->accumulate(c->result, partial, 1, count);
    if (l->experts.count)
        norm_run(c, &l->experts.ffn.post_norm, c->result, tokens, c->result);
    else
        complete(c, &l->ffn, c->result);
    if (l->experts.count && l->ffn.neurons)
        add_shared_expert(c, layer);
    norm_run(c, &l->ffn_post_norm, c->result, tokens, c->result);
    observe(c, TAP_FFN_OUTPUT, layer, c->result, (size_t)c->shape->width);
    if (c->step->compare_outputs && c->step->tallies && !partial)
        compare_outputs(c, layer);
    c->kernels->accumulate(c->residual, c->result, l->branch_scale, count);
}
