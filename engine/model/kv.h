/* The layout of the KV cache, which is the same on every device and on disk.
 *
 * A layer's cache is [kv_head][tile], so one head's past is one linear read. A tile holds 16
 * positions. Its keys are stored by dimension, so that a vector of positions is scored at once:
 *
 *   KV_F16  f16 keys[head_dim][16], f16 values[16][head_dim]
 *   KV_Q8   i8 keys[head_dim][16], f16 key_scales[head_dim / 16][16], f32 value_scales[16],
 *           i8 values[16][head_dim]
 *
 * A key has a scale for each 16 dimensions, because a few dimensions are often far larger. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum kv_type { KV_F16, KV_Q8 };
enum { KV_TILE = 16 };

static inline size_t kv_tile_bytes(enum kv_type type, int head_dim)
{
    return type == KV_F16 ? (size_t)head_dim * KV_TILE * 4
                          : (size_t)head_dim * (KV_TILE * 2 + 2) + KV_TILE * sizeof(float);
}

/* The bytes that one head needs for `positions`. */
static inline size_t kv_head_bytes(enum kv_type type, int head_dim, int positions)
{
    return kv_tile_bytes(type, head_dim) * (size_t)((positions + KV_TILE - 1) / KV_TILE);
}

/* Zeroes one position of a tile. */
static inline void kv_blank(uint8_t *tile, enum kv_type type, int head_dim, int slot)
{
    size_t size = type == KV_F16 ? 2 : 1, row = head_dim * size;
    uint8_t *values = tile + kv_tile_bytes(type, head_dim) - KV_TILE * row;
    for (int i = 0; i < head_dim; i++)
        memset(tile + (i * KV_TILE + slot) * size, 0, size);
    memset(values + slot * row, 0, row);
    for (int i = 0; type == KV_Q8 && i < head_dim; i += KV_TILE)
        memset(tile + head_dim * KV_TILE + (i + slot) * 2, 0, 2);
    if (type == KV_Q8)
        memset(values - (KV_TILE - slot) * sizeof(float), 0, sizeof(float));
}
