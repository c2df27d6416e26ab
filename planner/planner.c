/* The four placements. Each decides what goes to the GPU; what RAM cannot hold goes to disk. */
#include "planner/planner.h"

#include "engine/base/numbers.h"
#include "planner/problem.h"

const char *const plan_method_names[PLAN_METHOD_COUNT] = {"best", "impact", "layers", "tensors"};

/* The methods below leave RAM out of account. */
static struct machine with_endless_ram(const struct machine *m)
{
    struct machine roomy = *m;
    roomy.ram_bytes = UINT64_MAX;
    return roomy;
}

/* Gives a layer this split if VRAM allows. */
static bool try_split(struct plan *p, const struct workload *w, const struct machine *m, int layer,
                      int gpu_steps)
{
    struct layer_split before = p->layers[layer];
    p->layers[layer] = (struct layer_split){.gpu_attention = true, .gpu_steps = gpu_steps};
    plan_evaluate(p, w, m);
    if (account_total(&p->vram) <= m->vram_bytes)
        return true;
    p->layers[layer] = before;
    plan_evaluate(p, w, m);
    return false;
}

static void try_head(struct plan *p, const struct workload *w, const struct machine *m)
{
    p->gpu_head |= p->layers[w->layer_count - 1].gpu_attention &&
                   account_total(&p->vram) + w->head_bytes <= m->vram_bytes;
    plan_evaluate(p, w, m);
}

/* The GPU's layers cannot begin with one that is tied. */
static void untie(struct plan *p, const struct workload *w, const struct machine *m)
{
    for (int i = 1; i < w->layer_count; i++)
        if (w->layers[i].tied && !p->layers[i - 1].gpu_attention)
            p->layers[i] = (struct layer_split){0};
    p->gpu_head &= p->layers[w->layer_count - 1].gpu_attention;
    plan_evaluate(p, w, m);
}

/* As in llama.cpp, the head is the first to follow the last layer. */
static void place_layers(struct plan *p, const struct workload *w, const struct machine *m)
{
    for (int i = w->layer_count - 1; i >= 0 && try_split(p, w, m, i, w->layers[i].steps); i--)
        try_head(p, w, m);
    untie(p, w, m);
}

static void place_attention(struct plan *p, const struct workload *w, const struct machine *m)
{
    for (int i = w->layer_count - 1; i >= 0 && try_split(p, w, m, i, 0); i--)
        continue;
    untie(p, w, m);
    try_head(p, w, m);
}

static void place_tensors(struct plan *p, const struct workload *w, const struct machine *m)
{
    place_attention(p, w, m);
    for (int i = w->layer_count - 1; i >= 0 && p->layers[i].gpu_attention; i--)
        try_split(p, w, m, i, w->layers[i].steps);
}

static bool place_by_impact(struct plan *p, const struct workload *w, const struct machine *m)
{
    struct machine roomy = with_endless_ram(m);
    struct problem q = {w, &roomy, GOAL_FIRINGS};
    place_attention(p, w, m);
    greedy_fill(p, &q);
    return p->gpu_firings == 0 || program_improve(p, &q);
}

/* What one of the methods other than `best` puts on the GPU. */
static bool place_on_gpu(struct plan *p, const struct workload *w, const struct machine *m,
                         enum plan_method method)
{
    plan_clear(p, w);
    plan_evaluate(p, w, m);
    if (!m->vram_bytes)
        return true;
    if (method == PLAN_LAYERS)
        place_layers(p, w, m);
    if (method == PLAN_TENSORS)
        place_tensors(p, w, m);
    return method != PLAN_IMPACT || place_by_impact(p, w, m);
}

static void keep_better(struct plan *best, const struct plan *other, const struct problem *q)
{
    if (!plan_fits(other, q->machine))
        return;
    if (!plan_fits(best, q->machine) || problem_score(q, other) < problem_score(q, best))
        plan_copy(best, other, q->workload);
}

static bool find_leanest(struct plan *p, const struct workload *w, const struct machine *m,
                         enum plan_method method)
{
    bool ok = place_on_gpu(p, w, m, method == PLAN_BEST ? PLAN_IMPACT : method);
    greedy_spill_all(p, w, m);
    if (!ok || method != PLAN_BEST || !m->vram_bytes)
        return ok;
    struct machine roomy = with_endless_ram(m);
    struct problem q = {w, &roomy, GOAL_RAM};
    struct plan other;
    ok = plan_open(&other, w);
    for (enum plan_method simple = PLAN_LAYERS; ok && simple <= PLAN_TENSORS; simple++) {
        ok = find_leanest(&other, w, m, simple);
        keep_better(p, &other, &q);
    }
    plan_close(&other);
    return ok && program_improve(p, &q);
}

uint64_t plan_least_ram(const struct workload *w, const struct machine *m, enum plan_method method)
{
    struct plan p;
    bool found = plan_open(&p, w) && find_leanest(&p, w, m, method);
    uint64_t least = found ? account_total(&p.ram) : UINT64_MAX;
    plan_close(&p);
    return least;
}

/* These two return false if memory ran out. Where RAM is too small, the plan does not fit. */
static bool solve_simple(struct plan *p, const struct workload *w, const struct machine *m,
                         enum plan_method method)
{
    if (!place_on_gpu(p, w, m, method))
        return false;
    if (plan_fits(p, m) || !greedy_spill(p, w, m))
        return true;
    greedy_fill(p, &(struct problem){w, m, GOAL_DISK});
    return true;
}

/* It starts from the fastest of the others, and so is never slower than any. */
static bool search_from_others(struct plan *p, const struct workload *w, const struct machine *m)
{
    struct problem q = {w, m, GOAL_TIME};
    struct plan other;
    plan_clear(p, w);
    plan_evaluate(p, w, m);
    bool ok = plan_open(&other, w);
    for (enum plan_method method = PLAN_IMPACT; ok && method < PLAN_METHOD_COUNT; method++) {
        ok = solve_simple(&other, w, m, method);
        keep_better(p, &other, &q);
    }
    plan_close(&other);
    if (ok && !plan_fits(p, m))
        ok = find_leanest(p, w, m, PLAN_BEST);
    if (!ok || !plan_fits(p, m))
        return ok;
    greedy_fill(p, &q);
    return program_improve(p, &q);
}

/* The program is far easier without the disk, and RAM's limit often turns out not to matter. */
static bool solve_best(struct plan *p, const struct workload *w, const struct machine *m)
{
    struct machine roomy = with_endless_ram(m);
    plan_clear(p, w);
    plan_evaluate(p, w, m);
    uint64_t all = account_total(&p->ram), on_gpu = MIN(all, m->vram_bytes);
    if (on_gpu && all - on_gpu <= m->ram_bytes && !search_from_others(p, w, &roomy))
        return false;
    return plan_fits(p, m) || search_from_others(p, w, m);
}

bool plan_solve(struct plan *p, const struct workload *w, const struct machine *m,
                enum plan_method method, struct error *err)
{
    bool ok = method == PLAN_BEST ? solve_best(p, w, m) : solve_simple(p, w, m, method);
    if (!ok)
        return fail_memory(err);
    return plan_fits(p, m) || fail(err, "the model does not fit in RAM; raise --ram");
}
