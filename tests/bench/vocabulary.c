/* The hot and cold vocabulary beside the exact head, under the same selectors at `safe`.
 *
 *     bench-vocabulary MODEL ROUNDS TEXT...
 *
 * It scores the start of each text both ways, then times decoding both ways, in turn, ROUNDS
 * times. */
#include <stdio.h>
#include <stdlib.h>

#include "app/evaluate/speed.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "engine/run/logits.h"
#include "engine/vocabulary/shortlist.h"

enum { CHUNK_TOKENS = 512, MOST_CHUNKS = 6, TEXT_LIMIT_BYTES = 16 << 20, MOST_ROUNDS = 99 };

struct comparison {
    struct runtime *runtime;
    const struct shortlist *shortlist;
    int vocabulary;
    float *exact; /* [CHUNK_TOKENS][vocabulary] */
    double positions, same_top, kl, saved_bytes;
};

static void keep_exact(void *context, int index, const float *logits)
{
    struct comparison *c = context;
    memcpy(c->exact + (size_t)index * c->vocabulary, logits, c->vocabulary * sizeof *logits);
}

static void compare(void *context, int index, const float *logits)
{
    struct comparison *c = context;
    const float *exact = c->exact + (size_t)index * c->vocabulary;
    c->kl += logits_divergence(exact, logits, c->vocabulary);
    c->same_top += logits_best(exact, c->vocabulary) == logits_best(logits, c->vocabulary);
    c->positions++;
}

static bool score_both_ways(struct comparison *c, const int32_t *tokens, int count,
                            struct error *err)
{
    struct session *s = c->runtime->session;
    for (int listed = 0; listed < 2; listed++) {
        struct scoring scoring = {
            .dense_tokens = 1, .logits = listed ? compare : keep_exact, .context = c};
        session_set_shortlist(s, listed ? c->shortlist : NULL);
        session_truncate(s, 0);
        session_reset_tallies(s);
        if (!session_score(s, tokens, count, &scoring, err))
            return false;
        c->saved_bytes += (double)session_bytes_read(s) * (listed ? -1 : 1);
    }
    return true;
}

static bool print_quality(struct comparison c, const char *path, struct error *err)
{
    const struct loaded_model *m = c.runtime->model;
    struct buffer text = {0};
    struct token_list tokens = {0};
    bool ok =
        text_read(path, TEXT_LIMIT_BYTES, &text, err) &&
        tokenizer_encode(m->tokenizer, buffer_text(&text), text.size, ENCODE_PLAIN, &tokens, err);
    int end = MIN(tokens.count, CHUNK_TOKENS * MOST_CHUNKS);
    for (int at = 0; ok && at < end; at += CHUNK_TOKENS)
        ok = score_both_ways(&c, tokens.ids + at, MIN(CHUNK_TOKENS, end - at), err);
    double head_bytes = (double)matrix_bytes(&m->model->head.matrix);
    if (ok)
        printf("%s: the same top token in %.0f of %.0f positions, KL %.4f, %.1f%% of the head's "
               "bytes\n",
               path, c.same_top, c.positions, c.kl / c.positions,
               100 * (1 - c.saved_bytes / c.positions / head_bytes));
    token_list_free(&tokens);
    buffer_free(&text);
    return ok;
}

static int rising(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static bool print_speed(const struct comparison *c, int rounds, struct error *err)
{
    double gains[MOST_ROUNDS];
    for (int round = 0; round < rounds; round++) {
        struct speed speeds[2];
        for (int listed = 0; listed < 2; listed++) {
            session_set_shortlist(c->runtime->session, listed ? c->shortlist : NULL);
            if (!speed_measure(c->runtime, (struct speed_trial){.generate = 128}, &speeds[listed],
                               err))
                return false;
        }
        gains[round] = speeds[1].tokens_per_s / speeds[0].tokens_per_s;
        printf("%.1f tokens/s with the exact head, %.1f with the shortlist\n",
               speeds[0].tokens_per_s, speeds[1].tokens_per_s);
    }
    qsort(gains, (size_t)rounds, sizeof *gains, rising);
    if (rounds)
        printf("the median round is %.3f times faster\n", gains[rounds / 2]);
    return true;
}

static bool run(struct runtime *runtime, int rounds, char **paths, struct error *err)
{
    struct comparison c = {runtime,
                           preparation_shortlist(runtime->model->preparation, SPARSITY_SAFE),
                           .vocabulary = runtime->model->model->shape.vocabulary};
    if (!c.shortlist)
        return fail(err, "a shortlist does not pay on this model");
    printf("rank %d, cutoff %.2g, KL %.4f taken off the budget\n", c.shortlist->score.matrix.width,
           c.shortlist->level.cutoff, c.shortlist->level.kl);
    c.exact = malloc(sizeof(float) * CHUNK_TOKENS * (size_t)c.vocabulary);
    bool ok = c.exact || fail_memory(err);
    for (; ok && *paths; paths++)
        ok = print_quality(c, *paths, err);
    free(c.exact);
    return ok && print_speed(&c, rounds, err);
}

int main(int count, char **words)
{
    long rounds = count >= 3 ? strtol(words[2], NULL, 10) : -1;
    if (rounds < 0 || rounds > MOST_ROUNDS) {
        fputs("usage: bench-vocabulary MODEL ROUNDS TEXT...\n", stderr);
        return 2;
    }
    struct settings settings;
    settings_init(&settings);
    settings.model = words[1];
    settings.gpu = GPU_OFF;
    struct error err;
    struct loaded_model *model = loader_open(&settings, NEED_SELECTORS, NULL, &err);
    struct runtime *runtime = model ? runtime_open(&settings, model, NULL, &err) : NULL;
    bool ok = runtime && run(runtime, (int)rounds, words + 3, &err);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    runtime_close(runtime);
    loader_close(model);
    return !ok;
}
