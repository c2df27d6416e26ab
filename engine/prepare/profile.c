#include "engine/prepare/profile.h"

#include <stdlib.h>

#include "engine/base/json.h"
#include "engine/base/numbers.h"
#include "engine/base/reader.h"
#include "engine/prepare/profiler.h"
#include "engine/prepare/sweep.h"

static const float *take_floats(struct reader *r, int count)
{
    return count ? (const void *)reader_take_items(r, count, sizeof(float)) : NULL;
}

static bool read_layer(struct profile *p, int width, const struct layer *sizes, int index,
                       struct error *err)
{
    size_t size;
    const void *record = sweep_record(&p->archive, index, &size, err);
    if (!record)
        return false;
    struct layer_profile *l = &p->layers[index];
    struct reader r = reader_over(record, size);
    const void *summary = reader_take(&r, sizeof l->summary);
    int neurons = profiled_neurons(sizes), in_experts = profiled_expert_neurons(sizes);
    l->units = layer_units(sizes);
    l->mean_sizes = take_floats(&r, neurons);
    l->down_norms = take_floats(&r, neurons);
    l->gate_weights = take_floats(&r, neurons);
    if (reader_left(&r) > (l->units + in_experts) * sizeof *l->firings) {
        l->importance.attention_importance = take_floats(&r, width);
        l->importance.output_importance = take_floats(&r, mixer_mix_width(&sizes->mixer));
        l->importance.ffn_importance = take_floats(&r, width);
        l->importance.neuron_importance = take_floats(&r, neurons);
    }
    l->firings = (const void *)reader_take_items(&r, l->units + in_experts, sizeof *l->firings);
    bool ok = !r.failed && reader_left(&r) == 0;
    for (int n = 0; ok && n < l->units + in_experts; n++)
        ok = l->firings[n] <= p->tokens;
    if (!ok)
        return fail(err, "%s is not a profile of this model; prepare it again", p->archive.path);
    l->neuron_firings = in_experts ? l->firings + l->units : NULL;
    memcpy(&l->summary, summary, sizeof l->summary);
    return true;
}

static bool read_profile(struct profile *p, const struct shape *shape, const struct layer *layers,
                         struct error *err)
{
    const json_t *metadata = p->archive.metadata;
    int64_t tokens;
    if (!json_get_string(metadata, "corpus", &p->corpus_name) ||
        !json_get_string(metadata, "corpus_identity", &p->corpus_identity) ||
        !json_get_integer(metadata, "tokens", &tokens) || tokens < 1 || tokens > PROFILE_TOKENS)
        return fail(err, "%s is damaged; prepare the model again", p->archive.path);
    p->tokens = (int)tokens;
    p->keeps_order = json_is_true(json_object_get(metadata, "keeps_order"));

    size_t row = shape->width * sizeof(float);
    const float *down = archive_blob(&p->archive, "down importance", shape->layers * row, err);
    p->head_importance = archive_blob(&p->archive, "head importance", row, err);
    bool ok = down && p->head_importance;
    for (int l = 0; ok && l < shape->layers; l++) {
        ok = read_layer(p, shape->width, &layers[l], l, err);
        p->layers[l].importance.down_importance = down + (size_t)l * shape->width;
    }
    return ok;
}

struct profile *profile_open(const char *path, const struct shape *shape,
                             const struct layer *layers, struct error *err)
{
    struct profile *p = calloc(1, sizeof *p);
    if (p) {
        p->layer_count = shape->layers;
        p->layers = calloc(shape->layers, sizeof *p->layers);
    }
    if (((p && p->layers) || fail_memory(err)) &&
        archive_open(&p->archive, path, PROFILE_KIND, err) && read_profile(p, shape, layers, err))
        return p;
    profile_close(p);
    return NULL;
}

void profile_close(struct profile *p)
{
    if (!p)
        return;
    archive_close(&p->archive);
    free(p->layers);
    free(p);
}

/* `counts[f]` becomes the number of units that fired f times. */
static void count_by_firings(const struct layer_profile *l, int counts[PROFILE_TOKENS + 1])
{
    memset(counts, 0, (PROFILE_TOKENS + 1) * sizeof *counts);
    for (int n = 0; n < l->units; n++)
        counts[l->firings[n]]++;
}

void profile_order(const struct layer_profile *l, int32_t *order)
{
    int ends[PROFILE_TOKENS + 1];
    count_by_firings(l, ends);
    for (int firings = PROFILE_TOKENS; firings > 0; firings--)
        ends[firings - 1] += ends[firings];
    for (int n = l->units - 1; n >= 0; n--)
        order[--ends[l->firings[n]]] = n;
}

void profile_firing_rates(const struct profile *p, int layer, const int32_t *order, float *rates)
{
    const struct layer_profile *l = &p->layers[layer];
    for (int n = 0; n < l->units; n++)
        rates[n] = (float)l->firings[order ? order[n] : n] / (float)p->tokens;
}

double profile_share_of_hottest(const struct layer_profile *l, int units)
{
    int counts[PROFILE_TOKENS + 1];
    count_by_firings(l, counts);
    double hottest = 0, all = 0;
    for (int firings = PROFILE_TOKENS, left = units; firings > 0; firings--) {
        int taken = MIN(left, counts[firings]);
        hottest += (double)taken * firings;
        all += (double)counts[firings] * firings;
        left -= taken;
    }
    return all > 0 ? hottest / all : (double)units / MAX(l->units, 1);
}
