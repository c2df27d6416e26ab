#include "tests/gpu/cases.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/base/numbers.h"

enum { RANK = 96, ROOM_AFTER = 40 };

static struct gpu_case based_on(const char *name, struct synthetic spec,
                                enum selector_kind selector)
{
    struct gpu_case c = {.spec = spec, .selector = selector, .depth = 9, .batch = 37};
    snprintf(c.name, sizeof c.name, "%s", name);
    c.spec.type = WEIGHT_F16;
    c.spec.shape.layers = 2;
    c.spec.shape.width = 96;
    c.spec.head_dim = 16;
    return c;
}

/* Rows long enough for the kernels' widest loops, and little else. */
static struct gpu_case of_width(enum weight_type type, int width)
{
    struct gpu_case c = based_on("", synthetic_swiglu(), SELECTOR_GATE);
    snprintf(c.name, sizeof c.name, "%s, %d wide", weight_formats[type].name, width);
    c.spec.type = type;
    c.spec.shape.layers = 1;
    c.spec.shape.width = width;
    c.spec.heads = 2;
    c.spec.kv_heads = 1;
    c.spec.neurons = width > 2048 ? 64 : 160;
    c.spec.slice_neurons = weight_type_is_imported(type) ? 96 : 0;
    c.spec.shape.vocabulary = 45;
    c.batch = 5;
    return c;
}

static struct gpu_case llama(void)
{
    struct gpu_case c = based_on("as Llama", synthetic_swiglu(), SELECTOR_GATE);
    c.batch = 70;
    return c;
}

static struct gpu_case sliced(void)
{
    struct gpu_case c = based_on("in slices, watched", synthetic_swiglu(), SELECTOR_GATE);
    c.spec.neurons = 352;
    c.spec.slice_neurons = 64;
    c.spec.branch_scale = 0.6F;
    c.watching = true;
    return c;
}

static struct gpu_case sliced_types(void)
{
    struct gpu_case c = based_on("in slices of mixed types", synthetic_swiglu(), SELECTOR_UP);
    c.spec.mixed_types = c.spec.biases = true;
    c.spec.neurons = 928;
    c.spec.slice_neurons = 288;
    c.batch = 5;
    return c;
}

static struct gpu_case opt(void)
{
    struct gpu_case c = based_on("as OPT", synthetic_relu(), SELECTOR_PREDICTOR);
    c.spec.kv_heads = c.spec.heads;
    c.spec.tied_head = true;
    return c;
}

static struct gpu_case mixtral(void)
{
    return based_on("as Mixtral", synthetic_experts(), SELECTOR_ROUTER);
}

static struct gpu_case qwen_experts(void)
{
    struct gpu_case c = based_on("as Qwen3-MoE", synthetic_experts(), SELECTOR_ROUTER);
    c.spec.experts = 35;
    c.spec.experts_used = 8;
    c.spec.neurons = 35 * 32;
    c.spec.experts_renormalized = false;
    c.spec.head_norms = true;
    c.batch = 6;
    return c;
}

static struct gpu_case qwen_hybrid(void)
{
    return based_on("as Qwen3.5", synthetic_hybrid(), SELECTOR_ROUTER);
}

static struct gpu_case gemma_experts(void)
{
    struct gpu_case c = based_on("as Gemma 4", synthetic_experts(), SELECTOR_ROUTER);
    c.spec.heads = 2;
    c.spec.kv_heads = 1;
    c.spec.head_dim = 512;
    c.spec.activation = ACTIVATION_GELU_TANH;
    c.spec.shared_neurons = 96;
    c.spec.attention_extras = c.spec.head_norms = c.spec.post_norms = true;
    c.spec.output_scale = 0.8F;
    c.spec.window = 5;
    c.depth = 45;
    c.batch = 6;
    return c;
}

static struct gpu_case nemotron_hybrid(void)
{
    struct gpu_case c = based_on("as Nemotron 3", synthetic_relu_experts(), SELECTOR_ROUTER);
    c.spec.shape.layers = 4;
    c.spec.recurrence = MIXER_MAMBA;
    c.spec.one_block = true;
    c.spec.dense_layers = 1;
    c.batch = 6;
    return c;
}

/* Every expert is routed, so that rounding cannot tip a choice. Each takes a block two turns. */
static struct gpu_case fired_rows(void)
{
    struct gpu_case c = based_on("ReLU experts in q5", synthetic_relu_experts(), SELECTOR_ROUTER);
    c.spec.type = WEIGHT_Q5;
    c.spec.shape.layers = 1;
    c.spec.shape.width = 288;
    c.spec.experts = c.spec.experts_used = 2;
    c.spec.neurons = 2 * 544;
    c.spec.firing_share = 0.1F;
    c.batch = 10;
    return c;
}

static struct gpu_case gpt_oss(void)
{
    struct gpu_case c = based_on("as gpt-oss", synthetic_experts(), SELECTOR_ROUTER);
    c.spec.activation = ACTIVATION_CLAMPED_SWIGLU;
    c.spec.activation_threshold = 1;
    c.spec.biases = c.spec.attention_extras = true;
    c.spec.experts = 3;
    c.spec.neurons = 3 * 64;
    c.spec.shape.layers = 1;
    c.batch = 110; /* an expert then has more than a tile of tokens */
    return c;
}

static struct gpu_case falcon(void)
{
    struct gpu_case c = based_on("as Falcon", synthetic_swiglu(), SELECTOR_PREDICTOR);
    c.spec.heads = 18;
    c.spec.kv_heads = 1;
    c.spec.shape.norm = NORM_LAYER;
    c.spec.activation = ACTIVATION_GELU_ERF;
    c.spec.gated = false;
    c.spec.parallel = c.residual_predictor = true;
    return c;
}

static struct gpu_case gemma(void)
{
    struct gpu_case c = based_on("as Gemma 3", synthetic_swiglu(), SELECTOR_DENSE);
    c.spec.heads = 2;
    c.spec.kv_heads = 1;
    c.spec.head_dim = 256;
    c.spec.activation = ACTIVATION_GELU_TANH;
    c.spec.shape.embedding_scale = 9;
    c.spec.head_norms = c.spec.post_norms = true;
    c.spec.window = 21;
    c.depth = 40;
    return c;
}

static struct gpu_case phi(void)
{
    struct gpu_case c = based_on("as Phi-3, 8-bit cache", synthetic_swiglu(), SELECTOR_GATE);
    c.spec.head_dim = 80;
    c.spec.rotary_dims = 60;
    c.spec.long_context = 32;
    c.kv = KV_Q8;
    c.guest_selectors = c.watching = true;
    return c;
}

static struct gpu_case nemotron(void)
{
    struct gpu_case c = based_on("as Nemotron-4", synthetic_relu(), SELECTOR_UP);
    c.spec.activation = ACTIVATION_RELU_SQUARED;
    c.spec.learned_positions = false;
    c.spec.head_norms = true;
    return c;
}

static struct gpu_case bamboo(void)
{
    struct gpu_case c = based_on("as Bamboo", synthetic_swiglu(), SELECTOR_PREDICTOR);
    c.spec.activation = ACTIVATION_DOUBLE_RELU;
    c.residual_predictor = c.guest_selectors = true;
    return c;
}

static struct gpu_case prosparse(void)
{
    struct gpu_case c = based_on("as ProSparse", synthetic_swiglu(), SELECTOR_UP);
    c.spec.activation = ACTIVATION_RELU;
    c.spec.activation_threshold = 0.4F;
    return c;
}

static struct gpu_case mixed_types(void)
{
    struct gpu_case c = based_on("mixed types", synthetic_relu(), SELECTOR_PREDICTOR);
    c.spec.mixed_types = true;
    c.spec.shape.width = 288;
    return c;
}

static struct gpu_case many_neurons(void)
{
    struct gpu_case c = based_on("many neurons", synthetic_relu(), SELECTOR_UP);
    c.spec.shape.layers = 1;
    c.spec.neurons = 4128;
    c.batch = 2;
    return c;
}

static struct gpu_case long_past(void)
{
    struct gpu_case c = based_on("a long past", synthetic_swiglu(), SELECTOR_DENSE);
    c.spec.heads = 2;
    c.spec.kv_heads = 1;
    c.spec.window = 300;
    c.depth = 1017;
    c.batch = 5;
    return c;
}

bool gpu_case_get(int index, struct gpu_case *out)
{
    static struct gpu_case (*const styles[])(void) = {
        llama,       sliced,        sliced_types,    opt,       mixtral,     qwen_experts,
        qwen_hybrid, gemma_experts, nemotron_hybrid, gpt_oss,   falcon,      gemma,
        phi,         nemotron,      bamboo,          prosparse, mixed_types, many_neurons,
        long_past,   fired_rows};
    static const struct {
        enum weight_type type;
        int width;
    } wide[] = {{WEIGHT_Q4M, 4544}, {WEIGHT_F16, 4128}, {WEIGHT_Q6S, 8224}, {WEIGHT_Q4, 16384}};

    if (index < (int)COUNT_OF(styles))
        *out = styles[index]();
    else if ((index -= COUNT_OF(styles)) < WEIGHT_TYPE_COUNT)
        *out = of_width(index, 1184);
    else if ((index -= WEIGHT_TYPE_COUNT) < (int)COUNT_OF(wide))
        *out = of_width(wide[index].type, wide[index].width);
    else
        return false;
    return true;
}

bool gpu_case_get_large(int index, struct gpu_case *out)
{
    static const struct {
        struct gpu_case (*style)(void);
        enum weight_type type;
        int kv_heads, neurons;
    } large[] = {{llama, WEIGHT_Q4, 8, 14336},
                 {opt, WEIGHT_F16, 32, 16384},
                 {sliced, WEIGHT_Q4M, 8, 11008},
                 {mixtral, WEIGHT_F16, 4, 6 * 1408},
                 {qwen_hybrid, WEIGHT_F16, 2, 6 * 512}};
    if (index >= (int)COUNT_OF(large))
        return false;
    *out = large[index].style();
    strncat(out->name, ", full size", sizeof out->name - strlen(out->name) - 1);
    out->spec.type = large[index].type;
    out->spec.shape.layers = 1;
    out->spec.shape.width = 4096;
    out->spec.heads = 32;
    out->spec.head_dim = 128;
    out->spec.kv_heads = large[index].kv_heads;
    out->spec.neurons = large[index].neurons;
    out->spec.slice_neurons = out->spec.slice_neurons ? 256 : 0;
    out->spec.experts = out->spec.experts ? 6 : 0;
    out->spec.shape.vocabulary = 70001;
    out->depth = 600;
    out->batch = 70;
    return true;
}

/* Random predictors are as good a test as fitted ones. A second model has matrices of the right
 * shapes: q is [rank][width] if its heads are that wide, and output [rows][rank]. */
static bool make_predictors(struct subject *s, struct error *err)
{
    const struct shape *shape = &s->model->shape;
    struct synthetic spec = s->description.spec;
    int neurons = spec.neurons;
    spec.seed++;
    spec.biases = true;
    spec.shape.width = MAX(shape->width, neurons);
    spec.heads = spec.kv_heads = 1;
    spec.head_dim = RANK;
    spec.neurons = spec.shape.vocabulary = GROUP_WEIGHTS;
    spec.learned_positions = false;
    if (!(s->predictors = synthetic_open(&spec, err)))
        return false;
    for (int i = 0; i < shape->layers; i++) {
        struct predictor *p = &s->selectors[i].predictor;
        p->project = s->model->layers[i].ffn.up;
        p->project.matrix.rows = RANK;
        p->score = s->predictors->layers[i].mixer.attention.output;
        p->score.matrix.rows = neurons;
        p->rectified = p->reads_residual = s->description.residual_predictor;
    }
    return true;
}

static bool make_selectors(struct subject *s, struct error *err)
{
    const struct shape *shape = &s->model->shape;
    enum selector_kind kind = s->description.selector;
    int neurons = s->description.spec.neurons;
    s->selectors = calloc(shape->layers, sizeof *s->selectors);
    s->gate_weight = calloc(neurons + shape->layers, sizeof *s->gate_weight);
    if (!s->selectors || !s->gate_weight)
        return fail_memory(err);
    for (int n = 0; n < neurons + shape->layers; n++)
        s->gate_weight[n] = 0.5F + (float)(n % 7) / 4;
    for (int i = 0; i < shape->layers; i++) {
        const struct ffn *f = &s->model->layers[i].ffn;
        float typical = f->down_norm ? f->down_norm[0] : 1;
        s->selectors[i] = (struct selector){
            .kind = kind,
            .watching = s->description.watching,
            .threshold = 0.15F,
            .down_threshold = kind == SELECTOR_GATE ? 0 : 0.05F * typical,
            .firing_level = activation_is_sparse(f->activation) ? 0 : 0.03F * typical,
            .gate_weight = kind == SELECTOR_GATE ? s->gate_weight + i : NULL,
            .down_norm = s->description.watching ? s->gate_weight + i + 1 : NULL,
        };
    }
    return kind != SELECTOR_PREDICTOR || make_predictors(s, err);
}

struct subject *subject_open(const struct gpu_case *c, struct pool *pool, struct error *err)
{
    struct subject *s = calloc(1, sizeof *s);
    if (s) {
        s->description = *c;
        s->placement.layers = calloc(c->spec.shape.layers, sizeof *s->placement.layers);
    }
    bool ok = s && s->placement.layers ? (s->model = synthetic_open(&c->spec, err)) != NULL
                                       : fail_memory(err);
    if (!ok || !make_selectors(s, err)) {
        subject_close(s);
        return NULL;
    }
    s->job = (struct gpu_job){.model = s->model,
                              .selectors = c->guest_selectors ? NULL : s->selectors,
                              .context = c->depth + c->batch + ROOM_AFTER,
                              .batch = c->batch,
                              .kv = c->kv,
                              .placement = &s->placement,
                              .pool = pool};
    return s;
}

void subject_close(struct subject *s)
{
    if (!s)
        return;
    synthetic_close(s->model);
    synthetic_close(s->predictors);
    free(s->selectors);
    free(s->gate_weight);
    free(s->placement.layers);
    free(s);
}

void subject_place(struct subject *s, int first_layer, double share, bool head)
{
    for (int i = 0; i < s->model->shape.layers; i++) {
        const struct ffn *f = layer_divisible(&s->model->layers[i]);
        int cut = ffn_cut_neurons(f);
        int neurons = share == 1 ? f->neurons : (int)(share * f->neurons) / cut * cut;
        s->placement.layers[i] = (struct layer_placement){
            .gpu_attention = i >= first_layer, .gpu_neurons = i >= first_layer ? neurons : 0};
    }
    s->placement.gpu_head = head;
    s->job.budget_bytes = gpu_job_bytes(&s->job);
}
