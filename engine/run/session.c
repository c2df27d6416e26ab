#include <stdlib.h>

#include "engine/base/guard.h"
#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/cpu/device.h"
#include "engine/run/session_state.h"

/* Scoring makes logits for this many tokens at a time, and marks in steps of about this size. */
enum { HEAD_TOKENS = 64, STEP_MARK_BYTES = 32 << 20 };

static size_t marks_per_token(const struct session *s)
{
    return (size_t)s->model->shape.layers * s->model->shape.neurons;
}

struct session *session_open(const struct model *model, const struct session_options *options,
                             struct error *err)
{
    const struct shape *shape = &model->shape;
    if (options->context < 1 ||
        (model->positions.data && options->context > model->positions.rows)) {
        fail(err, "this model cannot have a context of %d tokens; its limit is %d",
             options->context, shape->max_positions);
        return NULL;
    }
    struct session *s = malloc(sizeof *s);
    if (!s) {
        fail_memory(err);
        return NULL;
    }
    *s = (struct session){.model = model, .options = *options, .audit_share = 0.01F};
    s->options.batch =
        MIN(options->batch ? options->batch : SESSION_DEFAULT_BATCH, options->context);
    s->tokens = calloc((size_t)options->context, sizeof *s->tokens);
    s->logits = calloc((size_t)shape->vocabulary, sizeof *s->logits);
    s->marks = calloc(marks_per_token(s), 1);
    s->residual = calloc((size_t)s->options.batch * shape->width, sizeof *s->residual);
    s->tallies = calloc((size_t)shape->layers, sizeof *s->tallies);
    s->forward =
        (struct forward){.model = model, .placement = options->placement, .gpu = options->gpu};
    if (model->path && model->embedding.data != model->head.matrix.data)
        mapping_scatter(model->embedding.data, matrix_bytes(&model->embedding), true);
    if (s->tokens && s->logits && s->marks && s->residual && s->tallies)
        s->forward.cpu = cpu_open(model, &s->options, err);
    else
        fail_memory(err);
    if (s->forward.cpu)
        return s;
    session_close(s);
    return NULL;
}

void session_close(struct session *s)
{
    if (!s)
        return;
    if (s->forward.cpu)
        s->forward.cpu->ops->close(s->forward.cpu);
    free(s->tokens);
    free(s->logits);
    free(s->marks);
    free(s->residual);
    free(s->tallies);
    free(s);
}

void session_set_selectors(struct session *s, const struct selector *selectors)
{
    s->selectors = selectors;
}

void session_set_shortlist(struct session *s, const struct shortlist *shortlist)
{
    bool gpu_head = s->options.gpu && s->options.placement->gpu_head;
    s->shortlist = gpu_head ? NULL : shortlist;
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
    return s->logits;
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

void session_truncate(struct session *s, int count)
{
    s->has_logits &= count >= s->count;
    s->count = MIN(s->count, MAX(count, 0));
}

const struct tally *session_tallies(const struct session *s)
{
    return s->tallies;
}

void session_reset_tallies(struct session *s)
{
    memset(s->tallies, 0, s->model->shape.layers * sizeof *s->tallies);
    s->fixed_bytes = 0;
}

uint64_t session_bytes_read(const struct session *s)
{
    uint64_t bytes = s->fixed_bytes;
    for (int layer = 0; layer < s->model->shape.layers; layer++)
        bytes += s->tallies[layer].bytes;
    return bytes;
}

static void count_fixed_bytes(struct session *s, int position)
{
    const struct shape *shape = &s->model->shape;
    s->fixed_bytes += s->step.shortlist ? 0 : matrix_bytes(&s->model->head.matrix);
    for (const struct layer *l = s->model->layers; l < s->model->layers + shape->layers; l++) {
        int seen = l->window ? MIN(position + 1, l->window) : position + 1;
        s->fixed_bytes += matrix_bytes(&l->q.matrix) + matrix_bytes(&l->k.matrix) +
                          matrix_bytes(&l->v.matrix) + matrix_bytes(&l->output.matrix) +
                          shape->kv_heads * kv_head_bytes(s->options.kv, shape->head_dim, seen);
    }
}

static bool check_tokens(const struct session *s, const int32_t *tokens, int count, int position,
                         struct error *err)
{
    if (count > s->options.context - position)
        return fail(err, "%ld tokens do not fit in a context of %d; raise it with --context",
                    (long)position + count, s->options.context);
    for (int i = 0; tokens && i < count; i++)
        if (tokens[i] < 0 || tokens[i] >= s->model->shape.vocabulary)
            return fail(err, "token %d is not among the model's %d; its tokenizer does not fit it",
                        tokens[i], s->model->shape.vocabulary);
    return true;
}

/* The tokens of one call, which are run a step at a time. */
struct reading {
    const struct scoring *scoring;
    int count, done;
    int first_layer, end_layer;
    uint8_t *marks; /* for a step's tokens, or NULL */
    float *logits;  /* [HEAD_TOKENS][vocabulary], if `scoring` wants them */
};

/* Steps are as even as they can be, since a short one is slow. */
static int next_step_tokens(const struct session *s, const struct reading *r)
{
    size_t most = (size_t)s->options.batch, left = (size_t)(r->count - r->done);
    if (r->scoring->marks)
        most = MAX(MIN(most, STEP_MARK_BYTES / marks_per_token(s)), 1);
    size_t even = round_up(divide_up(left, divide_up(left, most)), KV_TILE);
    return (int)MIN(even, MIN(most, left));
}

/* Runs the layers of the next step, whose input is in `residual`. */
static bool run_step(struct session *s, const struct reading *r, int position, int tokens,
                     float *residual, struct error *err)
{
    int dense = MAX(MIN(r->scoring->dense_tokens - r->done, tokens), 0);
    s->step = (struct step){
        .position = position,
        .tokens = tokens,
        .selectors = dense < tokens ? s->selectors : NULL,
        .dense_tokens = dense,
        .audit_share = s->audit_share,
        .audit_seed = random_next(&s->audit_random),
        .compare_outputs = r->scoring->compare_outputs && dense < tokens,
        .observer = r->scoring->observer,
        .tallies = dense < tokens ? s->tallies : NULL,
        .marks = r->marks,
        .shortlist = dense < tokens ? s->shortlist : NULL,
        .sequence = s->tokens,
        .head_bytes = &s->fixed_bytes,
    };
    if (r->marks)
        memset(r->marks, 0, tokens * marks_per_token(s));
    forward_begin(&s->forward, &s->step, residual);
    for (int layer = r->first_layer; layer < r->end_layer; layer++) {
        double part = (double)(layer - r->first_layer) / (r->end_layer - r->first_layer);
        if (!progress_report(s->progress, "reading", r->done + part * tokens, r->count, err)) {
            struct error ignored;
            forward_end(&s->forward, &ignored); /* nothing may stay queued for this step */
            return false;
        }
        if (!forward_layer(&s->forward, layer, err))
            return false;
    }
    return true;
}

static void report_marks(const struct session *s, const struct reading *r)
{
    const struct scoring *scoring = r->scoring;
    for (int i = s->step.dense_tokens; scoring->marks && i < s->step.tokens; i++)
        scoring->marks(scoring->context, r->done + i, r->marks + i * marks_per_token(s));
}

static bool report_logits(struct session *s, const struct reading *r, struct error *err)
{
    size_t vocabulary = (size_t)s->model->shape.vocabulary;
    for (int first = s->step.dense_tokens; first < s->step.tokens; first += HEAD_TOKENS) {
        int count = MIN(HEAD_TOKENS, s->step.tokens - first);
        if (!forward_head(&s->forward, first, count, r->logits, err))
            return false;
        for (int i = 0; i < count; i++)
            r->scoring->logits(r->scoring->context, r->done + first + i,
                               r->logits + i * vocabulary);
    }
    return true;
}

static bool check_weights(const struct session *s, struct error *err)
{
    return !guard_has_tripped(&s->model->file) ||
           fail(err, "%s can no longer be read; check the disk, then start again", s->model->path);
}

/* Appends tokens to the cache; and if `predicts`, leaves the logits that follow them. */
static bool append(struct session *s, const int32_t *tokens, struct reading *r, bool predicts,
                   struct error *err)
{
    if (!check_tokens(s, tokens, r->count, s->count, err))
        return false;
    r->end_layer = s->model->shape.layers;
    s->has_logits = false;
    while (r->done < r->count) {
        int count = next_step_tokens(s, r);
        memmove(s->tokens + s->count, tokens + r->done, count * sizeof *tokens);
        forward_embed(&s->forward, s->tokens + s->count, count, s->count, s->residual);
        if (!run_step(s, r, s->count, count, s->residual, err) ||
            (r->logits && !report_logits(s, r, err)))
            return false;
        bool last = predicts && r->done + count == r->count;
        if (!(last ? forward_head(&s->forward, count - 1, 1, s->logits, err)
                   : forward_end(&s->forward, err)) ||
            !check_weights(s, err))
            return false;
        report_marks(s, r);
        for (int i = s->step.dense_tokens; i < count; i++)
            count_fixed_bytes(s, s->count + i);
        s->count += count;
        r->done += count;
    }
    s->has_logits = predicts;
    return true;
}

bool session_sync(struct session *s, const int32_t *tokens, int count, int *reused,
                  struct error *err)
{
    if (count < 1)
        return fail(err, "the prompt is empty");
    if (!check_tokens(s, tokens, count, 0, err))
        return false;
    int kept = 0;
    while (kept < MIN(count, s->count) && tokens[kept] == s->tokens[kept])
        kept++;
    session_truncate(s, kept);
    if (kept == count && !s->has_logits)
        session_truncate(s, --kept);
    if (reused)
        *reused = kept;
    struct scoring prompt = {.dense_tokens = count};
    struct reading r = {.scoring = &prompt, .count = count - kept};
    return append(s, tokens + kept, &r, true, err);
}

bool session_decode(struct session *s, int32_t token, struct error *err)
{
    struct reading r = {.scoring = &(struct scoring){0}, .count = 1, .marks = s->marks};
    return append(s, &token, &r, true, err);
}

static bool reading_open(const struct session *s, struct reading *r, struct error *err)
{
    size_t mark_bytes = MAX(STEP_MARK_BYTES, marks_per_token(s));
    if (r->scoring->marks && !(r->marks = malloc(mark_bytes)))
        return fail_memory(err);
    size_t logit_bytes = sizeof(float) * HEAD_TOKENS * s->model->shape.vocabulary;
    return !r->scoring->logits || (r->logits = malloc(logit_bytes)) || fail_memory(err);
}

static void reading_close(struct reading *r)
{
    free(r->marks);
    free(r->logits);
}

bool session_score(struct session *s, const int32_t *tokens, int count,
                   const struct scoring *scoring, struct error *err)
{
    struct reading r = {.scoring = scoring, .count = count};
    bool ok = reading_open(s, &r, err) && append(s, tokens, &r, false, err);
    reading_close(&r);
    return ok;
}

bool session_embed(struct session *s, const int32_t *tokens, int count, float *residual,
                   struct error *err)
{
    session_truncate(s, 0);
    if (!check_tokens(s, tokens, count, 0, err))
        return false;
    forward_embed(&s->forward, tokens, count, 0, residual);
    return true;
}

bool session_run_layer(struct session *s, int layer, float *residual, int count,
                       const struct scoring *scoring, struct error *err)
{
    session_truncate(s, 0);
    struct reading r = {
        .scoring = scoring, .count = count, .first_layer = layer, .end_layer = layer + 1};
    bool ok = check_tokens(s, NULL, count, 0, err) && reading_open(s, &r, err);
    while (ok && r.done < count) {
        int tokens = next_step_tokens(s, &r);
        ok = run_step(s, &r, r.done, tokens, residual + (size_t)r.done * s->model->shape.width,
                      err) &&
             forward_end(&s->forward, err);
        if (ok)
            report_marks(s, &r);
        r.done += tokens;
    }
    reading_close(&r);
    return ok;
}
