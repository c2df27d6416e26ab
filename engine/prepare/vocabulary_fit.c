#include "engine/prepare/vocabulary_fit.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/prepare/sketch.h"
#include "engine/run/logits.h"

#define LEAST_CUTOFF 1e-8
#define CUTOFF_STEP 3.5
enum {
    RANK_STEP = 256, /* a whole vector of groups */
    TOKENS_PER_FREQUENT = 48,
    HELD_BACK_PART = 8,
    BATCH_TOKENS = 128,
    FREQUENCY_BATCHES = 2,
    BLOCK_ROWS = 1024,
};

struct fitter {
    const struct model *model;
    const struct matrix *inputs;
    const struct progress *progress;
    int count, fitting_tokens; /* of the vocabulary, and of the inputs */
    struct algebra algebra;
    struct sketch sketch;
    struct shortlist_rung rungs[SHORTLIST_RUNGS];

    bool *is_frequent; /* [count] */
    int32_t *list;     /* [count] */
    int frequent_count;
    struct floats batch, hidden, exact, estimates; /* [BATCH_TOKENS][...] */
    struct floats block, mixed;
};

static int choose_rank(int width)
{
    int rank = MIN((int)round_up((size_t)width / 4, RANK_STEP), SHORTLIST_MAX_RANK);
    return MIN(rank, MAX(width / 2 / GROUP_WEIGHTS, 1) * GROUP_WEIGHTS);
}

static bool report(const struct fitter *f, double done, struct error *err)
{
    return progress_report(f->progress, "fitting the vocabulary", done, 1, err);
}

static void multiply(const struct fitter *f, const struct linear *l, struct floats in,
                     struct floats out)
{
    out = floats_rows(out, 0, in.rows);
    floats_fill(out, l->bias);
    for (int first = 0; first < l->matrix.rows; first += BLOCK_ROWS) {
        int rows = MIN(BLOCK_ROWS, l->matrix.rows - first);
        struct floats block = floats_columns(floats_rows(f->block, 0, rows), 0, l->matrix.width);
        floats_decode(block, &l->matrix, first);
        algebra_add_products(&f->algebra, in, block, floats_columns(out, first, rows));
    }
}

static bool fit_sketch(struct fitter *f, struct error *err)
{
    int width = f->inputs->width;
    struct floats inputs = floats_new(f->fitting_tokens, width);
    if (!inputs.data)
        return fail_memory(err);
    floats_decode(inputs, f->inputs, 0);
    struct low_rank fit;
    bool ok =
        low_rank_fit(&fit, &f->algebra, &f->model->head, NULL, inputs, choose_rank(width), err) &&
        (sketch_make(&f->sketch, &fit) || fail_memory(err));
    low_rank_close(&fit);
    free(inputs.data);
    return ok;
}

static int more_probable_first(const void *left, const void *right, void *context)
{
    const float *probability = context;
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    return probability[a] != probability[b] ? (probability[a] > probability[b] ? -1 : 1) : a - b;
}

/* By the model's own probabilities, which rank far more tokens than a short text contains. */
static void find_frequent(struct fitter *f)
{
    float *probability = f->mixed.data;
    for (int batch = 0; batch < FREQUENCY_BATCHES; batch++) {
        for (int t = 0; t < BATCH_TOKENS; t++) {
            int spread = f->fitting_tokens * (t * FREQUENCY_BATCHES + batch);
            floats_decode(floats_rows(f->batch, t, 1), f->inputs,
                          spread / (BATCH_TOKENS * FREQUENCY_BATCHES));
        }
        multiply(f, &f->model->head, f->batch, f->exact);
        for (int t = 0; t < BATCH_TOKENS; t++) {
            const float *logits = floats_row(f->exact, t);
            float total = (float)logits_log_sum(logits, f->count);
            for (int i = 0; i < f->count; i++)
                probability[i] += expf(logits[i] - total);
        }
    }
    for (int i = 0; i < f->count; i++)
        f->list[i] = i;
    qsort_r(f->list, (size_t)f->count, sizeof *f->list, more_probable_first, probability);
    f->frequent_count = (int)divide_up((size_t)f->count, TOKENS_PER_FREQUENT);
    for (int i = 0; i < f->frequent_count; i++)
        f->is_frequent[f->list[i]] = true;
}

/* The sequence's own tokens are not known here, so a chat does a little better. */
static void measure_token(struct fitter *f, int t, double weight)
{
    const float *exact = floats_row(f->exact, t), *estimates = floats_row(f->estimates, t);
    float *mixed = f->mixed.data, shift = floats_row(f->hidden, t)[f->hidden.width - 1];
    double total = logits_log_sum(exact, f->count), all_error = 0, all_mass = 0;
    for (int i = 0; i < f->count; i++) {
        mixed[i] = f->is_frequent[i] ? exact[i] : estimates[i] + shift;
        all_error += exp(exact[i] - total) * (exact[i] - mixed[i]);
        all_mass += exp(mixed[i] - total);
    }
    for (struct shortlist_rung *r = f->rungs; r < f->rungs + SHORTLIST_RUNGS; r++) {
        int likely = shortlist_list_likely(mixed, f->is_frequent, f->count, r->cutoff, f->list);
        double error = all_error, mass = all_mass;
        for (const int32_t *i = f->list; i < f->list + likely; i++) {
            double probability = exp(exact[*i] - total);
            error -= probability * (exact[*i] - mixed[*i]);
            mass += probability - exp(mixed[*i] - total);
        }
        r->kl += fabs(error + log(mass)) * weight;
        r->exact_rows += (likely + f->frequent_count) * weight;
    }
}

static bool measure_rungs(struct fitter *f, struct error *err)
{
    for (int i = 0; i < SHORTLIST_RUNGS; i++)
        f->rungs[i].cutoff = LEAST_CUTOFF * pow(CUTOFF_STEP, i);
    int end = f->inputs->rows, held_back = end - f->fitting_tokens;
    for (int first = f->fitting_tokens; first < end; first += BATCH_TOKENS) {
        if (!report(f, 1 - 0.3 * (end - first) / held_back, err))
            return false;
        struct floats batch = floats_rows(f->batch, 0, MIN(BATCH_TOKENS, end - first));
        floats_decode(batch, f->inputs, first);
        multiply(f, &f->model->head, batch, f->exact);
        multiply(f, &f->sketch.project, batch, f->hidden);
        struct floats hidden = floats_rows(f->hidden, 0, batch.rows);
        multiply(f, &f->sketch.score, floats_columns(hidden, 0, hidden.width - 1), f->estimates);
        for (int t = 0; t < batch.rows; t++)
            measure_token(f, t, 1.0 / held_back);
    }
    return true;
}

static bool add_linear(struct archive_writer *w, const char *name, const char *bias,
                       const struct linear *l, struct error *err)
{
    return archive_add_matrix(w, name, &l->matrix, err) &&
           archive_add_blob(w, bias, l->bias, (size_t)l->matrix.rows * sizeof(float), err);
}

static bool write_file(const struct fitter *f, const char *path, struct error *err)
{
    size_t count = 0;
    for (int i = 0; i < f->count; i++)
        if (f->is_frequent[i])
            f->list[count++] = i;
    json_t *metadata = json_pack("{si}", "frequent", f->frequent_count);
    struct archive_writer *w = NULL;
    bool ok = (metadata || fail_memory(err)) && (w = archive_create(path, SHORTLIST_KIND, err)) &&
              add_linear(w, "score", "score bias", &f->sketch.score, err) &&
              add_linear(w, "project", "project bias", &f->sketch.project, err) &&
              archive_add_blob(w, "frequent", f->list, count * sizeof *f->list, err) &&
              archive_add_blob(w, "rungs", f->rungs, sizeof f->rungs, err) &&
              archive_commit(w, metadata, err);
    archive_writer_close(w);
    json_decref(metadata);
    return ok;
}

static bool allocate(struct fitter *f, struct error *err)
{
    int width = f->inputs->width;
    f->is_frequent = calloc((size_t)f->count, sizeof *f->is_frequent);
    f->list = calloc((size_t)f->count, sizeof *f->list);
    f->batch = floats_new(BATCH_TOKENS, width);
    f->hidden = floats_new(BATCH_TOKENS, f->sketch.project.matrix.rows);
    f->exact = floats_new(BATCH_TOKENS, f->count);
    f->estimates = floats_new(BATCH_TOKENS, f->count);
    f->block = floats_new(BLOCK_ROWS, width);
    f->mixed = floats_new(1, f->count);
    return (f->is_frequent && f->list && f->batch.data && f->hidden.data && f->exact.data &&
            f->estimates.data && f->block.data && f->mixed.data) ||
           fail_memory(err);
}

static void fitter_close(struct fitter *f)
{
    free(f->is_frequent);
    free(f->list);
    free(f->batch.data);
    free(f->hidden.data);
    free(f->exact.data);
    free(f->estimates.data);
    free(f->block.data);
    free(f->mixed.data);
    sketch_close(&f->sketch);
    algebra_close(&f->algebra);
}

bool shortlist_fit(const struct model *model, const struct matrix *inputs, int threads,
                   const char *path, const struct progress *progress, struct error *err)
{
    struct fitter f = {.model = model,
                       .inputs = inputs,
                       .progress = progress,
                       .count = model->shape.vocabulary,
                       .fitting_tokens = inputs->rows - inputs->rows / HELD_BACK_PART};
    if (inputs->rows < HELD_BACK_PART)
        return fail(err, "there is too little text to fit to; prepare on a longer one");
    bool ok = report(&f, 0, err) && algebra_open(&f.algebra, threads, err) && fit_sketch(&f, err) &&
              report(&f, 0.6, err) && allocate(&f, err);
    if (ok)
        find_frequent(&f);
    ok = ok && measure_rungs(&f, err) && write_file(&f, path, err) && report(&f, 1, err);
    fitter_close(&f);
    return ok;
}
