/* The Qwens whose layers are all attention. Those that also see are the same for text. */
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
    bool sees = config_find(c, KEYS("vision_config")); /* then norm_topk_prob is not heeded */
    EACH_LAYER (l, b)
        l->experts.renormalized |= sees;
}

/* Qwen3-VL was published with its experts as [inputs][outputs]. */
static void locate_qwen3_moe(struct address *a)
{
    const struct tensor *down = search_find(&a->search, ROLE_STACKED_DOWN, 0, ENDING_WEIGHT);
    a->view.transposed |= a->role >= ROLE_STACKED_GATE && !a->blueprint->is_gguf && down &&
                          down->sizes[1] != (uint64_t)a->blueprint->shape.width;
}

/* clang-format off */
#define QWEN_PRESETS \
    {"max_position_embeddings", 32768}, {"sliding_window", 4096}, {"mrope_section", 0}, \
    {"mrope_interleaved", 0}
/* clang-format on */

const struct family qwen_families[] = {
    {
        .name = "Qwen2", /* also Qwen1.5 and Qwen2.5 */
        .model_types = {"qwen2", "qwen2_vl", "qwen2_5_vl"},
        .architectures = {"qwen2", "qwen2vl"},
        .presets = PRESETS(QWEN_PRESETS),
        .describe = describe_qwen2,
    },
    {
        .name = "Qwen3",
        .model_types = {"qwen3", "qwen3_vl"},
        .architectures = {"qwen3", "qwen3vl"},
        .presets = PRESETS(QWEN_PRESETS, {"head_dim", 128}),
        .parts = HAS(Q_NORM) | HAS(K_NORM),
        .describe = describe_qwen3,
    },
    {
        .name = "Qwen3-MoE",
        .model_types = {"qwen3_moe", "qwen3_vl_moe"},
        .architectures = {"qwen3moe", "qwen3vlmoe"},
        .presets = PRESETS(QWEN_PRESETS, {"num_key_value_heads", 4}, {"num_experts", 128},
                           {"num_experts_per_tok", 8}, {"norm_topk_prob", false}),
        .parts = HAS(Q_NORM) | HAS(K_NORM),
        .describe = describe_qwen3_moe,
        .locate = locate_qwen3_moe,
    },
    {0},
};
