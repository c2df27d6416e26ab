/* Gemma: norms after each branch as well as before it, and five layers of six with a window. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/numbers.h"
#include "engine/import/address.h"
#include "engine/import/translation.h"

enum { WINDOW_PATTERN = 6, LAYERS_OF_27B = 62, SCALED_CONTEXT = 131072, SCALING = 8 };

static const struct naming gemma_naming = {
    .base = &llama_naming,
    .names =
        {
            [PART_PER_LAYER_TABLE] = {"embed_tokens_per_layer"},
            [PART_PER_LAYER_PROJECTION] = {"per_layer_model_projection"},
            [PART_PER_LAYER_NORM] = {"per_layer_projection_norm"},
            [PART_PER_LAYER_GATE] = {"per_layer_input_gate"},
            [PART_PER_LAYER_OUTPUT] = {"per_layer_projection"},
            [PART_PER_LAYER_POST_NORM] = {"post_per_layer_input_norm"},
            [PART_MIXER_POST_NORM] = {"post_attention_layernorm"},
            [PART_FFN_NORM] = {"pre_feedforward_layernorm"},
            [PART_FFN_POST_NORM] = {"post_feedforward_layernorm"},
            [PART_FFN_OWN_POST_NORM] = {"post_feedforward_layernorm_1"},
            [PART_ROUTER_NORM] = {"router.scale"},
            [PART_ROUTER] = {"router.proj"},
            [PART_EXPERT_SCALES] = {"router.per_expert_scale"},
            [PART_EXPERTS_NORM] = {"pre_feedforward_layernorm_2"},
            [PART_EXPERTS_POST_NORM] = {"post_feedforward_layernorm_2"},
            [ROLE_OUTPUT_SCALE] = {"layer_scalar"},
            [ROLE_STACKED_GATE_AND_UP] = {"experts.gate_up_proj"},
            [ROLE_STACKED_DOWN] = {"experts.down_proj"},
        },
};

static const struct naming gemma_gguf_naming = {
    .base = &gguf_naming,
    .names = {[PART_FFN_NORM] = {"ffn_norm"}},
};

/* Its files leave out what their makers' programs know by heart. */
static void translate_gemma3(struct translation *t)
{
    json_t *config = t->config;
    double query_size =
        number_in(config, "num_hidden_layers") == LAYERS_OF_27B
            ? number_in(config, "hidden_size") / number_in(config, "num_attention_heads")
            : number_in(config, "head_dim");
    translation_set_number(t, config, "query_pre_attn_scalar", query_size);
    translation_set_default(t, "rope_theta", 1e6);
    if (!json_has(t->rope, "rope_type") &&
        number_in(config, "max_position_embeddings") == SCALED_CONTEXT)
        translation_set_number(t, t->rope, "factor", SCALING);
    double unused;
    /* Early files from Ollama, known by this key, carry the cap of Gemma 2 but do not apply it. */
    if (gguf_number(t->gguf, "gemma3.rope.global.freq_base", &unused))
        json_object_del(config, "final_logit_softcapping");
}

static void describe_gemma(struct blueprint *b, struct config *c)
{
    b->shape.embedding_scale = sqrtf((float)b->shape.width);
    blueprint_add_windows(b, c, 0, WINDOW_PATTERN);
}

static void rename_key(struct translation *t, const char *from, const char *to)
{
    if (json_has(t->config, from))
        translation_set(t, t->config, to, json_incref(json_object_get(t->config, from)));
    json_object_del(t->config, from);
}

/* A GGUF's plain keys are for the full layers, and a config's for those with a window. */
static void translate_gemma4(struct translation *t)
{
    json_t *config = t->config;
    rename_key(t, "head_dim", "global_head_dim");
    rename_key(t, "attention.key_length_swa", "head_dim");
    rename_key(t, "rope.dimension_count", "global_rope.dimension_count");
    json_object_del(config, "attention.value_length"); /* the tensors' sizes show it */
    translation_set_default(t, "rope_theta", 1e6);
    rename_key(t, "attention.shared_kv_layers", "num_kv_shared_layers");
    translation_set_number(t, config, "hidden_size_per_layer_input",
                           number_in(config, "embedding_length_per_layer_input"));
    json_object_del(config, "embedding_length_per_layer_input");
    double layers = fmin(number_in(config, "num_hidden_layers"), MAX_LAYERS);
    double neurons = number_for_layer(config, "intermediate_size", 0);
    bool doubles =
        number_for_layer(config, "intermediate_size", (int)fmax(layers - 1, 0)) > neurons;
    translation_set(t, config, "use_double_wide_mlp", json_boolean(doubles));
    translation_set_number(t, config, "intermediate_size", neurons);
    double kv_heads[2] = {0}; /* without a window, and with one */
    for (int i = 0; i < MAX_LAYERS && i < layers - number_in(config, "num_kv_shared_layers"); i++) {
        bool windowed = number_for_layer(config, "sliding_window_pattern", i) != 0;
        kv_heads[windowed] = number_for_layer(config, "num_key_value_heads", i);
        struct search search = {&gguf_naming, t->tensors, i};
        if (!windowed && !search_has(&search, PART_V) && !search_has(&search, ROLE_QKV))
            translation_set(t, config, "attention_k_eq_v", json_true());
    }
    translation_set_number(t, config, "num_global_key_value_heads", kv_heads[0]);
    translation_set_number(t, config, "num_key_value_heads", kv_heads[kv_heads[1] > 0]);
    translation_set(t, config, "enable_moe_block",
                    json_boolean(number_in(config, "num_local_experts") > 0));
}

/* What transformers 5 writes in place of the two global sizes. */
static void read_own_heads(struct config *c, const json_t *layers, int layer, struct attention *a)
{
    const char *key;
    json_t *own;
    json_object_foreach ((json_t *)layers, key, own) {
        if (strtol(key, NULL, 10) != layer)
            continue;
        struct config inner = config_within(c, own);
        a->head_dim = config_required(&inner, KEYS("head_dim"), 0);
        a->kv_heads = config_required(&inner, KEYS("num_key_value_heads"), 0);
        if (json_object_size(own) !=
            (size_t)json_has(own, "head_dim") + json_has(own, "num_key_value_heads"))
            config_refuse(c, "per_layer_config", own);
    }
}

static void read_gemma4_attention(struct blueprint *b, struct config *c, int layer)
{
    struct attention *a = &b->layers[layer].mixer.attention;
    const json_t *own = config_find(c, KEYS("per_layer_config"));
    bool k_serves_as_v = !a->window && config_flag(c, KEYS("attention_k_eq_v"), false);
    if (own) {
        read_own_heads(c, own, layer, a);
    } else if (!a->window) {
        a->head_dim = config_required(c, KEYS("global_head_dim"), 512);
        if (k_serves_as_v || b->is_gguf)
            a->kv_heads = config_required(c, KEYS("num_global_key_value_heads"), a->kv_heads);
    }
    config_insist(c, KEYS(a->window ? "rope.dimension_count_swa" : "global_rope.dimension_count"),
                  a->head_dim);
    a->rotary.dims = a->head_dim;
    a->scale = 1;
    if (k_serves_as_v)
        b->parts[layer] &= ~HAS(V);
}

/* The last layers read the cache of the latest layer of their kind that has one. */
static void share_caches(struct blueprint *b, struct config *c)
{
    int first = MAX(b->shape.layers - config_count(c, KEYS("num_kv_shared_layers"), 0), 0);
    int owners[2] = {-1, -1}; /* without a window, and with one */
    for (int i = 0; i < b->shape.layers; i++) {
        struct layer *l = &b->layers[i];
        int *owner = &owners[l->mixer.attention.window > 0];
        *owner = i < first ? i : *owner;
        if (*owner < 0)
            config_reject(c, "num_kv_shared_layers", "few enough to leave each kind a cache");
        l->mixer.attention.cache_back = i - *owner;
        if (i >= first && config_flag(c, KEYS("use_double_wide_mlp"), false))
            l->ffn.neurons = 2 * MIN(l->ffn.neurons, MAX_NEURONS);
    }
}

static void describe_gemma4(struct blueprint *b, struct config *c)
{
    const json_t *both_ways = config_find(c, KEYS("use_bidirectional_attention"));
    if (both_ways &&
        !(json_is_string(both_ways) && !strcmp(json_string_value(both_ways), "vision")))
        config_refuse(c, "use_bidirectional_attention", both_ways);
    if (!config_find(c, KEYS("rope_scaling", "rope_parameters")))
        config_reject(c, "rope_parameters", "given");
    describe_gemma(b, c);
    b->layers[b->shape.layers - 1].mixer.attention.window = 0; /* whatever the config says */
    b->shape.logit_cap = (float)config_number(c, KEYS("final_logit_softcapping"), 0);
    bool has_experts = config_flag(c, KEYS("enable_moe_block"), false);
    int neurons = config_required(c, KEYS("intermediate_size"), 0);
    if (has_experts)
        blueprint_add_experts(b, c, neurons);
    for (int i = 0; i < b->shape.layers; i++) {
        read_gemma4_attention(b, c, i);
        if (has_experts)
            b->parts[i] |= HAS(FFN_OWN_POST_NORM) | HAS(ROUTER_NORM) | HAS(EXPERT_SCALES) |
                           HAS(EXPERTS_NORM) | HAS(EXPERTS_POST_NORM);
    }
    share_caches(b, c);
    b->shape.per_layer_width = config_count(c, KEYS("hidden_size_per_layer_input"), 0);
    if (b->shape.per_layer_width)
        config_insist(c, KEYS("vocab_size_per_layer_input"), b->shape.vocabulary);
}

static void locate_gemma4(struct address *a)
{
    if (a->part == PART_V_NORM) { /* it has no weights */
        a->role = ROLE_NONE;
        a->adjustment.addend = 1;
    } else if (a->part == PART_ROUTER_NORM) {
        a->adjustment.factor = 1 / sqrtf((float)a->blueprint->shape.width);
    }
}

#define GEMMA_PARTS (HAS(Q_NORM) | HAS(K_NORM) | HAS(MIXER_POST_NORM) | HAS(FFN_POST_NORM))
/* clang-format off */
#define GEMMA_PRESETS \
    {"max_position_embeddings", 131072}, {"num_attention_heads", 8}, {"num_key_value_heads", 4}, \
    {"head_dim", 256}, {"rope_theta", 1e6}, {"rope_local_base_freq", 1e4}, \
    {"tie_word_embeddings", true}
/* clang-format on */

const struct family gemma_families[] = {
    {
        .name = "Gemma 3",
        .model_types = {"gemma3_text", "gemma3"},
        .architectures = {"gemma3"},
        .presets = PRESETS(GEMMA_PRESETS, {"vocab_size", 262208}, {"query_pre_attn_scalar", 256},
                           {"sliding_window", 4096}),
        .naming = &gemma_naming,
        .gguf_naming = &gemma_gguf_naming,
        .activation = ACTIVATION_GELU_TANH,
        .parts = GEMMA_PARTS,
        .translate = translate_gemma3,
        .describe = describe_gemma,
        .locate = address_norms_plus_one,
    },
    {
        .name = "Gemma 4",
        .model_types = {"gemma4", "gemma4_text", "gemma4_unified", "gemma4_unified_text"},
        .architectures = {"gemma4"},
        .presets = PRESETS(GEMMA_PRESETS, {"vocab_size", 262144}, {"sliding_window", 512},
                           {"final_logit_softcapping", 0}, {"use_bidirectional_attention", 0},
                           {"num_experts_per_tok", 0}, {"num_kv_shared_layers", 0},
                           {"hidden_size_per_layer_input", 0}),
        .naming = &gemma_naming,
        .gguf_naming = &gemma_gguf_naming,
        .activation = ACTIVATION_GELU_TANH,
        .parts = GEMMA_PARTS | HAS(V_NORM),
        .translate = translate_gemma4,
        .describe = describe_gemma4,
        .locate = locate_gemma4,
    },
    {0},
};
