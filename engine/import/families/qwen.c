/* Qwen. */
#include "engine/import/address.h"

static void describe_qwen3(struct blueprint *b, struct config *c)
{
    if (config_flag(c, KEYS("use_sliding_window"), false))
        blueprint_add_windows(b, c, config_count(c, KEYS("max_window_layers"), 28), 0);
}

static void describe_qwen2(struct blueprint *b, struct config *c)
{
    describe_qwen3(b, c);
    b->biases = HAS(Q) | HAS(K) | HAS(V);
}

static void describe_qwen3_moe(struct blueprint *b, struct config *c)
{
    if (config_flag(c, KEYS("use_sliding_window"), false))
        blueprint_add_windows(b, c, 0, 0);
    blueprint_add_experts(b, c, 0);
}

#define QWEN_PRESETS                                                                               \
    {"max_position_embeddings", 32768},                                                            \
    {                                                                                              \
        "sliding_window", 4096                                                                     \
    }

const struct family qwen_families[] = {
    {
        .name = "Qwen2", /* also Qwen1.5 and Qwen2.5 */
        .model_types = {"qwen2"},
        .architectures = {"qwen2"},
        .presets = PRESETS(QWEN_PRESETS),
        .describe = describe_qwen2,
    },
    {
        .name = "Qwen3",
        .model_types = {"qwen3"},
        .architectures = {"qwen3"},
        .presets = PRESETS(QWEN_PRESETS, {"head_dim", 128}),
        .parts = HAS(Q_NORM) | HAS(K_NORM),
        .describe = describe_qwen3,
    },
    {
        .name = "Qwen3-MoE",
        .model_types = {"qwen3_moe"},
        .architectures = {"qwen3moe"},
        .presets = PRESETS(QWEN_PRESETS, {"num_key_value_heads", 4}, {"num_experts", 128},
                           {"num_experts_per_tok", 8}, {"norm_topk_prob", false}),
        .parts = HAS(Q_NORM) | HAS(K_NORM),
        .describe = describe_qwen3_moe,
    },
    {0},
};
