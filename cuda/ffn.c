/* FFNs. Decoding takes the neurons that are on the card all at once. A batch takes a chunk at a
 * time, with those that are not held streaming through two slots. */
#include "cuda/state.h"
#include "engine/base/numbers.h"
#include "engine/base/random.h"

static struct choice plain_choice(const struct gpu_device *d, int layer, bool routed)
{
    const struct layer *l = gpu_source(d, layer);
    const struct ffn *f = routed ? &l->experts.ffn : &l->ffn;
    return (struct choice){
        .neurons = f->neurons,
        .gated = f->gated,
        .activation = f->activation,
        .activation_threshold = f->activation_threshold,
        .down_threshold = -1,
        .gate_bias = held_rows(d, layer, routed ? PART_EXPERT_GATE : PART_GATE).bias,
        .up_bias = held_rows(d, layer, routed ? PART_EXPERT_UP : PART_UP).bias,
    };
}

/* Uploads a vector of a selector that is not held. */
static const float *bring(struct gpu_device *d, float *room, const float *values, int count)
{
    uploader_follow_work(&d->uploader);
    uploader_send(&d->uploader, room, values, count * sizeof *values);
    uploader_deliver(&d->uploader);
    return room;
}

static struct choice selected_choice(struct gpu_device *d, int layer)
{
    const struct gpu_layer *l = &d->layers[layer];
    const struct selector *own = &d->selectors[layer];
    struct selector s = gpu_selector(d, layer);
    struct choice c = plain_choice(d, layer, false);
    c.selector = s.kind;
    c.watching = s.watching;
    c.threshold = s.threshold;
    c.down_threshold = s.down_threshold;
    c.firing_level = s.firing_level;
    c.scores = d->scratch.scores;
    c.marks = gpu_marks(d, layer);
    if (s.kind == SELECTOR_GATE)
        c.gate_weight = s.gate_weight == own->gate_weight
                            ? l->selector.gate_weight
                            : bring(d, d->scratch.gate_weight, s.gate_weight, c.neurons);
    c.down_norm = s.down_norm == gpu_source(d, layer)->ffn.down_norm ? l->held.down_norm
                  : s.down_norm == own->down_norm
                      ? l->selector.down_norm
                      : bring(d, d->scratch.down_norm, s.down_norm, c.neurons);
    return c;
}

/* Neurons in VRAM, and the tokens that use them. A chunk of records counts as one slice. */
struct work {
    int layer;
    struct held_neurons neurons;
    struct tasks tasks;
    struct input input;
    const struct choice *choice;
};

static struct tasks every_slice(const struct gpu_device *d, const struct held_neurons *n)
{
    int count = (int)divide_up(n->count, n->up.count);
    return (struct tasks){.count = count, .members = d->step->tokens, .per_token = count};
}

static struct products work_products(const struct gpu_device *d, const struct work *w,
                                     struct input input)
{
    struct products p = gpu_products(d, input, w->layer);
    p.tasks = w->tasks;
    p.tasks.slot_bytes = w->neurons.slot_bytes;
    return p;
}

static void work_gate_and_up(struct gpu_device *d, const struct work *w)
{
    struct products p = work_products(d, w, w->input);
    gpu_list_product(&p, w->neurons.gate, d->scratch.gate, w->neurons.up.count);
    gpu_list_product(&p, w->neurons.up, d->scratch.up, w->neurons.up.count);
    gpu_run_products(d, &p, NULL);
}

static struct input activate(struct gpu_device *d, const struct activate_arguments *a)
{
    size_t warps = (size_t)a->tasks.count * a->tasks.members * padded_groups(a->values.width) / 4;
    launch_activate(d->gpu, grid_line(divide_up(warps, BLOCK / WARP)), a);
    return a->values;
}

struct input gpu_gate_own_input(struct gpu_device *d, int layer)
{
    const struct scratch *s = &d->scratch;
    const struct ffn *f = &gpu_source(d, layer)->ffn;
    int size = d->shape->per_layer_width;
    struct products p = gpu_products(d, s->normed, layer);
    gpu_list_product(&p, held_rows(d, layer, PART_PER_LAYER_GATE), s->gate, size);
    gpu_run_products(d, &p, NULL);
    struct activate_arguments a = {
        .gate = s->gate,
        .up = s->per_layer + (size_t)layer * d->step->tokens * size,
        .values = narrowed(s->values, size),
        .tasks = p.tasks,
        .result = VALUES_ALL,
        .choice = {size, true, .activation = f->activation,
                   .activation_threshold = f->activation_threshold},
    };
    return activate(d, &a);
}

static struct input work_activate(struct gpu_device *d, const struct work *w,
                                  enum activation_result result)
{
    const struct scratch *s = &d->scratch;
    struct activate_arguments a = {
        .gate = s->gate,
        .up = s->up,
        .values = narrowed(s->values, w->neurons.up.count),
        .tasks = w->tasks,
        .first_neuron = w->tasks.list ? 0 : w->neurons.first,
        .result = result,
        .dense_tokens = d->step->dense_tokens,
        .choice = *w->choice,
    };
    return activate(d, &a);
}

static struct products work_down(const struct gpu_device *d, const struct work *w,
                                 struct input values, float *out)
{
    struct products p = work_products(d, w, values);
    p.reads_pairs = true;
    gpu_list_product(&p, w->neurons.down, out, d->shape->width);
    return p;
}

static void work_by_pairs(struct gpu_device *d, const struct work *w)
{
    work_gate_and_up(d, w);
    struct products down = work_down(d, w, work_activate(d, w, VALUES_ADDED), d->scratch.partials);
    gpu_run_products(d, &down, NULL);
}

static void work_fired_pairs(struct gpu_device *d, const struct work *w)
{
    work_gate_and_up(d, w);
    struct add_fired_arguments a = {w->neurons.down, w->tasks,
                                    work_activate(d, w, VALUES_ADDED).values, d->scratch.partials,
                                    gpu_stopwatch(d, w->layer)};
    a.tasks.slot_bytes = w->neurons.slot_bytes;
    launch_add_fired(d->gpu,
                     (struct grid){(size_t)a.tasks.count * a.tasks.members,
                                   divide_up(d->shape->width, FIRED_COLUMNS), 1},
                     &a);
}

void gpu_run_pairs(struct gpu_device *d, int layer, const struct held_neurons *neurons,
                   struct tasks tasks)
{
    struct choice choice = plain_choice(d, layer, true);
    struct work w = {layer, *neurons, tasks, d->scratch.ffn_input, &choice};
    if (!layer_skips_in_experts(gpu_source(d, layer))) {
        work_by_pairs(d, &w);
        return;
    }
    choice.selector = SELECTOR_UP;
    choice.down_threshold = 0;
    choice.marks = gpu_marks(d, layer);
    work_fired_pairs(d, &w);
}

/* Adds a chunk to `sums` [token][width]. */
static void work_accumulate(struct gpu_device *d, const struct work *w,
                            enum activation_result result, float *sums)
{
    struct input values = work_activate(d, w, result);
    if (w->neurons.slot_bytes) {
        struct products down = work_down(d, w, values, sums);
        gpu_multiply(d, &down, true);
        return;
    }
    struct grid grid = {divide_up(d->shape->width, TILE), divide_up(d->step->tokens, TILE), 1};
    launch_accumulate(d->gpu, grid,
                      &(struct accumulate_arguments){w->neurons.down, values.values,
                                                     d->step->tokens, sums,
                                                     gpu_stopwatch(d, w->layer)});
}

static void work_observe(struct gpu_device *d, const struct work *w)
{
    static const enum activation_result shown[] = {VALUES_OF_GATE, VALUES_OF_UP, VALUES_ALL};
    for (enum tap tap = w->choice->gated ? TAP_GATE : TAP_NEURONS; tap <= TAP_NEURONS; tap++) {
        work_activate(d, w, shown[tap - TAP_GATE]);
        gpu_keep_neurons(d, tap, w->neurons.first, w->tasks.count * w->neurons.up.count);
    }
}

/* Sums the first `end` neurons of the layer's own FFN into scratch.sum. */
static void run_chunks(struct gpu_device *d, const struct work *whole, int end)
{
    const struct scratch *s = &d->scratch;
    const struct layer *l = gpu_source(d, whole->layer);
    bool observed = d->step->observer && !l->experts.count;
    bool compared = d->step->compare_outputs && !l->experts.count;
    size_t bytes = (size_t)d->step->tokens * d->shape->width * sizeof(float);
    card_clear(d->gpu, s->sum, bytes);
    card_clear(d->gpu, s->spare, compared ? bytes : 0);
    int chunk = scratch_chunk_neurons(&l->ffn, false);
    for (int first = 0, count; first < end && !d->gpu->failed; first += count) {
        struct work w = *whole;
        bool held = first < w.neurons.count;
        count = MIN(chunk, (held ? w.neurons.count : end) - first);
        if (held) {
            w.neurons = neurons_part(w.neurons, first, count);
        } else {
            struct vram_weights slot = gpu_slot_take(d);
            w.neurons = hold_neurons(&slot, &l->ffn, first, count);
            uploader_deliver(&d->uploader);
        }
        w.tasks = every_slice(d, &w.neurons);
        work_gate_and_up(d, &w);
        if (observed)
            work_observe(d, &w);
        if (compared)
            work_accumulate(d, &w, VALUES_ALL, s->spare);
        work_accumulate(d, &w, VALUES_ADDED, s->sum);
        if (!held)
            gpu_slot_release(d);
    }
    if (observed)
        gpu_show_neurons(d, whole->layer);
}

static int decode_records(struct gpu_device *d, const struct work *w)
{
    const struct held_neurons *held = &w->neurons;
    uint64_t seed = d->step->audit_seed + (uint64_t)w->layer;
    struct neurons_arguments a = {
        .rows = {w->choice->gated ? held->gate : held->up, held->up},
        .down = held->down,
        .input = w->input,
        .tokens = d->step->tokens,
        .choice = *w->choice,
        .audit_seed = random_next(&seed),
        .audit_share = d->step->audit_share,
        .partials = d->scratch.partials,
        .stopwatch = gpu_stopwatch(d, w->layer),
    };
    int blocks = MAX(MIN(d->gpu->facts.processors, scratch_record_blocks(held->count)),
                     (int)divide_up(held->count, WIDE_BLOCK));
    launch_neurons(d->gpu, grid_line(blocks), &a);
    return blocks;
}

/* Returns how many partials each token has, or 0 if the result is in scratch.sum. */
static int run_dense(struct gpu_device *d, struct work w, int end)
{
    if (!d->step->decoding || end > w.neurons.count) {
        run_chunks(d, &w, end);
        return 0;
    }
    if (!w.neurons.slot_bytes)
        return decode_records(d, &w);
    w.tasks = every_slice(d, &w.neurons);
    work_by_pairs(d, &w);
    return w.tasks.count;
}

/* Leaves its finished result in scratch.spare. */
static void run_shared_expert(struct gpu_device *d, int layer)
{
    const struct scratch *s = &d->scratch;
    const struct gpu_layer *l = &d->layers[layer];
    struct choice choice = plain_choice(d, layer, false);
    struct work w = {layer, l->held.shared,
                     .input = l->shares_input ? s->ffn_input : s->shared_input, &choice};
    struct add_norm then = {
        .result = s->sum,
        .bias = held_rows(d, layer, PART_DOWN).bias,
        .gate = held_rows(d, layer, PART_FFN_OUTPUT_GATE).count ? s->output_gate : NULL,
        .own_norm = held_norm(d, layer, PART_FFN_OWN_POST_NORM),
        .added = s->spare,
        .width = d->shape->width,
    };
    int partials = run_dense(d, w, choice.neurons);
    if (partials)
        gpu_add_partials(d, partials, then);
    else
        gpu_add_norm(d, d->step->tokens, &then);
}

void gpu_ffn(struct device *base, int layer, bool all)
{
    struct gpu_device *d = as_gpu(base);
    const struct layer *source = gpu_source(d, layer);
    struct gpu_layer *l = &d->layers[layer];
    if (d->gpu->failed)
        return;
    if (source->experts.count) {
        if (source->ffn.neurons)
            run_shared_expert(d, layer);
        gpu_run_experts(d, layer, all);
    } else if ((l->marked = all ? source->ffn.neurons : l->neurons.count)) {
        struct choice choice = selected_choice(d, layer);
        struct work w = {layer, l->neurons, .input = d->scratch.ffn_input, &choice};
        d->partial_count = run_dense(d, w, l->marked);
        d->result = d->partial_count ? RESULT_IN_PARTIALS : RESULT_IN_SUM;
    }
}
