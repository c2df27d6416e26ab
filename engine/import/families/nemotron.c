/* Nemotron. In its hybrids, Nemotron-H and Nemotron 3, a layer is one block behind one norm. */
#include <string.h>

#include "engine/import/address.h"
#include "engine/import/translation.h"

/* The letters of hybrid_override_pattern. */
enum block { BLOCK_MAMBA = 'M', BLOCK_ATTENTION = '*', BLOCK_EXPERTS = 'E', BLOCK_FFN = '-' };

static const struct naming hybrid_naming = {
    .prefixes = {"backbone.", "model.", "language_model.backbone."},
    .layer = "layers.",
    .names =
        {
            [PART_EMBEDDING] = {"embeddings"},
            [PART_FINAL_NORM] = {"norm_f"},
            [PART_HEAD] = {"lm_head", "language_model.lm_head"},
            [PART_Q] = {"mixer.q_proj"},
            [PART_K] = {"mixer.k_proj"},
            [PART_V] = {"mixer.v_proj"},
            [PART_OUTPUT] = {"mixer.o_proj"},
            [PART_RECURRENT_OUTPUT] = {"mixer.out_proj"},
            [PART_CONVOLUTION] = {"mixer.conv1d"},
            [PART_CONVOLUTION_BIAS] = {"mixer.conv1d.bias"},
            [PART_DECAY] = {"mixer.A_log"},
            [PART_RATE_BIAS] = {"mixer.dt_bias"},
            [PART_SKIP] = {"mixer.D"},
            [PART_RECURRENT_NORM] = {"mixer.norm"},
            [PART_ROUTER] = {"mixer.gate"},
            [PART_CHOICE_BIAS] = {"mixer.gate.e_score_correction_bias"},
            [PART_UP] = {"mixer.up_proj", "mixer.shared_experts.up_proj"},
            [PART_DOWN] = {"mixer.down_proj", "mixer.shared_experts.down_proj"},
            [PART_EXPERT_UP] = {"mixer.experts.%d.up_proj"},
            [PART_EXPERT_DOWN] = {"mixer.experts.%d.down_proj"},
            [ROLE_ONLY_NORM] = {"norm"},
            [ROLE_RECURRENT_INPUT_AND_GATE] = {"mixer.in_proj"},
            [ROLE_STACKED_UP] = {"mixer.experts.up_proj"},
            [ROLE_STACKED_DOWN] = {"mixer.experts.down_proj"},
        },
};

/* A GGUF tells its layers apart by zeros in two lists. Their other items become plain numbers, and
 * the tensors' sizes show whether those are all alike. */
static void translate_hybrid(struct translation *t)
{
    const char *const keys[] = {"num_key_value_heads", "intermediate_size"};
    char pattern[MAX_LAYERS + 1] = "";
    char neurons = number_in(t->config, "num_local_experts") > 0 ? BLOCK_EXPERTS : BLOCK_FFN;
    double most[2] = {0};
    for (int i = 0; i < MAX_LAYERS && i < number_in(t->config, "num_hidden_layers"); i++) {
        double sizes[2];
        for (int k = 0; k < 2; k++) {
            sizes[k] = number_for_layer(t->config, keys[k], i);
            most[k] = sizes[k] > most[k] ? sizes[k] : most[k];
        }
        pattern[i] = (char)(sizes[0] > 0 ? BLOCK_ATTENTION : sizes[1] > 0 ? neurons : BLOCK_MAMBA);
    }
    for (int k = 0; k < 2; k++)
        translation_set_number(t, t->config, keys[k], most[k] > 0 ? most[k] : 1);
    translation_set(t, t->config, "hybrid_override_pattern", json_string(pattern));
}

static enum block block_named(struct config *c, const json_t *name)
{
    static const struct {
        const char *name;
        enum block block;
    } names[] = {
        {"mamba", BLOCK_MAMBA},         {"linear_attention", BLOCK_MAMBA},
        {"attention", BLOCK_ATTENTION}, {"full_attention", BLOCK_ATTENTION},
        {"moe", BLOCK_EXPERTS},         {"mlp", BLOCK_FFN},
    };
    for (size_t i = 0; json_is_string(name) && i < COUNT_OF(names); i++)
        if (strcmp(names[i].name, json_string_value(name)) == 0)
            return names[i].block;
    config_refuse(c, "layers_block_type", name);
    return BLOCK_MAMBA;
}

static enum block block_of(struct config *c, int layer)
{
    const json_t *list = config_find(c, KEYS("layers_block_type", "layer_types"));
    if (list)
        return block_named(c, json_array_get(list, layer));
    const char *pattern = config_text(c, KEYS("hybrid_override_pattern"), "");
    if (strspn(pattern, "M*E-") > (size_t)layer)
        return (enum block)pattern[layer];
    config_reject(c, "hybrid_override_pattern", "one of M, *, E and - for each layer");
    return BLOCK_MAMBA;
}

static struct recurrence read_mamba(struct config *c)
{
    struct recurrence r = {
        .heads = config_required(c, KEYS("mamba_num_heads", "ssm.time_step_rank"), 128),
        .groups = config_required(c, KEYS("mamba_n_groups", "n_groups", "ssm.group_count"), 8),
        .key_dim = config_required(c, KEYS("ssm_state_size", "ssm.state_size"), 128),
    };
    int usual = config_count(c, KEYS("ssm.inner_size"), 0) / r.heads;
    r.value_dim = config_required(c, KEYS("mamba_head_dim"), usual ? usual : 64);
    config_insist(c, KEYS("mamba_d_conv", "conv_kernel", "ssm.conv_kernel"), CONVOLUTION_TAPS);
    config_insist_on_silu(c, "mamba_hidden_act");
    const json_t *limits = config_find(c, KEYS("mamba_dt_limit", "time_step_limit"));
    /* An endless limit is not a number in JSON, unless it is written as a huge one. */
    if (json_number_value(json_array_get(limits, 0)) != 0 ||
        (json_is_number(json_array_get(limits, 1)) &&
         json_number_value(json_array_get(limits, 1)) < 1e30))
        config_refuse(c, "time_step_limit", limits);
    return r;
}

static void add_experts(struct blueprint *b, struct config *c)
{
    const char *const *shared =
        KEYS("moe_shared_expert_intermediate_size", "expert_shared_feed_forward_length");
    blueprint_add_experts(b, c, config_required(c, shared, 0));
    config_insist(c, KEYS("expert_gating_func"), 2); /* GGUF's number for the sigmoid */
    EACH_LAYER (l, b) {
        l->experts.routing = ROUTING_SIGMOID;
        l->experts.scale =
            (float)config_number(c, KEYS("routed_scaling_factor", "expert_weights_scale"), 1);
    }
}

static void describe_hybrid(struct blueprint *b, struct config *c)
{
    struct mixer mamba = {MIXER_MAMBA, .recurrence = read_mamba(c)};
    struct ffn dense = b->layers->ffn;
    bool biased = config_flag(c, KEYS("mamba_conv_bias", "use_conv_bias"), true);
    config_insist(c, KEYS("sliding_window"), 0);
    for (int i = 0; i < b->shape.layers; i++)
        if (block_of(c, i) == BLOCK_EXPERTS && !b->layers->experts.count)
            add_experts(b, c);
    for (int i = 0; i < b->shape.layers; i++) {
        struct layer *l = &b->layers[i];
        enum block block = block_of(c, i);
        l->mixer.attention.rotary = (struct rotary){0}; /* whatever the config says */
        if (block != BLOCK_ATTENTION)
            l->mixer = block == BLOCK_MAMBA ? mamba : (struct mixer){0};
        if (block != BLOCK_EXPERTS) {
            l->experts = (struct experts){0};
            l->ffn = block == BLOCK_FFN ? dense : (struct ffn){0};
        }
        b->parts[i] |= biased ? HAS(CONVOLUTION_BIAS) : 0;
    }
}

/* One matrix gives the gate, x, B, C and the rate. Our order for the three in the middle, which
 * the convolution has too, is C, B, x. */
static void locate_hybrid(struct address *a)
{
    const struct recurrence *r = &a->layer->mixer.recurrence;
    int keys = r->groups * r->key_dim, values = r->heads * r->value_dim;
    uint64_t part = PART_BIT(a->part);
    struct stretch *s = a->view.stretches;
    if (part & (HAS(MIXER_NORM) | HAS(FFN_NORM)))
        a->role = ROLE_ONLY_NORM;
    if (part & (HAS(RECURRENT_INPUT) | HAS(RECURRENT_GATE) | HAS(RATE))) {
        a->role = ROLE_RECURRENT_INPUT_AND_GATE;
        a->stored_rows = values + recurrence_channels(r) + r->heads;
        s[0].first = a->part == PART_RATE ? a->stored_rows - r->heads : 0;
    }
    if (part & (HAS(RECURRENT_INPUT) | HAS(CONVOLUTION) | HAS(CONVOLUTION_BIAS))) {
        int x = a->part == PART_RECURRENT_INPUT ? values : 0;
        s[0] = (struct stretch){.rows = keys, .first = x + values + keys};
        s[1] = (struct stretch){.rows = keys, .first = x + values};
        s[2] = (struct stretch){.first = x};
    }
}

const struct family nemotron_families[] = {
    {
        .name = "Nemotron",
        .model_types = {"nemotron"},
        .architectures = {"nemotron"},
        .presets = PRESETS({"max_position_embeddings", 4096}, {"norm_eps", 1e-5},
                           {"partial_rotary_factor", 0.5}),
        .norm = NORM_LAYER,
        .activation = ACTIVATION_RELU_SQUARED,
        .ungated = true,
        .locate = address_norms_plus_one,
    },
    {
        .name = "Nemotron 3", /* also Nemotron-H and Nemotron Nano 2 */
        .model_types = {"nemotron_h"},
        .architectures = {"nemotron_h", "nemotron_h_moe"},
        .presets = PRESETS({"max_position_embeddings", 4096}, {"layer_norm_epsilon", 1e-5},
                           {"head_dim", 128}, {"num_key_value_heads", 8}, {"num_experts", 8},
                           {"num_experts_per_tok", 2}, {"expert_shared_count", 1},
                           {"expert_weights_scale", 1}, {"expert_gating_func", 2}),
        .naming = &hybrid_naming,
        .activation = ACTIVATION_RELU_SQUARED,
        .ungated = true,
        .parts = HAS(CHOICE_BIAS),
        .translate = translate_hybrid,
        .describe = describe_hybrid,
        .locate = locate_hybrid,
    },
    {0},
};
