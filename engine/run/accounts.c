/* From what devices wrote of a step to the session's tallies and its count of bytes. */
#include "engine/base/numbers.h"
#include "engine/run/session_state.h"

static size_t marks_at(const struct session *s, int token, int layer)
{
    return token * marks_per_token(s) + (size_t)layer * s->most.units;
}

void mark_experts(const struct session *s, uint8_t *marks, int first_layer, int end_layer)
{
    static const uint8_t homes[] = {[TIER_VRAM] = MARK_IN_VRAM, [TIER_DISK] = MARK_ON_DISK};
    for (int token = s->step.dense_tokens; s->most.experts && token < s->step.tokens; token++) {
        for (int layer = first_layer; layer < end_layer; layer++) {
            const struct experts *e = &s->model->layers[layer].experts;
            const struct route *routes = routes_of(s, token) + layer * s->most.experts_used;
            uint8_t *row = marks + marks_at(s, token, layer);
            for (int i = 0; i < e->count; i++)
                row[i] = homes[s->experts.tiers[layer * s->most.experts + i]];
            for (int i = 0; i < e->used; i++)
                row[routes[i].expert] |= MARK_USED | MARK_FIRED;
        }
    }
}

static struct tally tally_layer(const struct session *s, const uint8_t *marks, int layer)
{
    struct selector selector = step_selector(&s->step, s->model, layer);
    return tally_marks(marks, &s->model->layers[layer], &selector, s->step.decoding);
}

void tally_token(struct session *s, const uint8_t *marks, int token, int first_layer, int end_layer)
{
    for (int layer = first_layer; layer < end_layer; layer++) {
        const struct layer *l = &s->model->layers[layer];
        const uint8_t *row = marks + marks_at(s, token, layer);
        struct tally t = tally_layer(s, row, layer);
        if (!l->experts.count && s->options.placement) {
            struct layer_placement place = s->options.placement->layers[layer];
            t.gpu_chosen = marks_count(row, s->options.gpu ? place.gpu_neurons : 0, MARK_CHOSEN);
            t.disk_chosen = marks_count(row + l->ffn.neurons - place.disk_neurons,
                                        place.disk_neurons, MARK_CHOSEN);
        }
        tally_add(&s->tallies[layer], &t);
    }
}

/* A row that several of the tokens use is read once. */
static uint64_t divisible_bytes(const struct session *s, const uint8_t *marks, int layer, int first,
                                int count)
{
    const struct layer *l = &s->model->layers[layer];
    const uint8_t *row = marks + marks_at(s, first, layer);
    if (!l->experts.count && l->ffn.slice_neurons)
        return ffn_stored_bytes(&l->ffn, l->ffn.neurons);
    if (count == 1)
        return tally_layer(s, row, layer).bytes;
    uint8_t *any = memcpy(s->mark_rows + marks_at(s, MAX_DECODE_TOKENS, 0), row, layer_units(l));
    for (int token = 1; token < count; token++)
        for (int i = 0; i < layer_units(l); i++)
            any[i] |= row[token * marks_per_token(s) + i];
    if (!layer_skips_in_experts(l))
        return tally_layer(s, any, layer).bytes;
    /* An expert that several use is counted as one of them reads it, which is a little short. */
    uint64_t bytes = 0;
    for (int token = 0; token < count; token++)
        bytes += tally_layer(s, row + token * marks_per_token(s), layer).bytes;
    return bytes * marks_count(any, l->experts.count, MARK_CHOSEN) / count / l->experts.used;
}

void count_pass(struct session *s, const uint8_t *marks, int first, int count)
{
    int position = s->step.position + first + count - 1;
    s->bytes_read += s->fixed_bytes;
    for (int layer = 0; layer < s->model->shape.layers; layer++)
        s->bytes_read += divisible_bytes(s, marks, layer, first, count) +
                         layer_state_read_bytes(&s->model->layers[layer], s->options.kv, position);
}
