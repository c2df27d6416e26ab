/* A recurrent mixture whose routing is skewed and drifts: prompts, moves, and steps of several
 * tokens. Its weights are random, so a token's experts follow mostly from the token itself. */
#include <stdio.h>

#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "engine/run/session.h"
#include "tests/gpu/speed.h"

enum { MOST_LAYERS = 8, PROMPT = 2048, DECODED = 384, TOPIC_TOKENS = 128, TOPIC_WORDS = 12 };

/* Qwen3.6-35B-A3B's widths, with fewer layers and a smaller vocabulary. */
static struct synthetic hybrid(const struct trial *t)
{
    struct synthetic spec = synthetic_hybrid();
    spec.type = WEIGHT_Q4M;
    spec.shape.layers = 2;
    spec.shape.width = 96;
    if (t->small)
        return spec;
    spec.shape.layers = t->vram_bytes > 6e9 ? MOST_LAYERS : 2;
    spec.shape.width = 2048;
    spec.shape.vocabulary = 32000;
    spec.shape.max_positions = 2 * PROMPT;
    spec.heads = 32;
    spec.kv_heads = 4;
    spec.head_dim = 128;
    spec.experts = 256;
    spec.experts_used = 8;
    spec.neurons = 256 * 512;
    spec.shared_neurons = 512;
    return spec;
}

/* A topic has a few words, of which the first are the most frequent. */
static int32_t token_at(int position, int vocabulary)
{
    uint32_t draw = (uint32_t)position * 2654435761U >> 16;
    int word = (int)MIN(draw % TOPIC_WORDS, draw / TOPIC_WORDS % TOPIC_WORDS);
    return (position / TOPIC_TOKENS * TOPIC_WORDS + word) * 7919 % vocabulary;
}

struct run {
    const char *name;
    int halves; /* of the experts, in VRAM */
    bool fixed;
    int step_tokens;
};

static bool converse(struct trial *t, struct session *session, const struct gpu_job *job,
                     const struct run *run)
{
    int32_t tokens[PROMPT + DECODED];
    const struct shape *shape = &job->model->shape;
    for (int i = 0; i < job->context; i++) /* a prompt is on many topics, and ends on the reply's */
        tokens[i] = token_at(i < job->batch / 8 * 7 ? i * TOPIC_TOKENS : i, shape->vocabulary);
    double start = clock_seconds();
    if (!session_sync(session, tokens, job->batch, NULL, &t->err))
        return false;
    double read = clock_seconds();
    for (int at = job->batch, count; at < job->context; at += count) {
        count = MIN(run->step_tokens, session_room(session));
        if (!session_try(session, tokens + at, count, &t->err))
            return false;
        for (int i = 0; i < count; i++)
            session_accept(session);
    }
    struct tally sum = {0};
    for (int i = 0; i < shape->layers; i++)
        tally_add(&sum, &session_tallies(session)[i]);
    printf("  %-28s %9.0f %9.1f %7.0f%% %7llu\n", run->name, job->batch / (read - start),
           (job->context - job->batch) / (clock_seconds() - read),
           100.0 * (double)sum.gpu_chosen / (double)sum.chosen_units,
           (unsigned long long)sum.moves);
    return true;
}

static bool try_run(struct trial *t, const struct model *model, const struct run *run)
{
    struct layer_placement layers[MOST_LAYERS];
    for (int i = 0; i < model->shape.layers; i++)
        layers[i] = (struct layer_placement){
            true, model->layers[i].experts.ffn.neurons / 2 * run->halves, 0};
    struct gpu_job job = {.model = model,
                          .context = t->small ? 32 : PROMPT + DECODED,
                          .batch = t->small ? 16 : PROMPT,
                          .placement = &(struct placement){layers, .gpu_head = true},
                          .budget_bytes = t->vram_bytes,
                          .pool = t->pool};
    if (gpu_job_bytes(&job) > job.budget_bytes) {
        printf("  %-28s skipped, the card has too little memory\n", run->name);
        return true;
    }
    struct device *device = gpu_device_open(t->gpu, &job, NULL, &t->err);
    struct session_options options = {.context = job.context,
                                      .batch = job.batch,
                                      .pool = t->pool,
                                      .placement = job.placement,
                                      .gpu = device,
                                      .fixed_experts = run->fixed};
    struct session *session = device ? session_open(model, &options, &t->err) : NULL;
    bool ok = session && converse(t, session, &job, run);
    session_close(session);
    if (device)
        device->ops->close(device);
    return ok;
}

bool speed_of_a_hybrid(struct trial *t)
{
    static const struct run runs[] = {
        {"no experts in VRAM", 0, true, 1},
        {"half, fixed", 1, true, 1},
        {"half, following", 1, false, 1},
        {"half, following, steps of 4", 1, false, 4},
        {"all", 2, true, 1},
        {"all, steps of 4", 2, true, 4},
        {"all, steps of 8", 2, true, 8},
    };
    struct synthetic spec = hybrid(t);
    struct model *model = synthetic_open(&spec, &t->err);
    printf("\nA recurrent mixture with drifting routes: %d synthetic layers of %s\n",
           spec.shape.layers, t->small ? "a toy" : "Qwen3.6-35B-A3B's widths");
    printf("  %-28s %9s %9s %8s %7s\n", "", "prompt/s", "tokens/s", "on GPU", "moves");
    bool ok = model;
    for (size_t i = 0; ok && i < COUNT_OF(runs); i++)
        ok = try_run(t, model, &runs[i]);
    synthetic_close(model);
    return ok;
}
