/* The families from before Llama: layer norms, and an FFN with no gate. */
#include "engine/import/address.h"
#include "engine/import/translation.h"

enum { OPT_UNUSED_POSITIONS = 2 };

static const struct naming falcon_naming = {
    .prefixes = {"transformer."},
    .layer = "h.",
    .names =
        {
            [PART_EMBEDDING] = {"word_embeddings"},
            [PART_FINAL_NORM] = {"ln_f"},
            [PART_HEAD] = {"lm_head"},
            [PART_MIXER_NORM] = {"input_layernorm", "ln_attn"},
            [PART_OUTPUT] = {"self_attention.dense"},
            [PART_FFN_NORM] = {"post_attention_layernorm", "ln_mlp"},
            [PART_UP] = {"mlp.dense_h_to_4h"},
            [PART_DOWN] = {"mlp.dense_4h_to_h"},
            [ROLE_QKV] = {"self_attention.query_key_value"},
            [ROLE_ONLY_NORM] = {"input_layernorm"},
        },
};

static const struct naming falcon_gguf_naming = {
    .base = &gguf_naming,
    .names = {[PART_MIXER_NORM] = {"attn_norm_2", "attn_norm"}},
};

static void describe_falcon(struct blueprint *b, struct config *c)
{
    bool grouped =
        config_flag(c, KEYS("new_decoder_architecture"), json_has(c->object, "n_head_kv"));
    int kv_heads = b->layers->mixer.attention.heads;
    if (grouped)
        kv_heads = config_required(c, KEYS("num_kv_heads", "n_head_kv"), kv_heads);
    else if (config_flag(c, KEYS("multi_query"), true))
        kv_heads = 1;
    EACH_LAYER (l, b) {
        l->mixer.attention.kv_heads = config_required(c, KEYS("num_key_value_heads"), kv_heads);
        l->parallel = grouped || config_flag(c, KEYS("parallel_attn"), true);
    }
}

static void locate_falcon(struct address *a)
{
    if (!a->blueprint->is_gguf)
        address_within_qkv(a, a->layer->mixer.attention.kv_heads);
    if (a->part == PART_FFN_NORM && a->layer->parallel && !search_has(&a->search, a->part))
        a->role = ROLE_ONLY_NORM;
}

static void describe_learned_positions(struct blueprint *b, struct config *c)
{
    (void)c;
    EACH_LAYER (l, b)
        l->mixer.attention.rotary = (struct rotary){0};
}

static const struct naming opt_naming = {
    .prefixes = {"model.decoder.", "decoder."},
    .layer = "layers.",
    .names =
        {
            [PART_EMBEDDING] = {"embed_tokens"},
            [PART_POSITIONS] = {"embed_positions"},
            [PART_FINAL_NORM] = {"final_layer_norm"},
            [PART_HEAD] = {"lm_head"},
            [PART_MIXER_NORM] = {"self_attn_layer_norm"},
            [PART_Q] = {"self_attn.q_proj"},
            [PART_K] = {"self_attn.k_proj"},
            [PART_V] = {"self_attn.v_proj"},
            [PART_OUTPUT] = {"self_attn.out_proj"},
            [PART_FFN_NORM] = {"final_layer_norm"},
            [PART_UP] = {"fc1"},
            [PART_DOWN] = {"fc2"},
        },
};

static void translate_opt(struct translation *t)
{
    const char *key = "max_position_embeddings";
    translation_set_number(t, t->config, key, number_in(t->config, key) - OPT_UNUSED_POSITIONS);
}

static void locate_opt(struct address *a)
{
    if (a->part == PART_POSITIONS)
        a->stored_rows += a->view.stretches[0].first = OPT_UNUSED_POSITIONS;
}

static const struct naming gpt2_naming = {
    .prefixes = {"transformer."},
    .layer = "h.",
    .names =
        {
            [PART_EMBEDDING] = {"wte"},
            [PART_POSITIONS] = {"wpe"},
            [PART_FINAL_NORM] = {"ln_f"},
            [PART_HEAD] = {"lm_head"},
            [PART_MIXER_NORM] = {"ln_1"},
            [PART_OUTPUT] = {"attn.c_proj"},
            [PART_FFN_NORM] = {"ln_2"},
            [PART_UP] = {"mlp.c_fc"},
            [PART_DOWN] = {"mlp.c_proj"},
            [ROLE_QKV] = {"attn.c_attn"},
        },
};

/* In a folder, a layer's matrices are [inputs][outputs]. */
static void locate_gpt2(struct address *a)
{
    address_within_qkv(a, 1);
    a->view.transposed |=
        !a->blueprint->is_gguf && a->part >= PART_FIRST_OF_LAYER && !part_is_floats(a->part);
}

/* clang-format off */
#define EARLY_PRESETS \
    {"layer_norm_epsilon", 1e-5}, {"tie_word_embeddings", true}
/* clang-format on */

const struct family early_families[] = {
    {
        .name = "Falcon", /* also ReluFalcon */
        .model_types = {"falcon", "RefinedWeb", "RefinedWebModel"},
        .architectures = {"falcon"},
        .presets = PRESETS(EARLY_PRESETS, {"max_position_embeddings", 2048}, {"mlp_ratio", 4}),
        .naming = &falcon_naming,
        .gguf_naming = &falcon_gguf_naming,
        .norm = NORM_LAYER,
        .activation = ACTIVATION_GELU_ERF,
        .ungated = true,
        .describe = describe_falcon,
        .locate = locate_falcon,
    },
    {
        .name = "OPT",
        .model_types = {"opt"},
        .architectures = {"opt"},
        .presets = PRESETS(EARLY_PRESETS, {"max_position_embeddings", 2048}, {"bias", true}),
        .naming = &opt_naming,
        .norm = NORM_LAYER,
        .activation = ACTIVATION_RELU,
        .ungated = true,
        .parts = HAS(POSITIONS),
        .translate = translate_opt,
        .describe = describe_learned_positions,
        .locate = locate_opt,
    },
    {
        .name = "GPT-2",
        .model_types = {"gpt2"},
        .architectures = {"gpt2"},
        .presets = PRESETS(EARLY_PRESETS, {"n_positions", 1024}, {"bias", true}, {"mlp_ratio", 4}),
        .naming = &gpt2_naming,
        .norm = NORM_LAYER,
        .activation = ACTIVATION_GELU_TANH,
        .ungated = true,
        .parts = HAS(POSITIONS),
        .describe = describe_learned_positions,
        .locate = locate_gpt2,
    },
    {0},
};
