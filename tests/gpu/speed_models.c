/* Whole models through a session, as a chat runs them. */
#include <stdio.h>

#include "app/cli/settings.h"
#include "app/planning/planning.h"
#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "engine/run/session.h"
#include "tests/gpu/planted.h"
#include "tests/gpu/speed.h"

enum { CONTEXT = 512, PROMPT = 256, MOST_DECODED = 200, SMALL_CONTEXT = 16, SMALL_PROMPT = 4 };

static const double MOST_DECODING_SECONDS = 2;

struct pace {
    double prompt_tokens_per_s, tokens_per_s, bytes_per_s;
    struct tally tally;
};

static struct gpu_job job_for(const struct trial *t, const struct model *model,
                              const struct selector *selectors)
{
    return (struct gpu_job){.model = model,
                            .selectors = selectors,
                            .context = t->small ? SMALL_CONTEXT : CONTEXT,
                            .batch = t->small ? SMALL_PROMPT : PROMPT,
                            .kv = KV_F16,
                            .budget_bytes = t->vram_bytes,
                            .pool = t->pool};
}

static bool converse(struct trial *t, struct session *session, const struct gpu_job *job,
                     struct pace *pace)
{
    int32_t tokens[PROMPT];
    int vocabulary = job->model->shape.vocabulary, decoded = 0;
    for (int i = 0; i < job->batch; i++)
        tokens[i] = i * 7919 % vocabulary;
    session_set_selectors(session, job->selectors);
    double start = clock_seconds();
    if (!session_sync(session, tokens, job->batch, NULL, &t->err))
        return false;
    pace->prompt_tokens_per_s = job->batch / (clock_seconds() - start);
    session_reset_tallies(session);
    start = clock_seconds();
    do {
        if (!session_decode(session, ++decoded * 104729 % vocabulary, &t->err))
            return false;
    } while (decoded < (t->small ? 2 : MOST_DECODED) &&
             clock_seconds() - start < MOST_DECODING_SECONDS);
    double seconds = clock_seconds() - start;
    pace->tokens_per_s = decoded / seconds;
    pace->bytes_per_s = (double)session_bytes_read(session) / seconds;
    for (int i = 0; i < job->model->shape.layers; i++)
        tally_add(&pace->tally, &session_tallies(session)[i]);
    return true;
}

static bool find_pace(struct trial *t, const struct gpu_job *job, struct pace *pace)
{
    *pace = (struct pace){0};
    struct device *device = job->placement ? gpu_device_open(t->gpu, job, NULL, &t->err) : NULL;
    if (job->placement && !device)
        return false;
    struct session_options options = {.context = job->context,
                                      .batch = job->batch,
                                      .kv = job->kv,
                                      .pool = t->pool,
                                      .placement = job->placement,
                                      .gpu = device};
    struct session *session = session_open(job->model, &options, &t->err);
    bool ok = session && converse(t, session, job, pace);
    session_close(session);
    if (device)
        device->ops->close(device);
    return ok;
}

static void place_everything(struct placement *p, const struct model *m)
{
    for (int i = 0; i < m->shape.layers; i++)
        p->layers[i] = (struct layer_placement){true, layer_divisible(&m->layers[i])->neurons, 0};
    p->gpu_head = true;
}

bool speed_of_dense_decoding(struct trial *t)
{
    struct synthetic spec = speed_llama(t, WEIGHT_Q4, 32, true);
    struct placement placement = {.layers = (struct layer_placement[32]){{0}}};
    struct model *model = synthetic_open(&spec, &t->err);
    if (model)
        place_everything(&placement, model);
    struct gpu_job job = job_for(t, model, NULL);
    job.placement = &placement;
    struct pace pace;
    bool ok = model && find_pace(t, &job, &pace);
    if (ok)
        printf("\nDense, all on the GPU: %d synthetic layers of %s, q4\n"
               "  prompt %.0f tokens/s; decoding %.1f tokens/s, %.1f GB/s, "
               "%.0f%% of a plain read\n",
               spec.shape.layers, t->small ? "a toy" : "Llama 2 7B", pace.prompt_tokens_per_s,
               pace.tokens_per_s, pace.bytes_per_s / 1e9,
               100 * pace.bytes_per_s / t->rates.read_bytes_per_s);
    synthetic_close(model);
    return ok;
}

/* The baselines are dense, as they are in the program that they come from. */
static bool try_placement(struct trial *t, const struct planted *p, enum plan_method method,
                          uint64_t budget_bytes, double *tokens_per_s)
{
    bool sparse = method == PLAN_BEST || method == PLAN_IMPACT;
    struct gpu_job job = job_for(t, p->model, sparse ? p->selectors : NULL);
    struct planning_request request = {.model = p->model,
                                       .selectors = job.selectors,
                                       .sparsity = sparse ? SPARSITY_SAFE : 0,
                                       .context = job.context,
                                       .batch = job.batch,
                                       .kv = job.kv,
                                       .method = method,
                                       .vram_bytes = budget_bytes,
                                       .ram_bytes = BUDGET_AUTOMATIC - 1, /* never the disk */
                                       .gpu = t->gpu,
                                       .pool = t->pool,
                                       .cache_folder = t->cache_folder};
    struct planning planning;
    if (!planning_run(&request, &planning, &t->err))
        return false;
    job.placement = planning.vram_bytes ? &planning.placement : NULL;
    job.budget_bytes = budget_bytes;
    struct pace pace;
    bool ok = find_pace(t, &job, &pace);
    if (ok)
        printf("    %-8s %8.1f %9.1f %9.1f %8.0f %8.1f%% %6.1f%% %6.0f%%\n",
               plan_method_names[method], (double)planning.vram_bytes / 1e6, pace.tokens_per_s,
               planning.predicted_tokens_per_s, pace.prompt_tokens_per_s,
               100 * tally_computed(&pace.tally), 100 * tally_recall(&pace.tally),
               100.0 * (double)pace.tally.gpu_chosen / (double)pace.tally.chosen);
    *tokens_per_s = pace.tokens_per_s;
    planning_close(&planning);
    return ok;
}

static bool try_budget(struct trial *t, const struct planted *p, int percent)
{
    struct gpu_job job = job_for(t, p->model, NULL);
    struct placement everything = {.layers = (struct layer_placement[32]){{0}}};
    place_everything(&everything, p->model);
    job.placement = &everything;
    uint64_t budget_bytes = gpu_job_bytes(&job) * percent / 100;
    printf("  VRAM for %d%% of it, %.1f MB%s\n", percent, (double)budget_bytes / 1e6,
           budget_bytes > t->vram_bytes ? ": skipped, the card has less" : "");
    if (budget_bytes > t->vram_bytes)
        return true;
    double rates[PLAN_METHOD_COUNT];
    for (int method = 0; method < PLAN_METHOD_COUNT; method++)
        if (!try_placement(t, p, method, budget_bytes, &rates[method]))
            return false;
    printf("    best is %.2f times the better dense baseline\n",
           rates[PLAN_BEST] / MAX(rates[PLAN_LAYERS], rates[PLAN_TENSORS]));
    return true;
}

bool speed_of_placements(struct trial *t)
{
    struct planted p;
    bool ok = planted_open(&p, t->small, &t->err);
    printf("\nPlacements of a synthetic, planted %s, q4, with %d CPU threads\n",
           t->small ? "toy" : "OPT-6.7B", pool_threads(t->pool));
    printf("    %-8s %8s %9s %9s %8s %9s %7s %7s\n", "", "VRAM MB", "tokens/s", "predicted",
           "prompt", "computed", "recall", "on GPU");
    for (int percent = 30; ok && percent <= 120; percent += 30)
        ok = try_budget(t, &p, percent);
    planted_close(&p);
    return ok;
}
