#include "engine/vocabulary/shortlist.h"

#include "engine/base/json.h"
#include "engine/base/numbers.h"

#define BUDGET_SHARE 0.15
#define OTHER_TEXT_MARGIN 1.5
#define MOST_BYTES_SHARE 0.7 /* scattered rows are slower to read than the whole head */
#define NEGLIGIBLE_LOGIT 6   /* this far below the peak, tokens are left out of the normaliser */
enum { LEAST_TOKENS = 8192, LEAST_WIDTH = 256, LEVELS_PER_RUNG = 8, LANES = 16 };

bool shortlist_is_wanted(const struct shape *shape)
{
    return shape->vocabulary >= LEAST_TOKENS && shape->width >= LEAST_WIDTH;
}

static bool open_linear(const struct archive *a, const char *name, const char *bias, int rows,
                        int width, struct linear *out, struct error *err)
{
    return archive_matrix(a, name, rows, width, &out->matrix, err) &&
           (out->bias = archive_blob(a, bias, (size_t)rows * sizeof(float), err));
}

static bool is_sound(const struct shortlist *v, const struct shape *shape)
{
    for (int i = 0; i < v->frequent_count; i++)
        if (v->frequent[i] <= (i ? v->frequent[i - 1] : -1) || v->frequent[i] >= shape->vocabulary)
            return false;
    return v->score.matrix.width <= SHORTLIST_MAX_RANK;
}

bool shortlist_open(struct shortlist *v, const char *path, const struct shape *shape,
                    struct error *err)
{
    *v = (struct shortlist){0};
    const struct archive *a = &v->archive;
    if (!archive_open(&v->archive, path, SHORTLIST_KIND, err) ||
        !open_linear(a, "score", "score bias", shape->vocabulary, 0, &v->score, err) ||
        !open_linear(a, "project", "project bias", v->score.matrix.width + 1, shape->width,
                     &v->project, err))
        return false;
    int64_t count = 0;
    json_get_integer(a->metadata, "frequent", &count);
    v->frequent_count = (int)MIN(MAX(count, 0), shape->vocabulary);
    if (!(v->frequent = archive_blob(a, "frequent", v->frequent_count * sizeof(int32_t), err)))
        return false;
    if (!is_sound(v, shape))
        return fail(err, "%s is damaged; prepare the model again", path);
    return (v->rungs = archive_blob(a, "rungs", SHORTLIST_RUNGS * sizeof *v->rungs, err));
}

void shortlist_close(struct shortlist *v)
{
    archive_close(&v->archive);
    *v = (struct shortlist){0};
}

double shortlist_bytes(const struct shortlist *v, const struct model *model, double exact_rows)
{
    const struct matrix *head = &model->head.matrix;
    return (double)(matrix_bytes(&v->project.matrix) + matrix_bytes(&v->score.matrix) +
                    sizeof(float) * (size_t)head->rows) +
           exact_rows * (double)row_bytes(head->type, head->width);
}

/* The figures grow or fall as powers of the cutoff. */
static double blend(double low, double high, double share)
{
    return low > 0 && high > 0 ? low * pow(high / low, share) : low + (high - low) * share;
}

struct shortlist_rung shortlist_level(const struct shortlist *v, const struct model *model,
                                      double budget)
{
    struct shortlist_rung level = {0};
    for (int i = 0; v->rungs && budget > 0 && i < (SHORTLIST_RUNGS - 1) * LEVELS_PER_RUNG; i++) {
        const struct shortlist_rung *low = &v->rungs[i / LEVELS_PER_RUNG], *high = low + 1;
        double share = (double)(i % LEVELS_PER_RUNG) / LEVELS_PER_RUNG;
        struct shortlist_rung next = {blend(low->cutoff, high->cutoff, share),
                                      blend(low->kl, high->kl, share) * OTHER_TEXT_MARGIN,
                                      blend(low->exact_rows, high->exact_rows, share)};
        if (!(next.kl <= budget * BUDGET_SHARE && next.cutoff > 0))
            break;
        level = next;
    }
    bool pays =
        level.cutoff > 0 && shortlist_bytes(v, model, level.exact_rows) <=
                                MOST_BYTES_SHARE * (double)matrix_bytes(&model->head.matrix);
    return pays ? level : (struct shortlist_rung){0};
}

/* The loops over LANES are for the compiler to vectorise. */
void shortlist_complete(float *restrict estimates, const float *restrict biases, float shift,
                        int count)
{
    int i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            estimates[i + lane] += biases[i + lane] + shift;
    for (; i < count; i++)
        estimates[i] += biases[i] + shift;
}

static float find_peak(const float *logits, int count)
{
    float peaks[LANES], peak = logits[0];
    for (int lane = 0; lane < LANES; lane++)
        peaks[lane] = peak;
    int i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            peaks[lane] = MAX(logits[i + lane], peaks[lane]);
    for (; i < count; i++)
        peak = MAX(logits[i], peak);
    for (int lane = 0; lane < LANES; lane++)
        peak = MAX(peaks[lane], peak);
    return peak;
}

int shortlist_list_likely(const float *logits, const bool *exact, int count, double cutoff,
                          int32_t *list)
{
    float peak = find_peak(logits, count), least = peak + (float)log(cutoff), total = 0;
    int candidates = 0, likely = 0;
    for (int token = 0; token < count; token++) {
        list[candidates] = token;
        candidates += logits[token] >= least;
    }
    for (int i = 0; i < candidates; i++)
        if (logits[list[i]] > peak - NEGLIGIBLE_LOGIT)
            total += expf(logits[list[i]] - peak);
    least += logf(total);
    for (int i = 0; i < candidates; i++) {
        int32_t token = list[likely] = list[i];
        likely += (logits[token] >= least) & !exact[token];
    }
    return likely;
}
