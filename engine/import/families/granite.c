/* Granite: a Llama or a Mixtral with four multipliers. */
#include "engine/import/address.h"

static const struct naming granite_moe_naming = {
    .base = &llama_naming,
    .names =
        {
            [PART_ROUTER] = {"block_sparse_moe.router.layer", "block_sparse_moe.router"},
            [ROLE_STACKED_GATE_AND_UP] = {"block_sparse_moe.input_linear",
                                          "block_sparse_moe.experts.gate_up_proj"},
            [ROLE_STACKED_DOWN] = {"block_sparse_moe.output_linear",
                                   "block_sparse_moe.experts.down_proj"},
        },
};

static float multiplier(struct config *c, const char *key, const char *gguf_key)
{
    return (float)config_number(c, KEYS(key, gguf_key), 1);
}

static void describe_granite(struct blueprint *b, struct config *c)
{
    b->shape.embedding_scale = multiplier(c, "embedding_multiplier", "embedding_scale");
    b->shape.logit_scale = 1 / multiplier(c, "logits_scaling", "logit_scale");
    bool rotates = config_flag(c, KEYS("rope.scaling.finetuned"), true);
    EACH_LAYER (l, b) {
        struct attention *a = &l->mixer.attention;
        l->branch_scale = multiplier(c, "residual_multiplier", "residual_scale");
        if (!b->is_gguf)
            a->scale = multiplier(c, "attention_multiplier", NULL);
        if (!rotates)
            a->rotary = (struct rotary){0};
    }
}

static void describe_granite_moe(struct blueprint *b, struct config *c)
{
    describe_granite(b, c);
    blueprint_add_experts(b, c, 0);
}

/* clang-format off */
#define GRANITE_PRESETS \
    {"max_position_embeddings", 2048}, {"embedding_scale", 1}, {"logit_scale", 1}, \
    {"residual_scale", 1}
/* clang-format on */

const struct family granite_families[] = {
    {
        .name = "Granite",
        .model_types = {"granite"},
        .architectures = {"granite"},
        .presets = PRESETS(GRANITE_PRESETS),
        .describe = describe_granite,
        .locate = address_paired,
    },
    {
        .name = "Granite MoE",
        .model_types = {"granitemoe"},
        .architectures = {"granitemoe"},
        .presets = PRESETS(GRANITE_PRESETS, {"num_experts", 8}, {"num_experts_per_tok", 2}),
        .naming = &granite_moe_naming,
        .describe = describe_granite_moe,
        .locate = address_paired,
    },
    {0},
};
