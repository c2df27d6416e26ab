/* Llama, and the families that differ from it in little. */
#include "engine/import/address.h"

static void describe_mistral(struct blueprint *b, struct config *c)
{
    blueprint_add_windows(b, c, 0, 0);
}

static void describe_mixtral(struct blueprint *b, struct config *c)
{
    blueprint_add_windows(b, c, 0, 0);
    blueprint_add_experts(b, c, 0);
    EACH_LAYER (l, b)
        l->experts.renormalized = true;
}

/* Every fourth layer has no rotation, and those are the ones that may have a window. */
static void describe_smollm3(struct blueprint *b, struct config *c)
{
    int interval = config_required(c, KEYS("no_rope_layer_interval"), 4);
    bool listed = config_find(c, KEYS("layer_types"));
    if (config_flag(c, KEYS("use_sliding_window"), false))
        blueprint_add_windows(b, c, 0, 0);
    for (int i = 0; i < b->shape.layers; i++) {
        struct attention *a = &b->layers[i].mixer.attention;
        if (!blueprint_layer_flag(c, "no_rope_layers", i, (i + 1) % interval != 0))
            a->rotary = (struct rotary){0};
        else if (!listed)
            a->window = 0;
    }
}

static void describe_phi3(struct blueprint *b, struct config *c)
{
    blueprint_add_windows(b, c, 0, 0);
    b->biases = 0; /* whatever attention_bias says */
}

static void locate_phi3(struct address *a)
{
    if (a->part == PART_GATE || a->part == PART_UP)
        address_within_gate_and_up(a, ROLE_GATE_AND_UP);
}

/* clang-format off */
#define MISTRAL_PRESETS \
    {"max_position_embeddings", 131072}, {"num_key_value_heads", 8}
/* clang-format on */

const struct family llama_families[] = {
    {
        .name = "Llama", /* also Yi, SmolLM2, ReluLLaMA and ProSparse */
        .model_types = {"llama", "sparsellama"},
        .architectures = {"llama"},
        .presets = PRESETS({"max_position_embeddings", 2048}),
        .locate = address_paired,
    },
    {
        .name = "Mistral",
        .model_types = {"mistral"},
        .presets = PRESETS(MISTRAL_PRESETS, {"sliding_window", 4096}),
        .describe = describe_mistral,
    },
    {
        .name = "Bamboo", /* also TurboSparse-Mistral */
        .model_types = {"bamboo"},
        .architectures = {"bamboo"},
        .presets = PRESETS(MISTRAL_PRESETS, {"sliding_window", 4096}),
        .activation = ACTIVATION_DOUBLE_RELU,
        .describe = describe_mistral,
        .locate = address_paired,
    },
    {
        .name = "Mixtral",
        .model_types = {"mixtral"},
        .architectures = {"llama"},
        .presets = PRESETS(MISTRAL_PRESETS, {"rms_norm_eps", 1e-5}, {"rope_theta", 1e6},
                           {"num_experts", 8}, {"num_experts_per_tok", 2}),
        .describe = describe_mixtral,
        .locate = address_paired,
    },
    {
        .name = "SmolLM3",
        .model_types = {"smollm3"},
        .architectures = {"smollm3"},
        .presets = PRESETS({"max_position_embeddings", 32768}, {"num_key_value_heads", 4},
                           {"rope_theta", 2e6}, {"tie_word_embeddings", true}),
        .describe = describe_smollm3,
        .locate = address_paired,
    },
    {
        .name = "Phi-3",
        .model_types = {"phi3"},
        .architectures = {"phi3"},
        .presets = PRESETS({"max_position_embeddings", 4096}, {"rms_norm_eps", 1e-5}),
        .describe = describe_phi3,
        .locate = locate_phi3,
    },
    {
        .name = "Arcee",
        .model_types = {"arcee"},
        .architectures = {"arcee"},
        .presets = PRESETS({"max_position_embeddings", 4096}, {"rms_norm_eps", 1e-5}),
        .activation = ACTIVATION_RELU_SQUARED,
        .ungated = true,
        .locate = address_paired,
    },
    {0},
};
