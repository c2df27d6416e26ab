#include "engine/text/model_notes.h"

#include <math.h>
#include <stdlib.h>

#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/base/unicode.h"
#include "engine/formats/gguf.h"
#include "engine/text/jinja.h"
#include "engine/text/tokenizer.h"

static bool read_gguf(struct model_notes *notes, const char *path, struct error *err)
{
    struct gguf *g = gguf_open(path, err);
    if (!g)
        return false;
    struct gguf_string template;
    if (gguf_string(g, "tokenizer.chat_template", &template))
        utf8_mend(&notes->template, template.data, template.size);
    gguf_number(g, "general.sampling.temp", &notes->temperature);
    gguf_number(g, "general.sampling.top_k", &notes->top_k);
    gguf_number(g, "general.sampling.top_p", &notes->top_p);
    gguf_number(g, "general.sampling.min_p", &notes->min_p);
    gguf_number(g, "general.sampling.penalty_repeat", &notes->repeat_penalty);
    gguf_close(g);
    return true;
}

/* The setting is the template, or a list of named ones. */
static bool read_template_setting(struct model_notes *notes, const char *folder, const char *file,
                                  struct error *err)
{
    json_t *settings = json_read_optional(folder, file, MODEL_SETTINGS_MAX_BYTES, err);
    if (!settings)
        return false;
    const json_t *setting = json_object_get(settings, "chat_template");
    const char *template = json_is_string(setting) ? json_string_value(setting) : "";
    for (size_t i = 0; i < json_array_size(setting); i++)
        if (json_member_is(json_array_get(setting, i), "name", "default"))
            json_get_string(json_array_get(setting, i), "template", &template);
    buffer_add(&notes->template, template);
    json_decref(settings);
    return true;
}

static bool read_template(struct model_notes *notes, const char *folder, struct error *err)
{
    char *path = string_format("%s/chat_template.jinja", folder);
    bool ok =
        path ? !file_exists(path) || text_read(path, JINJA_MAX_SOURCE_BYTES, &notes->template, err)
             : fail_memory(err);
    free(path);
    static const char *const files[] = {"tokenizer_config.json", "chat_template.json"};
    for (size_t i = 0; ok && !notes->template.size && i < COUNT_OF(files); i++)
        ok = read_template_setting(notes, folder, files[i], err);
    return ok;
}

static bool read_advice(struct model_notes *notes, const char *folder, struct error *err)
{
    json_t *config =
        json_read_optional(folder, "generation_config.json", MODEL_SETTINGS_MAX_BYTES, err);
    if (!config)
        return false;
    json_get_number(config, "temperature", &notes->temperature);
    json_get_number(config, "top_k", &notes->top_k);
    json_get_number(config, "top_p", &notes->top_p);
    json_get_number(config, "min_p", &notes->min_p);
    json_get_number(config, "repetition_penalty", &notes->repeat_penalty);
    json_decref(config);
    return true;
}

bool model_notes_read(struct model_notes *notes, const char *path, struct error *err)
{
    *notes = (struct model_notes){.temperature = NAN, NAN, NAN, NAN, NAN};
    bool is_gguf = gguf_is_file(path);
    if (!is_gguf && read_template(notes, path, &notes->template_problem))
        notes->template_problem.message[0] = '\0';
    bool ok = (is_gguf ? read_gguf : read_advice)(notes, path, err);
    return ok && (!notes->template.failed || fail_memory(err));
}

void model_notes_advise(const struct model_notes *notes, struct sampling *sampling)
{
    if (notes->temperature >= 0 && notes->temperature <= 2)
        sampling->temperature = (float)notes->temperature;
    if (notes->top_k >= 0 && notes->top_k <= 1e6)
        sampling->top_k = (int)notes->top_k;
    if (notes->top_p > 0 && notes->top_p <= 1)
        sampling->top_p = (float)notes->top_p;
    if (notes->min_p >= 0 && notes->min_p < 1)
        sampling->min_p = (float)notes->min_p;
    if (notes->repeat_penalty >= 1 && notes->repeat_penalty <= 2)
        sampling->repeat_penalty = (float)notes->repeat_penalty;
}
