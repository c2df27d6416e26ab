/* A GGUF's metadata is put into the words of config.json, so that one reader serves both. */
#include "engine/import/blueprint.h"

#include <stdio.h>

#include "engine/base/numbers.h"
#include "engine/formats/blocks.h"
#include "engine/formats/diagnosis.h"

enum { GEMMA_27B_LAYERS = 62, GEMMA_SCALED_CONTEXT = 131072, GEMMA_SCALING = 8 };

/* GGUF's keys, less their architecture. Those not listed keep their own name. */
static const struct rename {
    const char *from, *to;
    bool required, of_rope;
} renames[] = {
    {"block_count", "num_hidden_layers", .required = true},
    {"embedding_length", "hidden_size", .required = true},
    {"attention.head_count", "num_attention_heads", .required = true},
    {.from = "attention.head_count_kv", "num_key_value_heads"},
    {.from = "attention.key_length", "head_dim"},
    {.from = "attention.layer_norm_epsilon", "layer_norm_epsilon"},
    {.from = "attention.layer_norm_rms_epsilon", "rms_norm_eps"},
    {.from = "attention.sliding_window", "sliding_window"},
    {.from = "attention.sliding_window_pattern", "sliding_window_pattern"},
    {.from = "context_length", "max_position_embeddings"},
    {.from = "expert_count", "num_local_experts"},
    {.from = "expert_feed_forward_length", "moe_intermediate_size"},
    {.from = "expert_used_count", "num_experts_per_tok"},
    {.from = "feed_forward_length", "intermediate_size"},
    {.from = "rope.freq_base", "rope_theta"},
    {.from = "rope.freq_base_swa", "rope_local_base_freq"},
    {.from = "rope.global.freq_base", "rope_theta"},
    {.from = "rope.local.freq_base", "rope_local_base_freq"},
    {"rope.scale_linear", "factor", .of_rope = true},
    {"rope.scaling.factor", "factor", .of_rope = true},
    {"rope.scaling.original_context_length", "original_max_position_embeddings", .of_rope = true},
    {"rope.scaling.type", "rope_type", .of_rope = true},
    {"rope.scaling.yarn_attn_factor", "attention_factor", .of_rope = true},
    {"rope.scaling.yarn_beta_fast", "beta_fast", .of_rope = true},
    {"rope.scaling.yarn_beta_slow", "beta_slow", .of_rope = true},
};

struct translation {
    const struct gguf *gguf;
    const struct tensor_set *tensors;
    const struct family *family;
    json_t *config, *rope;
    bool out_of_memory;
};

static void set(struct translation *t, json_t *object, const char *key, json_t *value)
{
    t->out_of_memory |= json_object_set_new_nocheck(object, key, value) != 0;
}

static void set_number(struct translation *t, json_t *object, const char *key, double number)
{
    set(t, object, key, isfinite(number) ? json_real(number) : json_string("not a number"));
}

static double number_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* A list keeps only its start: none that we read is longer than the layers are many. */
static void copy_value(struct translation *t, const char *key, json_t *object, const char *name)
{
    struct gguf_string text;
    struct gguf_array array;
    double number;
    bool flag;
    if (gguf_number(t->gguf, key, &number)) {
        set_number(t, object, name, number);
    } else if (gguf_flag(t->gguf, key, &flag)) {
        set(t, object, name, json_boolean(flag));
    } else if (gguf_string(t->gguf, key, &text)) {
        set(t, object, name, json_stringn_nocheck(text.data, MIN(text.size, 256U)));
    } else if (gguf_array(t->gguf, key, &array)) {
        json_t *list = json_array();
        for (int i = 0; i < MAX_LAYERS && gguf_next_number(&array, &number); i++)
            t->out_of_memory |= json_array_append_new(list, json_boolean(number != 0)) != 0;
        set(t, object, name, list);
    }
}

static void copy_keys(struct translation *t, const char *architecture)
{
    size_t length = strlen(architecture);
    const char *key;
    for (size_t i = 0; (key = gguf_key(t->gguf, i)); i++) {
        if (strncmp(key, architecture, length) != 0 || key[length] != '.')
            continue;
        struct rename rename = {.to = key + length + 1};
        for (size_t r = 0; r < COUNT_OF(renames); r++)
            if (strcmp(renames[r].from, key + length + 1) == 0)
                rename = renames[r];
        copy_value(t, key, rename.of_rope ? t->rope : t->config, rename.to);
    }
    copy_value(t, "general.name", t->config, "_name_or_path");
}

/* A tensor of the wrong kind gives an empty list, which the reader of rotary settings rejects. */
static bool copy_factors(struct translation *t, const char *tensor_name, const char *key)
{
    const struct tensor *tensor = tensor_set_find(t->tensors, tensor_name);
    if (!tensor)
        return false;
    float factors[MAX_HEAD_DIM / 2];
    size_t count =
        tensor->data && tensor_values(tensor) <= COUNT_OF(factors) ? tensor_values(tensor) : 0;
    if (count)
        tensor_decode(tensor->type, tensor->data, count, factors);
    json_t *list = json_array();
    for (size_t i = 0; i < count && isfinite(factors[i]); i++)
        t->out_of_memory |= json_array_append_new(list, json_real(factors[i])) != 0;
    set(t, t->rope, key, list);
    return true;
}

static void translate_rope(struct translation *t)
{
    double dims = number_in(t->config, "rope.dimension_count");
    if (dims > 0)
        set_number(t, t->config, "partial_rotary_factor", dims / number_in(t->config, "head_dim"));
    if (json_member_is(t->rope, "rope_type", "none") || number_in(t->rope, "factor") == 0) {
        json_object_del(t->rope, "factor");
        set(t, t->rope, "rope_type", json_string("default"));
    } else if (!json_has(t->rope, "rope_type")) {
        set(t, t->rope, "rope_type", json_string("linear"));
    }
    copy_factors(t, "rope_freqs.weight", "frequency_divisors");
    if (copy_factors(t, "rope_factors_short.weight", "short_factor")) {
        copy_factors(t, "rope_factors_long.weight", "long_factor");
        set(t, t->rope, "rope_type", json_string("longrope"));
        json_t *magnitude = json_object_get(t->config, "rope.scaling.attn_factor");
        if (magnitude)
            set(t, t->rope, "attention_factor", json_incref(magnitude));
        json_object_del(t->config, "rope.scaling.attn_factor");
    }
}

/* Gemma's files leave out what their makers' programs know by heart. */
static void translate_gemma(struct translation *t)
{
    json_t *config = t->config;
    double query_size =
        number_in(config, "num_hidden_layers") == GEMMA_27B_LAYERS
            ? number_in(config, "hidden_size") / number_in(config, "num_attention_heads")
            : number_in(config, "head_dim");
    set_number(t, config, "query_pre_attn_scalar", query_size);
    if (!json_has(t->rope, "rope_type") &&
        number_in(config, "max_position_embeddings") == GEMMA_SCALED_CONTEXT)
        set_number(t, t->rope, "factor", GEMMA_SCALING);
    double unused;
    /* Early files from Ollama, known by this key, carry the cap of Gemma 2 but do not apply it. */
    if (gguf_number(t->gguf, "gemma3.rope.global.freq_base", &unused))
        json_object_del(config, "final_logit_softcapping");

    json_t *pattern = json_object_get(config, "sliding_window_pattern"), *windowed;
    if (!json_is_array(pattern))
        return;
    json_t *types = json_array();
    size_t layer;
    json_array_foreach (pattern, layer, windowed) {
        const char *type = json_is_true(windowed) ? "sliding_attention" : "full_attention";
        t->out_of_memory |= json_array_append_new(types, json_string(type)) != 0;
    }
    set(t, config, "layer_types", types);
}

static void set_default(struct translation *t, const char *key, double number)
{
    if (!json_has(t->config, key))
        set_number(t, t->config, key, number);
}

static void set_from_rows(struct translation *t, const char *tensor_name, const char *key, int less)
{
    const struct tensor *tensor = tensor_set_find(t->tensors, tensor_name);
    if (tensor)
        set_number(t, t->config, key, (double)tensor->sizes[0] - less);
}

/* Where GGUF's defaults and habits differ from those of transformers. */
static void translate_habits(struct translation *t)
{
    json_t *config = t->config;
    double heads = number_in(config, "num_attention_heads");
    set_default(t, "num_key_value_heads", heads);
    set_default(t, "head_dim", floor(number_in(config, "hidden_size") / fmax(heads, 1)));
    set_default(t, "rope_theta",
                t->family->windows == WINDOWS_MOSTLY ? t->family->rotary_base : 1e4);
    set_from_rows(t, "token_embd.weight", "vocab_size", 0);
    set_from_rows(t, "position_embd.weight", "max_position_embeddings", t->family->position_offset);
    set(t, config, "norm_topk_prob",
        json_boolean(!json_is_false(json_object_get(config, "expert_weights_norm"))));
    set(t, config, "tie_word_embeddings",
        json_boolean(!tensor_set_find(t->tensors, "output.weight")));
    if (gguf_is_powerinfer(t->gguf))
        set(t, config, "hidden_act", json_string("relu"));
    if (t->family->windows == WINDOWS_MOSTLY)
        translate_gemma(t);
    double scale = number_in(config, "attention.scale");
    if (scale > 0)
        set_number(t, config, "query_pre_attn_scalar", 1 / (scale * scale));
    translate_rope(t);
}

static bool translate(struct translation *t, const char *architecture, struct error *err)
{
    const char *path = gguf_path(t->gguf);
    copy_keys(t, architecture);
    t->family = family_of_architecture(architecture, number_in(t->config, "num_local_experts") > 0,
                                       path, err);
    if (!t->family)
        return false;
    for (size_t i = 0; i < COUNT_OF(renames); i++)
        if (renames[i].required && !json_has(t->config, renames[i].to))
            return fail_damaged(path, err, "it lacks %s.%s", architecture, renames[i].from);
    if (!tensor_set_find(t->tensors, "token_embd.weight"))
        return fail(err,
                    "%s lacks token_embd.weight, so it is not a whole model; it may be only a "
                    "vocabulary",
                    path);
    translate_habits(t);
    set(t, t->config, "rope_scaling", json_incref(t->rope));
    return !t->out_of_memory || fail_memory(err);
}

bool blueprint_read_gguf(struct blueprint *b, const struct gguf *g,
                         const struct tensor_set *tensors, struct error *err)
{
    struct gguf_string name;
    if (!gguf_string(g, "general.architecture", &name))
        return fail_damaged(gguf_path(g), err, "it lacks general.architecture");
    char architecture[64];
    snprintf(architecture, sizeof architecture, "%.*s",
             (int)MIN(name.size, sizeof architecture - 1), name.data);
    struct translation t = {g, tensors, .config = json_object(), .rope = json_object()};
    bool ok = translate(&t, architecture, err) &&
              blueprint_read_family(b, t.family, t.config, gguf_path(g), err);
    json_decref(t.config);
    json_decref(t.rope);
    return ok;
}
