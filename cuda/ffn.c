/* The FFN: one launch for a token whose neurons are on the card, and otherwise tiled products a
 * chunk of neurons at a time, with those that are not held streaming through two slots. */
#include "cuda/state.h"
#include "engine/base/numbers.h"
#include "engine/base/random.h"

static struct routing describe_routing(const struct gpu_device *d)
{
    const struct shape *s = d->shape;
    if (!s->experts)
        return (struct routing){0};
    return (struct routing){.scores = d->scratch.scores,
                            .experts = s->experts,
                            .used = s->experts_used,
                            .size = s->neurons / s->experts,
                            .renormalized = s->experts_renormalized};
}

static const float *find_gate_weight(struct gpu_device *d, int layer, const struct selector *s)
{
    if (s->kind != SELECTOR_GATE)
        return NULL;
    if (s->gate_weight == d->selectors[layer].gate_weight)
        return d->layers[layer].selector.gate_weight;
    uploader_follow_work(&d->uploader);
    uploader_send(&d->uploader, d->scratch.gate_weight, s->gate_weight,
                  d->shape->neurons * sizeof *s->gate_weight);
    uploader_deliver(&d->uploader);
    return d->scratch.gate_weight;
}

/* For the whole layer. */
static struct choice describe_choice(struct gpu_device *d, int layer)
{
    const struct step *step = d->step;
    const struct scratch *s = &d->scratch;
    struct selector selector = gpu_selector(d, layer);
    size_t marks_start = step_is_batch(step) ? 0 : (size_t)layer * d->shape->neurons;
    return (struct choice){
        .gated = d->shape->gated,
        .activation = d->shape->activation,
        .activation_threshold = d->shape->activation_threshold,
        .selector = selector.kind,
        .threshold = selector.threshold,
        .down_threshold = selector.down_threshold,
        .firing_level = selector.firing_level,
        .gate_weight = find_gate_weight(d, layer, &selector),
        .scores = selector.kind == SELECTOR_PREDICTOR ? s->scores : NULL,
        .marks = step->marks && step_tallies(step) ? s->marks + marks_start : NULL,
        .stride = d->shape->neurons,
        .counters = step->tallies && step_tallies(step) ? s->counts[layer].counters : NULL,
    };
}

static struct choice choice_part(struct choice c, const struct held_neurons *neurons)
{
    c.first = neurons->first;
    c.count = neurons->up.count;
    c.down_norm = neurons->down_norm;
    c.gate_weight = c.gate_weight ? c.gate_weight + c.first : NULL;
    c.scores = c.scores ? c.scores + c.first : NULL;
    c.marks = c.marks ? c.marks + c.first : NULL;
    return c;
}

static void decode(struct gpu_device *d, int layer, int first, int end)
{
    struct held_neurons held = neurons_part(&d->layers[layer].neurons, first, end - first);
    uint64_t seed = d->step->audit_seed + (uint64_t)layer;
    struct neurons_arguments a = {
        .rows = {d->shape->gated ? held.gate : held.up, held.up},
        .down = held.down,
        .input = d->scratch.ffn_input,
        .choice = choice_part(describe_choice(d, layer), &held),
        .routing = describe_routing(d),
        .audit_seed = random_next(&seed),
        .audit_share = d->step->audit_share,
        .partials = d->scratch.partials,
        .stopwatch = gpu_stopwatch(d, layer),
    };
    int most = a.routing.experts ? MIN(end - first, a.routing.used * a.routing.size) : end - first;
    int blocks = MIN(MIN(d->gpu->facts.processors, d->scratch.partial_count), most / 8);
    d->partial_count = MAX(blocks, (int)divide_up(most, WIDE_BLOCK));
    launch_neurons(d->gpu, grid_line(d->partial_count), &a);
}

/* One chunk of neurons, for the tokens that use them. */
struct chunk {
    struct held_neurons neurons;
    struct choice choice;
    struct members members;
    const float *expert_weights;
    struct stopwatch *stopwatch;
};

static void chunk_multiply(struct gpu_device *d, const struct chunk *c)
{
    const struct scratch *s = &d->scratch;
    struct multiply_arguments a = {
        .products = {{c->neurons.up, s->up, s->stride, 1},
                     {c->neurons.gate, s->gate, s->stride, 1}},
        .input = s->ffn_input,
        .members = c->members,
    };
    struct grid grid = {divide_up(c->choice.count, TILE), divide_up(d->step->tokens, TILE),
                        d->shape->gated ? 2 : 1};
    launch_multiply(d->gpu, grid, &a);
}

static void chunk_activate(struct gpu_device *d, const struct chunk *c,
                           enum activation_result result)
{
    const struct scratch *s = &d->scratch;
    struct activate_arguments a = {
        .gate = s->gate,
        .up = s->up,
        .values = s->values,
        .stride = s->stride,
        .result = result,
        .members = c->members,
        .weights = c->expert_weights,
        .dense_tokens = d->step->dense_tokens,
        .choice = c->choice,
    };
    struct grid grid = {c->choice.count / (BLOCK / WARP), divide_up(d->step->tokens, WARP), 1};
    launch_activate(d->gpu, grid, &a);
}

static void chunk_accumulate(struct gpu_device *d, const struct chunk *c, float *sums)
{
    const struct scratch *s = &d->scratch;
    struct grid grid = {divide_up(d->shape->width, TILE), divide_up(d->step->tokens, TILE), 1};
    launch_accumulate(d->gpu, grid,
                      &(struct accumulate_arguments){c->neurons.down, s->values, s->stride,
                                                     c->members, sums, c->stopwatch});
}

static void chunk_observe(struct gpu_device *d, const struct chunk *c)
{
    int first = c->choice.first, count = c->choice.count;
    if (d->shape->gated && !d->shape->experts) {
        chunk_activate(d, c, VALUES_OF_GATE);
        gpu_keep_neurons(d, TAP_GATE, first, count);
        chunk_activate(d, c, VALUES_OF_UP);
        gpu_keep_neurons(d, TAP_UP, first, count);
    }
    chunk_activate(d, c, VALUES_ALL);
    gpu_keep_neurons(d, TAP_NEURONS, first, count);
}

static void chunk_run(struct gpu_device *d, const struct chunk *c)
{
    chunk_multiply(d, c);
    if (d->step->observer)
        chunk_observe(d, c);
    if (d->step->compare_outputs) {
        chunk_activate(d, c, VALUES_ALL);
        chunk_accumulate(d, c, d->scratch.spare);
    }
    chunk_activate(d, c, VALUES_ADDED);
    chunk_accumulate(d, c, d->scratch.sum);
}

static void route_tokens(struct gpu_device *d)
{
    const struct scratch *s = &d->scratch;
    int tokens = d->step->tokens;
    launch_route(d->gpu, grid_line(tokens),
                 &(struct route_arguments){describe_routing(d), s->expert_weights});
    launch_enlist(
        d->gpu, grid_line(d->shape->experts),
        &(struct enlist_arguments){s->expert_weights, tokens, s->expert_lists, s->expert_counts});
}

/* Sets who takes part in the chunk that starts at `first`, and returns where it must end. */
static int chunk_find(const struct gpu_device *d, struct chunk *c, int first, int end)
{
    const struct scratch *s = &d->scratch;
    int tokens = d->step->tokens;
    c->members = (struct members){.tokens = tokens};
    end = MIN(end, first + s->chunk);
    if (!d->shape->experts)
        return end;
    int size = d->shape->neurons / d->shape->experts, expert = first / size;
    c->members.list = s->expert_lists + (size_t)expert * tokens;
    c->members.count = s->expert_counts + expert;
    c->expert_weights = s->expert_weights + (size_t)expert * tokens;
    return MIN(end, (expert + 1) * size);
}

static void run_batch(struct gpu_device *d, int layer, int first, int end)
{
    const struct scratch *s = &d->scratch;
    const struct gpu_layer *l = &d->layers[layer];
    struct choice choice = describe_choice(d, layer);
    size_t tokens = d->step->tokens, bytes = tokens * d->shape->width * sizeof(float);
    card_clear(d->gpu, s->sum, bytes);
    card_clear(d->gpu, s->spare, d->step->compare_outputs ? bytes : 0);
    card_clear(d->gpu, choice.marks, choice.marks ? tokens * d->shape->neurons : 0);
    if (d->shape->experts)
        route_tokens(d);
    for (int next; first < end && !d->gpu->failed; first = next) {
        bool held = first < l->place.gpu_neurons;
        struct chunk c = {.stopwatch = gpu_stopwatch(d, layer)};
        next = chunk_find(d, &c, first, held ? MIN(end, l->place.gpu_neurons) : end);
        if (held) {
            c.neurons = neurons_part(&l->neurons, first, next - first);
        } else {
            struct vram_weights slot = gpu_slot_take(d);
            c.neurons = shelve_neurons(&slot, &d->job.model->layers[layer], first, next - first);
            uploader_deliver(&d->uploader);
        }
        c.choice = choice_part(choice, &c.neurons);
        chunk_run(d, &c);
        if (!held)
            gpu_slot_release(d);
    }
    d->has_sum = true;
}

void gpu_ffn(struct device *base, int layer, int first, int end)
{
    struct gpu_device *d = as_gpu(base);
    if (d->gpu->failed || first >= end)
        return;
    d->layers[layer].first = first;
    d->layers[layer].end = end;
    if (step_is_batch(d->step) || end > d->layers[layer].place.gpu_neurons)
        run_batch(d, layer, first, end);
    else
        decode(d, layer, first, end);
    gpu_show_neurons(d, layer);
}
