#include "app/model/profile_export.h"

#include <stdlib.h>
#include <string.h>

#include "app/output/json.h"
#include "app/planning/typical.h"

/* A smooth expert's neurons count as firing whenever it is routed. No expert's sizes are known. */
static void neuron_rows(const struct profile *p, const struct layer *sizes, int layer,
                        struct buffer *out)
{
    const struct layer_profile *l = &p->layers[layer];
    int neurons = layer_divisible(sizes)->neurons;
    for (int n = 0; n < neurons; n++) {
        int firings =
            l->neuron_firings ? l->neuron_firings[n] : l->firings[n / (neurons / l->units)];
        buffer_printf(out, "%d,%d,%d,%.6g,", layer, n, firings, (double)firings / p->tokens);
        if (l->mean_sizes)
            buffer_printf(out, "%.6g", l->mean_sizes[n]);
        buffer_add(out, "\n");
    }
}

static void layer_rows(const struct profile *p, const struct layer *sizes, int layer,
                       struct buffer *out)
{
    (void)sizes;
    const struct layer_summary *s = &p->layers[layer].summary;
    buffer_printf(out, "%d,%.6g,%.6g,%.6g,%.6g\n", layer, s->firing_share, s->hot_share,
                  s->firing_level, s->residual_size);
}

static void expert_rows(const struct profile *p, const struct layer *sizes, int layer,
                        struct buffer *out)
{
    const uint16_t *routed = p->layers[layer].firings;
    for (int e = 0; e < sizes->experts.count; e++)
        buffer_printf(out, "%d,%d,%d,%.6g\n", layer, e, routed[e], (double)routed[e] / p->tokens);
}

struct table {
    const char *file, *heading;
    void (*rows)(const struct profile *p, const struct layer *sizes, int layer, struct buffer *out);
};

static bool write_table(const struct loaded_model *m, const char *folder, const struct table *table,
                        struct error *err)
{
    const struct profile *p = preparation_profile(m->preparation);
    char *path = string_format("%s/%s", folder, table->file);
    struct new_file file = {0};
    struct buffer text = {0};
    buffer_printf(&text, "%s\n", table->heading);
    bool ok = path ? new_file_open(&file, path, err) : fail_memory(err);
    for (int layer = 0; ok && layer < p->layer_count; layer++) {
        table->rows(p, &m->model->layers[layer], layer, &text);
        ok = text.failed ? fail_memory(err) : new_file_append(&file, text.data, text.size, err);
        buffer_truncate(&text, 0);
    }
    ok = ok && new_file_commit(&file, err);
    new_file_close(&file);
    buffer_free(&text);
    free(path);
    return ok;
}

static bool write_description(const struct loaded_model *m, const struct profile *p,
                              const char *folder, struct error *err)
{
    const struct layer *typical = typical_of(m->model);
    /* clang-format off */
    json_t *object = json_pack("{si so ss so ss si si si si}",
        "version", 1,
        "model", output_string(m->name),
        "weights", m->weights,
        "corpus", output_string(p->corpus_name),
        "corpus_hash", p->corpus_identity,
        "tokens", p->tokens,
        "layers", p->layer_count,
        "neurons", layer_divisible(typical)->neurons,
        "experts", typical->experts.count);
    /* clang-format on */
    char *json = object ? json_dumps(object, JSON_INDENT(2)) : NULL;
    char *text = json ? string_format("%s\n", json) : NULL;
    char *path = string_format("%s/profile.json", folder);
    bool ok = text && path ? file_write(path, text, strlen(text), err) : fail_memory(err);
    json_decref(object);
    free(json);
    free(text);
    free(path);
    return ok;
}

bool profile_export(const struct loaded_model *m, const char *folder, struct error *err)
{
    static const struct table
        neurons = {"neurons.csv", "layer,neuron,firing_count,firing_rate,mean_size", neuron_rows},
        layers = {"layers.csv", "layer,firing,hot_share,firing_level,residual_size", layer_rows},
        experts = {"experts.csv", "layer,expert,routed_count,routed_rate", expert_rows};
    const struct profile *p = preparation_profile(m->preparation);
    return folder_create(folder, err) && write_table(m, folder, &neurons, err) &&
           write_table(m, folder, &layers, err) &&
           (!model_kind_is_mixture(m->kind) || write_table(m, folder, &experts, err)) &&
           write_description(m, p, folder, err);
}
