#include "engine/run/guessers.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/cpu/device.h"

enum { LONGEST_MATCH = 16, MOST_FREQUENT = 32768 };

struct guess lookup_guess(const int32_t *tokens, int count)
{
    /* By the length of the match. These only sort guesses into grades, whose chances are learnt. */
    static const float confidences[LONGEST_MATCH + 1] = {0,    0.1F, 0.3F, 0.45F, 0.55F, 0.55F,
                                                         0.7F, 0.7F, 0.7F, 0.8F,  0.8F,  0.8F,
                                                         0.8F, 0.8F, 0.8F, 0.8F,  0.9F};
    int32_t token = -1;
    int longest = 0;
    for (int end = count - 1; end > 0 && longest < LONGEST_MATCH; end--) {
        int length = 0;
        while (length < MIN(end, LONGEST_MATCH) &&
               tokens[end - 1 - length] == tokens[count - 1 - length])
            length++;
        if (length > longest) {
            longest = length;
            token = tokens[end];
        }
    }
    return (struct guess){token, confidences[longest]};
}

/* Tokenizers number their pieces roughly from the most frequent down. */
bool hot_vocabulary_open(struct hot_vocabulary *v, int vocabulary, struct error *err)
{
    int frequent = MIN(vocabulary, MAX(MIN(vocabulary / 3, MOST_FREQUENT), 1024));
    *v = (struct hot_vocabulary){.rows = malloc(vocabulary * sizeof *v->rows),
                                 .listed = calloc((size_t)vocabulary, sizeof *v->listed),
                                 .vocabulary = vocabulary};
    if (!v->rows || !v->listed)
        return fail_memory(err);
    for (int32_t token = 0; token < frequent; token++)
        hot_vocabulary_add(v, &token, 1);
    return true;
}

void hot_vocabulary_close(struct hot_vocabulary *v)
{
    free(v->rows);
    free(v->listed);
}

void hot_vocabulary_add(struct hot_vocabulary *v, const int32_t *tokens, int count)
{
    for (const int32_t *token = tokens; token < tokens + count; token++) {
        if (*token < v->vocabulary && !v->listed[*token]) {
            v->listed[*token] = true;
            v->rows[v->count++] = *token;
        }
    }
}

struct guess hot_vocabulary_best(const struct hot_vocabulary *v, const float *logits)
{
    int32_t best = v->rows[0];
    float peak = logits[best], total = 0;
    for (int i = 0; i < v->count; i++)
        if (logits[v->rows[i]] > peak)
            peak = logits[best = v->rows[i]];
    for (int i = 0; i < v->count; i++)
        if (logits[v->rows[i]] > peak - 8) /* the rest add too little to change a grade */
            total += expf(logits[v->rows[i]] - peak);
    return (struct guess){best, total >= 1 ? 1 / total : 0};
}

/* It sees only the text's opening, which attention leans on, and its end. So a long prompt, or a
 * context that was resumed, never keeps the reply waiting. */
enum { SMALL_CONTEXT = 2048, SMALL_BATCH = 64, OPENING = 16, FRESH_END = 384, MOST_BEHIND = 640 };

struct small_model {
    struct guesser guesser;
    struct session *session;
    struct hot_vocabulary hot;
    int context, skipped; /* tokens, after the opening */
    int32_t seen[SMALL_CONTEXT];
};

/* Fills `seen`, and returns how many tokens that is. */
static int look_at(struct small_model *m, const int32_t *tokens, int count)
{
    int held_count, kept = 0, length = count - m->skipped;
    const int32_t *held = session_tokens(m->session, &held_count);
    while (kept < MIN(length, held_count) &&
           held[kept] == tokens[kept < OPENING ? kept : kept + m->skipped])
        kept++;
    if (length > m->context || length - kept > MOST_BEHIND || (m->skipped && length <= OPENING))
        m->skipped = MAX(count - MIN(OPENING + FRESH_END, m->context), 0);
    for (int i = 0; i < count - m->skipped; i++)
        m->seen[i] = tokens[i < OPENING ? i : i + m->skipped];
    return count - m->skipped;
}

static struct guess small_model_guess(struct guesser *g, const int32_t *tokens, int count,
                                      int known, const struct progress *progress)
{
    struct small_model *m = (struct small_model *)g;
    hot_vocabulary_add(&m->hot, tokens, known);
    session_set_head_rows(m->session, m->hot.rows, m->hot.count);
    session_set_progress(m->session, progress);
    return session_sync(m->session, m->seen, look_at(m, tokens, count), NULL, &(struct error){0})
               ? hot_vocabulary_best(&m->hot, session_logits(m->session))
               : (struct guess){.token = -1};
}

static void small_model_close(struct guesser *g)
{
    struct small_model *m = (struct small_model *)g;
    session_close(m->session);
    hot_vocabulary_close(&m->hot);
    free(m);
}

static struct state_size small_size(const struct model *model)
{
    return (struct state_size){KV_Q8, MIN(SMALL_CONTEXT, model->shape.max_positions), SMALL_BATCH};
}

uint64_t small_model_bytes(const struct model *model, int threads)
{
    /* A row of logits and the hot vocabulary take nine bytes for each token. */
    uint64_t bytes = model->file.size + cpu_scratch_bytes(model, SMALL_BATCH, threads) +
                     sizeof(float) * SMALL_BATCH * model->shape.width +
                     9 * (uint64_t)model->shape.vocabulary;
    for (int i = 0; i < model->shape.layers; i++)
        bytes += layer_state_bytes(&model->layers[i], small_size(model));
    return bytes;
}

struct guesser *small_model_open(const struct model *model, int vocabulary, struct pool *pool,
                                 struct error *err)
{
    if (model_extremes(model).recurrent) {
        fail(err, "a recurrent model cannot take back a wrong guess; choose another guesser");
        return NULL;
    }
    struct state_size size = small_size(model);
    struct session_options options = {size.context, size.batch, size.kv, .pool = pool};
    struct small_model *m = calloc(1, sizeof *m);
    if (!m) {
        fail_memory(err);
        return NULL;
    }
    m->guesser = (struct guesser){small_model_guess, small_model_close, NULL};
    m->context = size.context;
    if (hot_vocabulary_open(&m->hot, MIN(vocabulary, model->shape.vocabulary), err) &&
        (m->session = session_open(model, &options, err)))
        return &m->guesser;
    small_model_close(&m->guesser);
    return NULL;
}
