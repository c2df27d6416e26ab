/* Attention over the cache of engine/model/kv.h.
 *
 * A query is one head of one token. A block takes up to eight queries that share a KV head, and
 * one split of their past; `merge` then joins the splits. */
#pragma once

#include "cuda/kernels/add_norm.cuh"
#include "cuda/kernels/rows.cuh"

/* One warp copies a head to shared memory, `stride` floats apart, with its norm applied. */
DEVICE void head_normalize(float *head, int stride, const float *source, int size,
                           const struct normalizer *norm)
{
    float mean = 0, scale = 1;
    if (norm->weight) {
        float sum = 0, squares = 0;
        for (int d = lane_number(); d < size; d += WARP)
            sum += source[d];
        mean = norm->centred ? team_sum(sum, WARP) / (float)size : 0;
        for (int d = lane_number(); d < size; d += WARP)
            squares += (source[d] - mean) * (source[d] - mean);
        scale = 1 / sqrtf(team_sum(squares, WARP) / (float)size + norm->epsilon);
    }
    for (int d = lane_number(); d < size; d += WARP)
        head[d * stride] = (source[d] - mean) * scale * (norm->weight ? norm->weight[d] : 1) +
                           (norm->bias ? norm->bias[d] : 0);
    warp_sync();
}

DEVICE void head_turn(float *head, int stride, const struct heads *h, int position)
{
    int pairs = h->rotary_dims / 2;
    for (int i = lane_number(); i < pairs; i += WARP) {
        /* Whole turns come off in double: sinf's own way with large angles needs a stack. */
        double turns = (double)((float)position * h->frequencies[i]) * 0.15915494309189535;
        float sine, cosine;
        sine_cosine_pi((float)(2 * (turns - rint(turns))), &sine, &cosine);
        float x = head[i * stride] * h->magnitude, y = head[(i + pairs) * stride] * h->magnitude;
        head[i * stride] = x * cosine - y * sine;
        head[(i + pairs) * stride] = x * sine + y * cosine;
    }
    warp_sync();
}

DEVICE uint8_t *tile_start(const struct heads *h, int kv_head, int position)
{
    return h->cache + (size_t)(kv_head * h->tiles + position / KV_TILE % h->tiles) * h->tile_bytes;
}

/* Tiles that follow each other in a ring, without a division for each. */
struct span {
    const uint8_t *ring;
    uint32_t first, tiles, tile_bytes;
};

DEVICE const uint8_t *span_tile(const struct span *s, uint32_t index)
{
    index += s->first;
    return s->ring + (size_t)(index < s->tiles ? index : index - s->tiles) * s->tile_bytes;
}

/* Where the parts of an 8-bit tile begin. */
DEVICE int key_scales_offset(int size)
{
    return size * KV_TILE;
}

DEVICE int value_scales_offset(int size)
{
    return size * (KV_TILE + 2);
}

DEVICE int values_offset(int size)
{
    return value_scales_offset(size) + 4 * KV_TILE;
}

DEVICE int8_t round_to_byte(float value, float scale)
{
    return (int8_t)(scale > 1e-30F ? fmaxf(fminf(rintf(value * (1 / scale)), 127), -127) : 0);
}

DEVICE void store_bytes(uint8_t *tile, int slot, const float *key, const float *value, int size)
{
    for (int first = 0; first < size; first += WARP) {
        int d = first + lane_number();
        uint16_t scale = to_half(team_max(d < size ? fabsf(key[d]) : 0, 16) / 127);
        if (d >= size)
            continue;
        tile[d * KV_TILE + slot] = (uint8_t)round_to_byte(key[d], from_half(scale));
        if (d % 16 == 0)
            ((uint16_t *)(tile + key_scales_offset(size)))[d / 16 * KV_TILE + slot] = scale;
    }
    float largest = 0;
    for (int d = lane_number(); d < size; d += WARP)
        largest = fmaxf(largest, fabsf(value[d]));
    float scale = team_max(largest, WARP) / 127;
    if (lane_number() == 0)
        ((float *)(tile + value_scales_offset(size)))[slot] = scale;
    for (int d = lane_number(); d < size; d += WARP)
        tile[values_offset(size) + slot * size + d] = (uint8_t)round_to_byte(value[d], scale);
}

/* Fills the cache. Grid: a warp for each token and KV head. */
KERNEL(kv_append, BLOCK)
{
    SHARED float heads[BLOCK / WARP][2][MAX_HEAD_DIM];
    const struct heads *h = &a.heads;
    int index = (int)blockIdx.x * (BLOCK / WARP) + warp_number(), size = h->head_dim;
    if (index >= h->tokens * h->kv_heads)
        return;
    int position = h->position + index / h->kv_heads, slot = position % KV_TILE;
    float *key = heads[warp_number()][0], *value = heads[warp_number()][1];
    head_normalize(key, 1, h->k + (size_t)index * size, size, &h->k_norm);
    head_turn(key, 1, h, position);
    head_normalize(value, 1, h->v + (size_t)index * size, size, &h->v_norm);
    uint8_t *tile = tile_start(h, index % h->kv_heads, position);
    if (h->kv == KV_Q8) {
        store_bytes(tile, slot, key, value, size);
        return;
    }
    for (int d = lane_number(); d < size; d += WARP) {
        ((uint16_t *)tile)[d * KV_TILE + slot] = to_half(key[d]);
        ((uint16_t *)tile)[(KV_TILE + slot) * size + d] = to_half(value[d]);
    }
}

/* Four of the 16 dimensions from `first`, for two neighbouring positions: keys[dimension][2]. */
DEVICE void keys_load(float keys[4][2], const uint8_t *tile, int first, int size, int kv)
{
    int pair = lane_number() % 8, phase = lane_number() / 8;
    uint32_t scales =
        kv == KV_Q8 ? load_32(tile + key_scales_offset(size) + 2 * first + 4 * pair) : 0;
    UNROLLED
    for (int i = 0; i < 4; i++) {
        int index = (first + 4 * i + phase) * KV_TILE + 2 * pair;
        uint32_t both = kv == KV_Q8 ? load_16(tile + index) ^ 0x8080U : load_32(tile + 2 * index);
        UNROLLED
        for (int j = 0; j < 2; j++)
            keys[i][j] = kv == KV_Q8 ? code_value(both, j, 128) * from_half(scales >> (16 * j))
                                     : from_half(both >> (16 * j));
    }
}

/* One warp scores a tile: queries[dimension][query] to scores[position][query]. Slots that were
 * never written give nonsense, which the caller does not look at. */
DEVICE void tile_score(float *scores, const uint8_t *tile, const float *queries, int size, int kv)
{
    struct floats sums[2][2] = {{floats_zero(), floats_zero()}, {floats_zero(), floats_zero()}};
    UNROLLED_BY_4
    for (int first = 0; first < size; first += 16) {
        float keys[4][2];
        keys_load(keys, tile, first, size, kv);
        UNROLLED
        for (int i = 0; i < 8; i++) {
            int d = first + i / 2 * 4 + lane_number() / 8;
            struct floats q = load_floats(queries + d * BLOCK_QUERIES + i % 2 * 4);
            sums[0][i % 2] = floats_add(sums[0][i % 2], keys[i / 2][0], q);
            sums[1][i % 2] = floats_add(sums[1][i % 2], keys[i / 2][1], q);
        }
    }
    UNROLLED
    for (int i = 0; i < 2 * BLOCK_QUERIES; i++) {
        float sum = sums[i / 8][i / 4 % 2].at[i % 4];
        sum += warp_swap(sum, 8);
        sum += warp_swap(sum, 16);
        if (lane_number() < 8)
            scores[lane_number() * 2 * BLOCK_QUERIES + i] = sum;
    }
}

/* One warp turns a query's scores into weights, of which only `first` to `end` - 1 count. Returns
 * the factor by which all earlier weights shrink. */
DEVICE float span_weigh(float *scores, int first, int end, float scale, struct softmax *so_far)
{
    float largest = so_far->largest, sum = 0;
    for (int p = lane_number(); p < SPAN; p += WARP)
        if (p >= first && p < end)
            largest = fmaxf(largest, scores[p * BLOCK_QUERIES] * scale);
    largest = team_max(largest, WARP);
    for (int p = lane_number(); p < SPAN; p += WARP) {
        float *score = &scores[p * BLOCK_QUERIES];
        *score = p >= first && p < end ? expf(*score * scale - largest) : 0;
        sum += *score;
    }
    float shrink = expf(so_far->largest - largest);
    so_far->largest = largest;
    so_far->sum = so_far->sum * shrink + team_sum(sum, WARP);
    return shrink;
}

/* Four dimensions of a value as they are stored: halves, or codes and their scale. */
DEVICE uint64_t value_load(const uint8_t *tile, int slot, int column, int size, int kv)
{
    if (kv == KV_F16)
        return load_64(tile + 2 * ((KV_TILE + slot) * size + column));
    return load_32(tile + values_offset(size) + slot * size + column) |
           (uint64_t)load_32(tile + value_scales_offset(size) + 4 * slot) << 32;
}

DEVICE void value_mix(struct floats *mixes, uint64_t stored, const float *weights, int kv)
{
    uint32_t low = (uint32_t)stored, high = (uint32_t)(stored >> 32);
    struct floats value = floats_from_halves(low, high);
    UNROLLED
    for (int i = 0; kv == KV_Q8 && i < 4; i++)
        value.at[i] = code_value(low ^ 0x80808080U, i, 128) * as_float(high);
    UNROLLED
    for (int half = 0; half < 2; half++) {
        struct floats w = load_floats(weights + 4 * half);
        UNROLLED
        for (int i = 0; i < 4; i++)
            mixes[4 * half + i] = floats_add(mixes[4 * half + i], w.at[i], value);
    }
}

/* A thread adds four dimensions of every so many values to each query's mix. It reads only those
 * from `oldest` to `count` - 1: other slots may hold NaNs, which a weight of zero would not hide.
 */
DEVICE void span_mix(struct floats *mixes, const struct heads *h, const struct span *span,
                     int oldest, int count, const float *weights, int kv)
{
    int quads = h->head_dim / 4, phases = BLOCK / quads, column = thread_number() % quads * 4;
    if (thread_number() >= phases * quads)
        return;
    for (int first = oldest + thread_number() / quads; first < count; first += 8 * phases) {
        uint64_t stored[8];
        UNROLLED
        for (int i = 0; i < 8; i++) {
            uint32_t p = (uint32_t)smaller(first + i * phases, count - 1);
            stored[i] = value_load(span_tile(span, p / KV_TILE), (int)(p % KV_TILE), column,
                                   h->head_dim, kv);
        }
        loads_issue();
        UNROLLED
        for (int i = 0; i < 8; i++)
            if (first + i * phases < count)
                value_mix(mixes, stored[i], weights + (first + i * phases) * BLOCK_QUERIES, kv);
    }
}

/* A block's share of the work. Queries are numbered token by token within their KV head. */
struct share {
    int kv_head, group, first_query, queries;
    int first, end, oldest; /* positions; the first is that of a tile */
};

DEVICE int oldest_seen(const struct heads *h, int position)
{
    return h->window ? larger(position + 1 - h->window, 0) : 0;
}

/* Where a token's past is split depends on its own position alone, not on the grid. */
DEVICE struct share share_find(const struct attend_arguments *a)
{
    const struct heads *h = &a->heads;
    struct share s;
    s.kv_head = (int)blockIdx.y;
    s.group = h->heads / h->kv_heads;
    int run = a->tokens_apart ? s.group : h->tokens * s.group;
    int run_blocks = (run + BLOCK_QUERIES - 1) / BLOCK_QUERIES;
    int before = (int)blockIdx.x % run_blocks * BLOCK_QUERIES;
    s.first_query = (int)blockIdx.x / run_blocks * run + before;
    s.queries = smaller(run - before, BLOCK_QUERIES);
    s.oldest = oldest_seen(h, h->position + s.first_query / s.group);
    int first_tile = s.oldest / KV_TILE;
    int end = h->position + (s.first_query + s.queries - 1) / s.group + 1;
    int tiles = (end - 1) / KV_TILE + 1 - first_tile;
    int each = larger((tiles + a->most_splits - 1) / a->most_splits, SPAN / KV_TILE);
    s.first = (first_tile + (int)blockIdx.z * each) * KV_TILE;
    s.end = smaller(s.first + each * KV_TILE, end);
    return s;
}

/* The place of a query's result among [token][split][head]. */
DEVICE size_t share_result(const struct share *s, const struct heads *h, int query)
{
    int token = (s->first_query + query) / s->group;
    int head = s->kv_head * s->group + (s->first_query + query) % s->group;
    return ((size_t)token * gridDim.z + blockIdx.z) * h->heads + head;
}

DEVICE void queries_prepare(float *queries, const struct share *s, const struct heads *h)
{
    int query = s->first_query + warp_number(), token = query / s->group;
    if (warp_number() >= s->queries) {
        for (int d = lane_number(); d < h->head_dim; d += WARP)
            queries[d * BLOCK_QUERIES + warp_number()] = 0;
        return;
    }
    size_t head = (size_t)token * h->heads + s->kv_head * s->group + query % s->group;
    head_normalize(queries + warp_number(), BLOCK_QUERIES, h->q + head * h->head_dim, h->head_dim,
                   &h->q_norm);
    head_turn(queries + warp_number(), BLOCK_QUERIES, h, h->position + token);
}

DEVICE void mixes_store(const struct floats *mixes, const struct share *s, const struct heads *h,
                        float *out)
{
    SHARED float parts[4 * BLOCK];
    int size = h->head_dim, phases = BLOCK / (size / 4);
    UNROLLED
    for (int query = 0; query < BLOCK_QUERIES; query++) {
        if (query >= s->queries)
            break;
        store_floats(parts + 4 * thread_number(), mixes[query]);
        block_sync();
        for (int d = thread_number(); d < size; d += BLOCK) {
            float sum = 0;
            for (int phase = 0; phase < phases; phase++)
                sum += parts[phase * size + d];
            out[share_result(s, h, query) * size + d] = sum;
        }
        block_sync();
    }
}

/* Scores a span of positions with a warp to a tile, weighs it with a warp to a query, and mixes. */
DEVICE void span_attend(struct floats *mixes, struct softmax *softmax, const struct share *s,
                        const struct heads *h, const float *queries, int first, int kv)
{
    SHARED float scores[SPAN * BLOCK_QUERIES];
    SHARED float shrinks[BLOCK_QUERIES];
    struct span span = {tile_start(h, s->kv_head, 0), (uint32_t)(first / KV_TILE % h->tiles),
                        (uint32_t)h->tiles, (uint32_t)h->tile_bytes};
    int count = smaller(s->end - first, SPAN), warp = warp_number();
    if (warp * KV_TILE < count)
        tile_score(scores + warp * KV_TILE * BLOCK_QUERIES, span_tile(&span, warp), queries,
                   h->head_dim, kv);
    block_sync();
    int position = h->position + (s->first_query + warp) / s->group;
    int end = warp < s->queries ? smaller(position + 1 - first, count) : 0;
    float shrink =
        span_weigh(scores + warp, oldest_seen(h, position) - first, end, h->scale, softmax);
    if (lane_number() == 0)
        shrinks[warp] = shrink;
    block_sync();
    UNROLLED
    for (int query = 0; query < BLOCK_QUERIES; query++)
        mixes[query] = floats_add(floats_zero(), shrinks[query], mixes[query]);
    span_mix(mixes, h, &span, larger(s->oldest - first, 0), count, scores, kv);
    block_sync();
}

/* Grid: eights of queries, KV heads, splits. */
KERNEL(attend, BLOCK)
{
    SHARED float queries[MAX_HEAD_DIM * BLOCK_QUERIES];
    const struct heads *h = &a.heads;
    struct share s = share_find(&a);
    queries_prepare(queries, &s, h);
    block_sync();

    struct softmax softmax = {-1e30F, 0};
    struct floats mixes[BLOCK_QUERIES];
    UNROLLED
    for (int query = 0; query < BLOCK_QUERIES; query++)
        mixes[query] = floats_zero();
    for (int first = s.first; first < s.end; first += SPAN) {
        if (h->kv == KV_Q8)
            span_attend(mixes, &softmax, &s, h, queries, first, KV_Q8);
        else
            span_attend(mixes, &softmax, &s, h, queries, first, KV_F16);
    }
    if (warp_number() < s.queries && lane_number() == 0)
        a.softmaxes[share_result(&s, h, warp_number())] = softmax;
    mixes_store(mixes, &s, h, a.mixes);
}

/* Joins the splits into the output matrix's input. Grid: tokens, a thread to four columns. */
KERNEL(merge, BLOCK)
{
    int token = (int)blockIdx.x, column = 4 * ((int)blockIdx.y * BLOCK + thread_number());
    int width = a.input.width, heads = width / a.head_dim;
    struct floats mix = floats_zero();
    if (column < width) {
        size_t first = (size_t)token * a.splits;
        const struct softmax *parts = a.softmaxes + first * heads + column / a.head_dim;
        float sink = a.sinks ? a.sinks[column / a.head_dim] : -1e30F, largest = sink;
        UNROLLED_BY_4
        for (int split = 0; split < a.splits; split++)
            largest = fmaxf(largest, parts[split * heads].largest);
        float sum = expf(sink - largest);
        UNROLLED_BY_4
        for (int split = 0; split < a.splits; split++) {
            float weight = expf(parts[split * heads].largest - largest);
            struct floats part = load_floats(a.mixes + (first + split) * width + column);
            /* Spelt out, so that the loop rounds alike however much of it the compiler unrolls. */
            sum = fmaf(weight, parts[split * heads].sum, sum);
            UNROLLED
            for (int i = 0; i < 4; i++)
                mix.at[i] = fmaf(weight, part.at[i], mix.at[i]);
        }
        UNROLLED
        for (int i = 0; i < 4; i++)
            mix.at[i] *= (a.gate ? sigmoid(a.gate[(size_t)token * width + column + i]) : 1) / sum;
    }
    input_store(&a.input, token, column, mix);
}
