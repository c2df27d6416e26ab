#include "engine/prepare/sweep.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/base/json.h"
#include "engine/base/numbers.h"
#include "engine/model/shape.h"

#define CHECKPOINT_KIND "checkpoint 1"

enum { RESIDUAL_CHECKPOINT = -1 }; /* the others are numbered by their layer */

struct run {
    const struct sweep *sweep;
    /* [token][width]. Then the same as each layer met it whose cache later ones read. */
    float *residual;
    size_t residual_bytes; /* of all those */
    char key[96];
    struct archive_writer *out;
    int layer, experts_used;
    int sequence_start; /* the token, in the sweep, at which the sequence in hand starts */
    int seen[TAP_HEAD_INPUT + 1]; /* the tokens of that sequence which each tap has shown */
};

struct short_name {
    char text[32];
};

static struct short_name layer_name(const char *what, int layer)
{
    struct short_name name;
    snprintf(name.text, sizeof name.text, "%s %d", what, layer);
    return name;
}

static int sweep_tokens(const struct sweep *s)
{
    int tokens = 0;
    for (int i = 0; i < s->sample_count; i++)
        tokens += s->samples[i].sequences * s->samples[i].length;
    return tokens;
}

static bool add_record(struct archive_writer *w, int layer, const void *bytes, uint64_t size,
                       struct error *err)
{
    return archive_add_blob(w, layer_name("size", layer).text, &size, sizeof size, err) &&
           archive_add_blob(w, layer_name("layer", layer).text, bytes, size, err);
}

const void *sweep_record(const struct archive *a, int layer, size_t *size, struct error *err)
{
    const uint64_t *stated = archive_blob(a, layer_name("size", layer).text, sizeof *stated, err);
    if (!stated)
        return NULL;
    *size = *stated;
    return archive_blob(a, layer_name("layer", layer).text, *size, err);
}

static void checkpoint_path(const struct run *run, int number, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s.%d", run->sweep->checkpoints, number + 1);
}

static bool checkpoint_write(const struct run *run, int number, int layer, const void *bytes,
                             size_t size, struct error *err)
{
    char path[PATH_MAX];
    checkpoint_path(run, number, path);
    json_t *metadata = json_pack("{s:s, s:i}", "key", run->key, "layer", layer);
    if (!metadata)
        return fail_memory(err);
    struct archive_writer *w = archive_create(path, CHECKPOINT_KIND, err);
    bool ok = w && add_record(w, layer, bytes, size, err) && archive_commit(w, metadata, err);
    archive_writer_close(w);
    json_decref(metadata);
    return ok;
}

struct checkpoint {
    struct archive archive; /* to be closed whatever happens */
    int layer;
    const void *bytes;
    size_t size;
};

static bool checkpoint_open(struct checkpoint *c, const struct run *run, int number,
                            struct error *err)
{
    char path[PATH_MAX];
    checkpoint_path(run, number, path);
    *c = (struct checkpoint){0};
    if (!archive_open(&c->archive, path, CHECKPOINT_KIND, err))
        return false;
    int64_t layer;
    if (!json_member_is(c->archive.metadata, "key", run->key) ||
        !json_get_integer(c->archive.metadata, "layer", &layer) || layer < 0 ||
        layer >= run->sweep->model->shape.layers)
        return fail(err, "%s belongs to other work; prepare the model again", path);
    c->layer = (int)layer;
    c->bytes = sweep_record(&c->archive, c->layer, &c->size, err);
    return c->bytes != NULL;
}

/* How many layers are done already. If any are, `run->residual` holds their result. */
static int resume(struct run *run)
{
    struct error ignored;
    struct checkpoint c;
    int done = 0;
    if (checkpoint_open(&c, run, RESIDUAL_CHECKPOINT, &ignored) && c.size == run->residual_bytes) {
        memcpy(run->residual, c.bytes, c.size);
        done = c.layer + 1;
    }
    archive_close(&c.archive);
    for (int layer = 0; layer < done; layer++) {
        if (!checkpoint_open(&c, run, layer, &ignored))
            done = 0;
        archive_close(&c.archive);
    }
    return done;
}

/* Of the layers before `end`, those whose cache another reads. */
static int count_lenders(const struct model *m, int end)
{
    bool lends[MAX_LAYERS] = {0};
    int count = 0;
    for (int layer = 0; layer < m->shape.layers; layer++) {
        int lender = layer - m->layers[layer].mixer.attention.cache_back;
        count += lender < MIN(layer, end) && !lends[lender];
        lends[lender] |= lender < layer;
    }
    return count;
}

struct session *sweep_open_session(const struct recipe *r, const struct model *model,
                                   const struct sample *sample, bool one_layer_at_a_time,
                                   struct error *err)
{
    for (int i = 0; i < sample->sequences * sample->length; i++)
        if (sample->tokens[i] >= model->shape.vocabulary) {
            fail(err, "the tokenizer has tokens that the weights lack; download the model again");
            return NULL;
        }
    struct session_options options = {
        .context = sample->length,
        .batch = count_lenders(model, model->shape.layers)
                     ? sample->length
                     : MIN(sample->length, SESSION_DEFAULT_BATCH),
        .kv = r->precision == PRECISION_F16 ? KV_F16 : KV_Q8,
        .pool = r->pool,
    };
    if (r->accelerator)
        r->accelerator->lend(r->accelerator->context, model, one_layer_at_a_time, &options);
    struct session *session = session_open(model, &options, err);
    if (!session && r->accelerator)
        r->accelerator->take_back(r->accelerator->context);
    return session;
}

void sweep_close_session(const struct recipe *r, struct session *session)
{
    session_close(session);
    if (session && r->accelerator)
        r->accelerator->take_back(r->accelerator->context);
}

static void see(void *context, enum tap tap, int layer, const float *values, size_t stride,
                int tokens)
{
    struct run *run = context;
    int position = run->seen[tap], first = run->sequence_start + position;
    const float *input = run->residual + (size_t)first * run->sweep->model->shape.width;
    struct sighting s = {tap, layer, values, stride, tokens, first, position, input};
    run->sweep->see(run->sweep->context, &s);
    run->seen[tap] += tokens;
}

static void see_routes(void *context, int index, const struct route *routes)
{
    const struct run *run = context;
    run->sweep->route(run->sweep->context, run->layer, run->sequence_start + index, index,
                      routes + (size_t)run->layer * run->experts_used);
}

/* Keeps what a layer that lends its cache is about to read. For one that borrows, runs the lender
 * on that again. */
static bool share_cache(const struct run *run, struct session *session, int layer,
                        const int32_t *ids, int count, struct error *err)
{
    const struct model *m = run->sweep->model;
    int lender = layer - m->layers[layer].mixer.attention.cache_back;
    int number = count_lenders(m, lender + 1);
    if (number == count_lenders(m, lender))
        return true;
    size_t bytes = (size_t)count * m->shape.width * sizeof(float);
    float *residual = run->residual + (size_t)run->sequence_start * m->shape.width;
    float *kept = residual + (size_t)number * sweep_tokens(run->sweep) * m->shape.width;
    if (lender == layer)
        return memcpy(kept, residual, bytes);
    float *copy = malloc(bytes);
    bool ok = copy ? session_run_layer(session, lender, ids, memcpy(copy, kept, bytes), count,
                                       &(struct scoring){.dense_tokens = count}, err)
                   : fail_memory(err);
    free(copy);
    return ok;
}

static bool run_sample(struct run *run, int layer, const struct sample *sample, struct error *err)
{
    const struct sweep *s = run->sweep;
    struct observer observer = {see, run};
    struct scoring scoring = {
        .observer = &observer, .routes = s->route ? see_routes : NULL, .context = run};
    double tokens = sweep_tokens(s);
    struct session *session = sweep_open_session(s->recipe, s->model, sample, true, err);
    bool ok = session != NULL;
    for (int i = 0; ok && i < sample->sequences; i++) {
        float *residual = run->residual + (size_t)run->sequence_start * s->model->shape.width;
        const int32_t *ids = sample->tokens + (size_t)i * sample->length;
        memset(run->seen, 0, sizeof run->seen);
        ok = progress_report(s->recipe->progress, s->stage, layer * tokens + run->sequence_start,
                             s->model->shape.layers * tokens, err) &&
             (layer > 0 || session_embed(session, ids, sample->length, residual, err)) &&
             share_cache(run, session, layer, ids, sample->length, err) &&
             session_run_layer(session, layer, ids, residual, sample->length, &scoring, err);
        run->sequence_start += sample->length;
    }
    sweep_close_session(s->recipe, session);
    return ok;
}

static bool keep_record(const struct run *run, int layer, const struct buffer *record,
                        struct error *err)
{
    if (!run->sweep->checkpoints)
        return add_record(run->out, layer, record->data, record->size, err);
    return checkpoint_write(run, layer, layer, record->data, record->size, err) &&
           checkpoint_write(run, RESIDUAL_CHECKPOINT, layer, run->residual, run->residual_bytes,
                            err);
}

static bool run_layer(struct run *run, int layer, struct error *err)
{
    const struct sweep *s = run->sweep;
    struct buffer record = {0};
    bool ok = true;
    run->layer = layer;
    run->sequence_start = 0;
    for (int i = 0; ok && i < s->sample_count; i++)
        ok = run_sample(run, layer, &s->samples[i], err);
    ok = ok && s->finish(s->context, layer, run->residual, &record, err) &&
         (!record.failed || fail_memory(err)) && keep_record(run, layer, &record, err);
    buffer_free(&record);
    if (s->model->path)
        mapping_release(s->model->file.data, s->model->file.size);
    return ok;
}

static bool gather(const struct run *run, struct error *err)
{
    bool ok = true;
    for (int layer = 0; ok && layer < run->sweep->model->shape.layers; layer++) {
        struct checkpoint c;
        ok = checkpoint_open(&c, run, layer, err) &&
             add_record(run->out, layer, c.bytes, c.size, err);
        archive_close(&c.archive);
    }
    return ok;
}

float *sweep_run(const struct sweep *s, struct archive_writer *out, struct error *err)
{
    const struct shape *shape = &s->model->shape;
    struct run run = {
        .sweep = s, .out = out, .experts_used = model_extremes(s->model).experts_used};
    snprintf(run.key, sizeof run.key, "%s %s", s->model->identity, s->recipe->corpus->identity);
    run.residual_bytes = (size_t)sweep_tokens(s) * shape->width * sizeof(float) *
                         (1 + count_lenders(s->model, shape->layers));
    run.residual = calloc(1, run.residual_bytes);
    bool ok = run.residual || fail_memory(err);
    for (int layer = ok && s->checkpoints ? resume(&run) : 0; ok && layer < shape->layers; layer++)
        ok = run_layer(&run, layer, err);
    double total = (double)shape->layers * sweep_tokens(s);
    if (ok && (!s->checkpoints || gather(&run, err)) &&
        progress_report(s->recipe->progress, s->stage, total, total, err))
        return run.residual;
    free(run.residual);
    return NULL;
}
