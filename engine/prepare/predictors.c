#include "engine/prepare/predictors.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/reader.h"
#include "engine/base/vectors.h"
#include "engine/pack/quantize.h"
#include "engine/prepare/low_rank.h"
#include "engine/prepare/profiler.h"
#include "engine/prepare/sweep.h"

enum { FITTING_TOKENS = 12288, HELD_BACK_TOKENS = 2048, SEQUENCE_TOKENS = 512, MAX_RANK = 2048 };

/* Widths are compared at the recall of these budgets. Smooth layers can afford far less. */
#define SPARSE_SIZING_BUDGET 0.02
#define SMOOTH_SIZING_BUDGET 0.2

enum predictor_origin { NO_PREDICTOR, FITTED_PREDICTOR, MODELS_OWN_PREDICTOR };

/* A fitted predictor follows it: both biases, both matrices, and the slack that kernels need. */
struct record_header {
    int32_t origin, rank, type;
    struct tradeoff tradeoff;
};

struct fitter {
    const struct model *model;
    const struct profile *profile;
    bool forced;
    struct algebra algebra;
    struct sample samples[2]; /* to fit to, and held back */

    /* Of the layer in hand. */
    struct floats inputs, held_back; /* [token][width]; the second is the end of the first */
    struct evidence evidence;
    struct floats scores; /* as the evidence's sizes lie */
    float *per_neuron;    /* scratch */
};

bool predictors_wanted(const struct model *model, enum selector_kind selector)
{
    bool wanted = selector == SELECTOR_PREDICTOR;
    for (const struct layer *l = model->layers; l < model->layers + model->shape.layers; l++)
        wanted |=
            selector == SELECTOR_DENSE && activation_is_sparse(layer_divisible(l)->activation);
    return wanted;
}

static bool reads_residual(const struct model *m, int layer)
{
    return m->predictors && m->predictors[layer].reads_residual;
}

/* A token's number among those that are held back; negative for the others. */
static int held_token(const struct fitter *f, int token)
{
    return token - (f->inputs.rows - f->held_back.rows);
}

static void see(void *context, const struct sighting *s)
{
    struct fitter *f = context;
    const struct layer *l = &f->model->layers[s->layer];
    if (held_token(f, s->first) >= 0)
        evidence_see(&f->evidence, l, s, held_token(f, s->first));
    /* The residual that the FFN met is worked out later, from what the FFN added to it. */
    bool of_residual = reads_residual(f->model, s->layer);
    for (int t = 0; s->tap == (of_residual ? TAP_FFN_OUTPUT : TAP_FFN_INPUT) && t < s->tokens; t++)
        floats_fill(floats_rows(f->inputs, s->first + t, 1),
                    of_residual && l->parallel ? s->layer_input + (size_t)t * f->inputs.width
                                               : s->values + t * s->stride);
}

static void see_routes(void *context, int layer, int token, int position,
                       const struct route *routes)
{
    (void)position;
    struct fitter *f = context;
    if (held_token(f, token) >= 0)
        evidence_route(&f->evidence, &f->model->layers[layer], held_token(f, token), routes);
}

static void complete_evidence(struct fitter *f, int layer, const float *residual)
{
    const struct layer *l = &f->model->layers[layer];
    size_t width = f->inputs.width;
    residual += (f->inputs.rows - f->held_back.rows) * width;
    bool subtract = reads_residual(f->model, layer) && !l->parallel;
    for (size_t i = 0; subtract && i < f->held_back.rows * width; i++)
        f->held_back.data[i] = residual[i] - f->held_back.data[i];
    f->evidence.firing_level = f->profile->layers[layer].summary.firing_level;
    evidence_finish(&f->evidence, l, f->held_back, residual);
    const struct floats *sizes = &f->evidence.sizes;
    f->scores = (struct floats){f->scores.data, sizes->rows, sizes->width, sizes->stride};
}

/* Scores the held-back tokens with the predictor as it is stored, and measures the result. */
static bool measure(const struct fitter *f, const struct predictor *p, struct tradeoff *tradeoff,
                    struct error *err)
{
    const struct evidence *e = &f->evidence;
    int rank = p->project.matrix.rows, pairs = e->inputs.rows;
    struct floats project = floats_new(rank, e->inputs.width), hidden = floats_new(pairs, rank);
    struct floats score = floats_new(p->score.matrix.rows, rank);
    bool ok = (project.data && hidden.data && score.data) || fail_memory(err);
    if (ok) {
        floats_decode(project, &p->project.matrix, 0);
        floats_decode(score, &p->score.matrix, 0);
        floats_fill(hidden, p->project.bias);
        algebra_add_products(&f->algebra, e->inputs, project, hidden);
        for (size_t i = 0; p->rectified && i < (size_t)pairs * rank; i++)
            hidden.data[i] = MAX(hidden.data[i], 0);
        evidence_start_scores(e, p->score.bias, 0, f->scores);
        evidence_add_scores(e, &f->algebra, score, hidden, f->scores);
        tradeoff_measure(tradeoff, e, f->scores, NULL);
    }
    free(project.data);
    free(hidden.data);
    free(score.data);
    return ok;
}

/* The costs below are the bytes that one token reads. */

static double predictor_cost(const struct layer *l, enum weight_type type, int rank)
{
    return (double)row_bytes(type, layer_divisible(l)->up.matrix.width) * rank +
           (double)row_bytes(type, rank) * layer_offered_neurons(l);
}

static double exact_selector_cost(const struct fitter *f, int layer)
{
    const struct layer_summary *s = &f->profile->layers[layer].summary;
    const struct layer *l = &f->model->layers[layer];
    bool by_gate = !l->experts.count && l->ffn.gated;
    return layer_read_bytes(l, 1, by_gate ? s->gate_share : 1, s->firing_share);
}

/* Every multiple of 32 at first, then steps of about a quarter. */
static int next_rank(int rank)
{
    return rank + MAX(rank / 128, 1) * GROUP_WEIGHTS;
}

/* Sets `header->rank` to the cheapest, or to 0 if an exact selector is cheaper still. */
static bool search_rank(const struct fitter *f, int layer, const struct low_rank *fit,
                        struct record_header *header, struct error *err)
{
    const struct layer *l = &f->model->layers[layer];
    const struct ffn *ffn = layer_divisible(l);
    const struct evidence *e = &f->evidence;
    struct floats hidden = floats_new(e->inputs.rows, fit->project.rows);
    if (!hidden.data)
        return fail_memory(err);
    floats_fill(hidden, fit->project_bias);
    algebra_add_products(&f->algebra, e->inputs, fit->project, hidden);
    evidence_start_scores(e, fit->means, -ffn->activation_threshold, f->scores);

    double least = f->forced ? INFINITY : exact_selector_cost(f, layer);
    double budget =
        activation_is_sparse(ffn->activation) ? SPARSE_SIZING_BUDGET : SMOOTH_SIZING_BUDGET;
    for (int done = 0, rank; (rank = next_rank(done)) <= hidden.width; done = rank) {
        double cost = predictor_cost(l, header->type, rank);
        if (cost >= least)
            break;
        evidence_add_scores(e, &f->algebra, floats_columns(fit->expand, done, rank - done),
                            floats_columns(hidden, done, rank - done), f->scores);
        for (int n = 0; n < ffn->neurons; n++)
            f->per_neuron[n] = 1 / low_rank_error(fit, n, rank);
        struct tradeoff *t = &header->tradeoff;
        tradeoff_measure(t, e, f->scores, f->per_neuron);
        double chosen = t->points[tradeoff_limit(t, budget)].chosen;
        cost += layer_read_bytes(l, chosen, chosen, chosen);
        if (cost < least) {
            least = cost;
            header->rank = rank;
        }
    }
    free(hidden.data);
    return true;
}

static void append_zeros(struct buffer *out, size_t size)
{
    static const char zeros[256];
    for (size_t done = 0; done < size; done += sizeof zeros)
        buffer_append(out, zeros, MIN(size - done, sizeof zeros));
}

static void append_rows(struct buffer *out, enum weight_type type, struct floats rows)
{
    size_t start = out->size, stride = row_bytes(type, rows.width);
    append_zeros(out, stride * rows.rows);
    for (int row = 0; row < rows.rows && !out->failed; row++)
        row_quantize(type, floats_row(rows, row), NULL, rows.width,
                     (uint8_t *)out->data + start + row * stride);
}

/* A neuron's score is its estimate, in units of that estimate's own error. */
static void append_predictor(const struct fitter *f, const struct ffn *ffn, struct low_rank *fit,
                             const struct record_header *header, struct buffer *out)
{
    for (int n = 0; n < ffn->neurons; n++) {
        float scale = 1 / low_rank_error(fit, n, header->rank);
        vector_scale(floats_row(fit->expand, n), header->rank, scale);
        f->per_neuron[n] = (fit->means[n] - ffn->activation_threshold) * scale;
    }
    buffer_append(out, fit->project_bias, header->rank * sizeof(float));
    buffer_append(out, f->per_neuron, ffn->neurons * sizeof(float));
    append_rows(out, header->type, floats_rows(fit->project, 0, header->rank));
    append_rows(out, header->type, floats_columns(fit->expand, 0, header->rank));
    append_zeros(out, WEIGHT_SLACK_BYTES);
}

static struct matrix take_matrix(struct reader *r, enum weight_type type, int rows, int width)
{
    size_t stride = row_bytes(type, width);
    return (struct matrix){reader_take_items(r, rows, stride), stride, type, rows, width};
}

static bool take_predictor(struct reader *r, const struct ffn *ffn, const struct record_header *h,
                           struct predictor *p)
{
    int width = ffn->up.matrix.width;
    if (h->rank <= 0 || h->rank > width || h->rank % GROUP_WEIGHTS || h->type < 0 ||
        h->type >= WEIGHT_TYPE_COUNT)
        return false;
    *p = (struct predictor){0};
    p->project.bias = (const void *)reader_take_items(r, h->rank, sizeof(float));
    p->score.bias = (const void *)reader_take_items(r, ffn->neurons, sizeof(float));
    p->project.matrix = take_matrix(r, h->type, h->rank, width);
    p->score.matrix = take_matrix(r, h->type, ffn->neurons, h->rank);
    return reader_take(r, WEIGHT_SLACK_BYTES) != NULL;
}

/* Appends the fitted predictor, if one pays, to `body`. */
static bool fit_layer(const struct fitter *f, int layer, struct record_header *header,
                      struct buffer *body, struct error *err)
{
    const struct shape *shape = &f->model->shape;
    const struct ffn *ffn = layer_divisible(&f->model->layers[layer]);
    const struct layer_profile *seen = &f->profile->layers[layer];
    struct linear deciding[MAX_EXPERTS] = {ffn->gated ? ffn->gate : ffn->up};
    for (int i = 1; i < f->evidence.experts; i++)
        deciding[i] = ffn->gated ? ffn_slice(ffn, i).gate : ffn_slice(ffn, i).up;
    header->type = weight_formats[deciding->matrix.type].bits < 8 ? WEIGHT_Q5 : WEIGHT_Q6;

    /* A neuron that nearly always fires, or nearly never, needs little predicting. */
    const uint16_t *firings = seen->neuron_firings ? seen->neuron_firings : seen->firings;
    for (int n = 0; n < ffn->neurons; n++) {
        float rate = (float)firings[ffn_source_neuron(ffn, n)] / (float)f->profile->tokens;
        f->per_neuron[n] = sqrtf(rate * (1 - rate)) + 0.01F;
    }

    struct low_rank fit;
    struct floats inputs = floats_rows(f->inputs, 0, f->inputs.rows - f->held_back.rows);
    int rank = MIN(MIN(shape->width, MAX(shape->width / 4, 512)), MAX_RANK);
    bool ok = low_rank_fit(&fit, &f->algebra, deciding, f->evidence.experts, f->per_neuron, inputs,
                           rank, err) &&
              search_rank(f, layer, &fit, header, err);
    if (ok && header->rank) {
        header->origin = FITTED_PREDICTOR;
        append_predictor(f, ffn, &fit, header, body);
        struct reader r = reader_over(body->data, body->size);
        struct predictor stored;
        ok = (take_predictor(&r, ffn, header, &stored) || fail_memory(err)) &&
             measure(f, &stored, &header->tradeoff, err);
    }
    low_rank_close(&fit);
    return ok;
}

static bool finish(void *context, int layer, const float *residual, struct buffer *record,
                   struct error *err)
{
    struct fitter *f = context;
    struct record_header header = {.origin =
                                       f->model->predictors ? MODELS_OWN_PREDICTOR : NO_PREDICTOR};
    struct buffer body = {0};
    complete_evidence(f, layer, residual);
    bool ok = true;
    if (f->model->predictors)
        ok = measure(f, &f->model->predictors[layer], &header.tradeoff, err);
    else if (layer_units(&f->model->layers[layer]))
        ok = fit_layer(f, layer, &header, &body, err);
    buffer_append(record, &header, sizeof header);
    buffer_append(record, buffer_text(&body), body.size);
    buffer_free(&body);
    return ok;
}

static bool fitter_open(struct fitter *f, const struct recipe *r, struct error *err)
{
    const struct shape *shape = &f->model->shape;
    const struct corpus *c = r->corpus;
    /* Learned positions are directions of their own, which the fit has to meet. */
    int length =
        MIN(f->model->positions.data ? HELD_BACK_TOKENS : SEQUENCE_TOKENS, shape->max_positions);
    struct sample *fitting = &f->samples[0], *held_back = &f->samples[1];
    if (!sample_open(fitting, c, &c->fitting, r->tokenizer, FITTING_TOKENS / length, length, err) ||
        !sample_open(held_back, c, &c->held_back, r->tokenizer, HELD_BACK_TOKENS / length, length,
                     err) ||
        !algebra_open(&f->algebra, pool_threads(r->pool), err))
        return false;
    if (f->model->predictors)
        fitting->sequences = 0;

    int first = fitting->sequences * fitting->length;
    int tokens = held_back->sequences * held_back->length;
    int neurons = 1;
    for (int l = 0; l < shape->layers; l++)
        neurons = MAX(neurons, layer_divisible(&f->model->layers[l])->neurons);
    f->inputs = floats_new(first + tokens, shape->width);
    f->scores = floats_new(model_extremes(f->model).neurons, tokens);
    f->per_neuron = calloc(neurons, sizeof(float));
    if (!f->inputs.data || !f->scores.data || !f->per_neuron)
        return fail_memory(err);
    f->held_back = floats_rows(f->inputs, first, tokens);
    return evidence_open(&f->evidence, f->model, held_back, err);
}

static void fitter_close(struct fitter *f)
{
    free(f->inputs.data);
    free(f->scores.data);
    evidence_close(&f->evidence);
    free(f->per_neuron);
    sample_close(&f->samples[0]);
    sample_close(&f->samples[1]);
    algebra_close(&f->algebra);
}

bool predictors_fit(const struct recipe *r, const struct model *model,
                    const struct profile *profile, const char *checkpoints, const char *path,
                    struct error *err)
{
    struct fitter f = {
        .model = model, .profile = profile, .forced = r->selector == SELECTOR_PREDICTOR};
    struct sweep sweep = {
        r, model, "fitting predictors", checkpoints, f.samples, 2, see, finish, &f, see_routes};
    json_t *metadata =
        json_pack("{s:s, s:s}", "model", model->identity, "corpus_identity", r->corpus->identity);
    struct archive_writer *out = NULL;
    float *residual = NULL;
    bool ok = (metadata || fail_memory(err)) && fitter_open(&f, r, err) &&
              (out = archive_create(path, PREDICTORS_KIND, err)) &&
              (residual = sweep_run(&sweep, out, err)) && archive_commit(out, metadata, err);
    free(residual);
    archive_writer_close(out);
    json_decref(metadata);
    fitter_close(&f);
    return ok;
}

bool predictors_read(const struct archive *a, const struct model *model, int layer,
                     struct predictor *predictor, const struct tradeoff **tradeoff,
                     struct error *err)
{
    size_t size;
    const void *record = sweep_record(a, layer, &size, err);
    if (!record)
        return false;
    struct reader r = reader_over(record, size);
    const struct record_header *h = (const void *)reader_take(&r, sizeof *h);
    *tradeoff = h && h->origin != NO_PREDICTOR ? &h->tradeoff : NULL;
    if (h && h->origin == MODELS_OWN_PREDICTOR && model->predictors)
        *predictor = model->predictors[layer];
    else if (!h || (*tradeoff &&
                    !take_predictor(&r, layer_divisible(&model->layers[layer]), h, predictor)))
        return fail(err, "%s is damaged; prepare the model again", a->path);
    return true;
}
