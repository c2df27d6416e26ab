/* Template: attention over a head's tiles, with a running softmax, so that they are read once.
 *
 * Keys and values both come in blocks of 16 by 16, of which a weighted sum of the rows is wanted:
 * a key block's rows are dimensions, and a value block's are positions. */
#pragma once

#include "engine/cpu/kernels/floats.h"

enum { BLOCK_VECTORS = KV_TILE / LANES, KV_AHEAD_BYTES = 8192 };

#define NO_SCORE (-1e30F)

/* Always constant. */
struct reading {
    enum kv_type type;
    int queries;
};

typedef vfloat block_sums[ATTEND_QUERIES][BLOCK_VECTORS];

INLINE size_t element_bytes(struct reading r)
{
    return r.type == KV_F16 ? 2 : 1;
}

/* Also prefetches as many bytes as it reads, from `*ahead`. */
INLINE void sum_block(const uint8_t *block, size_t row_bytes, const float *const *weights,
                      int first, block_sums sums, const uint8_t **ahead, struct reading r)
{
    memset(sums, 0, sizeof(block_sums));
    unrolled_for (int row = 0; row < KV_TILE; row++) {
        if (row * KV_TILE * element_bytes(r) % 64 == 0) {
            fetch_line(*ahead);
            *ahead += 64;
        }
        unrolled_for (int v = 0; v < BLOCK_VECTORS; v++) {
            const uint8_t *from = block + row * row_bytes + v * LANES * element_bytes(r);
            vfloat x = r.type == KV_F16 ? load_halves(from) : to_floats(load_signed_bytes(from));
            unrolled_for (int q = 0; q < r.queries; q++) {
                vfloat *sum = &sums[q][v];
                *sum = fused(x, splat(weights[q][first + row]), *sum);
            }
        }
    }
}

INLINE void score_tile(const uint8_t *keys, int head_dim, const struct partial_softmax *partials,
                       block_sums scores, const uint8_t **ahead, struct reading r)
{
    const uint8_t *scales = keys + head_dim * KV_TILE;
    const float *queries[ATTEND_QUERIES];
    unrolled_for (int q = 0; q < r.queries; q++) {
        queries[q] = partials[q].query;
    }
    memset(scores, 0, sizeof(block_sums));
    for (int dim = 0; dim < head_dim; dim += KV_TILE) {
        block_sums sums;
        size_t row_bytes = KV_TILE * element_bytes(r);
        sum_block(keys + dim * row_bytes, row_bytes, queries, dim, sums, ahead, r);
        unrolled_for (int v = 0; v < BLOCK_VECTORS; v++) {
            vfloat scale = r.type == KV_Q8 ? load_halves(scales + (dim + v * LANES) * 2) : splat(1);
            unrolled_for (int q = 0; q < r.queries; q++) {
                scores[q][v] = fused(sums[q][v], scale, scores[q][v]);
            }
        }
    }
}

/* Turns a tile's scores into weights for its values. Returns what the earlier weights shrink by. */
INLINE float weigh_tile(struct partial_softmax *g, int position, const vfloat *scores,
                        const uint8_t *scales, vfloat *total, float *weights)
{
    vint seen[BLOCK_VECTORS];
    vfloat best = splat(g->peak);
    unrolled_for (int v = 0; v < BLOCK_VECTORS; v++) {
        seen[v] = lanes_between(g->first - position - v * LANES, g->end - position - v * LANES);
        best = larger(best, keep_where(seen[v], scores[v]) + keep_where(~seen[v], splat(NO_SCORE)));
    }
    float peak = lanes_largest(best), shrink = 1;
    if (peak > g->peak) {
        shrink = exponential(splat(g->peak - peak))[0];
        *total *= shrink;
        g->peak = peak;
    }
    unrolled_for (int v = 0; v < BLOCK_VECTORS; v++) {
        /* Weights too small to matter are dropped: they would breed denormals, which are slow. */
        vint kept = seen[v] & (scores[v] > peak - 40);
        vfloat weight = exponential(scores[v] - peak);
        *total += keep_where(kept, weight);
        if (scales)
            weight *= (vfloat)load_words(scales + v * sizeof weight);
        store_floats(weights + v * LANES, keep_where(kept, weight));
    }
    return shrink;
}

INLINE void attend_tile(const uint8_t *tile, int position, int head_dim,
                        struct partial_softmax *partials, vfloat *totals, struct reading r)
{
    size_t row_bytes = head_dim * element_bytes(r);
    const uint8_t *values = tile + kv_tile_bytes(r.type, head_dim) - KV_TILE * row_bytes;
    const uint8_t *scales = r.type == KV_Q8 ? values - KV_TILE * sizeof(float) : NULL;
    const uint8_t *ahead = tile + KV_AHEAD_BYTES;
    block_sums sums;
    score_tile(tile, head_dim, partials, sums, &ahead, r);
    for (; ahead < values + KV_AHEAD_BYTES; ahead += 64)
        fetch_line(ahead);

    float weights[ATTEND_QUERIES][KV_TILE], shrink[ATTEND_QUERIES];
    const float *rows[ATTEND_QUERIES];
    unrolled_for (int q = 0; q < r.queries; q++) {
        shrink[q] = weigh_tile(&partials[q], position, sums[q], scales, &totals[q], weights[q]);
        rows[q] = weights[q];
    }
    for (int dim = 0; dim < head_dim; dim += KV_TILE) {
        sum_block(values + dim * element_bytes(r), row_bytes, rows, 0, sums, &ahead, r);
        unrolled_for (int q = 0; q < r.queries; q++) {
            unrolled_for (int v = 0; v < BLOCK_VECTORS; v++) {
                float *mix = partials[q].mix + dim + v * LANES;
                store_floats(mix, fused(load_floats(mix), splat(shrink[q]), sums[q][v]));
            }
        }
    }
}

INLINE void attend_tiles(const struct kv_ring *past, struct partial_softmax *partials,
                         struct reading r)
{
    vfloat totals[ATTEND_QUERIES] = {{0}};
    int first = INT32_MAX, end = 0;
    for (int q = 0; q < r.queries; q++) {
        if (partials[q].first < partials[q].end) {
            first = MIN(first, partials[q].first);
            end = MAX(end, partials[q].end);
        }
        partials[q].peak = NO_SCORE;
        memset(partials[q].mix, 0, (size_t)past->head_dim * sizeof(float));
    }
    size_t tile_bytes = kv_tile_bytes(r.type, past->head_dim);
    for (int tile = first / KV_TILE, at = tile % past->tile_count; tile * KV_TILE < end; tile++) {
        attend_tile(past->tiles + at * tile_bytes, tile * KV_TILE, past->head_dim, partials, totals,
                    r);
        at = at + 1 < past->tile_count ? at + 1 : 0;
    }
    for (int q = 0; q < r.queries; q++)
        partials[q].total = lanes_total(totals[q]);
}

INLINE void attend_queries(const struct kv_ring *past, enum kv_type type,
                           struct partial_softmax *partials, int count)
{
    if (count == 1)
        attend_tiles(past, partials, (struct reading){type, 1});
    else if (count == 2)
        attend_tiles(past, partials, (struct reading){type, 2});
    else if (count == 3)
        attend_tiles(past, partials, (struct reading){type, 3});
    else
        attend_tiles(past, partials, (struct reading){type, 4});
}

KERNEL void attend(const struct kv_ring *past, struct partial_softmax *partials, int count)
{
    if (past->type == KV_F16)
        attend_queries(past, KV_F16, partials, count);
    else
        attend_queries(past, KV_Q8, partials, count);
}
