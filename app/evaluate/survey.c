#include "app/evaluate/survey.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "app/output/console.h"
#include "engine/base/numbers.h"
#include "engine/prepare/profiler.h"
#include "engine/run/logits.h"

enum { SHORTEST_CHUNK = 4 * LEAD_TOKENS };

struct surveyor {
    struct survey *survey;
    const struct survey_terms *terms;
    const struct model *model;
    size_t token_units;

    struct token_list chunk;
    int chunk_number;
    float *reference;    /* [half a chunk][vocabulary] */
    double *divergences; /* [budget][most_scored] */
    size_t most_scored, scored;

    /* Of the pass in hand. */
    int budget; /* -1 for the reference */
    int rows;
};

static bool count_token(void *context, const struct probed_token *token, struct error *err)
{
    const struct surveyor *v = context;
    if (token->index >= LEAD_TOKENS) {
        v->survey->tokens++;
        for (size_t i = 0; i < v->token_units; i++)
            v->survey->firings[i] += (token->marks[i] & MARK_FIRED) != 0;
    }
    return !v->terms->trace ||
           trace_write_firings(v->terms->trace, v->terms->runtime, v->chunk_number,
                               v->chunk.ids[token->index], token, err);
}

static void take_logits(void *context, int index, const float *logits)
{
    (void)index;
    struct surveyor *v = context;
    int vocabulary = v->model->shape.vocabulary, row = v->rows++;
    float *reference = v->reference + (size_t)row * vocabulary;
    if (v->budget < 0)
        memcpy(reference, logits, vocabulary * sizeof *logits);
    else
        v->divergences[v->budget * v->most_scored + v->scored + row] =
            logits_divergence(reference, logits, vocabulary);
}

static bool run_second_half(struct surveyor *v, int budget, struct error *err)
{
    struct runtime *r = v->terms->runtime;
    int half = v->chunk.count / 2, kept;
    v->budget = budget;
    v->rows = 0;
    runtime_set_sparsity(r, budget < 0 ? 0 : v->terms->budgets[budget]);
    session_truncate(r->session, half);
    session_tokens(r->session, &kept); /* recurrent state may have gone further back */
    session_reset_tallies(r->session);
    struct scoring scoring = {half - kept, .logits = take_logits, .context = v};
    if (!session_score(r->session, v->chunk.ids + kept, v->chunk.count - kept, &scoring, err))
        return false;
    for (int l = 0; budget >= 0 && l < v->model->shape.layers; l++)
        tally_add(&v->survey->costs[budget].tallies[l], &session_tallies(r->session)[l]);
    return true;
}

static bool run_chunk(struct surveyor *v, struct error *err)
{
    const struct runtime *r = v->terms->runtime;
    session_truncate(r->session, 0);
    bool ok =
        probe_read(r, v->chunk.ids, v->chunk.count, &(struct probe_listener){count_token, v}, err);
    for (int budget = -1; ok && v->terms->budget_count && budget < v->terms->budget_count; budget++)
        ok = run_second_half(v, budget, err);
    v->scored += v->rows;
    return ok;
}

static bool run_chunks(struct surveyor *v, const struct token_list *tokens, struct error *err)
{
    int32_t bos = tokenizer_bos(v->terms->runtime->model->tokenizer);
    int step = v->terms->runtime->context - (bos != NO_TOKEN);
    int chunks = MIN((tokens->count + step - SHORTEST_CHUNK) / step, v->terms->chunks);
    if (chunks == 0)
        return fail(err, "%s has %d tokens, and at least %d are needed", v->survey->name,
                    tokens->count, SHORTEST_CHUNK);
    v->most_scored = (size_t)chunks * SURVEY_CHUNK_TOKENS / 2;
    v->divergences = calloc(SURVEY_BUDGETS * v->most_scored, sizeof *v->divergences);
    bool ok = v->divergences || fail_memory(err);
    for (; ok && v->chunk_number < chunks; v->chunk_number++) {
        int first = v->chunk_number * step;
        v->chunk.count = 0;
        ok =
            progress_report(console_progress(), "Reading the text", v->chunk_number, chunks, err) &&
            (bos == NO_TOKEN || token_list_add(&v->chunk, &bos, 1, err)) &&
            token_list_add(&v->chunk, tokens->ids + first, MIN(step, tokens->count - first), err) &&
            run_chunk(v, err);
    }
    console_progress_end();
    return ok;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void sum_up_costs(const struct surveyor *v)
{
    for (int budget = 0; budget < v->survey->cost_count; budget++) {
        struct budget_cost *cost = &v->survey->costs[budget];
        double *divergences = v->divergences + budget * v->most_scored;
        qsort(divergences, v->scored, sizeof *divergences, ascending);
        for (size_t i = 0; i < v->scored; i++)
            cost->kl += divergences[i] / (double)v->scored;
        cost->kl_p99 = divergences[v->scored * 99 / 100];
    }
}

static int hotter_first(const void *left, const void *right, void *context)
{
    const uint32_t *firings = context;
    int a = *(const int *)left, b = *(const int *)right;
    return firings[a] != firings[b] ? (firings[a] > firings[b] ? -1 : 1) : a - b;
}

static bool find_hot(struct survey *s, const struct model *m, struct error *err)
{
    size_t stride = model_extremes(m).units;
    int *order = calloc(stride + 1, sizeof *order);
    for (int l = 0; order && l < m->shape.layers; l++) {
        uint32_t *firings = s->firings + l * stride;
        int units = layer_units(&m->layers[l]);
        double all = 0, sum = 0;
        for (int n = 0; n < units; n++) {
            order[n] = n;
            all += firings[n];
        }
        qsort_r(order, units, sizeof *order, hotter_first, firings);
        for (int n = 0; sum < HOT_FIRINGS * all; sum += firings[order[n++]])
            s->hot[l * stride + order[n]] = 1;
    }
    bool ok = order || fail_memory(err);
    free(order);
    return ok;
}

static bool make_room(struct survey *s, const struct model *m, struct error *err)
{
    size_t units = (size_t)m->shape.layers * model_extremes(m).units + 1;
    bool ok = (s->firings = calloc(units, sizeof *s->firings)) && (s->hot = calloc(units, 1));
    for (int i = 0; ok && i < s->cost_count; i++)
        ok = (s->costs[i].tallies = calloc(m->shape.layers, sizeof(struct tally))) != NULL;
    return ok || fail_memory(err);
}

bool survey_text(struct survey *s, const struct survey_terms *terms, const char *text,
                 struct error *err)
{
    const struct loaded_model *m = terms->runtime->model;
    const struct shape *shape = &m->model->shape;
    struct surveyor v = {s, terms, m->model,
                         .token_units = (size_t)shape->layers * model_extremes(m->model).units};
    for (; s->cost_count < terms->budget_count; s->cost_count++)
        s->costs[s->cost_count].budget = terms->budgets[s->cost_count];
    struct token_list tokens = {0};
    v.reference = calloc(SURVEY_CHUNK_TOKENS / 2, shape->vocabulary * sizeof(float));
    bool ok = (v.reference || fail_memory(err)) && make_room(s, m->model, err) &&
              tokenizer_encode(m->tokenizer, text, strlen(text), ENCODE_PLAIN, &tokens, err) &&
              run_chunks(&v, &tokens, err) && find_hot(s, m->model, err);
    if (ok)
        sum_up_costs(&v);
    token_list_free(&tokens);
    token_list_free(&v.chunk);
    free(v.reference);
    free(v.divergences);
    return ok;
}

bool survey_profile(struct survey *s, const struct loaded_model *m, struct error *err)
{
    const struct profile *profile = preparation_profile(m->preparation);
    size_t stride = model_extremes(m->model).units;
    if (!make_room(s, m->model, err))
        return false;
    s->tokens = profile->tokens;
    for (int l = 0; l < profile->layer_count; l++) {
        const struct ffn *ffn = layer_divisible(&m->model->layers[l]);
        for (int n = 0; n < profile->layers[l].units; n++)
            s->firings[l * stride + n] = profile->layers[l].firings[ffn_source_neuron(ffn, n)];
    }
    return find_hot(s, m->model, err);
}

void survey_free(struct survey *s)
{
    free(s->firings);
    free(s->hot);
    for (int i = 0; i < s->cost_count; i++)
        free(s->costs[i].tallies);
}

double survey_firing(const struct survey *s, const struct model *m, int layer)
{
    const uint32_t *firings = s->firings + (size_t)layer * model_extremes(m).units;
    int units = layer_units(&m->layers[layer]);
    double sum = 0;
    for (int n = 0; n < units; n++)
        sum += firings[n];
    return units ? sum / units / s->tokens : NAN;
}

static int hot_in_both(const struct survey *a, const struct survey *b, const struct model *m,
                       int layer)
{
    size_t first = (size_t)layer * model_extremes(m).units;
    int count = 0;
    for (size_t n = first; n < first + layer_units(&m->layers[layer]); n++)
        count += a->hot[n] & b->hot[n];
    return count;
}

double survey_hot_share(const struct survey *s, const struct model *m, int layer)
{
    int units = layer_units(&m->layers[layer]);
    return units ? (double)hot_in_both(s, s, m, layer) / units : NAN;
}

double survey_overlap(const struct survey *a, const struct survey *b, const struct model *m,
                      int layer)
{
    int both = hot_in_both(a, b, m, layer);
    int either = hot_in_both(a, a, m, layer) + hot_in_both(b, b, m, layer) - both;
    return either ? (double)both / either : NAN;
}
