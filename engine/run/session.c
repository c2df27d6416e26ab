/* Opening a session, and its settings. */
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/cpu/device.h"
#include "engine/model/parts.h"
#include "engine/run/session_state.h"

static bool allocate(struct session *s, struct error *err)
{
    const struct shape *shape = &s->model->shape;
    size_t batch = (size_t)s->options.batch, layers = (size_t)shape->layers;
    s->tokens = calloc((size_t)s->options.context, sizeof *s->tokens);
    s->logit_rows = calloc((size_t)MAX_DECODE_TOKENS * shape->vocabulary, sizeof *s->logit_rows);
    s->marks = s->mark_rows = calloc(MAX_DECODE_TOKENS + 1, marks_per_token(s) + 1);
    s->routes = calloc(batch * layers * s->most.experts_used + 1, sizeof *s->routes);
    s->residual = calloc(batch * shape->width, sizeof *s->residual);
    s->per_layer = calloc(forward_per_layer_floats(shape, (int)batch) + 1, sizeof *s->per_layer);
    s->tallies = calloc(layers, sizeof *s->tallies);
    return (s->tokens && s->logit_rows && s->marks && s->routes && s->residual && s->per_layer &&
            s->tallies) ||
           fail_memory(err);
}

struct session *session_open(const struct model *model, const struct session_options *options,
                             struct error *err)
{
    if (options->context < 1 ||
        (model->positions.data && options->context > model->positions.rows)) {
        fail(err, "this model cannot have a context of %d tokens; its limit is %d",
             options->context, model->shape.max_positions);
        return NULL;
    }
    struct session *s = malloc(sizeof *s);
    if (!s) {
        fail_memory(err);
        return NULL;
    }
    *s = (struct session){
        .model = model,
        .most = model_extremes(model),
        .options = *options,
        .forward = {.model = model, .placement = options->placement, .gpu = options->gpu},
        .audit_share = 0.01F,
        .fixed_bytes =
            matrix_bytes(&model->head.matrix) + matrix_bytes(&model->per_layer.projection.matrix),
    };
    s->options.batch =
        MIN(options->batch ? options->batch : SESSION_DEFAULT_BATCH, options->context);
    for (int i = 0; i < model->shape.layers; i++)
        s->fixed_bytes += layer_fixed_bytes(&model->layers[i]);
    if (model->path && model->embedding.data != model->head.matrix.data)
        mapping_scatter(model->embedding.data, matrix_bytes(&model->embedding), true);
    if (model->path && model->per_layer.table.data)
        mapping_scatter(model->per_layer.table.data, matrix_bytes(&model->per_layer.table), true);
    if (allocate(s, err) && (s->forward.cpu = cpu_open(model, &s->options, err)) &&
        state_open(s, err) && expert_tiers_open(&s->experts, model, &s->options, err))
        return s;
    session_close(s);
    return NULL;
}

void session_close(struct session *s)
{
    if (!s)
        return;
    expert_tiers_close(&s->experts);
    state_close(s);
    if (s->forward.cpu)
        s->forward.cpu->ops->close(s->forward.cpu);
    free(s->tokens);
    free(s->logit_rows);
    free(s->mark_rows);
    free(s->routes);
    free(s->residual);
    free(s->per_layer);
    free(s->tallies);
    free(s);
}

void session_set_selectors(struct session *s, const struct selector *selectors)
{
    end_trial(s);
    s->selectors = selectors;
}

void session_set_speculation(struct session *s, struct speculation *speculation)
{
    s->speculation = speculation;
}

void session_set_head_rows(struct session *s, const int32_t *rows, int count)
{
    s->head_rows = rows;
    s->head_row_count = count;
}

void session_set_audit(struct session *s, float share)
{
    s->audit_share = share;
}

void session_set_progress(struct session *s, const struct progress *progress)
{
    s->progress = progress;
}

const float *session_logits(const struct session *s)
{
    return s->logits ? s->logits : s->logit_rows;
}

const uint8_t *session_marks(const struct session *s)
{
    return s->marks;
}

const int32_t *session_tokens(const struct session *s, int *count)
{
    *count = s->count;
    return s->tokens;
}

const struct tally *session_tallies(const struct session *s)
{
    return s->tallies;
}

void session_reset_tallies(struct session *s)
{
    memset(s->tallies, 0, s->model->shape.layers * sizeof *s->tallies);
    s->bytes_read = 0;
    s->passes = (struct passes){0};
}

struct passes session_passes(const struct session *s)
{
    return s->passes;
}

uint64_t session_bytes_read(const struct session *s)
{
    return s->bytes_read;
}
