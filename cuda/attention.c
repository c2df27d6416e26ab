/* Attention in four launches: its first matrices, the KV append, attend, and merge. */
#include "cuda/state.h"
#include "engine/base/numbers.h"

static struct heads describe_heads(const struct gpu_device *d, int layer)
{
    const struct attention *a = &gpu_source(d, layer)->mixer.attention;
    const struct state *state = d->step->state;
    return (struct heads){
        .cache = gpu_layer_state(d, state, layer),
        .tile_bytes = kv_tile_bytes(state->size.kv, a->head_dim),
        .kv = state->size.kv,
        .tiles = kv_tiles(a, state->size),
        .heads = a->heads,
        .kv_heads = a->kv_heads,
        .head_dim = a->head_dim,
        .position = d->step->position,
        .tokens = d->step->tokens,
        .window = a->window,
        .q_norm = held_norm(d, layer, PART_Q_NORM),
        .k_norm = held_norm(d, layer, PART_K_NORM),
        .v_norm = held_norm(d, layer, PART_V_NORM),
        .frequencies = d->layers[layer].held.frequencies,
        .rotary_dims = a->rotary.dims,
        .magnitude = a->rotary.magnitude,
        .scale = a->scale,
    };
}

/* The past is split until every multiprocessor has its two blocks, or a split is one span. A
 * decoded token is given what it would have alone. Sets `most_splits`. */
static struct grid attention_grid(const struct gpu_device *d, struct attend_arguments *a)
{
    const struct heads *h = &a->heads;
    size_t together = a->tokens_apart ? 1 : h->tokens;
    size_t blocks = divide_up(together * h->heads / h->kv_heads, BLOCK_QUERIES);
    size_t wanted = 2 * (size_t)d->gpu->facts.processors / (blocks * h->kv_heads);
    size_t room = d->scratch.mix_count / (a->tokens_apart ? MAX_DECODE_TOKENS : h->tokens);
    a->most_splits = (int)MAX(MIN(MIN(wanted, room), MAX_SPLITS), 1);

    /* A block's window may begin inside a tile, and its queries may be of several tokens. */
    int past = h->position + h->tokens, reach = h->window + KV_TILE + BLOCK_QUERIES;
    size_t useful = divide_up(h->window ? MIN(reach, past) : past, SPAN);
    return (struct grid){blocks * h->tokens / together, h->kv_heads,
                         MIN(useful, (size_t)a->most_splits)};
}

struct input gpu_attend(struct gpu_device *d, int layer)
{
    const struct scratch *s = &d->scratch;
    struct attend_arguments a = {describe_heads(d, layer), s->mixes, s->softmaxes, 0,
                                 d->step->decoding};
    struct heads *h = &a.heads;

    static const enum part parts[] = {PART_Q, PART_K, PART_V, PART_ATTENTION_GATE};
    const float *made[COUNT_OF(parts)];
    struct products p = gpu_products(d, s->normed, layer);
    float *next = s->vectors;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct rows rows = held_rows(d, layer, parts[i]);
        gpu_list_product(&p, rows, next, rows.count);
        made[i] = rows.count ? next : NULL;
        next += (size_t)h->tokens * rows.count;
    }
    gpu_run_products(d, &p, NULL);
    h->q = made[0];
    h->k = made[1];
    h->v = made[2] ? made[2] : h->k;

    struct input mix = narrowed(s->inner, h->heads * h->head_dim);
    struct grid grid = attention_grid(d, &a);
    if (h->k) /* or it reads another layer's cache */
        launch_kv_append(d->gpu,
                         grid_line(divide_up((size_t)h->tokens * h->kv_heads, BLOCK / WARP)),
                         &(struct kv_append_arguments){*h});
    launch_attend(d->gpu, grid, &a);
    launch_merge(d->gpu, (struct grid){h->tokens, divide_up(mix.width, 4 * (size_t)BLOCK), 1},
                 &(struct merge_arguments){s->mixes, s->softmaxes, (int)grid.z, h->head_dim,
                                           held_vector(d, layer, PART_SINKS), made[3], mix});
    return mix;
}
