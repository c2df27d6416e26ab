#include "engine/import/naming.h"

#include <fnmatch.h>
#include <stdio.h>

const struct naming llama_naming = {
    .prefixes = {"model.", "language_model.model.", "model.language_model.", "language_model.",
                 "model.text_model."},
    .layer = "layers.",
    .names =
        {
            [PART_EMBEDDING] = {"embed_tokens"},
            [PART_FINAL_NORM] = {"norm"},
            [PART_HEAD] = {"lm_head"},
            [PART_MIXER_NORM] = {"input_layernorm"},
            [PART_Q] = {"self_attn.q_proj"},
            [PART_K] = {"self_attn.k_proj"},
            [PART_V] = {"self_attn.v_proj"},
            [PART_OUTPUT] = {"self_attn.o_proj"},
            [PART_Q_NORM] = {"self_attn.q_norm"},
            [PART_K_NORM] = {"self_attn.k_norm"},
            [PART_FFN_NORM] = {"post_attention_layernorm"},
            [PART_ROUTER] = {"mlp.gate", "block_sparse_moe.gate"},
            [PART_GATE] = {"mlp.gate_proj"},
            [PART_UP] = {"mlp.up_proj"},
            [PART_DOWN] = {"mlp.down_proj"},
            [PART_EXPERT_GATE] = {"mlp.experts.%d.gate_proj", "block_sparse_moe.experts.%d.w1"},
            [PART_EXPERT_UP] = {"mlp.experts.%d.up_proj", "block_sparse_moe.experts.%d.w3"},
            [PART_EXPERT_DOWN] = {"mlp.experts.%d.down_proj", "block_sparse_moe.experts.%d.w2"},
            [ROLE_QKV] = {"self_attn.qkv_proj"},
            [ROLE_GATE_AND_UP] = {"mlp.gate_up_proj"},
            [ROLE_STACKED_GATE_AND_UP] = {"mlp.experts.gate_up_proj"},
            [ROLE_STACKED_DOWN] = {"mlp.experts.down_proj"},
        },
};

const struct naming gguf_naming = {
    .layer = "blk.",
    .names =
        {
            [PART_EMBEDDING] = {"token_embd"},
            [PART_POSITIONS] = {"position_embd"},
            [PART_FINAL_NORM] = {"output_norm"},
            [PART_HEAD] = {"output"},
            [PART_PER_LAYER_TABLE] = {"per_layer_token_embd"},
            [PART_PER_LAYER_PROJECTION] = {"per_layer_model_proj"},
            [PART_PER_LAYER_NORM] = {"per_layer_proj_norm"},
            [PART_JOIN] = {"blk.%d.nextn.eh_proj"},
            [PART_JOIN_EMBEDDING_NORM] = {"blk.%d.nextn.enorm"},
            [PART_JOIN_STATE_NORM] = {"blk.%d.nextn.hnorm"},
            [PART_JOIN_FINAL_NORM] = {"blk.%d.nextn.shared_head_norm"},
            [PART_MIXER_NORM] = {"attn_norm"},
            [PART_Q] = {"attn_q"},
            [PART_K] = {"attn_k"},
            [PART_V] = {"attn_v"},
            [PART_OUTPUT] = {"attn_output"},
            [PART_Q_NORM] = {"attn_q_norm"},
            [PART_K_NORM] = {"attn_k_norm"},
            [PART_SINKS] = {"attn_sinks"},
            [PART_RECURRENT_INPUT] = {"attn_qkv"},
            [PART_RECURRENT_GATE] = {"attn_gate"},
            [PART_RATE] = {"ssm_alpha"},
            [PART_STRENGTH] = {"ssm_beta"},
            [PART_RECURRENT_OUTPUT] = {"ssm_out"},
            [PART_CONVOLUTION] = {"ssm_conv1d"},
            [PART_CONVOLUTION_BIAS] = {"ssm_conv1d.bias"},
            [PART_DECAY] = {"ssm_a"},
            [PART_RATE_BIAS] = {"ssm_dt.bias"},
            [PART_SKIP] = {"ssm_d"},
            [PART_RECURRENT_NORM] = {"ssm_norm"},
            [PART_MIXER_POST_NORM] = {"post_attention_norm"},
            [PART_FFN_NORM] = {"ffn_norm", "post_attention_norm"},
            [PART_FFN_OUTPUT_GATE] = {"ffn_gate_inp_shexp"},
            [PART_FFN_OWN_POST_NORM] = {"post_ffw_norm_1"},
            [PART_ROUTER_NORM] = {"ffn_gate_inp.scale"},
            [PART_ROUTER] = {"ffn_gate_inp"},
            [PART_CHOICE_BIAS] = {"exp_probs_b.bias"},
            [PART_EXPERT_SCALES] = {"ffn_down_exps.scale"},
            [PART_EXPERTS_NORM] = {"pre_ffw_norm_2"},
            [PART_EXPERTS_POST_NORM] = {"post_ffw_norm_2"},
            [PART_FFN_POST_NORM] = {"post_ffw_norm"},
            [PART_PER_LAYER_GATE] = {"inp_gate"},
            [PART_PER_LAYER_OUTPUT] = {"proj"},
            [PART_PER_LAYER_POST_NORM] = {"post_norm"},
            [PART_PROJECT] = {"fc1"},
            [PART_SCORE] = {"fc2"},
            [PART_GATE] = {"ffn_gate", "ffn_gate_shexp"},
            [PART_UP] = {"ffn_up", "ffn_up_shexp"},
            [PART_DOWN] = {"ffn_down", "ffn_down_shexp"},
            [PART_EXPERT_GATE] = {"ffn_gate.%d"},
            [PART_EXPERT_UP] = {"ffn_up.%d"},
            [PART_EXPERT_DOWN] = {"ffn_down.%d"},
            [ROLE_QKV] = {"attn_qkv"},
            [ROLE_GATE_AND_UP] = {"ffn_up"},
            [ROLE_DOWN_BY_NEURON] = {"ffn_down_t"},
            [ROLE_ONLY_NORM] = {"attn_norm"},
            [ROLE_RECURRENT_INPUT_AND_GATE] = {"ssm_in"},
            [ROLE_STRENGTH_AND_RATE] = {"ssm_ba"},
            [ROLE_OUTPUT_SCALE] = {"layer_output_scale"},
            [ROLE_STACKED_GATE] = {"ffn_gate_exps"},
            [ROLE_STACKED_UP] = {"ffn_up_exps"},
            [ROLE_STACKED_DOWN] = {"ffn_down_exps"},
            [ROLE_STACKED_GATE_AND_UP] = {"ffn_gate_up_exps"},
        },
};

static const char *const *spellings_of(const struct naming *n, int role)
{
    while (n->base && !n->names[role][0])
        n = n->base;
    return n->names[role];
}

static const struct naming *frame_of(const struct naming *n)
{
    while (!n->layer)
        n = n->base;
    return n;
}

static struct tensor_name spell(const struct search *s, const char *prefix, const char *name,
                                int role, int expert, const char *ending)
{
    struct tensor_name full;
    char own[sizeof full / 3];
    snprintf(own, sizeof own, name, role < PART_FIRST_OF_LAYER ? s->layer : expert);
    if (role < PART_FIRST_OF_LAYER)
        snprintf(full.text, sizeof full, "%s%s%s", prefix, own, ending);
    else
        snprintf(full.text, sizeof full, "%s%s%d.%s%s", prefix, frame_of(s->naming)->layer,
                 s->layer, own, ending);
    return full;
}

static const char *const endings[][2] = {
    {".weight", ""}, {".bias", "_bias"}, {"_blocks"}, {"_scales"}};

static const struct tensor *find_spelling(const struct search *s, const char *name, int role,
                                          int expert, enum ending ending)
{
    const struct tensor *found = NULL;
    for (int i = 0; i <= NAMING_MAX_PREFIXES; i++) {
        const char *prefix = i < NAMING_MAX_PREFIXES ? frame_of(s->naming)->prefixes[i] : "";
        for (int e = 0; prefix && !found && e < 2 && endings[ending][e]; e++)
            found = tensor_set_find(s->tensors,
                                    spell(s, prefix, name, role, expert, endings[ending][e]).text);
    }
    return found;
}

const struct tensor *search_find(const struct search *s, int role, int expert, enum ending ending)
{
    const char *const *names = spellings_of(s->naming, role);
    const struct tensor *found = NULL;
    for (int i = 0; s->tensors && !found && i < NAMING_MAX_SPELLINGS && names[i]; i++)
        found = find_spelling(s, names[i], role, expert, ending);
    return found;
}

bool search_has(const struct search *s, int role)
{
    return search_find(s, role, 0, ENDING_WEIGHT) != NULL;
}

struct tensor_name search_usual_name(const struct search *s, int role, int expert,
                                     enum ending ending)
{
    const char *prefix = frame_of(s->naming)->prefixes[0];
    const char *name = spellings_of(s->naming, role)[0];
    return spell(s, prefix && role != PART_HEAD ? prefix : "", name ? name : "?", role, expert,
                 endings[ending][0]);
}

bool naming_is_stray(const char *name)
{
    static const char *const patterns[] = {
        /* buffers that old versions of transformers saved */
        "*rotary_emb.inv_freq",
        "*.attn.bias",
        "*.attn.masked_bias",
        "*decoder.version",
        /* multi-token layers, which only guess */
        "mtp.*",
        "model.mtp.*",
        /* the parts of a model that see or hear */
        "v.*",
        "a.*",
        "mm.*",
        "*visual.*",
        "*vision_model.*",
        "*vision_embedder.*",
        "*embed_vision.*",
        "*audio_tower.*",
        "*embed_audio.*",
        "model.connector.*",
        "mlp1.*",
        "*image_newline",
        "*vision_tower.*",
        "*multi_modal_projector.*",
        /* read with the metadata */
        "rope_freqs.weight",
        "rope_factors_long.weight",
        "rope_factors_short.weight",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}
