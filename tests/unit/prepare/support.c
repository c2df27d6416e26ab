#include "tests/unit/prepare/support.h"

#include <criterion/criterion.h>
#include <math.h>

#include "engine/prepare/fitted.h"
#include "engine/prepare/profiler.h"
#include "tests/support/scratch.h"

struct subject subject_trained(void)
{
    struct error err = {0};
    struct subject s = {.recipe = {.precision = PRECISION_Q8, .folder = scratch_path("cache")}};
    MUST(s.recipe.source = source_open(TRAINED_OPT, &err));
    MUST(s.recipe.tokenizer = tokenizer_open(TRAINED_OPT, &err));
    MUST(s.recipe.pool = pool_open(1, &err));
    const char *text = corpus_benchmark_text();
    MUST(tokenizer_encode(s.recipe.tokenizer, text, strlen(text), ENCODE_PLAIN, &s.unseen, &err));
    return s;
}

struct model *synthetic_model(struct synthetic spec)
{
    struct error err = {0};
    spec.shape.vocabulary = 1024;
    struct model *model = synthetic_open(&spec, &err);
    MUST(model);
    return model;
}

struct subject subject_synthetic(struct model *model, enum selector_kind selector,
                                 const struct progress *progress)
{
    struct error err = {0};
    struct subject s = subject_trained();
    struct corpus corpus;
    MUST(corpus_bundled(&corpus, &err));
    struct recipe r = s.recipe;
    r.corpus = &corpus;
    r.selector = selector;
    r.progress = progress;
    struct preparation *p = calloc(1, sizeof *p);
    p->model = s.model = model;
    p->selectors = calloc(model->shape.layers, sizeof *p->selectors);
    s.preparation = p;
    s.synthetic = true;

    const char *profile = scratch_path("profile"), *predictors = scratch_path("predictors");
    MUST(profiler_run(&r, model, scratch_path("profiling"), profile, &err));
    MUST(p->profile = profile_open(profile, &model->shape, model->layers, &err));
    if (layer_divisible(model->layers)->slice_neurons && !layer_skips_in_experts(model->layers)) {
        corpus_close(&corpus);
        free(p->selectors);
        p->selectors = NULL;
        return s;
    }
    if (predictors_wanted(model, selector))
        MUST(predictors_fit(&r, model, p->profile, scratch_path("fitting"), predictors, &err));
    MUST(rules_open(&p->rules, model, p->profile, selector, predictors, &err));
    MUST(kl_levels_measure(&r, &p->rules, scratch_path("levels"), &err));
    MUST(kl_levels_open(&p->levels, &p->rules, scratch_path("levels"), &err));
    corpus_close(&corpus);
    return s;
}

static void close_model(struct subject *s)
{
    preparation_close(s->preparation);
    if (s->synthetic)
        synthetic_close(s->model);
    else
        model_close(s->model);
}

enum prepared subject_reopen(struct subject *s)
{
    close_model(s);
    return prepare_open(&s->recipe, &s->model, &s->preparation);
}

void subject_close(struct subject *s)
{
    close_model(s);
    token_list_free(&s->unseen);
    pool_close(s->recipe.pool);
    tokenizer_close((struct tokenizer *)s->recipe.tokenizer);
    source_close((struct source *)s->recipe.source);
}

struct session *subject_session(const struct subject *s)
{
    struct error err = {0};
    struct session_options options = {.context = CHUNK_TOKENS, .kv = KV_Q8, .pool = s->recipe.pool};
    struct session *session = session_open(s->model, &options, &err);
    MUST(session);
    return session;
}

struct recording {
    int vocabulary;
    double *log_probabilities; /* [position][vocabulary] */
};

static void record(void *context, int index, const float *logits)
{
    const struct recording *r = context;
    double sum = 0;
    for (int i = 0; i < r->vocabulary; i++)
        sum += exp((double)logits[i]);
    double log_sum = log(sum);
    for (int i = 0; i < r->vocabulary; i++)
        r->log_probabilities[(size_t)index * r->vocabulary + i] = logits[i] - log_sum;
}

struct verdict judge(const struct subject *s, const struct selector *selectors,
                     const struct token_list *tokens, int chunks, int length)
{
    struct error err = {0};
    struct verdict v = {0};
    struct session *session = subject_session(s);
    int vocabulary = s->model->shape.vocabulary, scored = chunks * (length / 2);
    struct recording runs[2];
    for (int run = 0; run < 2; run++)
        runs[run] = (struct recording){vocabulary, calloc(length, vocabulary * sizeof(double))};
    cr_assert_gt(tokens->count, chunks * length);

    for (int chunk = 0; chunk < chunks; chunk++) {
        const int32_t *ids = tokens->ids + chunk * length;
        for (int run = 0; run < 2; run++) {
            struct scoring scoring = {length / 2, true, .logits = record, .context = &runs[run]};
            session_truncate(session, 0);
            session_reset_tallies(session);
            session_set_selectors(session, run ? selectors : NULL);
            MUST(session_score(session, ids, length, &scoring, &err));
        }
        for (int l = 0; l < s->model->shape.layers; l++)
            tally_add(&v.layers[l], &session_tallies(session)[l]);
        for (int t = length / 2; t < length; t++) {
            const double *dense = runs[0].log_probabilities + (size_t)t * vocabulary;
            const double *sparse = runs[1].log_probabilities + (size_t)t * vocabulary;
            v.dense_perplexity -= dense[ids[t + 1]] / scored;
            v.perplexity -= sparse[ids[t + 1]] / scored;
            for (int i = 0; i < vocabulary; i++) {
                v.kl += exp(dense[i]) * (dense[i] - sparse[i]) / scored;
                v.worst_logit_change = fmax(v.worst_logit_change, fabs(dense[i] - sparse[i]));
            }
        }
    }
    v.perplexity = exp(v.perplexity);
    v.dense_perplexity = exp(v.dense_perplexity);
    free(runs[0].log_probabilities);
    free(runs[1].log_probabilities);
    session_close(session);
    return v;
}

char *numbered_words(int count)
{
    struct buffer text = {0};
    for (int i = 0; i < count; i++)
        buffer_printf(&text, "w%d%c", i, i % 12 == 11 ? '\n' : ' ');
    return buffer_take(&text);
}
