/* A layer's attention: q, k and v, positions, the KV cache, and the mix of the past. */
#include "engine/cpu/cpu.h"

enum {
    SPAN_POSITIONS = 128, /* a shorter part of the past is not worth a work item */
    WANTED_ITEMS = 64,
    QUERY_TOKENS = 16, /* of one work item in a batch */
};

struct attention {
    struct cpu *cpu;
    const struct layer *layer;
    int index;
    int group; /* the heads that share a KV head */
    int spans; /* when decoding */
};

uint8_t *kv_head(const struct cpu *c, int layer, int head)
{
    size_t bytes = kv_head_bytes(c->kv_type, c->shape->head_dim, c->context);
    return c->kv + ((size_t)layer * c->shape->kv_heads + head) * bytes;
}

static const float *frequencies(const struct cpu *c, const struct rotary *r)
{
    return r->long_frequencies && c->context > r->long_context ? r->long_frequencies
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
        float *rope = c->rope_table + token * c->shape->head_dim;
        for (int i = 0; i < half; i++) {
            float angle = (float)(c->step->position + token) * frequencies(c, r)[i];
            rope[i] = cosf(angle) * r->magnitude;
            rope[half + i] = sinf(angle) * r->magnitude;
        }
    }
}

/* Norms, turns and scales one head of q or k. */
static void shape_head(const struct attention *a, const struct norm *norm, int token, float scale,
                       const float *head, float *restrict out)
{
    const struct cpu *c = a->cpu;
    int dims = c->shape->head_dim, half = a->layer->rotary.dims / 2;
    float normed[MAX_HEAD_DIM];
    if (norm->weight) {
        c->kernels->normalize(c->shape, norm, head, dims, normed);
        head = normed;
    }
    const float *cosines = c->rope_table + token * dims, *sines = cosines + half;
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

static void kv_append(const struct attention *a, int head, int token)
{
    const struct cpu *c = a->cpu;
    int dims = c->shape->head_dim, position = c->step->position + token, slot = position % KV_TILE;
    size_t at = ((size_t)token * c->shape->kv_heads + head) * dims;
    float key[MAX_HEAD_DIM];
    shape_head(a, &a->layer->k_norm, token, 1, c->k + at, key);
    const float *value = c->v + at;

    uint8_t *tile =
        kv_head(c, a->index, head) + position / KV_TILE * kv_tile_bytes(c->kv_type, dims);
    if (slot == 0) /* so that no text of another chat lingers in a saved context */
        memset(tile, 0, kv_tile_bytes(c->kv_type, dims));
    if (c->kv_type == KV_F16) {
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

static void prepare_query(const struct attention *a, int token, int head, struct partial_softmax *g)
{
    const struct cpu *c = a->cpu;
    const struct shape *s = c->shape;
    const float *query = c->q + ((size_t)token * s->heads + head) * s->head_dim;
    shape_head(a, &a->layer->q_norm, token, s->attention_scale, query, g->query);
    g->end = c->step->position + token + 1;
    g->first = a->layer->window ? MAX(g->end - a->layer->window, 0) : 0;
}

/* Joins a query's softmaxes over parts of its past. */
static void put_mix(const struct cpu *c, int token, int head, const struct partial_softmax *parts,
                    int count, int stride)
{
    int dims = c->shape->head_dim;
    float *mix = c->mix + ((size_t)token * c->shape->heads + head) * dims;
    float peak = -INFINITY, total = 0, weights[MAX_KV_SPANS];
    for (int i = 0; i < count; i++)
        peak = MAX(peak, parts[i * stride].peak);
    for (int i = 0; i < count; i++) {
        weights[i] = expf(parts[i * stride].peak - peak);
        total += weights[i] * parts[i * stride].total;
    }
    memset(mix, 0, dims * sizeof(float));
    for (int i = 0; i < count; i++)
        c->kernels->accumulate(mix, parts[i * stride].mix, weights[i] / total, dims);
}

/* One KV head, over one span of whole tiles; the last span stores the new token first. */
static void decode_item(void *context, int item, int thread)
{
    (void)thread;
    const struct attention *a = context;
    const struct cpu *c = a->cpu;
    int head = item / a->spans, span = item % a->spans;
    if (span == a->spans - 1)
        kv_append(a, head, 0);
    struct partial_softmax *partials = c->spans + span * c->shape->heads + head * a->group;
    for (int i = 0; i < a->group; i++) {
        struct partial_softmax *g = &partials[i];
        prepare_query(a, 0, head * a->group + i, g);
        int first = g->first / KV_TILE, tiles = (g->end - 1) / KV_TILE + 1 - first;
        g->first = MAX(g->first, (first + tiles * span / a->spans) * KV_TILE);
        g->end = MIN(g->end, (first + tiles * (span + 1) / a->spans) * KV_TILE);
    }
    for (int i = 0; i < a->group; i += ATTEND_QUERIES)
        c->kernels->attend(kv_head(c, a->index, head), c->kv_type, c->shape->head_dim, partials + i,
                           MIN(ATTEND_QUERIES, a->group - i));
    for (int i = 0; a->spans == 1 && i < a->group; i++)
        put_mix(c, 0, head * a->group + i, &partials[i], 1, 0);
}

static void join_item(void *context, int kv, int thread)
{
    (void)thread;
    const struct attention *a = context;
    for (int head = kv * a->group; head < (kv + 1) * a->group; head++)
        put_mix(a->cpu, 0, head, a->cpu->spans + head, a->spans, a->cpu->shape->heads);
}

static void attend_one(struct attention *a)
{
    struct cpu *c = a->cpu;
    int past = c->step->position + 1, kv_heads = c->shape->kv_heads;
    past = a->layer->window ? MIN(past, a->layer->window) : past;
    int wanted = MIN((int)divide_up(WANTED_ITEMS, (size_t)kv_heads), MAX_KV_SPANS);
    a->spans = MAX(MIN(past / SPAN_POSITIONS, wanted), 1);
    pool_run(c->pool, kv_heads * a->spans, decode_item, a);
    if (a->spans > 1)
        pool_run(c->pool, kv_heads, join_item, a);
}

/* One KV head, and the step's tokens that fall in one tile. */
static void kv_append_item(void *context, int item, int thread)
{
    (void)thread;
    const struct attention *a = context;
    const struct step *step = a->cpu->step;
    int kv_heads = a->cpu->shape->kv_heads;
    int first = item / kv_heads * KV_TILE - step->position % KV_TILE;
    for (int token = MAX(first, 0); token < MIN(first + KV_TILE, step->tokens); token++)
        kv_append(a, item % kv_heads, token);
}

/* One KV head, and the queries of a few tokens. */
static void batch_item(void *context, int item, int thread)
{
    const struct attention *a = context;
    const struct cpu *c = a->cpu;
    struct partial_softmax *partials = c->workspaces[thread].partials;
    int runs = (int)divide_up((size_t)c->step->tokens, QUERY_TOKENS);
    int head = item / runs, first = item % runs * QUERY_TOKENS;
    int end = MIN(first + QUERY_TOKENS, c->step->tokens) * a->group;
    for (int query = first * a->group; query < end; query += ATTEND_QUERIES) {
        int count = MIN(ATTEND_QUERIES, end - query);
        for (int i = query; i < query + count; i++)
            prepare_query(a, i / a->group, head * a->group + i % a->group, &partials[i - query]);
        c->kernels->attend(kv_head(c, a->index, head), c->kv_type, c->shape->head_dim, partials,
                           count);
        for (int i = query; i < query + count; i++)
            put_mix(c, i / a->group, head * a->group + i % a->group, &partials[i - query], 1, 0);
    }
}

static void attend_many(struct attention *a)
{
    struct cpu *c = a->cpu;
    size_t tokens = (size_t)c->step->tokens;
    int tiles = (int)divide_up(c->step->position % KV_TILE + tokens, KV_TILE);
    pool_run(c->pool, c->shape->kv_heads * tiles, kv_append_item, a);
    pool_run(c->pool, c->shape->kv_heads * (int)divide_up(tokens, QUERY_TOKENS), batch_item, a);
}

void attention_run(struct cpu *c, int layer)
{
    const struct shape *s = c->shape;
    const struct layer *l = &c->model->layers[layer];
    int tokens = c->step->tokens, mix_width = s->heads * s->head_dim;

    norm_run(c, &l->attention_norm, c->residual, tokens, c->normed);
    observe(c, TAP_ATTENTION_INPUT, layer, c->normed, s->width);
    operand_set(c, c->normed, tokens, s->width);
    linear_run(c, (struct linear_job[]){{&l->q, c->q}, {&l->k, c->k}, {&l->v, c->v}}, 3);

    struct attention a = {c, l, layer, s->heads / s->kv_heads, 1};
    fill_rope_table(c, &l->rotary);
    if (c->batch)
        attend_many(&a);
    else
        attend_one(&a);
    observe(c, TAP_ATTENTION_MIX, layer, c->mix, mix_width);

    operand_set(c, c->mix, tokens, mix_width);
    linear_run(c, &(struct linear_job){&l->output, c->result}, 1);
    if (l->attention_post_norm.weight)
        norm_run(c, &l->attention_post_norm, c->result, tokens, c->result);

    if (s->parallel) {
        memcpy(c->unnormed, c->residual, sizeof(float) * tokens * s->width);
        norm_run(c, &l->ffn_norm, c->residual, tokens, c->ffn_input);
    }
    c->kernels->accumulate(c->residual, c->result, 1, tokens * s->width);
    if (!s->parallel)
        norm_run(c, &l->ffn_norm, c->residual, tokens, c->ffn_input);
    observe(c, TAP_FFN_INPUT, layer, c->ffn_input, s->width);
    c->ffn = (struct handoff){c->ffn_input, c->scores};
}
