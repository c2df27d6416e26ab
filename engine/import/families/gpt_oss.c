/* gpt-oss: sinks, a window in every other layer, biases throughout, and a clamped SwiGLU. */
#include "engine/import/address.h"
#include "engine/import/translation.h"

static const double ALPHA = 1.702; /* see ACTIVATION_CLAMPED_SWIGLU */

static const struct naming gpt_oss_naming = {
    .base = &llama_naming,
    .names = {[PART_SINKS] = {"self_attn.sinks"}, [PART_ROUTER] = {"mlp.router"}},
};

/* A GGUF does not say that its YaRN is not truncated. */
static void translate_gpt_oss(struct translation *t)
{
    translation_set(t, t->rope, "truncate", json_false());
}

static void describe_gpt_oss(struct blueprint *b, struct config *c)
{
    if (config_number(c, KEYS("swiglu_alpha"), ALPHA) != ALPHA)
        config_refuse(c, "swiglu_alpha", config_find(c, KEYS("swiglu_alpha")));
    if (!config_find(c, KEYS("rope_scaling", "rope_parameters")))
        config_reject(c, "rope_parameters", "given");
    blueprint_add_windows(b, c, 0, 2);
    blueprint_add_experts(b, c, 0);
    EACH_LAYER (l, b) {
        l->experts.ffn.activation = ACTIVATION_CLAMPED_SWIGLU; /* which its config calls "silu" */
        l->experts.ffn.activation_threshold = (float)config_number(c, KEYS("swiglu_limit"), 7);
    }
    b->biases |= HAS(ROUTER) | HAS(EXPERT_GATE) | HAS(EXPERT_UP) | HAS(EXPERT_DOWN);
}

/* In a folder gate and up alternate, and experts that are floats are [inputs][outputs]. */
static void locate_gpt_oss(struct address *a)
{
    if (a->blueprint->is_gguf || a->part < PART_EXPERT_GATE)
        return;
    a->is_mxfp4 = search_find(&a->search, ROLE_STACKED_DOWN, 0, ENDING_BLOCKS);
    a->view.transposed = !a->is_mxfp4;
    a->role = ROLE_STACKED_DOWN;
    if (a->part == PART_EXPERT_DOWN)
        return;
    address_within_gate_and_up(a, ROLE_STACKED_GATE_AND_UP);
    a->view.stretches[0] =
        (struct stretch){.first = a->part == PART_EXPERT_UP, .run = 1, .step = 2};
}

const struct family gpt_oss_families[] = {
    {
        .name = "gpt-oss",
        .model_types = {"gpt_oss"},
        .architectures = {"gpt-oss"},
        .presets = PRESETS({"max_position_embeddings", 131072}, {"rms_norm_eps", 1e-5},
                           {"head_dim", 64}, {"num_key_value_heads", 8}, {"rope_theta", 150000},
                           {"sliding_window", 128}, {"attention_bias", true}, {"num_experts", 128},
                           {"num_experts_per_tok", 4}, {"mxfp4", true}),
        .naming = &gpt_oss_naming,
        .parts = HAS(SINKS),
        .translate = translate_gpt_oss,
        .describe = describe_gpt_oss,
        .locate = locate_gpt_oss,
    },
    {0},
};
