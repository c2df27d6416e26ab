/* A mixture: routing each token, and sorting the routes by expert. */
#include "engine/cpu/cpu.h"
#include "engine/disk/tier.h"
#include "engine/model/shape.h"

/* Turns a token's scores into every expert's weight. */
static void weigh(const struct experts *e, float *scores)
{
    float peak = -INFINITY, total = 0;
    for (int i = 0; i < e->count; i++)
        peak = MAX(peak, scores[i]);
    for (int i = 0; i < e->count; i++)
        total += scores[i] =
            e->routing == ROUTING_SIGMOID ? sigmoid(scores[i]) : expf(scores[i] - peak);
    for (int i = 0; e->routing == ROUTING_SOFTMAX && i < e->count; i++)
        scores[i] /= total;
}

/* Lists the experts that are taken, the best first; of equals, the first. */
static void choose(const struct experts *e, const float *weights, int32_t *best)
{
    float merits[MAX_EXPERTS + 1];
    for (int i = 0; i < e->count; i++) {
        float merit = weights[i] + (e->choice_bias ? e->choice_bias[i] : 0);
        int place = MIN(i, e->used);
        for (; place > 0 && merit > merits[place - 1]; place--) {
            merits[place] = merits[place - 1];
            best[place] = best[place - 1];
        }
        merits[place] = merit;
        best[place] = i;
    }
}

struct routing_work {
    const struct cpu *cpu;
    int layer;
};

static void route_item(void *context, int token, int thread)
{
    (void)thread;
    const struct routing_work *w = context;
    const struct cpu *c = w->cpu;
    const struct experts *e = &c->model->layers[w->layer].experts;
    float *weights = c->scores + (size_t)token * e->count, total = 0;
    int32_t best[MAX_EXPERTS + 1];
    bool taken[MAX_EXPERTS] = {0};
    weigh(e, weights);
    choose(e, weights, best);
    for (int i = 0; i < e->used; i++) {
        taken[best[i]] = true;
        total += weights[best[i]];
    }
    float factor = e->scale / (e->renormalized ? MAX(total, 1e-20F) : 1);
    struct route *routes = c->routes + (size_t)token * e->used;
    for (int i = 0, count = 0; i < e->count; i++)
        if (taken[i])
            routes[count++] =
                (struct route){i, weights[i] * factor * (e->scales ? e->scales[i] : 1)};
    if (c->step->routes)
        memcpy(c->step->routes +
                   ((size_t)token * c->shape->layers + w->layer) * c->most.experts_used,
               routes, e->used * sizeof *routes);
}

void experts_route(struct cpu *c, int layer)
{
    linear_run(c, &c->model->layers[layer].experts.router, c->scores);
    tokens_run(c, c->step->tokens, route_item, &(struct routing_work){c, layer});
}

static bool is_on_disk(const struct ffn_job *job, int expert)
{
    const struct cpu *c = job->cpu;
    return job->cold && c->step->expert_tiers[job->layer * c->most.experts + expert] == TIER_DISK;
}

struct slice experts_slice(const struct ffn_job *job, int expert)
{
    return ffn_slice(is_on_disk(job, expert) ? job->cold : job->ffn, expert);
}

static struct task expert_task(const struct ffn_job *job, int expert, int first, int tokens)
{
    const struct cpu *c = job->cpu;
    size_t size = (size_t)job->ffn->slice_neurons, rounded = rounded_bytes((int)size);
    return (struct task){.slice = experts_slice(job, expert),
                         .tokens = tokens,
                         .picks = c->picks + first,
                         .weights = c->weights + first,
                         .unit = expert,
                         .on_disk = is_on_disk(job, expert),
                         .gates = {c->gates, size * sizeof(float), c->pairs + first},
                         .values = {c->values, size * sizeof(float), c->pairs + first},
                         .rounded = {c->rounded_values + first * rounded, rounded, NULL}};
}

/* The next mixture's router, run on this layer's input, finds most of the experts that it will
 * take. Only the likelier half are read: the disk is the bottleneck, so a wasted read costs all its
 * time. */
void experts_read_ahead(struct cpu *c, int layer)
{
    while (++layer < c->shape->layers && !c->model->layers[layer].experts.count)
        ;
    if (layer == c->shape->layers)
        return;
    const struct experts *e = &c->model->layers[layer].experts;
    int32_t best[MAX_EXPERTS + 1];
    int count = 0;
    linear_run(c, &e->router, c->scores);
    weigh(e, c->scores);
    choose(e, c->scores, best);
    for (int i = 0; i < (e->used + 1) / 2; i++)
        if (c->step->expert_tiers[layer * c->most.experts + best[i]] == TIER_DISK)
            best[count++] = best[i];
    disk_tier_foresee(c->disk, layer, best, count);
}

void experts_list(struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    const struct experts *e = &c->model->layers[job->layer].experts;
    const struct route *routes = c->ffn.routes;
    int counts[MAX_EXPERTS], next[MAX_EXPERTS], route_count = c->step->tokens * e->used;
    memset(counts, 0, e->count * sizeof *counts);
    for (int i = 0; i < route_count; i++)
        if (routes[i].expert >= 0)
            counts[routes[i].expert]++;
    for (int expert = 0, first = 0; expert < e->count; first += counts[expert++]) {
        next[expert] = first;
        if (counts[expert])
            c->tasks[job->task_count++] = expert_task(job, expert, first, counts[expert]);
        c->wanted[expert] = counts[expert] && c->tasks[job->task_count - 1].on_disk;
    }
    for (int i = 0; i < route_count; i++) {
        if (routes[i].expert < 0)
            continue;
        int place = next[routes[i].expert]++;
        c->picks[place] = i / e->used;
        c->pairs[place] = i;
        c->weights[place] = routes[i].weight;
    }
    cold_fetch(job, c->wanted);
}

void experts_add_biases(const struct ffn_job *job)
{
    const struct cpu *c = job->cpu;
    size_t width = (size_t)c->shape->width;
    for (const struct task *t = c->tasks; job->ffn->down.bias && t < c->tasks + job->task_count;
         t++)
        for (int i = 0; i < t->tokens; i++)
            c->kernels->accumulate(job->result + t->picks[i] * width,
                                   job->ffn->down.bias + t->unit * width, t->weights[i],
                                   (int)width);
}
