#include "engine/import/family.h"

#include <string.h>

/* Norms are RMS and activations SiLU unless a row says otherwise. */
static const struct family families[] = {
    {
        .name = "Llama", /* also Yi, SmolLM, ReluLLaMA and ProSparse */
        .model_types = {"llama", "sparsellama"},
        .architecture = "llama",
        .naming = &llama_naming,
        .traits = GGUF_PAIRS,
        .defaults = {.gated = true, .norm_epsilon = 1e-6F, .max_positions = 2048},
    },
    {
        .name = "Mistral",
        .model_types = {"mistral"},
        .naming = &llama_naming,
        .defaults = {.gated = true, .norm_epsilon = 1e-6F, .max_positions = 131072, .kv_heads = 8},
        .windows = WINDOWS_EVERYWHERE,
        .window = 4096,
    },
    {
        .name = "Bamboo", /* also TurboSparse-Mistral */
        .model_types = {"bamboo"},
        .architecture = "bamboo",
        .naming = &llama_naming,
        .traits = GGUF_PAIRS,
        .defaults = {.gated = true,
                     .activation = ACTIVATION_DOUBLE_RELU,
                     .norm_epsilon = 1e-6F,
                     .max_positions = 131072,
                     .kv_heads = 8},
        .windows = WINDOWS_EVERYWHERE,
        .window = 4096,
    },
    {
        .name = "Mixtral",
        .model_types = {"mixtral"},
        .architecture = "llama",
        .naming = &llama_naming,
        .traits = GGUF_PAIRS,
        .defaults = {.gated = true,
                     .norm_epsilon = 1e-5F,
                     .max_positions = 131072,
                     .kv_heads = 8,
                     .experts = 8,
                     .experts_used = 2,
                     .experts_renormalized = true},
        .rotary_base = 1e6,
        .windows = WINDOWS_EVERYWHERE,
    },
    {
        .name = "Qwen2", /* also Qwen1.5 and Qwen2.5 */
        .model_types = {"qwen2"},
        .architecture = "qwen2",
        .naming = &llama_naming,
        .traits = QKV_BIASES,
        .defaults = {.gated = true, .norm_epsilon = 1e-6F, .max_positions = 32768},
        .windows = WINDOWS_ON_REQUEST,
        .window = 4096,
    },
    {
        .name = "Qwen3",
        .model_types = {"qwen3"},
        .architecture = "qwen3",
        .naming = &llama_naming,
        .traits = HEAD_NORMS,
        .defaults = {.gated = true, .norm_epsilon = 1e-6F, .max_positions = 32768, .head_dim = 128},
        .windows = WINDOWS_ON_REQUEST,
        .window = 4096,
    },
    {
        .name = "Qwen3-MoE",
        .model_types = {"qwen3_moe"},
        .architecture = "qwen3moe",
        .naming = &llama_naming,
        .traits = HEAD_NORMS,
        .defaults = {.gated = true,
                     .norm_epsilon = 1e-6F,
                     .max_positions = 32768,
                     .kv_heads = 4,
                     .experts = 128,
                     .experts_used = 8},
        .windows = WINDOWS_ON_REQUEST,
        .window = 4096,
    },
    {
        .name = "Phi-3",
        .model_types = {"phi3"},
        .architecture = "phi3",
        .naming = &llama_naming,
        .traits = FUSED_GATE,
        .defaults = {.gated = true, .norm_epsilon = 1e-5F, .max_positions = 4096},
        .windows = WINDOWS_EVERYWHERE,
    },
    {
        .name = "Gemma 3",
        .model_types = {"gemma3_text", "gemma3"},
        .architecture = "gemma3",
        .naming = &gemma_naming,
        .traits = TIED_HEAD | HEAD_NORMS | POST_NORMS | NORMS_PLUS_ONE | SCALED_EMBEDDING,
        .defaults = {.gated = true,
                     .activation = ACTIVATION_GELU_TANH,
                     .norm_epsilon = 1e-6F,
                     .max_positions = 131072,
                     .vocabulary = 262208,
                     .heads = 8,
                     .kv_heads = 4,
                     .head_dim = 256,
                     .attention_scale = 0.0625F},
        .rotary_base = 1e6,
        .windows = WINDOWS_MOSTLY,
        .window = 4096,
    },
    {
        .name = "Nemotron",
        .model_types = {"nemotron"},
        .architecture = "nemotron",
        .naming = &llama_naming,
        .traits = NORMS_PLUS_ONE | HALF_ROTARY,
        .defaults = {.norm = NORM_LAYER,
                     .activation = ACTIVATION_RELU_SQUARED,
                     .norm_epsilon = 1e-5F,
                     .max_positions = 4096},
    },
    {
        .name = "Arcee",
        .model_types = {"arcee"},
        .architecture = "arcee",
        .naming = &llama_naming,
        .traits = GGUF_PAIRS,
        .defaults = {.activation = ACTIVATION_RELU_SQUARED,
                     .norm_epsilon = 1e-5F,
                     .max_positions = 4096},
    },
    {
        .name = "Falcon", /* also ReluFalcon */
        .model_types = {"falcon", "RefinedWeb", "RefinedWebModel"},
        .architecture = "falcon",
        .naming = &falcon_naming,
        .traits = TIED_HEAD | FOURFOLD_FFN | MULTI_QUERY,
        .defaults = {.norm = NORM_LAYER,
                     .activation = ACTIVATION_GELU_ERF,
                     .parallel = true,
                     .norm_epsilon = 1e-5F,
                     .max_positions = 2048},
    },
    {
        .name = "OPT",
        .model_types = {"opt"},
        .architecture = "opt",
        .naming = &opt_naming,
        .traits = TIED_HEAD | ALL_BIASES | LEARNED_POSITIONS,
        .defaults = {.norm = NORM_LAYER,
                     .activation = ACTIVATION_RELU,
                     .norm_epsilon = 1e-5F,
                     .max_positions = 2048},
        .position_offset = 2,
    },
    {
        .name = "GPT-2",
        .model_types = {"gpt2"},
        .architecture = "gpt2",
        .naming = &gpt2_naming,
        .traits = TIED_HEAD | ALL_BIASES | LEARNED_POSITIONS | FOURFOLD_FFN,
        .defaults = {.norm = NORM_LAYER,
                     .activation = ACTIVATION_GELU_TANH,
                     .norm_epsilon = 1e-5F,
                     .max_positions = 1024},
    },
};

static const struct family *refuse(const char *key, const char *value, const char *path,
                                   struct error *err)
{
    struct buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", families[i].name);
    fail(err,
         "%s: Hearth does not run the %s \"%.80s\"; choose a model of one of these families: %s",
         path, key, value, buffer_text(&names));
    buffer_free(&names);
    return NULL;
}

const struct family *family_of_model_type(const char *model_type, const char *path,
                                          struct error *err)
{
    for (const struct family *f = families; f < families + COUNT_OF(families); f++)
        for (size_t i = 0; i < COUNT_OF(f->model_types) && f->model_types[i]; i++)
            if (strcmp(f->model_types[i], model_type) == 0)
                return f;
    return refuse("model_type", model_type, path, err);
}

const struct family *family_of_architecture(const char *architecture, bool has_experts,
                                            const char *path, struct error *err)
{
    for (const struct family *f = families; f < families + COUNT_OF(families); f++)
        if (f->architecture && strcmp(f->architecture, architecture) == 0 &&
            has_experts == (f->defaults.experts > 0))
            return f;
    return refuse(has_experts ? "architecture with experts" : "architecture", architecture, path,
                  err);
}
