/* A model's own multi-token layer as a guesser, on the CPU.
 *
 * Its pair p is the model's output at position p with the token at p + 1, and guesses the one at
 * p + 2. It has one layer, so a pair whose guess nobody wants needs only its key and value. Pairs
 * wait until a guess is wanted or a batch is full. */
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/cpu/device.h"
#include "engine/model/parts.h"
#include "engine/run/forward.h"
#include "engine/run/guessers.h"

/* Past so many pairs it starts afresh, which keeps a guess cheap. */
enum { BATCH = 64, MOST_PAIRS = 32768 };

struct multi_token_guesser {
    struct guesser guesser;
    const struct model *model;
    struct model alone; /* the layer as a model by itself */
    struct device *cpu;
    uint8_t *cache;
    struct state state;
    struct hot_vocabulary hot;

    /* The cache has the pairs from `first` to before `stored`, and begins with the first. Outputs
     * from there to before `heard` wait. */
    int first, stored, heard;
    int32_t *tokens; /* those that it has heard, from `first` on */
    float *waiting;  /* [BATCH][width] */
    int reached;     /* the count of tokens that `output` follows, in a chain of guesses; or 0 */

    float *joined; /* [BATCH][2 * width] */
    float *work;   /* [BATCH][width] */
    float *output; /* [width] */
    float *logits; /* [vocabulary] */
};

/* Starts a step for `count` pairs from `pair` on. `tokens` are the whole sequence's. */
static void load_pairs(struct multi_token_guesser *g, struct step *step, int pair, int count,
                       const float *outputs, const int32_t *tokens)
{
    const struct multi_token *parts = &g->model->multi_token;
    size_t width = (size_t)g->model->shape.width;
    *step = (struct step){.position = pair - g->first,
                          .tokens = count,
                          .decoding = count <= MAX_DECODE_TOKENS,
                          .state = &g->state,
                          .dense_tokens = count,
                          .head_rows = g->hot.rows,
                          .head_row_count = g->hot.count};
    forward_embed(&(struct forward){.model = g->model}, tokens + pair + 1, count, 0, g->work);
    for (int i = 0; i < count; i++) {
        float *both = g->joined + 2 * i * width;
        cpu_normalize(g->cpu, &parts->embedding_norm, g->work + i * width, 1, both);
        cpu_normalize(g->cpu, &parts->state_norm, outputs + i * width, 1, both + width);
    }
    g->cpu->ops->load(g->cpu, step, NULL);
    cpu_multiply(g->cpu, &parts->join, g->joined, g->work);
    g->cpu->ops->load(g->cpu, step, g->work);
}

static void stop_waiting(struct multi_token_guesser *g, int count)
{
    size_t width = (size_t)g->model->shape.width;
    g->stored += count;
    memmove(g->waiting, g->waiting + count * width, sizeof(float) * width * (g->heard - g->stored));
}

static void store_pairs(struct multi_token_guesser *g, int end, const int32_t *tokens)
{
    struct step step;
    if (end == g->stored)
        return;
    load_pairs(g, &step, g->stored, end - g->stored, g->waiting, tokens);
    cpu_store_keys(g->cpu, 0);
    stop_waiting(g, end - g->stored);
}

static bool goes_on(const struct multi_token_guesser *g, const int32_t *tokens, int position,
                    int count)
{
    return position >= g->first && position <= g->heard &&
           position + count + MAX_DECODE_TOKENS <= g->first + g->state.size.context &&
           memcmp(g->tokens, tokens + g->first, sizeof *tokens * (position - g->first)) == 0;
}

/* After a cut, the last pair that stays may hold a token that has since changed. After a jump, as
 * to a saved context, it does without the past. Either only makes its guesses worse. */
static void hear_batch(struct multi_token_guesser *g, const int32_t *tokens, int position,
                       int count, const float *residual)
{
    if (!goes_on(g, tokens, position, count)) {
        g->first = g->stored = position;
        hot_vocabulary_add(&g->hot, tokens, position);
    }
    g->heard = position;
    g->stored = MIN(g->stored, position);
    g->reached = 0;
    if (position + count - g->stored > BATCH)
        store_pairs(g, position, tokens);
    cpu_normalize(g->cpu, &g->model->final_norm, residual, count,
                  g->waiting + (size_t)(position - g->stored) * g->model->shape.width);
    memcpy(g->tokens + (position - g->first), tokens + position, count * sizeof *tokens);
    hot_vocabulary_add(&g->hot, tokens + position, count);
    g->heard += count;
}

static void hear(struct guesser *guesser, const int32_t *tokens, int position, int count,
                 const float *residual)
{
    struct multi_token_guesser *g = (struct multi_token_guesser *)guesser;
    for (int done = 0; done < count; done += BATCH)
        hear_batch(g, tokens, position + done, MIN(BATCH, count - done),
                   residual + (size_t)done * g->model->shape.width);
}

/* Runs the whole layer on the pair that ends the first `count` tokens. */
static bool follow(struct multi_token_guesser *g, const float *output, const int32_t *tokens,
                   int count, bool scores)
{
    struct device *d = g->cpu;
    struct step step;
    struct error err;
    load_pairs(g, &step, count - 2, 1, output, tokens);
    d->ops->mix(d, 0);
    d->ops->select(d, 0);
    d->ops->ffn(d, 0, true);
    d->ops->add(d, 0, NULL);
    if (!d->ops->store(d, g->work, &err) || (scores && !d->ops->head(d, 0, 1, g->logits, &err)))
        return false;
    cpu_normalize(d, &g->alone.final_norm, g->work, 1, g->output);
    g->reached = count;
    return true;
}

/* A further guess takes the layer's own output for the model's. */
static struct guess guess(struct guesser *guesser, const int32_t *tokens, int count, int known,
                          const struct progress *progress)
{
    (void)progress; /* it is never long */
    struct multi_token_guesser *g = (struct multi_token_guesser *)guesser;
    bool ok = g->reached && g->reached < count && g->stored == known - 1;
    if (!ok && g->stored <= known - 2 && known - 2 < g->heard) {
        store_pairs(g, known - 2, tokens);
        ok = follow(g, g->waiting, tokens, known, count == known);
        stop_waiting(g, 1);
    }
    while (ok && g->reached < count)
        ok = follow(g, g->output, tokens, g->reached + 1, g->reached + 1 == count);
    return ok ? hot_vocabulary_best(&g->hot, g->logits) : (struct guess){.token = -1};
}

static void close_guesser(struct guesser *guesser)
{
    struct multi_token_guesser *g = (struct multi_token_guesser *)guesser;
    if (g->cpu)
        g->cpu->ops->close(g->cpu);
    hot_vocabulary_close(&g->hot);
    free(g->tokens);
    free(g->waiting);
    free(g);
}

static struct model layer_alone(const struct model *model)
{
    struct model alone = *model;
    alone.layers += model->shape.layers;
    alone.shape.layers = 1;
    alone.final_norm = model->multi_token.final_norm;
    return alone;
}

static struct state_size size_for(int context)
{
    int pairs = MAX(MIN(context, MOST_PAIRS), BATCH) + MAX_DECODE_TOKENS;
    return (struct state_size){KV_F16, pairs, BATCH};
}

static size_t count_floats(const struct shape *s)
{
    return (size_t)(4 * BATCH + 1) * s->width + s->vocabulary;
}

uint64_t multi_token_bytes(const struct model *model, int context, int threads)
{
    struct model alone = layer_alone(model);
    const struct ffn *f = layer_divisible(alone.layers);
    struct state_size size = size_for(context);
    size_t hot_bytes = (sizeof(int32_t) + sizeof(bool)) * model->shape.vocabulary;
    return matrix_bytes(&model->multi_token.join.matrix) + layer_fixed_bytes(alone.layers) +
           ffn_stored_bytes(f, f->neurons) + layer_state_bytes(alone.layers, size) +
           cpu_scratch_bytes(&alone, BATCH, threads) + hot_bytes +
           sizeof(float) * count_floats(&model->shape) + sizeof(int32_t) * size.context;
}

static bool equip(struct multi_token_guesser *g, struct pool *pool, struct error *err)
{
    const struct shape *shape = &g->model->shape;
    struct state_size size = g->state.size;
    size_t rows = (size_t)BATCH * shape->width;
    g->tokens = calloc((size_t)size.context, sizeof *g->tokens);
    g->waiting = calloc(count_floats(shape), sizeof(float));
    if (!g->tokens || !g->waiting)
        return fail_memory(err);
    g->joined = g->waiting + rows;
    g->work = g->joined + 2 * rows;
    g->output = g->work + rows;
    g->logits = g->output + shape->width;
    struct session_options options = {size.context, size.batch, size.kv, .pool = pool};
    return hot_vocabulary_open(&g->hot, shape->vocabulary, err) &&
           (g->cpu = cpu_open(&g->alone, &options, err)) &&
           (g->cache =
                g->cpu->ops->state_memory(g->cpu, layer_state_bytes(g->alone.layers, size), err));
}

struct guesser *multi_token_open(const struct model *model, int context, struct pool *pool,
                                 struct error *err)
{
    struct multi_token_guesser *g = malloc(sizeof *g);
    if (!g) {
        fail_memory(err);
        return NULL;
    }
    *g = (struct multi_token_guesser){
        .guesser = {guess, close_guesser, hear},
        .model = model,
        .alone = layer_alone(model),
        .state = {size_for(context), &g->cache, 0},
    };
    if (equip(g, pool, err))
        return &g->guesser;
    close_guesser(&g->guesser);
    return NULL;
}
