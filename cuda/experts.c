/* Routed experts. In decoding the card lists its own work, and the host never waits for a route.
 * In a batch the host reads the routes, and sends for those experts that enough tokens use. */
#include "cuda/state.h"
#include "engine/base/numbers.h"

/* An estimate: a 4-bit weight crosses the bus in about the time that a CPU multiplies it by this
 * many tokens. */
enum { LEAST_STREAMED_TOKENS = 16 };

void gpu_route(struct gpu_device *d, int layer)
{
    const struct scratch *s = &d->scratch;
    const struct gpu_layer *l = &d->layers[layer];
    const struct experts *e = &gpu_source(d, layer)->experts;
    struct products router =
        gpu_products(d, e->router_norm.weight ? s->selector_input : s->ffn_input, layer);
    struct products gate = gpu_products(d, l->shares_input ? s->ffn_input : s->shared_input, layer);
    gpu_list_product(&router, held_rows(d, layer, PART_ROUTER), s->scores, e->count);
    gpu_list_product(gate.input.values == router.input.values ? &router : &gate,
                     held_rows(d, layer, PART_FFN_OUTPUT_GATE), s->output_gate, 1);
    gpu_run_products(d, &router, NULL);
    if (gate.count)
        gpu_run_products(d, &gate, NULL);

    struct route_arguments a = {
        .scores = s->scores,
        .choice_bias = held_vector(d, layer, PART_CHOICE_BIAS),
        .scales = held_vector(d, layer, PART_EXPERT_SCALES),
        .tokens = d->step->tokens,
        .experts = e->count,
        .used = e->used,
        .routing = e->routing,
        .renormalized = e->renormalized,
        .scale = e->scale,
        .routes = gpu_routes(d, layer),
        .kept = s->kept,
        .left = s->left,
        .tasks = d->step->decoding ? s->tasks : NULL,
        .pairs = s->pairs,
    };
    memcpy(a.slots, l->slots, sizeof a.slots);
    launch_route(d->gpu, grid_line(a.tasks ? 1 : a.tokens), &a);
}

static bool is_worth_sending(const struct gpu_device *d, int layer, int expert, int tokens)
{
    const uint8_t *tiers = d->step->expert_tiers;
    return tokens >= LEAST_STREAMED_TOKENS &&
           !step_predicts_in_experts(d->step, d->job.model, layer) &&
           !(tiers && tiers[layer * d->scratch.most.experts + expert] == TIER_DISK);
}

/* Lists an expert's tasks, and returns where its first pair goes. */
static int list_tasks(struct expert_lists *lists, int slot, int expert, int tokens)
{
    int start = lists->count * TILE;
    for (; tokens > 0; tokens -= TILE)
        lists->tasks[lists->count++] = (struct task){slot, expert, MIN(tokens, TILE), 0};
    return start;
}

void gpu_list_experts(struct gpu_device *d, int layer, bool all)
{
    const struct experts *e = &gpu_source(d, layer)->experts;
    const int16_t *slots = d->layers[layer].slots;
    struct expert_lists *lists = &d->lists;
    int pairs = d->step->tokens * e->used, tokens[MAX_EXPERTS] = {0}, next[MAX_EXPERTS];
    lists->made = true;
    lists->count = lists->resident = 0;
    if (!gpu_fetch(d, lists->kept, gpu_routes(d, layer), pairs * sizeof *lists->kept))
        return;
    gpu_report_routes(d, layer, lists->kept);
    for (int pair = 0; pair < pairs; pair++)
        tokens[lists->kept[pair].expert]++;

    for (int i = 0; i < e->count; i++)
        next[i] = slots[i] >= 0 ? list_tasks(lists, slots[i], i, tokens[i]) : -1;
    lists->resident = lists->count;
    int chunk = scratch_chunk_neurons(&e->ffn, true) / e->ffn.slice_neurons;
    for (int i = 0, sent = 0; i < e->count; i++)
        if (slots[i] < 0 && tokens[i] && (all || is_worth_sending(d, layer, i, tokens[i])))
            next[i] = list_tasks(lists, sent++ % chunk, i, tokens[i]);

    memset(lists->pairs, 0xff, (size_t)lists->count * TILE * sizeof *lists->pairs);
    for (int pair = 0; pair < pairs; pair++) {
        int *at = &next[lists->kept[pair].expert];
        lists->left[pair] = lists->kept[pair];
        (*at >= 0 ? lists->left : lists->kept)[pair] = (struct route){-1, 0};
        if (*at >= 0)
            lists->pairs[(*at)++] = pair;
    }
}

static void run_listed(struct gpu_device *d, int layer, const struct held_neurons *neurons,
                       int first, int end)
{
    struct tasks tasks = {.list = d->scratch.tasks + first,
                          .pairs = d->scratch.pairs + (size_t)first * TILE,
                          .count = end - first,
                          .members = TILE,
                          .per_token = gpu_source(d, layer)->experts.used};
    if (tasks.count)
        gpu_run_pairs(d, layer, neurons, tasks);
}

/* Sends the experts of the tasks from `first` on until a slot is full, and returns where it ended.
 */
static int stream_chunk(struct gpu_device *d, int layer, int first)
{
    const struct ffn *f = &gpu_source(d, layer)->experts.ffn;
    struct vram_weights room = gpu_slot_take(d);
    struct held_neurons neurons = {0};
    int end = first;
    for (int sent = -1; end < d->lists.count; end++) {
        const struct task *task = &d->lists.tasks[end];
        if (task->slice == sent)
            continue;
        if (task->slot == 0 && end > first)
            break;
        sent = task->slice;
        struct held_neurons held = hold_slice(&room, f, sent, ffn_blob(f, sent));
        neurons = end == first ? held : neurons;
    }
    uploader_deliver(&d->uploader);
    run_listed(d, layer, &neurons, first, end);
    gpu_slot_release(d);
    return end;
}

static void run_batch(struct gpu_device *d, int layer, bool all)
{
    const struct scratch *s = &d->scratch;
    const struct expert_lists *lists = &d->lists;
    size_t pairs = (size_t)d->step->tokens * gpu_source(d, layer)->experts.used;
    if (!lists->made)
        gpu_list_experts(d, layer, all);
    uploader_send(&d->uploader, s->kept, lists->kept, pairs * sizeof *s->kept);
    uploader_send(&d->uploader, s->tasks, lists->tasks, lists->count * sizeof *s->tasks);
    uploader_send(&d->uploader, s->pairs, lists->pairs,
                  (size_t)lists->count * TILE * sizeof *s->pairs);
    uploader_deliver(&d->uploader);
    run_listed(d, layer, &d->layers[layer].neurons, 0, lists->resident);
    for (int first = lists->resident; first < lists->count && !d->gpu->failed;)
        first = stream_chunk(d, layer, first);
}

void gpu_run_experts(struct gpu_device *d, int layer, bool all)
{
    const struct layer *l = gpu_source(d, layer);
    const struct experts *e = &l->experts;
    const struct held_neurons *held = &d->layers[layer].neurons;
    struct tasks tasks = {.list = d->scratch.tasks,
                          .pairs = d->scratch.pairs,
                          .count = d->step->tokens * e->used,
                          .members = d->step->tokens,
                          .per_token = e->used};
    d->result = RESULT_BY_PAIR;
    d->layers[layer].marked = gpu_marks(d, layer) ? gpu_marked_neurons(l) : 0;
    card_clear(d->gpu, gpu_marks(d, layer), (size_t)d->step->tokens * d->layers[layer].marked);
    if (!d->step->decoding || (all && held->count < e->ffn.neurons))
        run_batch(d, layer, all);
    else if (held->count)
        gpu_run_pairs(d, layer, held, tasks);
    if (layer_has_relu_experts(l))
        gpu_show(d, TAP_NEURONS, layer, d->scratch.values.values, layer_offered_neurons(l),
                 d->step->tokens);
}
