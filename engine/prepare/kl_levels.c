#include "engine/prepare/kl_levels.h"

#include <stdlib.h>

#include "engine/base/json.h"
#include "engine/base/numbers.h"
#include "engine/prepare/sweep.h"
#include "engine/run/logits.h"

#define KL_LEVELS_KIND "levels 3"

enum { SEQUENCES = 8, PROMPT_TOKENS = 64, SCORED_TOKENS = 128, MIDDLE = 1 };
enum { PILOT_RUNS = 2, PROBE_SEQUENCES = 3 };

#define MIDDLE_BUDGET 0.02
#define RUNG_RATIO 5.0   /* of the KL that a rung is aimed at, to the one below */
#define KL_EXPONENT 2.5  /* KL grows about as this power of the level */
#define RATIO_ABOVE 10.0 /* above the top rung, to be careful, it is taken to rise faster */
#define MAX_HEIGHT 4.0
#define BULGE 0.25       /* halfway between rungs, a tenth less KL */
#define PROBE_HEIGHT 2.0 /* high enough for one band's KL to stand clear of rounding */

/* The share of a budget that held-back text may spend. The bundled text needs little margin, being
 * a mixture that costs more KL than ordinary prose or chat does. */
#define MARGIN 0.8
#define BUNDLED_MARGIN 0.9
#define TAIL_RATIO 12.0 /* the 99th percentile may be this many times that share */

static double spending(const struct kl_levels_summary *s, double kl, double kl_p99)
{
    return fmax(fmax(kl, kl_p99 / TAIL_RATIO) / s->margin, 1e-9);
}

/* Leaving out anything at all changes how later activations are rounded. So KL does not fall with
 * the level to 0, but to a floor, which the two lowest rungs give. */
static double floor_of(const double values[KL_LEVELS_RUNGS])
{
    return fmax(values[0] - fmax(values[1] - values[0], 0) / (RUNG_RATIO - 1), 0);
}

double kl_levels_interpolate(const double values[KL_LEVELS_RUNGS], double height)
{
    const int top = KL_LEVELS_RUNGS - 1;
    if (height == -INFINITY)
        return 0;
    if (height <= 0)
        return floor_of(values) + (values[0] - floor_of(values)) * pow(RUNG_RATIO, height);
    if (height >= top)
        return values[top] * pow(RATIO_ABOVE, height - top);
    int rung = (int)height;
    return pow(values[rung], rung + 1 - height) * pow(values[rung + 1], height - rung);
}

/* The inverse of kl_levels_interpolate(), which stops at the first rung that is above `value`. */
static double height_of(const double values[KL_LEVELS_RUNGS], double value)
{
    const int top = KL_LEVELS_RUNGS - 1;
    if (value < values[0]) {
        double floor = floor_of(values);
        return value <= floor ? -INFINITY
                              : log((value - floor) / (values[0] - floor)) / log(RUNG_RATIO);
    }
    for (int rung = 0; rung < top; rung++)
        if (value < values[rung + 1])
            return rung + log(value / values[rung]) / log(values[rung + 1] / values[rung]);
    return top + log(value / values[top]) / log(RATIO_ABOVE);
}

double kl_levels_height(const struct kl_levels_summary *s, const struct rules *rules, double budget)
{
    double spent[KL_LEVELS_RUNGS];
    for (int rung = 0; rung < KL_LEVELS_RUNGS; rung++)
        spent[rung] = spending(s, s->kl[rung], s->kl_p99[rung]);
    double guard = MIDDLE + log(budget / MIDDLE_BUDGET) / log(RUNG_RATIO);
    /* KL may bulge above the line between two rungs, so go lower the further both are. */
    double height = height_of(spent, budget);
    if (height > 0 && height < KL_LEVELS_RUNGS - 1)
        height -= BULGE * (height - floor(height)) * (ceil(height) - height);
    return fmin(height, rules->guarded ? fmin(guard, MAX_HEIGHT) : MAX_HEIGHT);
}

static int band_of(const struct shape *shape, int layer)
{
    return layer * KL_LEVELS_BANDS / shape->layers;
}

void kl_levels_apply(const struct kl_levels_summary *s, const struct rules *rules, double height,
                     struct selector *selectors)
{
    const struct shape *shape = &rules->model->shape;
    double ratio = pow(RUNG_RATIO, height - MIDDLE);
    double level = s->middle_level * pow(ratio, 1 / KL_EXPONENT);
    for (int l = 0; l < shape->layers; l++)
        selectors[l] = rules_selector(rules, l, level * s->band_factors[band_of(shape, l)],
                                      MIDDLE_BUDGET * ratio);
}

struct climb {
    const struct recipe *recipe;
    const struct rules *rules;
    const struct shape *shape;
    size_t marks; /* of one token */
    struct sample sample;
    int prompt_tokens, scored_tokens; /* of each sequence */
    int probe_sequences;
    struct session *session;
    struct selector *selectors;
    int passes_done, passes;

    /* The dense predictions for the sequence in hand. */
    float *reference;  /* [scored token][vocabulary], probabilities */
    double *entropies; /* [scored token] */

    struct kl_levels_summary summary;
    double *divergences;   /* [rung][token] */
    struct tally *tallies; /* [rung][layers] */
    uint16_t *chosen;      /* as in the levels */

    /* Where the pass in hand puts its results. */
    double *next_divergence;
    uint16_t *pass_chosen;
    int next_token;
};

static double cross_entropy(const float *probabilities, const float *logits, double log_sum,
                            int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += probabilities[i] * (log_sum - logits[i]);
    return sum;
}

static void keep_reference(void *context, int index, const float *logits)
{
    (void)index;
    struct climb *c = context;
    int vocabulary = c->shape->vocabulary, token = c->next_token++;
    float *probabilities = c->reference + (size_t)token * vocabulary;
    double log_sum = logits_log_sum(logits, vocabulary);
    for (int i = 0; i < vocabulary; i++)
        probabilities[i] = expf((float)(logits[i] - log_sum));
    c->entropies[token] = cross_entropy(probabilities, logits, log_sum, vocabulary);
}

static void compare_logits(void *context, int index, const float *logits)
{
    (void)index;
    struct climb *c = context;
    int vocabulary = c->shape->vocabulary, token = c->next_token++;
    double cross = cross_entropy(c->reference + (size_t)token * vocabulary, logits,
                                 logits_log_sum(logits, vocabulary), vocabulary);
    *c->next_divergence++ = cross - c->entropies[token];
}

static void count_marks(void *context, int index, const uint8_t *marks)
{
    (void)index;
    const struct climb *c = context;
    for (size_t i = 0; i < c->marks; i++)
        c->pass_chosen[i] += marks[i] & MARK_CHOSEN;
}

static bool report(void *context, const char *stage, double done, double total)
{
    (void)stage, (void)done, (void)total;
    const struct climb *c = context;
    struct error ignored;
    return progress_report(c->recipe->progress, "checking quality", c->passes_done, c->passes,
                           &ignored);
}

static const int32_t *sequence_tokens(const struct climb *c, int sequence)
{
    return c->sample.tokens + (size_t)sequence * c->sample.length;
}

static bool run_dense(struct climb *c, int sequence, struct error *err)
{
    struct scoring scoring = {c->prompt_tokens, .logits = keep_reference, .context = c};
    c->next_token = 0;
    session_set_selectors(c->session, NULL);
    session_truncate(c->session, 0);
    bool ok =
        session_score(c->session, sequence_tokens(c, sequence), c->sample.length, &scoring, err);
    c->passes_done++;
    return ok;
}

/* Runs what follows the dense prompt again, under `c->selectors`. `chosen` may be NULL. */
static bool run_sparse(struct climb *c, int sequence, double *divergences, uint16_t *chosen,
                       struct error *err)
{
    struct scoring scoring = {
        .logits = compare_logits, .marks = chosen ? count_marks : NULL, .context = c};
    c->next_token = 0;
    c->next_divergence = divergences;
    c->pass_chosen = chosen;
    session_set_selectors(c->session, c->selectors);
    session_truncate(c->session, c->prompt_tokens);
    session_reset_tallies(c->session);
    int kept; /* recurrent state may have gone further back */
    session_tokens(c->session, &kept);
    scoring.dense_tokens = c->prompt_tokens - kept;
    bool ok = session_score(c->session, sequence_tokens(c, sequence) + kept,
                            c->sample.length - kept, &scoring, err);
    c->passes_done++;
    return ok;
}

static double mean(const double *values, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i];
    return sum / count;
}

/* Moves the middle rung to about its budget, on the first sequence. */
static bool aim(struct climb *c, struct error *err)
{
    for (int run = 0; run < PILOT_RUNS; run++) {
        kl_levels_apply(&c->summary, c->rules, MIDDLE, c->selectors);
        if (!run_sparse(c, 0, c->divergences, NULL, err))
            return false;
        double spent = spending(&c->summary, mean(c->divergences, c->scored_tokens), 0);
        c->summary.middle_level *= fmin(fmax(pow(MIDDLE_BUDGET / spent, 1 / KL_EXPONENT), 0.2), 5);
    }
    return true;
}

struct probe {
    double kl, rows_skipped;
};

/* Runs the sequence in hand with one band sparse and the others dense. */
static bool probe_band(struct climb *c, int sequence, int band, struct probe *p, struct error *err)
{
    kl_levels_apply(&c->summary, c->rules, PROBE_HEIGHT, c->selectors);
    for (int l = 0; l < c->shape->layers; l++)
        if (band_of(c->shape, l) != band)
            c->selectors[l] = (struct selector){0};
    if (!run_sparse(c, sequence, c->divergences, NULL, err))
        return false;
    p->kl += mean(c->divergences, c->scored_tokens);
    for (int l = 0; l < c->shape->layers; l++) {
        const struct tally *t = &session_tallies(c->session)[l];
        p->rows_skipped += (double)(2 * t->offered - t->chosen - t->added);
    }
    return true;
}

/* Evens out the KL that the bands pay for a skipped row, which grows as the level squared. */
static bool weigh_bands(struct climb *c, struct error *err)
{
    struct probe probes[KL_LEVELS_BANDS] = {0}, all = {0};
    for (int i = 0; i < c->probe_sequences; i++) {
        int sequence = i * c->sample.sequences / c->probe_sequences;
        if (!run_dense(c, sequence, err) || (i == 0 && !aim(c, err)))
            return false;
        for (int band = 0; band < KL_LEVELS_BANDS; band++)
            if (!probe_band(c, sequence, band, &probes[band], err))
                return false;
    }
    for (int band = 0; band < KL_LEVELS_BANDS; band++) {
        all.kl += probes[band].kl;
        all.rows_skipped += probes[band].rows_skipped;
    }
    for (int band = 0; band < KL_LEVELS_BANDS; band++) {
        const struct probe *p = &probes[band];
        if (p->kl > 0 && p->rows_skipped > 0)
            c->summary.band_factors[band] =
                fmin(fmax(sqrt(all.kl / all.rows_skipped * p->rows_skipped / p->kl), 0.25), 2);
    }
    return true;
}

static bool run_sequence(struct climb *c, int sequence, struct error *err)
{
    size_t layers = c->shape->layers;
    if (!run_dense(c, sequence, err) || (sequence == 0 && !aim(c, err)))
        return false;
    for (int rung = 0; rung < KL_LEVELS_RUNGS; rung++) {
        double *divergences =
            c->divergences + rung * c->summary.tokens + (size_t)sequence * c->scored_tokens;
        kl_levels_apply(&c->summary, c->rules, rung, c->selectors);
        if (!run_sparse(c, sequence, divergences, c->chosen + rung * c->marks, err))
            return false;
        for (size_t l = 0; l < layers; l++)
            tally_add(&c->tallies[rung * layers + l], &session_tallies(c->session)[l]);
    }
    return true;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static bool summarize(struct climb *c, struct error *err)
{
    int tokens = (int)c->summary.tokens;
    for (int rung = 0; rung < KL_LEVELS_RUNGS; rung++) {
        double *divergences = c->divergences + (size_t)rung * tokens;
        double kl = mean(divergences, tokens);
        if (!isfinite(kl))
            return fail(err, "the model's predictions are not numbers; download it again");
        qsort(divergences, tokens, sizeof *divergences, ascending);
        c->summary.kl[rung] = fmax(kl, 0);
        c->summary.kl_p99[rung] = fmax(divergences[tokens * 99 / 100], 0);
    }
    return true;
}

static size_t chosen_bytes(const struct model *m)
{
    return (size_t)KL_LEVELS_RUNGS * m->shape.layers * model_extremes(m).units * sizeof(uint16_t);
}

static bool write_levels(const struct climb *c, const char *path, struct error *err)
{
    struct buffer layers = {0};
    for (int i = 0; i < KL_LEVELS_RUNGS * c->shape->layers; i++) {
        const struct tally *t = &c->tallies[i];
        struct layer_forecast f = {tally_computed(t), (double)t->added / (double)t->offered,
                                   tally_recall(t), tally_precision(t),
                                   (double)t->bytes / (double)t->tokens};
        buffer_append(&layers, &f, sizeof f);
    }
    json_t *metadata =
        json_pack("{s:s, s:s, s:s}", "model", c->rules->model->identity, "predictors",
                  c->rules->predictors.identity, "corpus_identity", c->recipe->corpus->identity);
    struct archive_writer *w = NULL;
    bool ok = ((metadata && !layers.failed) || fail_memory(err)) &&
              (w = archive_create(path, KL_LEVELS_KIND, err)) &&
              archive_add_blob(w, "summary", &c->summary, sizeof c->summary, err) &&
              archive_add_blob(w, "layers", layers.data, layers.size, err) &&
              archive_add_blob(w, "chosen", c->chosen, chosen_bytes(c->rules->model), err) &&
              archive_commit(w, metadata, err);
    archive_writer_close(w);
    json_decref(metadata);
    buffer_free(&layers);
    return ok;
}

static bool climb_open(struct climb *c, struct error *err)
{
    const struct recipe *r = c->recipe;
    const struct shape *shape = c->shape;
    if (!sample_open(&c->sample, r->corpus, &r->corpus->held_back, r->tokenizer,
                     c->rules->exact ? 1 : SEQUENCES,
                     MIN(PROMPT_TOKENS + SCORED_TOKENS, shape->max_positions), err))
        return false;
    c->prompt_tokens = c->sample.length * PROMPT_TOKENS / (PROMPT_TOKENS + SCORED_TOKENS);
    c->scored_tokens = c->sample.length - c->prompt_tokens;
    /* In a ReLU model it is each layer's recall that binds, not the sharing of KL. */
    if (!c->rules->exact && !c->rules->guarded)
        c->probe_sequences = MIN(PROBE_SEQUENCES, c->sample.sequences);
    c->passes = c->sample.sequences * (1 + KL_LEVELS_RUNGS) +
                c->probe_sequences * (1 + KL_LEVELS_BANDS) +
                PILOT_RUNS * (c->probe_sequences ? 2 : 1);
    for (int band = 0; band < KL_LEVELS_BANDS; band++)
        c->summary.band_factors[band] = 1;
    c->summary.tokens = (int64_t)c->sample.sequences * c->scored_tokens;
    c->summary.margin = r->corpus->bundled ? BUNDLED_MARGIN : MARGIN;
    c->marks = (size_t)shape->layers * model_extremes(c->rules->model).units;
    c->summary.middle_level = 0.3 / sqrt((double)c->marks);

    c->selectors = calloc(shape->layers, sizeof *c->selectors);
    c->reference = calloc((size_t)c->scored_tokens * shape->vocabulary, sizeof *c->reference);
    c->entropies = calloc(c->scored_tokens, sizeof *c->entropies);
    c->divergences = calloc(KL_LEVELS_RUNGS * c->summary.tokens, sizeof *c->divergences);
    c->tallies = calloc((size_t)KL_LEVELS_RUNGS * shape->layers, sizeof *c->tallies);
    c->chosen = calloc(1, chosen_bytes(c->rules->model));
    if (!c->selectors || !c->reference || !c->entropies || !c->divergences || !c->tallies ||
        !c->chosen)
        return fail_memory(err);
    c->session = sweep_open_session(r, c->rules->model, &c->sample, false, err);
    return c->session != NULL;
}

static void climb_close(struct climb *c)
{
    sweep_close_session(c->recipe, c->session);
    sample_close(&c->sample);
    free(c->selectors);
    free(c->reference);
    free(c->entropies);
    free(c->divergences);
    free(c->tallies);
    free(c->chosen);
}

bool kl_levels_measure(const struct recipe *r, const struct rules *rules, const char *path,
                       struct error *err)
{
    struct climb c = {.recipe = r, .rules = rules, .shape = &rules->model->shape};
    struct progress progress = {report, &c};
    bool ok = climb_open(&c, err);
    if (ok)
        session_set_progress(c.session, &progress);
    ok = ok && weigh_bands(&c, err);
    for (int sequence = 0; ok && sequence < c.sample.sequences; sequence++)
        ok = run_sequence(&c, sequence, err);
    ok = ok && (report(&c, NULL, 0, 0) || fail_cancelled(err)) && summarize(&c, err) &&
         write_levels(&c, path, err);
    climb_close(&c);
    return ok;
}

bool kl_levels_open(struct kl_levels *l, const struct rules *rules, const char *path,
                    struct error *err)
{
    const struct shape *shape = &rules->model->shape;
    *l = (struct kl_levels){0};
    struct archive *a = &l->archive;
    if (!archive_open(a, path, KL_LEVELS_KIND, err))
        return false;
    if (!json_member_is(a->metadata, "model", rules->model->identity) ||
        !json_member_is(a->metadata, "predictors", rules->predictors.identity) ||
        !json_get_string(a->metadata, "corpus_identity", &l->corpus_identity))
        return fail(err, "%s is for other selectors; prepare the model again", path);
    size_t layers_bytes = sizeof *l->layers * KL_LEVELS_RUNGS * shape->layers;
    return (l->summary = archive_blob(a, "summary", sizeof *l->summary, err)) &&
           (l->layers = archive_blob(a, "layers", layers_bytes, err)) &&
           (l->chosen = archive_blob(a, "chosen", chosen_bytes(rules->model), err));
}

void kl_levels_close(struct kl_levels *l)
{
    archive_close(&l->archive);
    *l = (struct kl_levels){0};
}
