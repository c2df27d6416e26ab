#include "engine/import/translation.h"

#include <stdio.h>

#include "engine/base/numbers.h"
#include "engine/formats/blocks.h"
#include "engine/formats/diagnosis.h"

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

static json_t *number_or_text(double number)
{
    return isfinite(number) ? json_real(number) : json_string("not a number");
}

void translation_set(struct translation *t, json_t *object, const char *key, json_t *value)
{
    t->out_of_memory |= json_object_set_new_nocheck(object, key, value) != 0;
}

void translation_set_number(struct translation *t, json_t *object, const char *key, double number)
{
    translation_set(t, object, key, number_or_text(number));
}

/* A list keeps only its start: none that we read is longer than the layers are many. */
static void copy_value(struct translation *t, const char *key, json_t *object, const char *name)
{
    struct gguf_string text;
    struct gguf_array array;
    double number;
    bool flag;
    if (gguf_number(t->gguf, key, &number)) {
        translation_set_number(t, object, name, number);
    } else if (gguf_flag(t->gguf, key, &flag)) {
        translation_set(t, object, name, json_boolean(flag));
    } else if (gguf_string(t->gguf, key, &text)) {
        translation_set(t, object, name, json_stringn_nocheck(text.data, MIN(text.size, 256U)));
    } else if (gguf_array(t->gguf, key, &array)) {
        json_t *list = json_array();
        for (int i = 0; i < MAX_LAYERS && gguf_next_number(&array, &number); i++)
            t->out_of_memory |= json_array_append_new(list, number_or_text(number)) != 0;
        translation_set(t, object, name, list);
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
    translation_set(t, t->rope, key, list);
    return true;
}

static void translate_rope(struct translation *t)
{
    double dims = number_in(t->config, "rope.dimension_count");
    if (dims > 0)
        translation_set_number(t, t->config, "partial_rotary_factor",
                               dims / number_in(t->config, "head_dim"));
    if (json_member_is(t->rope, "rope_type", "none") || number_in(t->rope, "factor") == 0) {
        json_object_del(t->rope, "factor");
        translation_set(t, t->rope, "rope_type", json_string("default"));
    } else if (!json_has(t->rope, "rope_type")) {
        translation_set(t, t->rope, "rope_type", json_string("linear"));
    }
    copy_factors(t, "rope_freqs.weight", "frequency_divisors");
    if (copy_factors(t, "rope_factors_short.weight", "short_factor")) {
        copy_factors(t, "rope_factors_long.weight", "long_factor");
        translation_set(t, t->rope, "rope_type", json_string("longrope"));
        json_t *magnitude = json_object_get(t->config, "rope.scaling.attn_factor");
        if (magnitude)
            translation_set(t, t->rope, "attention_factor", json_incref(magnitude));
        json_object_del(t->config, "rope.scaling.attn_factor");
    }
}

void translation_set_default(struct translation *t, const char *key, double number)
{
    if (!json_has(t->config, key))
        translation_set_number(t, t->config, key, number);
}

static void set_from_rows(struct translation *t, const char *tensor_name, const char *key)
{
    const struct tensor *tensor = tensor_set_find(t->tensors, tensor_name);
    if (tensor)
        translation_set_number(t, t->config, key, (double)tensor->sizes[0]);
}

/* Where GGUF's defaults and habits differ from those of transformers. */
static void translate_habits(struct translation *t)
{
    json_t *config = t->config;
    double heads = number_in(config, "num_attention_heads");
    double extra = number_in(config, "nextn_predict_layers");
    if (extra > 0) /* it counts its multi-token layers in */
        translation_set_number(t, config, "num_hidden_layers",
                               number_in(config, "num_hidden_layers") - extra);
    translation_set_default(t, "num_key_value_heads", heads);
    translation_set_default(t, "head_dim",
                            floor(number_in(config, "hidden_size") / fmax(heads, 1)));
    set_from_rows(t, "token_embd.weight", "vocab_size");
    set_from_rows(t, "position_embd.weight", "max_position_embeddings");
    translation_set(t, config, "norm_topk_prob",
                    json_boolean(!json_is_false(json_object_get(config, "expert_weights_norm"))));
    translation_set(t, config, "tie_word_embeddings",
                    json_boolean(!tensor_set_find(t->tensors, "output.weight")));
    if (gguf_is_powerinfer(t->gguf))
        translation_set(t, config, "hidden_act", json_string("relu"));
    if (t->family->translate)
        t->family->translate(t);
    translation_set_default(t, "rope_theta", 1e4);
    double scale = number_in(config, "attention.scale");
    if (scale > 0)
        translation_set_number(t, config, "query_pre_attn_scalar", 1 / (scale * scale));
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
    translation_set(t, t->config, "rope_scaling", json_incref(t->rope));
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
    b->is_gguf = true;
    struct translation t = {g, tensors, .config = json_object(), .rope = json_object()};
    bool ok = translate(&t, architecture, err) &&
              blueprint_read_family(b, t.family, t.config, gguf_path(g), err);
    json_decref(t.config);
    json_decref(t.rope);
    return ok;
}
