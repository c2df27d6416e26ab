#include "engine/import/naming.h"

#include <fnmatch.h>

/* clang-format off */
#define NAMES_FROM_LLAMA                            \
    [PART_EMBEDDING] = {"embed_tokens"},            \
    [PART_FINAL_NORM] = {"norm"},                   \
    [PART_HEAD] = {"lm_head"},                      \
    [PART_ATTENTION_NORM] = {"input_layernorm"},    \
    [PART_Q] = {"self_attn.q_proj"},                \
    [PART_K] = {"self_attn.k_proj"},                \
    [PART_V] = {"self_attn.v_proj"},                \
    [PART_OUTPUT] = {"self_attn.o_proj"},           \
    [PART_Q_NORM] = {"self_attn.q_norm"},           \
    [PART_K_NORM] = {"self_attn.k_norm"},           \
    [PART_GATE] = {"mlp.gate_proj"},                \
    [PART_UP] = {"mlp.up_proj"},                    \
    [PART_DOWN] = {"mlp.down_proj"}
/* clang-format on */

const struct naming llama_naming = {
    .prefixes = {"model."},
    .layer = "layers.",
    .bare_stacks = true,
    .names =
        {
            NAMES_FROM_LLAMA,
            [PART_FFN_NORM] = {"post_attention_layernorm"},
            [PART_ROUTER] = {"block_sparse_moe.gate", "mlp.gate"},
            [ROLE_QKV] = {"self_attn.qkv_proj"},
            [ROLE_GATE_AND_UP] = {"mlp.gate_up_proj"},
            [ROLE_EXPERT_GATE] = {"block_sparse_moe.experts.%d.w1", "mlp.experts.%d.gate_proj"},
            [ROLE_EXPERT_UP] = {"block_sparse_moe.experts.%d.w3", "mlp.experts.%d.up_proj"},
            [ROLE_EXPERT_DOWN] = {"block_sparse_moe.experts.%d.w2", "mlp.experts.%d.down_proj"},
            [ROLE_STACKED_GATE_AND_UP] = {"mlp.experts.gate_up_proj"},
            [ROLE_STACKED_DOWN] = {"mlp.experts.down_proj"},
        },
};

const struct naming gemma_naming = {
    .prefixes = {"model.", "language_model.model.", "model.language_model.", "language_model."},
    .layer = "layers.",
    .names =
        {
            NAMES_FROM_LLAMA,
            [PART_ATTENTION_POST_NORM] = {"post_attention_layernorm"},
            [PART_FFN_NORM] = {"pre_feedforward_layernorm"},
            [PART_FFN_POST_NORM] = {"post_feedforward_layernorm"},
        },
};

const struct naming opt_naming = {
    .prefixes = {"model.decoder.", "decoder."},
    .layer = "layers.",
    .names =
        {
            [PART_EMBEDDING] = {"embed_tokens"},
            [PART_POSITIONS] = {"embed_positions"},
            [PART_FINAL_NORM] = {"final_layer_norm"},
            [PART_HEAD] = {"lm_head"},
            [PART_ATTENTION_NORM] = {"self_attn_layer_norm"},
            [PART_Q] = {"self_attn.q_proj"},
            [PART_K] = {"self_attn.k_proj"},
            [PART_V] = {"self_attn.v_proj"},
            [PART_OUTPUT] = {"self_attn.out_proj"},
            [PART_FFN_NORM] = {"final_layer_norm"},
            [PART_UP] = {"fc1"},
            [PART_DOWN] = {"fc2"},
        },
};

const struct naming gpt2_naming = {
    .prefixes = {"transformer."},
    .layer = "h.",
    .transposed = true,
    .names =
        {
            [PART_EMBEDDING] = {"wte"},
            [PART_POSITIONS] = {"wpe"},
            [PART_FINAL_NORM] = {"ln_f"},
            [PART_HEAD] = {"lm_head"},
            [PART_ATTENTION_NORM] = {"ln_1"},
            [ROLE_QKV] = {"attn.c_attn"},
            [PART_OUTPUT] = {"attn.c_proj"},
            [PART_FFN_NORM] = {"ln_2"},
            [PART_UP] = {"mlp.c_fc"},
            [PART_DOWN] = {"mlp.c_proj"},
        },
};

/* In this table and the next, the second spelling of the attention's norm is also the FFN's, in
 * parallel layers where that has no name of its own. */
const struct naming falcon_naming = {
    .prefixes = {"transformer."},
    .layer = "h.",
    .interleaved_qkv = true,
    .names =
        {
            [PART_EMBEDDING] = {"word_embeddings"},
            [PART_FINAL_NORM] = {"ln_f"},
            [PART_HEAD] = {"lm_head"},
            [PART_ATTENTION_NORM] = {"ln_attn", "input_layernorm"},
            [ROLE_QKV] = {"self_attention.query_key_value"},
            [PART_OUTPUT] = {"self_attention.dense"},
            [PART_FFN_NORM] = {"ln_mlp", "post_attention_layernorm"},
            [PART_UP] = {"mlp.dense_h_to_4h"},
            [PART_DOWN] = {"mlp.dense_4h_to_h"},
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
            [PART_ATTENTION_NORM] = {"attn_norm_2", "attn_norm"},
            [PART_Q] = {"attn_q"},
            [PART_K] = {"attn_k"},
            [PART_V] = {"attn_v"},
            [PART_OUTPUT] = {"attn_output"},
            [PART_Q_NORM] = {"attn_q_norm"},
            [PART_K_NORM] = {"attn_k_norm"},
            [PART_ATTENTION_POST_NORM] = {"post_attention_norm"},
            [PART_FFN_NORM] = {"ffn_norm"},
            [PART_FFN_POST_NORM] = {"post_ffw_norm"},
            [PART_ROUTER] = {"ffn_gate_inp"},
            [PART_PROJECT] = {"fc1"},
            [PART_SCORE] = {"fc2"},
            [PART_GATE] = {"ffn_gate"},
            [PART_UP] = {"ffn_up"},
            [PART_DOWN] = {"ffn_down"},
            [ROLE_QKV] = {"attn_qkv"},
            [ROLE_GATE_AND_UP] = {"ffn_up"},
            [ROLE_DOWN_BY_NEURON] = {"ffn_down_t"},
            [ROLE_EXPERT_GATE] = {"ffn_gate.%d"},
            [ROLE_EXPERT_UP] = {"ffn_up.%d"},
            [ROLE_EXPERT_DOWN] = {"ffn_down.%d"},
            [ROLE_STACKED_GATE] = {"ffn_gate_exps"},
            [ROLE_STACKED_UP] = {"ffn_up_exps"},
            [ROLE_STACKED_DOWN] = {"ffn_down_exps"},
        },
};

bool naming_is_stray(const char *name)
{
    static const char *const patterns[] = {
        /* buffers that old versions of transformers saved */
        "*rotary_emb.inv_freq",
        "*.attn.bias",
        "*.attn.masked_bias",
        "*decoder.version",
        /* the half of a model that sees */
        "v.*",
        "mm.*",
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
