/* Profiles and selectors for each kind of layer, on random models. */

#include <criterion/criterion.h>
#include <math.h>

#include "engine/pack/quantize.h"
#include "engine/prepare/fitted.h"
#include "engine/prepare/importance.h"
#include "engine/prepare/low_rank.h"
#include "engine/prepare/profiler.h"
#include "engine/run/logits.h"
#include "tests/support/families.h"
#include "tests/support/scratch.h"
#include "tests/unit/prepare/support.h"

enum { NEURONS = 192, WIDTH = 64 };

static struct synthetic small(struct synthetic spec)
{
    spec.shape.layers = 2;
    spec.shape.width = WIDTH;
    spec.heads = spec.kv_heads = 2;
    spec.neurons = NEURONS;
    spec.shape.max_positions = CHUNK_TOKENS;
    return spec;
}

static struct subject prepared(struct synthetic spec, enum selector_kind selector)
{
    return subject_synthetic(synthetic_model(spec), selector, NULL);
}

/* In chunks as long as those that fitting checks: random attention fades as a context grows. */
static struct verdict judge_at(const struct subject *s, double budget)
{
    return judge(s, preparation_selectors(s->preparation, budget), &s->unseen, 6, 192);
}

Test(families, the_gate_selector_on_gated_relu_equals_dense)
{
    struct synthetic spec = small(synthetic_swiglu());
    spec.activation = ACTIVATION_RELU;
    struct subject s = prepared(spec, SELECTOR_GATE);
    const struct selector *selectors = preparation_selectors(s.preparation, FAST);
    cr_expect(selectors[1].kind == SELECTOR_GATE &&
              selector_is_exact(&selectors[1], &s.model->layers[1]));
    struct verdict v = judge_at(&s, FAST);
    cr_expect_leq(v.worst_logit_change, 1e-4);
    cr_expect_float_eq(tally_computed(&v.layers[1]), 0.5, 0.1); /* half of random gates are open */
    subject_close(&s);
}

static void expect_budgets_kept(struct synthetic spec, enum selector_kind forced,
                                enum selector_kind kind)
{
    static const double budgets[] = {0.005, SAFE, 0.05, FAST};
    struct subject s = prepared(spec, forced);
    cr_expect_eq(preparation_selectors(s.preparation, SAFE)[0].kind, kind);
    uint64_t added = UINT64_MAX;
    for (size_t i = 0; i < COUNT_OF(budgets); i++) {
        struct verdict v = judge_at(&s, budgets[i]);
        /* The named budgets lie near rungs that were measured; the others are interpolated. */
        double slack = budgets[i] == SAFE || budgets[i] == FAST ? 1 : 1.1;
        cr_expect(v.kl <= slack * budgets[i] && v.kl >= budgets[i] / 4, "%g of %g", v.kl,
                  budgets[i]);
        cr_expect_lt(v.layers[0].added, added);
        added = v.layers[0].added;

        float rates[NEURONS];
        double chosen = 0;
        preparation_chosen_rates(s.preparation, budgets[i], 0, rates);
        for (int n = 0; n < NEURONS; n++)
            chosen += rates[n] / NEURONS;
        cr_expect_float_eq(chosen, tally_computed(&v.layers[0]), 0.06, "%g, not %g, at %g", chosen,
                           tally_computed(&v.layers[0]), budgets[i]);
        cr_expect_float_eq(preparation_layer_forecast(s.preparation, budgets[i], 0).computed,
                           chosen, 1e-4);
    }
    subject_close(&s);
}

Test(families, swiglu_spends_each_budget_and_no_more)
{
    expect_budgets_kept(small(synthetic_swiglu()), SELECTOR_DENSE, SELECTOR_GATE);
}

Test(families, so_does_ungated_gelu)
{
    struct synthetic spec = small(synthetic_relu());
    spec.activation = ACTIVATION_GELU_TANH;
    expect_budgets_kept(spec, SELECTOR_DENSE, SELECTOR_UP);
}

Test(families, and_a_predictor_that_is_forced_on_swiglu)
{
    expect_budgets_kept(small(synthetic_swiglu()), SELECTOR_PREDICTOR, SELECTOR_PREDICTOR);
}

/* What a plain dense run of the profile's tokens shows of the last layer. */
struct census {
    const struct model *model;
    float level;
    int position;
    uint32_t firings[NEURONS];
    double sizes[NEURONS], energy, quiet_energy;
};

static void take_census(void *context, enum tap tap, int layer, const float *values, size_t stride,
                        int tokens)
{
    struct census *c = context;
    if (tap != TAP_NEURONS || layer != 1)
        return;
    const struct ffn *l = &c->model->layers[layer].ffn;
    for (int t = 0; t < tokens; t++, c->position++)
        for (int n = 0; n < NEURONS && c->position % CHUNK_TOKENS >= LEAD_TOKENS; n++) {
            double size = fabsf(values[t * stride + n]) * l->down_norm[n];
            c->firings[l->source_index[n]] += size > c->level;
            c->sizes[l->source_index[n]] += size;
            c->energy += size * size;
            c->quiet_energy += size > c->level ? 0 : size * size;
        }
}

Test(families, a_profile_counts_what_a_whole_run_sees)
{
    struct error err = {0};
    struct subject s = prepared(small(synthetic_swiglu()), SELECTOR_DENSE);
    const struct profile *profile = preparation_profile(s.preparation);
    const struct layer_profile *layer = &profile->layers[1];
    struct census c = {.model = s.model, .level = layer->summary.firing_level};
    struct corpus corpus;
    struct sample sample;
    MUST(corpus_bundled(&corpus, &err));
    MUST(sample_open(&sample, &corpus, &corpus.fitting, s.recipe.tokenizer, 8, CHUNK_TOKENS, &err));
    struct session *session = subject_session(&s);
    struct scoring scoring = {.observer = &(struct observer){take_census, &c}};
    for (int i = 0; i < sample.sequences; i++) {
        session_truncate(session, 0);
        MUST(
            session_score(session, sample.tokens + i * CHUNK_TOKENS, CHUNK_TOKENS, &scoring, &err));
    }

    cr_expect_float_eq(c.quiet_energy / c.energy, 0.02, 0.002);
    int32_t order[NEURONS];
    profile_order(layer, order);
    for (int n = 0; n < NEURONS; n++) {
        cr_assert_leq(abs((int)layer->firings[n] - (int)c.firings[n]), 1, "neuron %d", n);
        cr_assert_float_eq(layer->mean_sizes[n] * profile->tokens / c.sizes[n], 1, 1e-4);
        cr_assert(n == 0 || layer->firings[order[n]] <= layer->firings[order[n - 1]]);
    }
    session_close(session);
    sample_close(&sample);
    corpus_close(&corpus);
    subject_close(&s);
}

static bool keep_no_record(void *context, int layer, const float *residual, struct buffer *record,
                           struct error *err)
{
    (void)context, (void)layer, (void)residual, (void)err;
    buffer_add(record, "none");
    return true;
}

static void see_nothing(void *context, const struct sighting *s)
{
    (void)context, (void)s;
}

Test(families, a_sweep_gives_transformers_answers_where_layers_share_caches)
{
    struct error err = {0};
    struct subject s = subject_trained();
    struct family_case c = family_case_named("gemma4-e");
    const struct model *m = s.model = pack_and_open(c.path, NULL, s.recipe.pool);
    s.recipe.corpus = &(struct corpus){0};
    s.recipe.precision = PRECISION_F16;
    struct sample samples[] = {{.tokens = c.tokens + 9, .sequences = 1, .length = 20},
                               {.tokens = c.tokens, .sequences = 1, .length = c.count}};
    struct sweep sweep = {&s.recipe, m, "",          NULL,
                          samples,   2, see_nothing, .finish = keep_no_record};
    struct archive_writer *out = archive_create(scratch_path("out"), "test", &err);
    float *residual = sweep_run(&sweep, out, &err), normed[WIDTH], row[WIDTH], logits[WIDTH];
    MUST(residual);
    for (int at = 0; at + 1 < c.count; at++) {
        head_input(m, residual + (20 + at) * WIDTH, normed);
        for (int v = 0; v < m->shape.vocabulary; v++) {
            row_decode(m->head.matrix.type, matrix_row(&m->head.matrix, v), WIDTH, row);
            float dot = 0;
            for (int i = 0; i < WIDTH; i++)
                dot += row[i] * normed[i];
            logits[v] = m->shape.logit_cap * tanhf(dot / m->shape.logit_cap);
        }
        double logprob = logits[c.tokens[at + 1]] - logits_log_sum(logits, m->shape.vocabulary);
        cr_assert(isnan(c.logprobs[at]) || fabs(logprob - c.logprobs[at]) <= c.tolerance);
    }
    free(residual);
    archive_writer_close(out);
    subject_close(&s);
}

Test(families, a_rare_huge_neuron_does_not_silence_the_others)
{
    struct synthetic spec = small(synthetic_relu());
    spec.activation = ACTIVATION_GELU_TANH;
    struct model *model = synthetic_model(spec);
    struct ffn *layer = &model->layers[1].ffn;
    float biases[NEURONS], lengths[NEURONS];
    memcpy(biases, layer->up.bias, sizeof biases);
    memcpy(lengths, layer->down_norm, sizeof lengths);
    biases[0] = -5;
    lengths[0] *= 1e6F;
    layer->up.bias = biases;
    layer->down_norm = lengths;
    struct subject s = subject_synthetic(model, SELECTOR_DENSE, NULL);
    cr_expect_gt(preparation_profile(s.preparation)->layers[1].summary.firing_share, 0.1);
    subject_close(&s);
}

Test(families, a_layer_whose_errors_cost_more_gets_a_lower_level)
{
    struct synthetic spec = small(synthetic_swiglu());
    struct model *model = synthetic_model(spec);
    float lengths[NEURONS]; /* understated, so that the last layer's errors only look small */
    for (int n = 0; n < NEURONS; n++)
        lengths[n] = model->layers[1].ffn.down_norm[n] / 2;
    model->layers[1].ffn.down_norm = lengths;
    struct subject s = subject_synthetic(model, SELECTOR_DENSE, NULL);
    const double *factors = s.preparation->levels.summary->band_factors;
    cr_expect_lt(factors[KL_LEVELS_BANDS / 2], 0.9 * factors[0]);
    subject_close(&s);
}

Test(families, every_routing_is_counted)
{
    struct subject s = prepared(small(synthetic_experts()), SELECTOR_DENSE);
    const struct experts *experts = &s.model->layers[1].experts;
    const struct profile *profile = preparation_profile(s.preparation);
    int routed = 0;
    for (int e = 0; e < experts->count; e++)
        routed += profile->layers[1].firings[e];
    cr_expect_eq(routed, profile->tokens * experts->used);
    cr_expect_null(preparation_selectors(s.preparation, SAFE));
    subject_close(&s);
}

static struct synthetic small_relu_experts(void)
{
    struct synthetic spec = small(synthetic_relu_experts());
    spec.experts = 3;
    spec.firing_share = 0.1F;
    return spec;
}

/* The planted biases make the first neurons of each expert fire most. */
Test(families, the_neurons_of_relu_experts_are_profiled)
{
    struct subject s = prepared(small_relu_experts(), SELECTOR_UP);
    const struct layer_profile *seen = &preparation_profile(s.preparation)->layers[1];
    for (int e = 0, size = NEURONS / 3; e < 3; e++) {
        const uint16_t *firings = seen->neuron_firings + e * size;
        cr_expect(firings[0] <= seen->firings[e] && firings[0] > seen->firings[e] / 3);
        cr_expect_lt(firings[size - 1], seen->firings[e] / 20);
    }
    struct verdict v = judge_at(&s, SAFE);
    cr_expect_eq(v.worst_logit_change, 0);
    cr_expect_float_eq(seen->summary.firing_share, tally_firing(&v.layers[1]), 0.01);
    subject_close(&s);
}

Test(families, predictors_inside_experts_keep_their_hit_rate_and_the_budget)
{
    struct subject s = prepared(small_relu_experts(), SELECTOR_PREDICTOR);
    struct verdict v = judge_at(&s, SAFE);
    cr_expect_leq(v.kl, SAFE);
    for (int l = 0; l < 2; l++) {
        const struct tally *t = &v.layers[l];
        cr_expect(tally_recall(t) > 0.98 && tally_recall(t) < 1, "%g", tally_recall(t));
        cr_expect_lt(tally_computed(t), 0.6, "%g", tally_computed(t));
        cr_expect_float_eq(preparation_layer_forecast(s.preparation, SAFE, l).computed,
                           tally_computed(t), 0.03);
    }
    subject_close(&s);
}

Test(families, a_gate_watches_matrices_from_the_profile_and_changes_nothing)
{
    struct synthetic spec = small(synthetic_swiglu());
    spec.slice_neurons = 128;
    struct subject s = prepared(spec, SELECTOR_DENSE);
    const struct layer_profile *seen = &preparation_profile(s.preparation)->layers[1];
    struct slice last = ffn_slice(&s.model->layers[1].ffn, 1);
    double square = 0;
    for (int row = 0; row < WIDTH; row++) {
        float values[NEURONS];
        row_decode(last.down.type, matrix_row(&last.down, row), last.neurons, values);
        square += values[5] * values[5];
    }
    cr_expect_float_eq(seen->down_norms[128 + 5] / sqrt(square), 1, 1e-5);

    struct selector selectors[2];
    preparation_exact_selectors(s.preparation, true, selectors);
    struct verdict v = judge(&s, selectors, &s.unseen, 2, 192);
    cr_expect_eq(v.worst_logit_change, 0);
    cr_expect_eq(tally_computed(&v.layers[1]), 1);
    cr_expect_float_eq(tally_firing(&v.layers[1]), seen->summary.firing_share, 0.05);
    cr_expect_lt(tally_watched(&v.layers[1]), 0.9);
    cr_expect_gt(tally_watched_recall(&v.layers[1]), 0.95);
    subject_close(&s);
}

Test(families, recurrent_layers_and_ones_with_no_ffn_keep_the_budget)
{
    struct synthetic spec = small(synthetic_swiglu());
    spec.shape.layers = 5;
    spec.activation = ACTIVATION_RELU_SQUARED;
    spec.gated = false;
    spec.recurrence = MIXER_MAMBA;
    spec.one_block = true;
    struct subject s = prepared(spec, SELECTOR_DENSE);
    struct verdict v = judge_at(&s, SAFE);
    cr_expect_leq(v.kl, SAFE);
    for (int l = 0; l < spec.shape.layers; l++)
        cr_expect(s.model->layers[l].ffn.neurons ? v.layers[l].added < v.layers[l].offered
                                                 : v.layers[l].offered == 0,
                  "layer %d", l);
    subject_close(&s);
}

static struct matrix rounded(struct floats rows)
{
    size_t stride = row_bytes(WEIGHT_F16, rows.width);
    uint8_t *data = calloc(1, stride * rows.rows + WEIGHT_SLACK_BYTES);
    for (int row = 0; row < rows.rows; row++)
        row_quantize(WEIGHT_F16, floats_row(rows, row), NULL, rows.width, data + row * stride);
    free(rows.data);
    return (struct matrix){data, stride, WEIGHT_F16, rows.rows, rows.width};
}

/* In PowerInfer's form: gate . (ReLU(r) - ReLU(-r)), for the residual r. It knows nothing of the
 * norm's weights, so it is good but not perfect. */
static struct predictor powerinfer_predictor(const struct layer *layer)
{
    struct floats project = floats_new(2 * WIDTH, WIDTH), score = floats_new(NEURONS, 2 * WIDTH);
    floats_decode(floats_columns(score, 0, WIDTH), &layer->ffn.gate.matrix, 0);
    for (int i = 0; i < WIDTH; i++) {
        floats_row(project, i)[i] = 1;
        floats_row(project, WIDTH + i)[i] = -1;
        for (int n = 0; n < NEURONS; n++)
            floats_row(score, n)[WIDTH + i] = -floats_row(score, n)[i];
    }
    return (struct predictor){{rounded(project), NULL}, {rounded(score), NULL}, true, true};
}

static void expect_own_predictors_used(bool parallel)
{
    struct synthetic spec = small(synthetic_swiglu());
    spec.activation = ACTIVATION_RELU;
    spec.parallel = parallel;
    struct model *model = synthetic_model(spec);
    struct predictor own[2];
    for (int l = 0; l < 2; l++)
        own[l] = powerinfer_predictor(&model->layers[l]);
    static const float counts[2 * NEURONS]; /* the stored order is taken to follow them */
    model->predictors = own;
    model->activation_counts = counts;

    struct subject s = subject_synthetic(model, SELECTOR_DENSE, NULL);
    struct verdict v = judge_at(&s, SAFE);
    for (int l = 0; l < 2; l++) {
        cr_expect(preparation_profile(s.preparation)->keeps_order);
        cr_expect_eq(preparation_selectors(s.preparation, SAFE)[l].predictor.score.matrix.data,
                     own[l].score.matrix.data);
        cr_expect_float_eq(tally_recall(&v.layers[l]), 0.99, 0.005, "%g",
                           tally_recall(&v.layers[l]));
        cr_expect_lt(tally_computed(&v.layers[l]), 1.25 * tally_firing(&v.layers[l]));
        free((void *)own[l].project.matrix.data);
        free((void *)own[l].score.matrix.data);
    }
    model->predictors = NULL;
    subject_close(&s);
}

Test(families, a_models_own_predictors_get_thresholds_for_the_budget)
{
    expect_own_predictors_used(false);
}

Test(families, also_where_the_ffn_runs_beside_attention)
{
    expect_own_predictors_used(true);
}

static bool note_passes(void *context, const char *stage, double done, double total)
{
    (void)done;
    if (strcmp(stage, "checking quality") == 0)
        *(double *)context = total;
    return true;
}

Test(families, a_deeper_model_takes_no_more_passes)
{
    double passes[2] = {0};
    for (int i = 0; i < 2; i++) {
        struct synthetic spec = small(synthetic_swiglu());
        spec.shape.layers = i ? 6 : 1;
        struct progress progress = {note_passes, &passes[i]};
        struct subject s = subject_synthetic(synthetic_model(spec), SELECTOR_DENSE, &progress);
        subject_close(&s);
    }
    cr_expect(passes[0] > 0 && passes[0] == passes[1]);
}
