#include "engine/import/blueprint.h"

#include <limits.h>

#include "engine/base/numbers.h"

enum { DEFAULT_WINDOW_PATTERN = 6, DEFAULT_FULL_LAYERS = 28 };

/* Keys that change a model's result unless they have this value. False, an empty list and null
 * count as 0. GGUF's keys are here without their architecture. */
static const struct {
    const char *key;
    double harmless;
} unimplemented[] = {
    {"_remove_final_layer_norm", 0},
    {"add_cross_attention", 0},
    {"alibi", 0},
    {"attention.causal", 1},
    {"attention.clamp_kqv", 0},
    {"attention.max_alibi_bias", 0},
    {"attn_logit_softcapping", 0},
    {"clip_qkv", 0},
    {"decoder_sparse_step", 1},
    {"do_layer_norm_before", 1},
    {"embedding_scale", 1},
    {"expert_shared_count", 0},
    {"expert_weights_scale", 1},
    {"final_logit_softcapping", 0},
    {"is_causal", 1},
    {"layer_norm_elementwise_affine", 1},
    {"logit_scale", 1},
    {"mlp_only_layers", 0},
    {"residual_scale", 1},
    {"rope.scaling.attn_factor", 1},
    {"rope.scaling.yarn_log_multiplier", 0},
    {"scale_attn_by_inverse_layer_idx", 0},
    {"scale_attn_weights", 1},
    {"use_bidirectional_attention", 0},
};

static const struct {
    const char *name;
    enum activation activation;
} activations[] = {
    {"silu", ACTIVATION_SILU},           {"swish", ACTIVATION_SILU},
    {"gelu", ACTIVATION_GELU_ERF},       {"gelu_new", ACTIVATION_GELU_TANH},
    {"gelu_fast", ACTIVATION_GELU_TANH}, {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
    {"relu", ACTIVATION_RELU},           {"fatrelu", ACTIVATION_RELU},
    {"relu2", ACTIVATION_RELU_SQUARED},
};

static double as_number(const json_t *value)
{
    if (json_is_boolean(value))
        return json_is_true(value);
    if (json_is_array(value))
        return json_array_size(value) ? NAN : 0;
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static void refuse_unimplemented(struct config *c)
{
    const json_t *value = config_find(c, KEYS("quantization_config", "quantization"));
    if (value) {
        const json_t *method = json_object_get(value, "quant_method");
        config_refuse(c, "quantization_config", method ? method : value);
    }
    for (size_t i = 0; i < COUNT_OF(unimplemented); i++) {
        value = config_find(c, KEYS(unimplemented[i].key));
        if (value && as_number(value) != unimplemented[i].harmless)
            config_refuse(c, unimplemented[i].key, value);
    }
}

/* Refuses the key unless it is absent or repeats `expected`. */
static void refuse_unless(struct config *c, const char *key, int expected)
{
    if (config_count(c, KEYS(key), expected) != expected)
        config_refuse(c, key, config_find(c, KEYS(key)));
}

static int saturated_product(int a, int b)
{
    return (int)MIN((int64_t)a * b, INT_MAX);
}

static void read_heads(struct blueprint *b, struct config *c)
{
    struct shape *s = &b->shape;
    s->heads = config_required(c, KEYS("num_attention_heads", "n_head"), s->heads);
    s->head_dim =
        config_required(c, KEYS("head_dim"), s->head_dim ? s->head_dim : s->width / s->heads);
    bool stated_as_null = json_is_null(json_object_get(c->object, "num_key_value_heads"));
    s->kv_heads = s->kv_heads && !stated_as_null ? s->kv_heads : s->heads;
    if (b->family->traits & MULTI_QUERY) {
        bool grouped =
            config_flag(c, KEYS("new_decoder_architecture"), json_has(c->object, "n_head_kv"));
        if (grouped)
            s->kv_heads = config_required(c, KEYS("num_kv_heads", "n_head_kv"), s->heads);
        else if (config_flag(c, KEYS("multi_query"), true))
            s->kv_heads = 1;
        s->parallel = grouped || config_flag(c, KEYS("parallel_attn"), true);
    }
    s->kv_heads = config_required(c, KEYS("num_key_value_heads"), s->kv_heads);
    refuse_unless(c, "attention.value_length", s->head_dim);

    double usual = s->attention_scale > 0 ? pow(s->attention_scale, -2) : s->head_dim;
    s->attention_scale = (float)pow(config_number(c, KEYS("query_pre_attn_scalar"), usual), -0.5);
}

static void read_neurons(struct blueprint *b, struct config *c)
{
    struct shape *s = &b->shape;
    if (!s->experts) {
        int usual = b->family->traits & FOURFOLD_FFN ? saturated_product(4, s->width) : 0;
        s->neurons = config_required(
            c, KEYS("intermediate_size", "ffn_dim", "n_inner", "ffn_hidden_size"), usual);
        return;
    }
    s->experts = config_required(c, KEYS("num_local_experts", "num_experts"), s->experts);
    s->experts_used = config_required(c, KEYS("num_experts_per_tok"), s->experts_used);
    s->experts_renormalized |= config_flag(c, KEYS("norm_topk_prob"), false);
    int each = config_required(c, KEYS("moe_intermediate_size", "intermediate_size"), 0);
    s->neurons = saturated_product(each, s->experts);
}

/* The ReLU versions of Llama and Falcon do not always say so, but in the name that they state. */
static bool is_named_for_relu(const char *name)
{
    return strcasestr(name, "relullama") || strcasestr(name, "relufalcon") ||
           strcasestr(name, "prosparse");
}

static void read_activation(struct shape *s, struct config *c, const char *asked)
{
    const char *const *keys =
        KEYS("hidden_activation", "hidden_act", "activation_function", "activation");
    const char *name = asked ? asked : config_text(c, keys, NULL);
    if (!name) {
        if (is_named_for_relu(config_text(c, KEYS("_name_or_path"), "")))
            s->activation =
                s->activation == ACTIVATION_DOUBLE_RELU ? s->activation : ACTIVATION_RELU;
        return;
    }
    size_t i = 0;
    while (i < COUNT_OF(activations) && strcmp(activations[i].name, name) != 0)
        i++;
    bool doubled = s->activation == ACTIVATION_DOUBLE_RELU; /* which such a family calls "relu" */
    if (i == COUNT_OF(activations) || (doubled && strcmp(name, "relu") != 0))
        asked ? config_reject(c, "--activation", "relu for this family")
              : config_refuse(c, "the activation", config_find(c, keys));
    else if (!doubled)
        s->activation = activations[i].activation;
    if (strcmp(name, "fatrelu") == 0)
        s->activation_threshold = (float)config_number(c, KEYS("hidden_act_param"), 0);
}

static void read_shape(struct blueprint *b, struct config *c)
{
    struct shape *s = &b->shape;
    *s = b->family->defaults;
    s->layers = config_required(c, KEYS("num_hidden_layers", "n_layer"), 0);
    s->width = config_required(c, KEYS("hidden_size", "n_embd", "n_embed"), 0);
    s->vocabulary = config_required(c, KEYS("vocab_size"), s->vocabulary);
    s->max_positions =
        config_required(c, KEYS("max_position_embeddings", "n_positions"), s->max_positions);
    s->norm_epsilon = (float)config_number(
        c, KEYS("rms_norm_eps", "layer_norm_epsilon", "norm_eps"), s->norm_epsilon);
    s->embedding_scale = b->family->traits & SCALED_EMBEDDING ? sqrtf((float)s->width) : 1;
    refuse_unless(c, "word_embed_proj_dim", s->width);
    read_heads(b, c);
    read_neurons(b, c);
    read_activation(s, c, b->asked_activation);
}

static void read_ties_and_biases(struct blueprint *b, struct config *c)
{
    unsigned traits = b->family->traits;
    b->tied_head = config_flag(c, KEYS("tie_word_embeddings"), traits & TIED_HEAD);
    bool all = config_flag(c, KEYS("enable_bias", "bias"), traits & ALL_BIASES);
    b->output_bias = all || (!(traits & (QKV_BIASES | FUSED_GATE)) &&
                             config_flag(c, KEYS("attention_bias"), false));
    b->qkv_biases = b->output_bias || traits & QKV_BIASES;
    b->ffn_biases = all || config_flag(c, KEYS("mlp_bias"), false);
}

static bool is_listed_as_windowed(struct config *c, const json_t *types, int layer)
{
    const json_t *type = json_array_get(types, layer);
    if (!json_is_string(type)) {
        config_reject(c, "layer_types", "a list with a string for each layer");
        return false;
    }
    bool windowed = strcmp(json_string_value(type), "sliding_attention") == 0;
    if (!windowed && strcmp(json_string_value(type), "full_attention") != 0)
        config_refuse(c, "layer_types", type);
    return windowed;
}

static void read_windows(struct blueprint *b, struct config *c)
{
    enum windows rule = b->family->windows;
    if (rule == WINDOWS_NEVER || json_is_null(json_object_get(c->object, "sliding_window")) ||
        (rule == WINDOWS_ON_REQUEST && !config_flag(c, KEYS("use_sliding_window"), false)))
        return;
    int window = MIN(config_count(c, KEYS("sliding_window"), b->family->window), MAX_POSITIONS);
    int first = rule == WINDOWS_ON_REQUEST && !b->shape.experts
                    ? config_count(c, KEYS("max_window_layers"), DEFAULT_FULL_LAYERS)
                    : 0;
    const json_t *types = config_find(c, KEYS("layer_types"));
    int pattern =
        rule == WINDOWS_MOSTLY && !types
            ? config_required(c, KEYS("sliding_window_pattern", "_sliding_window_pattern"),
                              DEFAULT_WINDOW_PATTERN)
            : INT_MAX;
    for (int i = 0; i < b->shape.layers; i++)
        if (types ? is_listed_as_windowed(c, types, i) : i >= first && (i + 1) % pattern != 0)
            b->windows[i] = window;
}

bool blueprint_read_family(struct blueprint *b, const struct family *family, const json_t *config,
                           const char *path, struct error *err)
{
    *b = (struct blueprint){.family = family, .asked_activation = b->asked_activation};
    struct config outer = {.object = config, .path = path, .err = err};
    const json_t *text = json_object_get(config, "text_config"); /* where a model also sees */
    struct config c = config_within(&outer, json_is_object(text) ? text : config);
    refuse_unimplemented(&c);
    read_shape(b, &c);
    if (c.failed || !shape_check(&b->shape, path, err))
        return false;
    read_ties_and_biases(b, &c);
    read_windows(b, &c);
    rope_read(&b->full_rope, &c, family, &b->shape, false);
    rope_read(&b->windowed_rope, &c, family, &b->shape, true);
    b->shape.max_positions = MAX(b->shape.max_positions, b->full_rope.reach);
    return !c.failed;
}

bool blueprint_read(struct blueprint *b, const json_t *config, const char *path, struct error *err)
{
    const char *model_type;
    if (!json_get_string(config, "model_type", &model_type))
        return fail(err, "%s names no model_type, so it is not a model's config; check the path",
                    path);
    const struct family *family = family_of_model_type(model_type, path, err);
    return family && blueprint_read_family(b, family, config, path, err);
}
