#include "engine/prepare/profile.h"

#include <stdlib.h>

#include "engine/base/json.h"
#include "engine/base/numbers.h"
#include "engine/base/reader.h"
#include "engine/prepare/profiler.h"
#include "engine/prepare/sweep.h"

static const void *take_words(struct reader *r, int count)
{
    return reader_take_items(r, count, sizeof(uint32_t));
}

static bool read_layer(struct profile *p, const struct shape *shape, int index, struct error *err)
{
    size_t size;
    const void *record = sweep_record(&p->archive, index, &size, err);
    if (!record)
        return false;
    struct layer_profile *layer = &p->layers[index];
    struct reader r = reader_over(record, size);
    const void *summary = reader_take(&r, sizeof layer->summary);
    layer->firings = take_words(&r, shape->neurons);
    layer->mean_sizes = take_words(&r, shape->neurons);
    layer->up_sizes = take_words(&r, shape->neurons);
    layer->pack.order = take_words(&r, shape->neurons);
    layer->routed = take_words(&r, MAX(shape->experts, 1));
    layer->pack.attention_importance = take_words(&r, shape->width);
    layer->pack.output_importance = take_words(&r, shape->heads * shape->head_dim);
    layer->pack.ffn_importance = take_words(&r, shape->width);
    bool ok = !r.failed && reader_left(&r) == 0;
    for (int n = 0; ok && n < shape->neurons; n++)
        ok = layer->pack.order[n] >= 0 && layer->pack.order[n] < shape->neurons;
    if (!ok)
        return fail(err, "%s is not a profile of this model; prepare it again", p->archive.path);
    memcpy(&layer->summary, summary, sizeof layer->summary);
    return true;
}

static bool read_profile(struct profile *p, const struct shape *shape, struct error *err)
{
    const json_t *metadata = p->archive.metadata;
    int64_t tokens;
    if (!json_get_string(metadata, "corpus", &p->corpus_name) ||
        !json_get_string(metadata, "corpus_identity", &p->corpus_identity) ||
        !json_get_integer(metadata, "tokens", &tokens) || tokens < 1 || tokens > INT32_MAX)
        return fail(err, "%s is damaged; prepare the model again", p->archive.path);
    p->tokens = (int)tokens;

    size_t row = shape->width * sizeof(float);
    const float *down = archive_blob(&p->archive, "down importance", shape->layers * row, err);
    p->head_importance = archive_blob(&p->archive, "head importance", row, err);
    bool ok = down && p->head_importance &&
              archive_matrix(&p->archive, "head inputs", 0, shape->width, &p->head_inputs, err);
    for (int l = 0; ok && l < shape->layers; l++) {
        ok = read_layer(p, shape, l, err);
        p->layers[l].pack.down_importance = down + (size_t)l * shape->width;
    }
    return ok;
}

struct profile *profile_open(const char *path, const struct shape *shape, struct error *err)
{
    struct profile *p = calloc(1, sizeof *p);
    if (p) {
        p->layer_count = shape->layers;
        p->neurons = shape->neurons;
        p->experts = shape->experts;
        p->layers = calloc(shape->layers, sizeof *p->layers);
    }
    if (((p && p->layers) || fail_memory(err)) &&
        archive_open(&p->archive, path, PROFILE_KIND, err) && read_profile(p, shape, err))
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

void profile_firing_rates(const struct profile *p, const struct model *model, int layer,
                          float *rates)
{
    const int32_t *source = model->layers[layer].source_index;
    for (int n = 0; n < p->neurons; n++)
        rates[n] = (float)p->layers[layer].firings[source[n]] / (float)p->tokens;
}

void profile_routing_rates(const struct profile *p, const struct model *model, int layer,
                           float *rates)
{
    const int32_t *source = model->layers[layer].source_index;
    const uint32_t *routed = p->layers[layer].routed;
    int expert_size = p->neurons / MAX(p->experts, 1);
    for (int n = 0; n < p->neurons; n++) {
        int expert = source[n] / expert_size;
        rates[n] = p->experts ? (float)routed[expert] / (float)p->tokens : 1;
    }
}

void profile_curve(const struct profile *p, int layer, double *shares, int points)
{
    const struct layer_profile *l = &p->layers[layer];
    double sum = 0;
    int n = 0;
    for (int i = 0; i < points; i++) {
        for (; n < (int64_t)p->neurons * (i + 1) / points; n++)
            sum += l->firings[l->pack.order[n]];
        shares[i] = sum;
    }
    for (int i = 0; i < points; i++)
        shares[i] = sum > 0 ? shares[i] / sum : (double)(i + 1) / points;
}
