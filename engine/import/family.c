#include "engine/import/family.h"

#include <fnmatch.h>
#include <string.h>

static const struct family *const lists[] = {
    llama_families,   qwen_families,     qwen_hybrid_families, gemma_families,
    granite_families, nemotron_families, gpt_oss_families,     early_families,
};

/* Designs that people will try, under the names that they know them by. */
static const char *common_name(const char *type)
{
    static const char *const names[][2] = {
        {"*glm*", "GLM"},
        {"deepseek2", "DeepSeek or GLM Flash"},
        {"qwen4*", "Qwen3.8-Flash-Next"},
        {"inkling*", "Inkling"},
        {"gemma4*assistant", "Gemma 4's drafter"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fnmatch(names[i][0], type, 0) == 0)
            return names[i][1];
    return NULL;
}

static const struct family *refuse(const char *key, const char *value, const char *path,
                                   struct error *err)
{
    struct buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct family *f = lists[i]; f->name; f++)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", f->name);
    const char *known = common_name(value);
    fail(
        err,
        "%s: Hearth does not run the %s \"%.80s\"%s%s; choose a model of one of these families: %s",
        path, key, value, known ? ", which is " : "", known ? known : "", buffer_text(&names));
    buffer_free(&names);
    return NULL;
}

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count && names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

static const struct family *find_model_type(const char *model_type)
{
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct family *f = lists[i]; f->name; f++)
            if (is_among(model_type, f->model_types, COUNT_OF(f->model_types)))
                return f;
    return NULL;
}

const json_t *family_text_config(const json_t *config)
{
    const json_t *text = json_object_get(config, "text_config");
    text = json_is_object(text) ? text : json_object_get(config, "llm_config");
    return json_is_object(text) ? text : config;
}

const struct family *family_of_config(const json_t *config, const char *path, struct error *err)
{
    const char *model_type, *inner;
    if (!json_get_string(config, "model_type", &model_type)) {
        fail(err, "%s names no model_type, so it is not a model's config; check the path", path);
        return NULL;
    }
    const struct family *family = find_model_type(model_type);
    if (!family && !common_name(model_type) &&
        json_get_string(family_text_config(config), "model_type", &inner))
        family = find_model_type(model_type = inner);
    return family ? family : refuse("model_type", model_type, path, err);
}

const struct family *family_of_architecture(const char *architecture, bool has_experts,
                                            const char *path, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct family *f = lists[i]; f->name; f++)
            if (is_among(architecture, f->architectures, COUNT_OF(f->architectures)) &&
                (!has_experts || family_may_have_experts(f)))
                return f;
    return refuse(has_experts ? "architecture with experts" : "architecture", architecture, path,
                  err);
}

bool family_may_have_experts(const struct family *f)
{
    return preset_find(f->presets, KEYS("num_experts_per_tok")) != NULL;
}
