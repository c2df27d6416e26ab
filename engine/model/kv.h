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
