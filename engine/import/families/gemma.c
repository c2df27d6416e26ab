/* Gemma: norms after each branch as well as before it, and five layers of six with a window. */
#include <math.h>

#include "engine/import/address.h"
#include "engine/import/translation.h"

enum { WINDOW_PATTERN = 6, LAYERS_OF_27B = 62, SCALED_CONTEXT = 131072, SCALING = 8 };

static const struct naming gemma_naming = {
    .base = &llama_naming,
    .names =
        {
            [PART_MIXER_POST_NORM] = {"post_attention_layernorm"},
            [PART_FFN_NORM] = {"pre_feedforward_layernorm"},
            [PART_FFN_POST_NORM] = {"post_feedforward_layernorm"},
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

#define GEMMA_PARTS (HAS(Q_NORM) | HAS(K_NORM) | HAS(MIXER_POST_NORM) | HAS(FFN_POST_NORM))
#define GEMMA_PRESETS                                                                              \
    {"max_position_embeddings", 131072}, {"num_attention_heads", 8}, {"num_key_value_heads", 4},   \
        {"head_dim", 256}, {"rope_theta", 1e6}, {"rope_local_base_freq", 1e4},                     \
    {                                                                                              \
        "tie_word_embeddings", true                                                                \
    }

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
    {0},
};
