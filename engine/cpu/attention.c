/* A layer's attention: q, k and v, positions, the KV cache, and the mix of the past. */
#include "engine/cpu/cpu.h"

enum {
    SPAN_POSITIONS = 128, /* a shorter part of the past is not worth a work item */
    WANTED_ITEMS = 64,
    QUERY_TOKENS = 16, /* of one work item in a batch */
};

struct attending {
    struct cpu *cpu;
    const struct attention *a;
    const float *values; /* [token][kv_head][head_dim], as their matrix gave them */
    struct kv_ring past; /* of the first KV head */
    int group;           /* the heads that share a KV head */
    int spans;           /* when decoding: the most that any token has */
};

static struct kv_ring past_of(const struct attending *w, int head)
{
    struct kv_ring past = w->past;
    past.tiles += (size_t)head * past.tile_count * kv_tile_bytes(past.type, past.head_dim);
    return past;
}

static const float *frequencies(const struct cpu *c, const struct rotary *r)
{
    return r->long_frequencies && c->step->state->size.context > r->long_context
               ? r->long_frequencies
               : r->frequencies;
}

static void fill_rope_table(struct cpu *c, const struct rotary *r)
{
    const struct rotary *last = c->rope_table_of;
    int half = r->dims / 2;
    if (!half || (last && last->dims == r->dims && last->magnitude == r->magnitude &&
                  memcmp(frequencies(c, last), frequencies(c, r), half * sizeof(float)) == 0))
        return;
    c->rope_table_of = r;
    for (int token = 0; token < c->step->tokens; token++) {
        float *rope = c->rope_table + token * r->dims;
        for (int i = 0; i < half; i++) {
            float angle = (float)(c->step->position + token) * frequencies(c, r)[i];
            rope[i] = cosf(angle) * r->magnitude;
            rope[half + i] = sinf(angle) * r->magnitude;
        }
    }
}

/* Norms, turns and scales one head of q or k. */
static void shape_head(const struct attending *w, const struct norm *norm, int token, float scale,
                       const float *head, float *restrict out)
{
    const struct cpu *c = w->cpu;
    int dims = w->a->head_dim, half = w->a->rotary.dims / 2;
    float normed[MAX_HEAD_DIM];
    if (norm->weight) {
        c->kernels->normalize(c->shape, norm, head, dims, normed);
        head = normed;
    }
    const float *cosines = c->rope_table + token * 2 * half, *sines = cosines + half;
    for (int i = 0; i < half; i++) {
        out[i] = (head[i] * cosines[i] - head[half + i] * sines[i]) * scale;
        out[half + i] = (head[i] * sines[i] + head[half + i] * cosines[i]) * scale;
    }
    for (int i = 2 * half; i < dims; i++)
        out[i] = head[i] * scale;
}

static float byte_scale(const float *values, int count)
{
    float peak = 0;
    for (int i = 0; i < count; i++)
        peak = MAX(peak, fabsf(values[i]));
    return peak / INT8_MAX;
}

static void put_bytes(const float *values, int count, float scale, uint8_t *out, int stride)
{
    float factor = scale > 1e-30F ? 1 / scale : 0;
    for (int i = 0; i < count; i++) {
        float code = MAX(MIN(values[i] * factor, INT8_MAX), -INT8_MAX);
        out[i * stride] = (uint8_t)float_to_bits(code + 0x1.8p23F);
    }
}

static void kv_append(const struct attending *w, int head, int token)
{
    const struct cpu *c = w->cpu;
    const struct attention *a = w->a;
    int dims = a->head_dim, position = c->step->position + token, slot = position % KV_TILE;
    size_t at = ((size_t)token * a->kv_heads + head) * dims;
    float key[MAX_HEAD_DIM], normed[MAX_HEAD_DIM];
    shape_head(w, &a->k_norm, token, 1, c->k + at, key);
    const float *value = w->values + at;
    if (a->v_norm.weight) {
        c->kernels->normalize(c->shape, &a->v_norm, value, dims, normed);
        value = normed;
    }

    struct kv_ring past = past_of(w, head);
    uint8_t *tile = (uint8_t *)past.tiles +
                    position / KV_TILE % past.tile_count * kv_tile_bytes(past.type, dims);
    if (past.type == KV_F16) {
        uint16_t *keys = (uint16_t *)tile, *values = keys + dims * (KV_TILE + slot);
        for (int i = 0; i < dims; i++) {
            keys[i * KV_TILE + slot] = half_from_float(key[i]);
            values[i] = half_from_float(value[i]);
        }
        return;
    }
    uint16_t *key_scales = (uint16_t *)(tile + dims * KV_TILE);
    for (int i = 0; i < dims; i += KV_TILE) {
        uint16_t scale = key_scales[i + slot] = half_from_float(byte_scale(key + i, KV_TILE));
        put_bytes(key + i, KV_TILE, half_to_float(scale), tile + i * KV_TILE + slot, KV_TILE);
    }
    float *value_scales = (float *)(key_scales + dims);
    value_scales[slot] = byte_scale(value, dims);
    put_bytes(value, dims, value_scales[slot], (uint8_t *)(value_scales + KV_TILE) + slot * dims,
              1);
}

/* The queries of a KV head are numbered by token, and then by head. */
static int query_head(const struct attending *w, int kv_head, int query)
{
    return query / w->group * w->a->heads + kv_head * w->group + query % w->group;
}

/* A query over its whole past, in place `i` of a thread's scratch. */
static struct partial_softmax prepare_query(const struct attending *w, int kv_head, int query,
                                            struct workspace *space, int i)
{
    const struct attention *a = w->a;
    int token = query / w->group, end = w->cpu->step->position + token + 1;
    shape_head(w, &a->q_norm, token, a->scale,
               w->cpu->q + (size_t)query_head(w, kv_head, query) * a->head_dim, space->queries[i]);
    return (struct partial_softmax){space->queries[i], space->mixes[i],
                                    a->window ? MAX(end - a->window, 0) : 0, .end = end};
}

/* Joins a query's softmaxes over parts of its past. `head` counts on through the tokens. */
static void put_mix(const struct attending *w, int head, const struct partial_softmax *parts,
                    int count)
{
    const struct attention *a = w->a;
    const struct cpu *c = w->cpu;
    int dims = a->head_dim;
    float *mix = c->mix + (size_t)head * dims, weights[MAX_KV_SPANS];
    float sink = a->sinks ? a->sinks[head % a->heads] : -INFINITY, peak = sink;
    for (int i = 0; i < count; i++)
        peak = MAX(peak, parts[i].peak);
    float total = a->sinks ? expf(sink - peak) : 0;
    for (int i = 0; i < count; i++) {
        weights[i] = parts[i].peak == peak ? 1 : expf(parts[i].peak - peak);
        total += weights[i] * parts[i].total;
    }
    memset(mix, 0, dims * sizeof(float));
    for (int i = 0; i < count; i++)
        c->kernels->accumulate(mix, parts[i].mix, weights[i] / total, dims);
    for (int i = 0; a->gate.matrix.data && i < dims; i++)
        mix[i] *= sigmoid(c->gate[(size_t)head * dims + i]);
}

/* How many parts a past of this length is cut into. */
static int span_count(const struct attention *a, int positions)
{
    int wanted = MIN((int)divide_up(WANTED_ITEMS, (size_t)a->kv_heads), MAX_KV_SPANS);
    return MAX(MIN((a->window ? MIN(positions, a->window) : positions) / SPAN_POSITIONS, wanted),
               1);
}

/* Narrows a query to one of the step's spans, which are whole tiles. Where it has fewer spans than
 * the step, the first ones are empty: so its sums are those that it would have alone, and only the
 * last span meets the new tokens. */
static void narrow_to_span(const struct attending *w, int span, struct partial_softmax *p)
{
    int spans = span_count(w->a, p->end), own = span - (w->spans - spans);
    int first = p->first / KV_TILE, tiles = (p->end - 1) / KV_TILE + 1 - first;
    p->first = MAX(p->first, (first + tiles * own / spans) * KV_TILE);
    p->end = own < 0 ? 0 : MIN(p->end, (first + tiles * (own + 1) / spans) * KV_TILE);
}

/* One KV head, over one span; the last span stores the new tokens first. */
static void decode_item(void *context, int item, int thread)
{
    const struct attending *w = context;
    const struct cpu *c = w->cpu;
    int kv_head = item / w->spans, span = item % w->spans, queries = c->step->tokens * w->group;
    struct kv_ring past = past_of(w, kv_head);
    bool stores = span == w->spans - 1 && !w->a->cache_back;
    for (int token = 0; stores && token < c->step->tokens; token++)
        kv_append(w, kv_head, token);
    for (int first = 0; first < queries; first += ATTEND_QUERIES) {
        struct partial_softmax partials[ATTEND_QUERIES];
        int count = MIN(ATTEND_QUERIES, queries - first);
        for (int i = 0; i < count; i++) {
            size_t place = (size_t)query_head(w, kv_head, first + i) * w->spans + span;
            partials[i] = prepare_query(w, kv_head, first + i, &c->workspaces[thread], i);
            partials[i].mix = c->span_mixes + place * past.head_dim;
            narrow_to_span(w, span, &partials[i]);
        }
        c->kernels->attend(&past, partials, count);
        for (int i = 0; i < count; i++) {
            int head = query_head(w, kv_head, first + i);
            if (w->spans == 1)
                put_mix(w, head, &partials[i], 1);
            else
                c->spans[head * w->spans + span] = partials[i];
        }
    }
}

static void join_item(void *context, int kv_head, int thread)
{
    (void)thread;
    const struct attending *w = context;
    for (int query = 0; query < w->cpu->step->tokens * w->group; query++) {
        int head = query_head(w, kv_head, query);
        put_mix(w, head, w->cpu->spans + head * w->spans, w->spans);
    }
}

/* One KV head, and the step's tokens that fall in one tile. */
static void kv_append_item(void *context, int item, int thread)
{
    (void)thread;
    const struct attending *w = context;
    const struct step *step = w->cpu->step;
    int first = item / w->a->kv_heads * KV_TILE - step->position % KV_TILE;
    for (int token = MAX(first, 0); token < MIN(first + KV_TILE, step->tokens); token++)
        kv_append(w, item % w->a->kv_heads, token);
}

/* One KV head, and the queries of a few tokens. */
static void batch_item(void *context, int item, int thread)
{
    const struct attending *w = context;
    const struct cpu *c = w->cpu;
    int runs = (int)divide_up((size_t)c->step->tokens, QUERY_TOKENS);
    int kv_head = item / runs, token = item % runs * QUERY_TOKENS;
    int end = MIN(token + QUERY_TOKENS, c->step->tokens) * w->group;
    struct kv_ring past = past_of(w, kv_head);
    for (int first = token * w->group; first < end; first += ATTEND_QUERIES) {
        struct partial_softmax partials[ATTEND_QUERIES];
        int count = MIN(ATTEND_QUERIES, end - first);
        for (int i = 0; i < count; i++)
            partials[i] = prepare_query(w, kv_head, first + i, &c->workspaces[thread], i);
        c->kernels->attend(&past, partials, count);
        for (int i = 0; i < count; i++)
            put_mix(w, query_head(w, kv_head, first + i), &partials[i], 1);
    }
}

/* Projects the operand: into keys and values, and if it `asks`, queries and gates. */
static struct attending project(struct cpu *c, int layer, bool asks)
{
    const struct attention *a = &c->model->layers[layer].mixer.attention;
    const struct state *state = c->step->state;
    struct product products[] = {operand_times(c, &a->k, c->k), operand_times(c, &a->v, c->v),
                                 operand_times(c, &a->q, c->q),
                                 operand_times(c, &a->gate, c->gate)};
    products_run(c, products, asks ? COUNT_OF(products) : 2);
    fill_rope_table(c, &a->rotary);
    return (struct attending){
        .cpu = c,
        .a = a,
        .values = a->v.matrix.data ? c->v : c->k,
        .past = {state->layers[layer], state->size.kv, a->head_dim, kv_tiles(a, state->size)},
        .group = a->heads / a->kv_heads,
        .spans = span_count(a, c->step->position + c->step->tokens)};
}

static void kv_append_all(struct cpu *c, struct attending *w)
{
    int tiles = (int)divide_up(c->step->position % KV_TILE + (size_t)c->step->tokens, KV_TILE);
    pool_run(c->pool, attention_cached_heads(w->a) * tiles, kv_append_item, w);
}

void attention_store(struct cpu *c, int layer)
{
    struct attending w = project(c, layer, false);
    kv_append_all(c, &w);
}

int attention_run(struct cpu *c, int layer)
{
    struct attending w = project(c, layer, true);
    const struct attention *a = w.a;
    if (c->step->decoding) {
        pool_run(c->pool, a->kv_heads * w.spans, decode_item, &w);
        if (w.spans > 1)
            pool_run(c->pool, a->kv_heads, join_item, &w);
    } else {
        int runs = (int)divide_up((size_t)c->step->tokens, QUERY_TOKENS);
        kv_append_all(c, &w);
        pool_run(c->pool, a->kv_heads * runs, batch_item, &w);
    }
    return a->heads * a->head_dim;
}
