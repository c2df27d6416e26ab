/* Qwen3-Next, and Qwen3.5 and later: three layers of gated DeltaNet to one of gated attention. */
#include "engine/import/address.h"

static const struct naming hybrid_naming = {
    .base = &llama_naming,
    .names =
        {
            [PART_JOIN] = {"mtp.fc"},
            [PART_JOIN_EMBEDDING_NORM] = {"mtp.pre_fc_norm_embedding"},
            [PART_JOIN_STATE_NORM] = {"mtp.pre_fc_norm_hidden"},
            [PART_JOIN_FINAL_NORM] = {"mtp.norm"},
            [PART_RECURRENT_INPUT] = {"linear_attn.in_proj_qkv"},
            [PART_RECURRENT_GATE] = {"linear_attn.in_proj_z"},
            [PART_RATE] = {"linear_attn.in_proj_a"},
            [PART_STRENGTH] = {"linear_attn.in_proj_b"},
            [PART_RECURRENT_OUTPUT] = {"linear_attn.out_proj"},
            [PART_CONVOLUTION] = {"linear_attn.conv1d"},
            [PART_DECAY] = {"linear_attn.A_log"},
            [PART_RATE_BIAS] = {"linear_attn.dt_bias"},
            [PART_RECURRENT_NORM] = {"linear_attn.norm"},
            [PART_FFN_OUTPUT_GATE] = {"mlp.shared_expert_gate"},
            [PART_GATE] = {"mlp.gate_proj", "mlp.shared_expert.gate_proj"},
            [PART_UP] = {"mlp.up_proj", "mlp.shared_expert.up_proj"},
            [PART_DOWN] = {"mlp.down_proj", "mlp.shared_expert.down_proj"},
            [ROLE_RECURRENT_INPUT_AND_GATE] = {"linear_attn.in_proj_qkvz"},
            [ROLE_STRENGTH_AND_RATE] = {"linear_attn.in_proj_ba"},
        },
};

static const struct naming multi_token_naming = {
    .base = &hybrid_naming,
    .prefixes = {"", "model."},
    .layer = "mtp.layers.",
};

static struct recurrence read_delta_net(struct config *c)
{
    struct recurrence r = {
        .heads = config_required(c, KEYS("linear_num_value_heads", "ssm.time_step_rank"), 32),
        .groups = config_required(c, KEYS("linear_num_key_heads", "ssm.group_count"), 16),
        .key_dim = config_required(c, KEYS("linear_key_head_dim", "ssm.state_size"), 128),
    };
    int usual = config_count(c, KEYS("ssm.inner_size"), 0) / r.heads;
    r.value_dim = config_required(c, KEYS("linear_value_head_dim"), usual ? usual : 128);
    config_insist(c, KEYS("linear_conv_kernel_dim", "ssm.conv_kernel"), CONVOLUTION_TAPS);
    config_insist_on_silu(c, "hidden_act"); /* the convolution's too */
    config_insist_on_silu(c, "output_gate_type");
    return r;
}

static bool is_recurrent(struct config *c, int layer)
{
    if (config_find(c, KEYS("layer_types")))
        return blueprint_lists_as(c, layer, "linear_attention");
    int interval = config_required(c, KEYS("full_attention_interval"), 4);
    return blueprint_layer_flag(c, "attention.recurrent_layers", layer, (layer + 1) % interval);
}

static void add_delta_nets(struct blueprint *b, struct config *c, bool interleaved)
{
    struct mixer delta_net = {MIXER_DELTA_NET, .recurrence = read_delta_net(c)};
    delta_net.recurrence.interleaved = interleaved;
    for (int i = 0; i < b->shape.layers; i++)
        if (is_recurrent(c, i))
            b->layers[i].mixer = delta_net;
}

static void add_experts(struct blueprint *b, struct config *c)
{
    const char *const *shared =
        KEYS("shared_expert_intermediate_size", "expert_shared_feed_forward_length");
    blueprint_add_experts(b, c, config_required(c, shared, 512));
}

static void describe_next(struct blueprint *b, struct config *c)
{
    add_delta_nets(b, c, false);
    add_experts(b, c);
}

/* llama.cpp's converter deals these families' value heads out to the key heads in turn. */
static void describe_dense(struct blueprint *b, struct config *c)
{
    add_delta_nets(b, c, b->is_gguf);
}

static void describe_mixture(struct blueprint *b, struct config *c)
{
    describe_dense(b, c);
    add_experts(b, c);
    EACH_LAYER (l, b)
        l->experts.renormalized = true;
}

/* Each head's query is followed by that head's gate. */
static void locate_query(struct address *a)
{
    int size = a->layer->mixer.attention.head_dim;
    a->role = PART_Q;
    a->stored_rows = 2 * a->view.rows;
    a->view.stretches[0] = (struct stretch){0, a->part == PART_Q ? 0 : size, size, 2 * size};
}

/* Qwen3-Next fuses by key head: its q, its k, and then its value heads' v and gate. */
static void locate_fused_input(struct address *a, const struct recurrence *r)
{
    int key = r->key_dim, keys = r->groups * key, values = r->heads / r->groups * r->value_dim;
    int step = 2 * key + 2 * values;
    struct stretch *s = a->view.stretches;
    a->role = ROLE_RECURRENT_INPUT_AND_GATE;
    a->stored_rows = r->groups * step;
    if (a->part == PART_RECURRENT_GATE) {
        s[0] = (struct stretch){0, 2 * key + values, values, step};
        return;
    }
    s[0] = (struct stretch){keys, 0, key, step};
    s[1] = (struct stretch){keys, key, key, step};
    s[2] = (struct stretch){0, 2 * key, values, step};
}

/* Likewise its value heads' strengths, and then their rates. */
static void locate_fused_rate(struct address *a, const struct recurrence *r)
{
    int each = r->heads / r->groups;
    a->role = ROLE_STRENGTH_AND_RATE;
    a->stored_rows = 2 * r->heads;
    a->view.stretches[0] = (struct stretch){0, a->part == PART_RATE ? each : 0, each, 2 * each};
}

static void locate_hybrid(struct address *a)
{
    const struct recurrence *r = &a->layer->mixer.recurrence;
    uint64_t part = PART_BIT(a->part);
    address_norms_plus_one(a);
    if (part & (HAS(Q) | HAS(ATTENTION_GATE)))
        locate_query(a);
    else if (part & (HAS(RECURRENT_INPUT) | HAS(RECURRENT_GATE)) &&
             search_has(&a->search, ROLE_RECURRENT_INPUT_AND_GATE))
        locate_fused_input(a, r);
    else if (part & (HAS(RATE) | HAS(STRENGTH)) && search_has(&a->search, ROLE_STRENGTH_AND_RATE))
        locate_fused_rate(a, r);
}

/* For text, the multimodal sections of the rotation change nothing. */
/* clang-format off */
#define HYBRID_PRESETS \
    {"max_position_embeddings", 32768}, {"head_dim", 256}, {"partial_rotary_factor", 0.25}, \
    {"mrope_section", 0}, {"mrope_interleaved", 0}
/* clang-format on */
#define HYBRID                                                                                     \
    .naming = &hybrid_naming, .multi_token_naming = &multi_token_naming, .locate = locate_hybrid,  \
    .parts = HAS(ATTENTION_GATE) | HAS(Q_NORM) | HAS(K_NORM) | HAS(FFN_OUTPUT_GATE)

const struct family qwen_hybrid_families[] = {
    {
        .name = "Qwen3-Next",
        .model_types = {"qwen3_next"},
        .architectures = {"qwen3next"},
        .presets = PRESETS(HYBRID_PRESETS, {"num_key_value_heads", 2}, {"num_experts", 512},
                           {"num_experts_per_tok", 10}),
        .describe = describe_next,
        HYBRID,
    },
    {
        .name = "Qwen3.5", /* also 3.6 and 3.8 */
        .model_types = {"qwen3_5", "qwen3_5_text"},
        .architectures = {"qwen35"},
        .presets = PRESETS(HYBRID_PRESETS, {"num_key_value_heads", 4}),
        .describe = describe_dense,
        HYBRID,
    },
    {
        .name = "Qwen3.5-MoE",
        .model_types = {"qwen3_5_moe", "qwen3_5_moe_text"},
        .architectures = {"qwen35moe"},
        .presets = PRESETS(HYBRID_PRESETS, {"num_key_value_heads", 2}, {"num_experts", 256},
                           {"num_experts_per_tok", 8}),
        .describe = describe_mixture,
        HYBRID,
    },
    {0},
};
