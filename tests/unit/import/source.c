#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/base/json.h"
#include "tests/support/families.h"
#include "tests/support/model_files.h"
#include "tests/support/scratch.h"

static struct error err;
static struct source *source;

static void close_source(void)
{
    source_close(source);
    source = NULL;
}

TestSuite(source, .fini = close_source);

static const struct source_info *reopen(const char *path)
{
    close_source();
    source = source_open(path, &err);
    return source ? source_info(source) : NULL;
}

/* JSON with single quotes, which read better in C. */
static json_t *parse(const char *text)
{
    char *copy = strdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, 0, NULL);
    cr_assert_not_null(value, "%s", copy);
    free(copy);
    return value;
}

/* Opens a copy of a fixture, with these members in its config. */
static const struct source_info *open_changed(const char *name, const char *changes)
{
    const char *folder = scratch_copy(family_case_named(name).path, name);
    char *path = string_format("%s/config.json", folder);
    json_t *config = json_load_file(path, 0, NULL), *members = parse(changes);
    cr_assert(json_object_update(config, members) == 0 && json_dump_file(config, path, 0) == 0);
    json_decref(members);
    json_decref(config);
    free(path);
    return reopen(folder);
}

static const struct source_info *open_config(const char *text)
{
    json_t *config = parse(text);
    cr_assert_eq(json_dump_file(config, scratch_path("any name.json"), 0), 0);
    json_decref(config);
    close_source();
    source = source_open_shape(scratch_path("any name.json"), &err);
    cr_assert_not_null(source, "%s", err.message);
    return source_info(source);
}

Test(source, a_model_is_found_from_any_of_its_files)
{
    const char *const paths[] = {"llama", "llama/", "llama/config.json", "llama/model.safetensors"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        char path[128];
        snprintf(path, sizeof path, FAMILIES_FOLDER "%s", paths[i]);
        cr_assert(reopen(path), "%s", err.message);
        cr_assert_str_eq(source_info(source)->path, FAMILIES_FOLDER "llama");
    }
    cr_assert_str_eq(source_info(source)->stored_type, "BF16");
    cr_assert_str_eq(source_precision_name(source, PRECISION_DEFAULT), "q8");
    cr_assert_str_eq(reopen(FAMILIES_FOLDER "powerinfer-llama")->format, "PowerInfer");
    cr_assert_str_eq(source_precision_name(source, PRECISION_F16), "Q4_0");
    cr_assert_str_eq(reopen(scratch_copy(FAMILIES_FOLDER "mixtral.gguf", "sha256-ab12"))->family,
                     "Mixtral");
}

Test(source, a_path_without_one_whole_model_says_what_it_lacks)
{
    assert_fails(reopen("no/such/model"), "No such file");
    assert_fails(reopen("tests/unit"), "neither a config.json nor a GGUF");
    assert_fails(reopen(FAMILIES_FOLDER), "name the file that you want");
    assert_fails(reopen("tests/fixtures/tensors/small.safetensors"), "no config.json beside it");
    scratch_copy(FAMILIES_FOLDER "llama/config.json", "config.json");
    assert_fails(reopen(scratch_path("")), "has no weights");
    scratch_copy(FAMILIES_FOLDER "llama.gguf", "model.gguf");
    scratch_file("mmproj-model.gguf", "");
    cr_assert(reopen(scratch_path("")), "%s", err.message);
    cr_assert_str_eq(source_info(source)->format, "GGUF");
}

Test(source, a_missing_part_is_named)
{
    scratch_copy(FAMILIES_FOLDER "llama-split-00001-of-00003.gguf", "m-00001-of-00003.gguf");
    const char *third =
        scratch_copy(FAMILIES_FOLDER "llama-split-00003-of-00003.gguf", "m-00003-of-00003.gguf");
    assert_fails(reopen(third), "m-00002-of-00003.gguf is missing");
    scratch_copy(third, "m-00002-of-00003.gguf");
    assert_fails(reopen(third), "it is not part 2");
    assert_fails(reopen(scratch_copy(third, "renamed.gguf")), "one of 3 parts");

    scratch_copy(FAMILIES_FOLDER "relu-falcon", "falcon");
    cr_assert_eq(unlink(scratch_path("falcon/pytorch_model-00002-of-00002.bin")), 0);
    assert_fails(reopen(scratch_path("falcon")), "pytorch_model-00002-of-00002.bin is missing");
    scratch_file("falcon/pytorch_model.bin.index.json", "{\"weight_map\": {\"a\": \"../m.bin\"}}");
    assert_fails(reopen(scratch_path("falcon")), "in no file of this folder");

    scratch_copy(FAMILIES_FOLDER "powerinfer-llama", "sparse");
    cr_assert_eq(unlink(scratch_path("sparse/activation/activation_10.pt")), 0);
    assert_fails(reopen(scratch_path("sparse")), "activation_10.pt is missing");
}

Test(source, what_is_not_implemented_is_refused_by_name)
{
    static const char *const cases[][3] = {
        {"llama", "{'model_type': 'mamba'}", "\"mamba\""},
        {"llama", "{'hidden_act': 'xielu'}", "\"xielu\""},
        {"llama", "{'quantization_config': {'quant_method': 'awq'}}",
         "quantization_config = \"awq\""},
        {"llama", "{'rope_scaling': {'type': 'clex'}}", "rope_type = \"clex\""},
        {"llama", "{'rope_scaling': {'mrope_section': [8, 8]}}", "mrope_section"},
        {"gemma3", "{'final_logit_softcapping': 30.0}", "final_logit_softcapping = 30"},
        {"gemma3", "{'use_bidirectional_attention': true}", "use_bidirectional_attention"},
        {"gemma3", "{'layer_types': ['linear_attention']}", "linear_attention"},
        {"falcon-7b", "{'alibi': true}", "alibi = true"},
        {"opt", "{'do_layer_norm_before': false}", "do_layer_norm_before = false"},
        {"opt", "{'word_embed_proj_dim': 16}", "word_embed_proj_dim = 16"},
        {"gpt2", "{'scale_attn_by_inverse_layer_idx': true}", "scale_attn_by_inverse_layer_idx"},
        {"qwen3-moe", "{'mlp_only_layers': [0]}", "mlp_only_layers"},
        {"llama", "{'logit_scale': 8}", "logit_scale = 8"},
        {"llama", "{'model_type': 'glm4_moe'}", "which is GLM"},
        {"qwen3.5", "{'model_type': 'qwen4_exp'}", "which is Qwen3.8-Flash-Next"},
        {"llama", "{'model_type': 'inkling2_loop'}", "which is Inkling"},
        {"llama", "{'model_type': 'seer', 'text_config': {'model_type': 'olmo'}}", "\"olmo\""},
        {"qwen3.5-moe", "{'output_gate_type': 'sigmoid'}", "output_gate_type = \"sigmoid\""},
        {"qwen3.5-moe", "{'attn_output_gate': false}", "attn_output_gate = false"},
        {"qwen3-next", "{'linear_conv_kernel_dim': 3}", "linear_conv_kernel_dim = 3"},
        {"gemma4-e", "{'vocab_size_per_layer_input': 30}", "vocab_size_per_layer_input"},
        {"gemma4-e", "{'num_kv_shared_layers': 5}", "num_kv_shared_layers"},
        {"gemma3", "{'num_kv_shared_layers': 1}", "num_kv_shared_layers = 1"},
        {"gemma4-moe", "{'use_bidirectional_attention': 'all'}", "use_bidirectional_attention"},
        {"gemma4-moe", "{'per_layer_config': {'1': {'sliding_window': 4}}}", "per_layer_config"},
        {"nemotron3", "{'moe_latent_size': 1024}", "moe_latent_size = 1024"},
        {"nemotron3", "{'n_group': 4}", "n_group = 4"},
        {"nemotron3", "{'time_step_limit': [0, 0.1]}", "time_step_limit"},
        {"nemotron-h", "{'hybrid_override_pattern': 'M-*G'}", "hybrid_override_pattern"},
        {"gpt-oss", "{'swiglu_alpha': 1.5}", "swiglu_alpha = 1.5"},
        {"qwen3", "{'model_type': 'llama'}", "k_norm.weight, which is no part of a Llama"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(open_changed(cases[i][0], cases[i][1]), cases[i][2]);
}

Test(source, published_configs_spell_out_what_is_usual)
{
    static const char *const cases[][2] = {
        {"qwen3.5-moe",
         "{'output_gate_type': 'swish', 'attn_output_gate': true, 'mlp_only_layers': []}"},
        {"nemotron3", "{'time_step_limit': [0.0, 1e30]}"},
        {"gemma4-moe", "{'hidden_size_per_layer_input': null}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect(open_changed(cases[i][0], cases[i][1]), "%s", err.message);
}

Test(source, a_config_that_cannot_be_right_is_refused)
{
    static const char *const cases[][2] = {
        {"{'hidden_size': null}", "hidden_size should be given"},
        {"{'hidden_size': '32'}", "hidden_size should be a whole number"},
        {"{'hidden_size': 40}", "width is 40, and Hearth needs a multiple of 32"},
        {"{'num_attention_heads': 0}", "num_attention_heads should be given"},
        {"{'num_key_value_heads': 3}", "number of heads is 4"},
        {"{'num_hidden_layers': 2000000000}", "number of layers is 2000000000"},
        {"{'vocab_size': 1e30}", "vocab_size should be a whole number"},
        {"{'rms_norm_eps': -1}", "epsilon"},
        {"{'rope_parameters': {'rope_theta': 0}}", "rope_theta should be above 1"},
        {"{'rope_scaling': {'type': 'longrope', 'short_factor': [1]}}", "short_factor should be"},
        {"{'tie_word_embeddings': 'false'}", "true or false"},
        {"{'intermediate_size': 64}",
         "gate_proj.weight is 96 x 32, but its config calls for 64 x 32"},
        {"{'num_hidden_layers': 3}", "lacks the tensor model.layers.2.input_layernorm.weight"},
        {"{'num_hidden_layers': 1}", "has the tensor model.layers.1."},
        {"{'attention_bias': true}", "lacks the tensor model.layers.0.self_attn.q_proj.bias"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(open_changed("llama", cases[i][0]), cases[i][1]);
    assert_fails(open_changed("qwen2", "{'tie_word_embeddings': false}"),
                 "lacks the tensor lm_head");
}

Test(source, a_gguf_is_refused_by_its_architecture_or_type)
{
    const char *path = scratch_copy(FAMILIES_FOLDER "llama.gguf", "model.gguf");
    patch_after(path, "blk.1.attn_v.weight", 20, &(uint32_t){41}, 4);
    assert_fails(reopen(path), "blk.1.attn_v.weight has the type Q1_0");
    patch_text(path, "llama.block_count", "llama.block_cxxxx");
    assert_fails(reopen(path), "lacks llama.block_count");
    patch_text(path, "llama", "mamba");
    assert_fails(reopen(path), "architecture \"mamba\"");

    path = scratch_copy(FAMILIES_FOLDER "powerinfer-opt/model.gguf", "model.gguf");
    patch_after(path, "blk.1.attn_v.weight", 20, &(uint32_t){16}, 4);
    assert_fails(reopen(path), "has the type I8");
    path = scratch_copy(FAMILIES_FOLDER "gemma3-ollama.gguf", "model.gguf");
    patch_text(path, "rope.global.freq_base", "rope.gxxxxx.freq_base");
    assert_fails(reopen(path), "final_logit_softcapping");
}

Test(source, a_vocabulary_alone_is_not_a_model)
{
    assert_fails(reopen(shared_data_path("vocab/llama-spm.gguf")), "not a whole model");
}

/* The two GELUs differ by less than the log-probabilities' tolerance. */
Test(source, each_family_has_its_own_gelu)
{
    cr_assert_eq(reopen(FAMILIES_FOLDER "falcon-7b")->layers->ffn.activation, ACTIVATION_GELU_ERF);
    cr_assert_eq(reopen(FAMILIES_FOLDER "falcon-7b.gguf")->layers->ffn.activation,
                 ACTIVATION_GELU_ERF);
    cr_assert_eq(reopen(FAMILIES_FOLDER "gpt2")->layers->ffn.activation, ACTIVATION_GELU_TANH);
    cr_assert_eq(reopen(FAMILIES_FOLDER "gemma3")->layers->ffn.activation, ACTIVATION_GELU_TANH);
    cr_assert_eq(reopen(FAMILIES_FOLDER "gemma3.gguf")->layers->ffn.activation,
                 ACTIVATION_GELU_TANH);
}

Test(source, a_files_name_changes_nothing_and_an_option_overrules_it)
{
    const char *path = scratch_copy(FAMILIES_FOLDER "llama.gguf", "ProSparse-ReluLLaMA.gguf");
    const struct source_info *info = reopen(path);
    cr_assert_eq(info->layers->ffn.activation, ACTIVATION_SILU);
    struct source *other = source_open_as(path, "relu", &err);
    cr_assert_eq(source_info(other)->layers->ffn.activation, ACTIVATION_RELU);
    cr_assert_str_neq(source_info(other)->fingerprint, info->fingerprint);
    source_close(other);
}

/* The counts are those of transformers' num_parameters() for the same configs. */
Test(source, a_config_alone_gives_the_shape_and_size)
{
    const struct source_info *info = open_config(
        "{'model_type': 'opt', 'hidden_size': 12288, 'ffn_dim': 49152, 'num_hidden_layers': 96,"
        " 'num_attention_heads': 96, 'vocab_size': 50272}");
    cr_assert_eq(info->parameters + 2 * 12288, 174604468224); /* two positions are never used */
    cr_assert_eq(source_precision(source, PRECISION_DEFAULT), PRECISION_Q4);
    assert_fails(
        pack_write(source, &(struct pack_settings){0}, scratch_path("pack"), NULL, NULL, &err),
        "only a config");

    info = open_config("{'model_type': 'gemma3', 'text_config': {'hidden_size': 2560,"
                       " 'intermediate_size': 10240, 'num_hidden_layers': 34}}");
    cr_assert_eq(info->parameters, 3880263168);
    info =
        open_config("{'model_type': 'qwen3_moe', 'hidden_size': 2048, 'head_dim': 128,"
                    " 'moe_intermediate_size': 768, 'intermediate_size': 6144,"
                    " 'num_hidden_layers': 48, 'num_attention_heads': 32, 'vocab_size': 151936}");
    cr_assert_eq(info->parameters, 30532122624);
}

/* Likewise, but with the biases of a router's choice, which it counts as buffers. */
Test(source, todays_models_have_their_true_sizes)
{
    static const struct {
        const char *name;
        uint64_t parameters;
    } cases[] = {
        {"qwen3.6-27b", 26895998464},        {"qwen3.6-35b-a3b", 34660610688},
        {"qwen3-next-80b-a3b", 79674391296}, {"gemma4-26b-a4b", 25233141760},
        {"gemma4-31b", 30697345280},         {"nemotron3-nano-30b-a3b", 31577940288},
        {"gpt-oss-20b", 20914757184},        {"gpt-oss-120b", 116829156672},
        {"gemma4-e4b", 7463013376},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char path[128];
        snprintf(path, sizeof path, "tests/bench/shapes/%s.json", cases[i].name);
        close_source();
        cr_assert(source = source_open_shape(path, &err), "%s", err.message);
        cr_expect_eq(source_info(source)->parameters, cases[i].parameters, "%s", path);
    }
}

Test(source, a_slice_is_as_large_as_the_width_calls_for)
{
    static const int cases[][3] = {
        {2048, 8192, 1024}, {2016, 8192, 512}, {512, 8192, 512}, {480, 8192, 32}, {4096, 96, 96},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char config[256];
        snprintf(config, sizeof config,
                 "{'model_type': 'llama', 'hidden_size': %d, 'intermediate_size': %d,"
                 " 'num_hidden_layers': 2, 'num_attention_heads': 2, 'head_dim': 16,"
                 " 'vocab_size': 9}",
                 cases[i][0], cases[i][1]);
        cr_expect_eq(open_config(config)->layers[1].ffn.slice_neurons, cases[i][2], "case %zu", i);
    }
}

Test(source, q4_of_the_default_model_is_no_larger_than_q4_k_m)
{
    open_config("{'model_type': 'llama', 'hidden_size': 2048, 'intermediate_size': 8192,"
                " 'num_hidden_layers': 24, 'num_attention_heads': 32, 'vocab_size': 49152,"
                " 'tie_word_embeddings': true}");
    cr_assert_leq(pack_bytes(source, PRECISION_DEFAULT, FORM_MATRICES), 1005U << 20);
}

Test(source, the_fingerprint_follows_the_files_but_not_their_place)
{
    char first[33];
    memcpy(first, open_changed("llama", "{}")->fingerprint, sizeof first);
    cr_assert_eq(rename(scratch_path("llama"), scratch_path("moved")), 0);
    cr_assert_str_eq(reopen(scratch_path("moved"))->fingerprint, first);
    patch_text(scratch_path("moved/config.json"), "\"silu\"", "\"relu\"");
    cr_assert_str_neq(reopen(scratch_path("moved"))->fingerprint, first);
    memcpy(first, source_info(source)->fingerprint, sizeof first);
    patch_after(scratch_path("moved/model.safetensors"), "]}}", 100, "!", 1);
    cr_assert_str_neq(reopen(scratch_path("moved"))->fingerprint, first);
}
