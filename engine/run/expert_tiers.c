#include "engine/run/expert_tiers.h"

#include <stdlib.h>

#include "engine/base/numbers.h"

enum {
    ROUND_TOKENS = MAX_DECODE_TOKENS, /* from one round of moves to the next */
    ROUND_SWAPS = 2 * ROUND_TOKENS,   /* the most, at one boundary of one layer */
    MOVING_BYTES = 64 << 20,          /* into VRAM in one round: about 3 ms of a PCIe 4 link */
};

#define DECAY 0.97857206F /* a half-life of 32 tokens */
/* In uses for each token: a lead of more than two recent uses, so that chance moves little. */
#define CLEAR_GAIN 0.05F

static size_t expert_bytes(const struct layer *l)
{
    return ffn_stored_bytes(&l->experts.ffn, l->experts.ffn.slice_neurons);
}

size_t expert_tiers_moving_bytes(const struct model *model)
{
    size_t largest = 0, all = 0;
    for (const struct layer *l = model->layers; l < model->layers + model->shape.layers; l++) {
        largest = MAX(largest, expert_bytes(l));
        all += expert_bytes(l) * MIN(l->experts.count / 2, ROUND_SWAPS);
    }
    return MIN(MAX(largest, MOVING_BYTES), all);
}

static void place_layer(struct expert_tiers *t, int layer, struct layer_placement place)
{
    const struct experts *e = &t->model->layers[layer].experts;
    uint8_t *tiers = t->tiers + layer * t->most.experts;
    int size = e->ffn.slice_neurons, on_disk = place.disk_neurons / size;
    bool has_slots = t->gpu && place.gpu_neurons;
    for (int i = e->count - 1; i >= 0; i--)
        tiers[i] = has_slots && t->gpu->sharing->holds_expert(t->gpu, layer, i) ? TIER_VRAM
                   : on_disk-- > 0                                              ? TIER_DISK
                                                                                : TIER_RAM;
    t->follows_in_vram |= has_slots && place.gpu_neurons < e->ffn.neurons;
    t->follows |= t->follows_in_vram || place.disk_neurons;
}

bool expert_tiers_open(struct expert_tiers *t, const struct model *model,
                       const struct session_options *options, struct error *err)
{
    *t = (struct expert_tiers){.model = model, .most = model_extremes(model), .gpu = options->gpu};
    size_t count = (size_t)model->shape.layers * t->most.experts + 1;
    t->tiers = calloc(count, sizeof *t->tiers);
    t->uses = calloc(count, sizeof *t->uses);
    t->arriving = calloc(count, sizeof *t->arriving);
    if (!t->tiers || !t->uses || !t->arriving)
        return fail_memory(err);
    for (int layer = 0; options->placement && layer < model->shape.layers; layer++)
        if (model->layers[layer].experts.count)
            place_layer(t, layer, options->placement->layers[layer]);
    t->follows &= !options->fixed_experts;
    t->follows_in_vram &= t->follows;
    return true;
}

void expert_tiers_close(struct expert_tiers *t)
{
    if (t->follows_in_vram) /* the next session on this GPU finds every slot filled */
        t->gpu->sharing->finish_moves(t->gpu, &(struct error){0});
    free(t->tiers);
    free(t->uses);
    free(t->arriving);
}

void expert_tiers_count(struct expert_tiers *t, const struct route *routes)
{
    for (int layer = 0; t->follows && layer < t->model->shape.layers; layer++) {
        const struct experts *e = &t->model->layers[layer].experts;
        float *uses = t->uses + layer * t->most.experts;
        for (int i = 0; i < e->count; i++)
            uses[i] = uses[i] > 1e-20F ? uses[i] * DECAY : 0;
        for (int i = 0; i < e->used; i++)
            uses[routes[layer * t->most.experts_used + i].expert] += 1 - DECAY;
    }
}

/* Swaps the least used expert of a tier for the most used of those below it, if that clearly pays.
 */
static bool swap_into(struct expert_tiers *t, int layer, enum tier tier)
{
    int start = layer * t->most.experts, end = start + t->model->layers[layer].experts.count;
    int out = -1, in = -1;
    for (int i = start; i < end; i++) {
        if (t->arriving[i])
            continue;
        if (t->tiers[i] == tier)
            out = out < 0 || t->uses[i] < t->uses[out] ? i : out;
        else if (t->tiers[i] != TIER_VRAM)
            in = in < 0 || t->uses[i] > t->uses[in] ? i : in;
    }
    if (out < 0 || in < 0 || t->uses[in] < t->uses[out] + CLEAR_GAIN)
        return false;
    t->tiers[out] = t->tiers[in];
    if (tier == TIER_VRAM) /* the CPU computes it until the next round */
        t->gpu->sharing->move_expert(t->gpu, layer, out - start, in - start);
    else
        t->tiers[in] = (uint8_t)tier;
    t->arriving[in] = tier == TIER_VRAM;
    return true;
}

static bool finish_moves(struct expert_tiers *t, struct error *err)
{
    bool ok = t->gpu->sharing->finish_moves(t->gpu, err);
    for (int i = 0; i < t->model->shape.layers * t->most.experts; i++) {
        if (t->arriving[i] &&
            t->gpu->sharing->holds_expert(t->gpu, i / t->most.experts, i % t->most.experts))
            t->tiers[i] = TIER_VRAM;
        t->arriving[i] = false;
    }
    return ok;
}

static int round_end(int position)
{
    return (position / ROUND_TOKENS + 1) * ROUND_TOKENS;
}

bool expert_tiers_follow(struct expert_tiers *t, int position, struct tally *tallies,
                         struct error *err)
{
    if (!t->follows || t->next_move == round_end(position))
        return true;
    t->next_move = round_end(position);
    if (t->follows_in_vram && !finish_moves(t, err))
        return false;
    /* The layers take turns, so that each makes its best moves before the room runs out. */
    size_t room = t->follows_in_vram ? expert_tiers_moving_bytes(t->model) : 0;
    bool moved = true;
    for (int turn = 0; moved && turn < ROUND_SWAPS; turn++) {
        moved = false;
        for (int layer = 0; layer < t->model->shape.layers; layer++) {
            size_t bytes = expert_bytes(&t->model->layers[layer]);
            bool into_vram = bytes <= room && swap_into(t, layer, TIER_VRAM);
            bool into_ram = swap_into(t, layer, TIER_RAM);
            room -= into_vram * bytes;
            tallies[layer].moves += into_vram + into_ram;
            moved |= into_vram || into_ram;
        }
    }
    return true;
}

int expert_tiers_room(const struct expert_tiers *t, int position)
{
    return t->follows && t->gpu ? round_end(position) - position : MAX_DECODE_TOKENS;
}
