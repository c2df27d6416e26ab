#include "app/output/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "app/output/console.h"
#include "engine/base/unicode.h"

json_t *output_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *output_string(const char *text)
{
    if (!text)
        return json_null();
    struct buffer mended = {0};
    utf8_mend(&mended, text, strlen(text));
    json_t *string = mended.failed ? NULL : json_string(buffer_text(&mended));
    buffer_free(&mended);
    return string;
}

/* Takes `item`. If it cannot be added, `array` is released and NULL returned. */
static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *output_ids(const int32_t *ids, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; array && i < count; i++)
        array = append(array, json_integer(ids[i]));
    return array;
}

static json_t *layer_object(const struct layer *layer, struct layer_placement place,
                            const struct selector *selector, const struct tally *tally)
{
    enum selector_kind kind =
        layer->experts.count ? selector_for_layer(selector, layer).kind : selector->kind;
    json_t *width = kind == SELECTOR_PREDICTOR
                        ? json_integer(selector->predictor.project.matrix.rows)
                        : json_null();
    bool knows_firing = layer->experts.count || activation_is_sparse(layer->ffn.activation) ||
                        selector->firing_level > 0;
    /* clang-format off */
    return json_pack("{si si si sb ss sb sb so so so so so so so so}",
        "gpu_neurons", place.gpu_neurons,
        "cpu_neurons", layer_divisible(layer)->neurons - place.gpu_neurons - place.disk_neurons,
        "disk_neurons", place.disk_neurons,
        "gpu_attention", place.gpu_attention,
        "selector", selector_name(kind),
        "exact", selector_is_exact(selector, layer),
        "watching", selector->watching,
        "predictor_width", width,
        "computed", output_number(tally_computed(tally)),
        "firing", output_number(knows_firing ? tally_firing(tally) : NAN),
        "recall", output_number(tally_recall(tally)),
        "precision", output_number(knows_firing ? tally_precision(tally) : NAN),
        "watched", output_number(tally_watched(tally)),
        "watched_recall", output_number(tally_watched_recall(tally)),
        "ffn_bytes", output_number(tally->tokens ? (double)tally->bytes / tally->tokens : NAN));
    /* clang-format on */
}

json_t *output_layers(const struct model *model, const struct placement *placement,
                      const struct selector *selectors, const struct tally *tallies)
{
    static const struct selector dense;
    static const struct tally unmeasured;
    json_t *array = json_array();
    for (int i = 0; array && i < model->shape.layers; i++) {
        struct layer_placement place =
            placement ? placement->layers[i] : (struct layer_placement){0};
        array =
            append(array, layer_object(&model->layers[i], place, selectors ? &selectors[i] : &dense,
                                       tallies ? &tallies[i] : &unmeasured));
    }
    return array;
}

bool output_print(json_t *object, struct error *err)
{
    /* Escapes keep a terminal from obeying the controls that JSON lets through. */
    size_t flags = JSON_REAL_PRECISION(9) | (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0);
    char *text = object ? json_dumps(object, flags) : NULL;
    json_decref(object);
    if (!text)
        return fail_memory(err);
    console_progress_end();
    puts(text);
    free(text);
    return true;
}
