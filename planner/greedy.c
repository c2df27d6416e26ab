/* Small changes to a plan, one layer at a time, taken in order of their worth per byte. */
#include <math.h>

#include "engine/base/numbers.h"
#include "planner/cost.h"
#include "planner/problem.h"

struct move {
    int layer; /* -1 for none */
    struct layer_split split;
    double worth;
};

/* What a plan takes as moves are made. Scratch is counted as it was at the start. */
struct usage {
    uint64_t vram, ram;
};

double problem_score(const struct problem *q, const struct plan *p)
{
    switch (q->goal) {
    case GOAL_FIRINGS:
        return 1 - p->gpu_firings;
    case GOAL_RAM:
        return (double)account_total(&p->ram);
    default:
        return p->seconds;
    }
}

static struct usage usage_of(const struct plan *p)
{
    return (struct usage){account_total(&p->vram), account_total(&p->ram)};
}

static struct usage usage_after(struct usage u, const struct layer_load *load,
                                struct layer_split from, struct layer_split to)
{
    return (struct usage){u.vram + cost_layer_vram(load, to) - cost_layer_vram(load, from),
                          u.ram + cost_layer_ram(load, to) - cost_layer_ram(load, from)};
}

static void make_move(struct plan *p, struct usage *u, const struct workload *w, struct move move)
{
    *u = usage_after(*u, &w->layers[move.layer], p->layers[move.layer], move.split);
    p->layers[move.layer] = move.split;
}

static void clear_disk(struct plan *p, const struct workload *w, const struct machine *m)
{
    for (int i = 0; i < w->layer_count; i++)
        p->layers[i].disk_steps = 0;
    plan_evaluate(p, w, m);
}

void greedy_spill_all(struct plan *p, const struct workload *w, const struct machine *m)
{
    for (int i = 0; i < w->layer_count; i++)
        p->layers[i].disk_steps = w->layers[i].steps - p->layers[i].gpu_steps;
    plan_evaluate(p, w, m);
    if (p->disk.neurons <= w->disk_scratch_bytes)
        clear_disk(p, w, m);
}

/* How many steps of `step_bytes` to move at once, when `bytes` are still to be moved in all. */
static int stride(const struct workload *w, uint64_t bytes, uint64_t step_bytes, int most)
{
    return (int)MIN((uint64_t)most, bytes / MAX(step_bytes, 1) / 2 / (uint64_t)w->layer_count + 1);
}

static struct move spilling_move(const struct plan *p, const struct workload *w,
                                 const struct machine *m, int layer, uint64_t excess)
{
    const struct layer_load *load = &w->layers[layer];
    struct layer_split from = p->layers[layer], to = from;
    uint64_t freed = load->step_bytes - load->pinned_bytes;
    int resident = load->steps - from.gpu_steps - from.disk_steps;
    if (!resident || !freed)
        return (struct move){.layer = -1};
    int steps = stride(w, excess, freed, resident);
    to.disk_steps += steps;
    double lost = cost_layer_seconds(load, to, m) - cost_layer_seconds(load, from, m);
    return (struct move){layer, to, -lost / steps / (double)freed};
}

bool greedy_spill(struct plan *p, const struct workload *w, const struct machine *m)
{
    plan_evaluate(p, w, m);
    struct usage u = usage_of(p);
    if (u.ram <= m->ram_bytes)
        return true;
    u.ram += w->ram_scratch_bytes + w->disk_scratch_bytes - p->ram.scratch;
    while (u.ram > m->ram_bytes) {
        struct move best = {.layer = -1, .worth = -INFINITY};
        for (int i = 0; i < w->layer_count; i++) {
            struct move move = spilling_move(p, w, m, i, u.ram - m->ram_bytes);
            if (move.layer >= 0 && move.worth > best.worth)
                best = move;
        }
        if (best.layer < 0)
            break;
        make_move(p, &u, w, best);
    }
    plan_evaluate(p, w, m);
    return u.ram <= m->ram_bytes;
}

static double layer_score(const struct problem *q, int layer, struct layer_split split)
{
    const struct layer_load *load = &q->workload->layers[layer];
    switch (q->goal) {
    case GOAL_FIRINGS:
        return -curve_at(&load->firing, split.gpu_steps);
    case GOAL_RAM:
        return (double)cost_layer_ram(load, split);
    default:
        return cost_layer_seconds(load, split, q->machine);
    }
}

/* Whether the move fits and helps. It is kept in `best` if it is worth more than the one there. */
static bool consider(struct move *best, const struct plan *p, const struct problem *q,
                     struct usage now, int layer, struct layer_split to)
{
    const struct layer_load *load = &q->workload->layers[layer];
    struct layer_split from = p->layers[layer];
    to.disk_steps = MIN(to.disk_steps, load->steps - to.gpu_steps);
    struct usage next = usage_after(now, load, from, to);
    if (next.vram > q->machine->vram_bytes || next.ram > q->machine->ram_bytes)
        return false;
    double gain = layer_score(q, layer, from) - layer_score(q, layer, to);
    bool to_gpu = next.vram > now.vram;
    double worth = gain / fmax(1, (double)(to_gpu ? next.vram - now.vram : next.ram - now.ram));
    /* A step that leaves the disk spares its traffic even where no time is gained. */
    bool helps = to_gpu ? gain > 0 : gain >= 0;
    if (helps && worth > best->worth)
        *best = (struct move){layer, to, worth};
    return helps;
}

static void consider_layer(struct move *best, const struct plan *p, const struct problem *q,
                           struct usage now, int layer)
{
    const struct workload *w = q->workload;
    const struct layer_load *load = &w->layers[layer];
    struct layer_split from = p->layers[layer], to = from;
    if (from.disk_steps && q->goal != GOAL_RAM) {
        to.disk_steps -=
            stride(w, q->machine->ram_bytes - now.ram, load->step_bytes, to.disk_steps);
        consider(best, p, q, now, layer, to);
    }
    if (q->goal == GOAL_DISK || !from.gpu_attention || from.gpu_steps == load->steps)
        return;
    consider(best, p, q, now, layer, (struct layer_split){true, load->steps, 0});
    bool must_pay = q->goal == GOAL_FIRINGS && !from.gpu_steps;
    int least = must_pay ? cost_least_paying_steps(load, q->machine) : 1;
    int more = stride(w, q->machine->vram_bytes - now.vram, load->step_bytes,
                      load->steps - from.gpu_steps);
    for (to = from; more > least; more /= 4) {
        to.gpu_steps = from.gpu_steps + more;
        if (consider(best, p, q, now, layer, to))
            return;
    }
    to.gpu_steps = from.gpu_steps + least;
    consider(best, p, q, now, layer, to);
}

static bool make_best_move(struct plan *p, const struct problem *q, struct usage *u)
{
    struct move best = {.layer = -1, .worth = -INFINITY};
    for (int i = 0; i < q->workload->layer_count; i++)
        consider_layer(&best, p, q, *u, i);
    if (best.layer >= 0)
        make_move(p, u, q->workload, best);
    return best.layer >= 0;
}

void greedy_fill(struct plan *p, const struct problem *q)
{
    const struct workload *w = q->workload;
    plan_evaluate(p, w, q->machine);
    struct usage u = usage_of(p);
    while (make_best_move(p, q, &u))
        continue;
    plan_evaluate(p, w, q->machine);
    /* The last steps to leave the disk are paid for by the scratch that it no longer needs. */
    uint64_t ram_without_disk = u.ram + p->disk.neurons - (p->ram.scratch - w->ram_scratch_bytes);
    if (q->goal != GOAL_RAM && ram_without_disk <= q->machine->ram_bytes)
        clear_disk(p, w, q->machine);
}
