#include "engine/import/blueprint.h"

#include <limits.h>

#include "engine/base/numbers.h"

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
    {"attention.output_scale", 1},
    {"attention.rope_pattern", 0},
    {"attention.shared_kv_layers", 0},
    {"attention.temperature_scale", 0},
    {"attention.value_scale", 1},
    {"attn_logit_softcapping", 0},
    {"attn_output_gate", 1},
    {"clip_qkv", 0},
    {"decoder_sparse_step", 1},
    {"do_layer_norm_before", 1},
    {"embedding_length_per_layer_input", 0},
    {"embedding_scale", 1},
    {"expert_gating_func", 1},
    {"expert_group_count", 1},
    {"expert_shared_count", 0},
    {"expert_weights_scale", 1},
    {"final_logit_softcapping", 0},
    {"hidden_size_per_layer_input", 0},
    {"is_causal", 1},
    {"layer_norm_elementwise_affine", 1},
    {"logit_scale", 1},
    {"mlp_only_layers", 0},
    {"moe_latent_size", 0},
    {"n_group", 1},
    {"num_kv_shared_layers", 0},
    {"residual_scale", 1},
    {"rope.scaling.attn_factor", 1},
    {"rope.scaling.yarn_log_multiplier", 0},
    {"scale_attn_by_inverse_layer_idx", 0},
    {"scale_attn_weights", 1},
    {"swiglu_clamp_exp", 0},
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
    const json_t *method = json_object_get(value, "quant_method");
    if (value &&
        !(json_member_is(value, "quant_method", "mxfp4") && preset_find(c->presets, KEYS("mxfp4"))))
        config_refuse(c, "quantization_config", method ? method : value);
    for (size_t i = 0; i < COUNT_OF(unimplemented); i++) {
        value = config_find(c, KEYS(unimplemented[i].key));
        if (value && as_number(value) != unimplemented[i].harmless &&
            !preset_find(c->presets, KEYS(unimplemented[i].key)))
            config_refuse(c, unimplemented[i].key, value);
    }
}

/* The ReLU versions of Llama and Falcon do not always say so, but in the name that they state. */
static bool is_named_for_relu(const char *name)
{
    return strcasestr(name, "relullama") || strcasestr(name, "relufalcon") ||
           strcasestr(name, "prosparse");
}

static void read_activation(struct ffn *f, struct config *c, const char *asked)
{
    const char *const *keys = KEYS("mlp_hidden_act", "hidden_activation", "hidden_act",
                                   "activation_function", "activation");
    const char *name = asked ? asked : config_text(c, keys, NULL);
    if (!name) {
        if (is_named_for_relu(config_text(c, KEYS("_name_or_path"), "")))
            f->activation =
                f->activation == ACTIVATION_DOUBLE_RELU ? f->activation : ACTIVATION_RELU;
        return;
    }
    size_t i = 0;
    while (i < COUNT_OF(activations) && strcmp(activations[i].name, name) != 0)
        i++;
    bool doubled = f->activation == ACTIVATION_DOUBLE_RELU; /* which such a family calls "relu" */
    if (i == COUNT_OF(activations) || (doubled && strcmp(name, "relu") != 0))
        asked ? config_reject(c, "--activation", "relu for this family")
              : config_refuse(c, "the activation", config_find(c, keys));
    else if (!doubled)
        f->activation = activations[i].activation;
    if (strcmp(name, "fatrelu") == 0)
        f->activation_threshold = (float)config_number(c, KEYS("hidden_act_param"), 0);
}

static void read_shape(struct blueprint *b, struct config *c)
{
    struct shape *s = &b->shape;
    *s = (struct shape){.norm = b->family->norm, .embedding_scale = 1, .logit_scale = 1};
    size_t listed = json_array_size(config_find(c, KEYS("layers_block_type", "layer_types")));
    s->layers = config_required(c, KEYS("num_hidden_layers", "n_layer"), (int)listed);
    s->width = config_required(c, KEYS("hidden_size", "n_embd", "n_embed"), 0);
    s->vocabulary = config_required(c, KEYS("vocab_size"), 0);
    s->max_positions = config_required(c, KEYS("max_position_embeddings", "n_positions"), 0);
    s->norm_epsilon =
        (float)config_number(c, KEYS("rms_norm_eps", "layer_norm_epsilon", "norm_eps"), 1e-6);
    config_insist(c, KEYS("word_embed_proj_dim"), s->width);
}

static struct attention read_attention(const struct shape *s, struct config *c)
{
    struct attention a = {.heads = config_required(c, KEYS("num_attention_heads", "n_head"), 0)};
    a.head_dim = a.rotary.dims =
        config_required(c, KEYS("head_dim", "attention_head_dim"), s->width / a.heads);
    a.kv_heads = json_is_null(json_object_get(c->object, "num_key_value_heads"))
                     ? a.heads
                     : config_required(c, KEYS("num_key_value_heads"), a.heads);
    a.scale = (float)pow(config_number(c, KEYS("query_pre_attn_scalar"), a.head_dim), -0.5);
    config_insist(c, KEYS("attention.value_length"), a.head_dim);
    return a;
}

static struct ffn read_ffn(const struct blueprint *b, struct config *c)
{
    struct ffn f = {.gated = !b->family->ungated, .activation = b->family->activation};
    const char *const *keys = KEYS("intermediate_size", "ffn_dim", "n_inner", "ffn_hidden_size");
    const struct preset *ratio = preset_find(c->presets, KEYS("mlp_ratio"));
    f.neurons = family_may_have_experts(b->family)
                    ? config_count(c, keys, 0)
                    : config_required(c, keys, ratio ? (int)ratio->value * b->shape.width : 0);
    read_activation(&f, c, b->asked_activation);
    return f;
}

static void read_ties_and_biases(struct blueprint *b, struct config *c)
{
    const char *const *tie = KEYS("tie_word_embeddings");
    b->tied_head = config_flag(c, tie, false) || json_is_true(config_find(c->outer, tie));
    bool all = config_flag(c, KEYS("enable_bias", "bias"), false);
    b->biases = HAS(FINAL_NORM) | HAS(MIXER_NORM) | HAS(FFN_NORM);
    if (all || config_flag(c, KEYS("attention_bias"), false))
        b->biases |= HAS(Q) | HAS(K) | HAS(V) | HAS(OUTPUT);
    if (all || config_flag(c, KEYS("mlp_bias"), false))
        b->biases |= HAS(GATE) | HAS(UP) | HAS(DOWN);
}

static void read_layers(struct blueprint *b, struct config *c)
{
    struct layer usual = {.branch_scale = 1, .output_scale = 1};
    usual.mixer = (struct mixer){MIXER_ATTENTION, .attention = read_attention(&b->shape, c)};
    usual.ffn = read_ffn(b, c);
    for (int i = 0; i < b->shape.layers; i++) {
        b->layers[i] = usual;
        b->parts[i] = b->family->parts | HAS(V);
    }
    read_ties_and_biases(b, c);
    b->extra_layers = config_count(c, KEYS("nextn_predict_layers", "mtp_num_hidden_layers"), 0);
    if (b->family->describe)
        b->family->describe(b, c);
}

void blueprint_add_experts(struct blueprint *b, struct config *c, int dense_neurons)
{
    struct experts e = {.scale = 1, .ffn = b->layers->ffn};
    e.count = config_required(c, KEYS("num_local_experts", "num_experts", "n_routed_experts"), 0);
    e.used = config_required(c, KEYS("num_experts_per_tok", "top_k_experts"), 0);
    e.renormalized = config_flag(c, KEYS("norm_topk_prob"), true);
    e.ffn.slice_neurons = config_required(
        c, KEYS("moe_intermediate_size", "expert_intermediate_size", "intermediate_size"), 0);
    e.ffn.neurons = (int)MIN((int64_t)e.ffn.slice_neurons * e.count, INT_MAX);
    EACH_LAYER (l, b) {
        l->experts = e;
        l->ffn = dense_neurons ? l->ffn : (struct ffn){0};
        l->ffn.neurons = dense_neurons;
    }
}

bool blueprint_lists_as(struct config *c, int layer, const char *special)
{
    const json_t *type = json_array_get(config_find(c, KEYS("layer_types")), layer);
    if (!json_is_string(type)) {
        config_reject(c, "layer_types", "a list with a string for each layer");
        return false;
    }
    bool is_special = strcmp(json_string_value(type), special) == 0;
    if (!is_special && strcmp(json_string_value(type), "full_attention") != 0)
        config_refuse(c, "layer_types", type);
    return is_special;
}

bool blueprint_layer_flag(struct config *c, const char *key, int layer, bool fallback)
{
    const json_t *list = config_find(c, KEYS(key));
    double flag = list ? as_number(json_array_get(list, layer)) : fallback;
    if (isnan(flag))
        config_reject(c, key, "a list with a 0 or a 1 for each layer");
    return flag != 0;
}

static bool has_window(struct config *c, int layer, int first, int pattern)
{
    const char *const *keys = KEYS("sliding_window_pattern", "_sliding_window_pattern");
    if (config_find(c, KEYS("layer_types")))
        return blueprint_lists_as(c, layer, "sliding_attention");
    if (json_is_array(config_find(c, keys)))
        return blueprint_layer_flag(c, keys[0], layer, true);
    return layer >= first && (!pattern || (layer + 1) % config_required(c, keys, pattern) != 0);
}

void blueprint_add_windows(struct blueprint *b, struct config *c, int first, int pattern)
{
    if (json_is_null(json_object_get(c->object, "sliding_window")))
        return;
    int window = MIN(config_count(c, KEYS("sliding_window"), 0), MAX_POSITIONS);
    for (int i = 0; i < b->shape.layers; i++)
        if (has_window(c, i, first, pattern))
            b->layers[i].mixer.attention.window = window;
}

/* Layers with a window rotate alike, and so do those without. */
static void read_rotations(struct blueprint *b, struct config *c)
{
    EACH_LAYER (l, b) {
        struct attention *a = &l->mixer.attention;
        struct rope *rope = a->window ? &b->windowed_rope : &b->full_rope;
        if (!a->rotary.dims)
            continue;
        if (!rope->dims)
            rope_read(rope, c, a, b->shape.max_positions);
        if (rope->head_dim != a->head_dim)
            config_reject(c, "head_dim", "the same in all layers of a kind");
        a->rotary = (struct rotary){
            .dims = rope->dims, .long_context = rope->long_context, .magnitude = rope->magnitude};
    }
    int reach = b->full_rope.dims ? b->full_rope.reach : b->windowed_rope.reach;
    b->shape.max_positions = MAX(b->shape.max_positions, reach);
}

/* It is like the model's layers of attention. */
static void describe_multi_token(struct blueprint *b)
{
    for (int i = 0; b->family->multi_token_naming && i < b->shape.layers; i++) {
        if (b->layers[i].mixer.kind == MIXER_ATTENTION) {
            b->layers[b->shape.layers] = b->layers[i];
            b->parts[b->shape.layers] = b->parts[i];
        }
    }
}

static bool check_all(const struct blueprint *b, const char *path, struct error *err)
{
    for (int i = 0; i < b->shape.layers; i++)
        if (!layer_check(&b->layers[i], path, err) ||
            !(layer_fits_among(&b->shape, b->layers, i) ||
              fail(err, "%s: layer %d is unlike the one whose cache it reads; choose another model",
                   path, i)))
            return false;
    return shape_check(&b->shape, path, err);
}

bool blueprint_read_family(struct blueprint *b, const struct family *family, const json_t *config,
                           const char *path, struct error *err)
{
    b->family = family;
    struct config outer = {.object = config, .presets = family->presets, .path = path, .err = err};
    struct config c = config_within(&outer, family_text_config(config));
    refuse_unimplemented(&c);
    read_shape(b, &c);
    if (c.failed || !shape_check(&b->shape, path, err))
        return false;
    read_layers(b, &c);
    if (c.failed || !check_all(b, path, err))
        return false;
    read_rotations(b, &c);
    describe_multi_token(b);
    return !c.failed && check_all(b, path, err);
}

bool blueprint_read(struct blueprint *b, const json_t *config, const char *path, struct error *err)
{
    const struct family *family = family_of_config(config, path, err);
    return family && blueprint_read_family(b, family, config, path, err);
}

int blueprint_common_neurons(const struct blueprint *b)
{
    for (int i = 0; i < b->shape.layers; i++)
        if (b->layers[i].experts.count || b->layers[i].ffn.neurons != b->layers->ffn.neurons)
            return 0;
    return b->layers->ffn.neurons;
}
