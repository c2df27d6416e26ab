/* The disk tier: cold neurons and experts are read from the pack when they are wanted.
 *
 * It deals in units: a record, or a slice. They land in a buffer that mirrors one layer's, so
 * kernels see the same rows with the same strides and give the same results. The mapped copies are
 * never touched. One fetch is in hand at a time. */
#pragma once

#include "engine/device/device.h"

struct disk_tier;

/* Whether anything is placed on disk. `placement` may be NULL. */
bool disk_tier_is_needed(const struct model *model, const struct placement *placement);
/* The memory that a tier takes besides its cache. It reads only sizes, so an outline will do. */
uint64_t disk_tier_buffer_bytes(const struct model *model);

/* Borrows `model` and `placement`. `cache_bytes` are for recent records. NULL on failure, with
 * `err` set. */
struct disk_tier *disk_tier_open(const struct model *model, const struct placement *placement,
                                 uint64_t cache_bytes, struct error *err);
void disk_tier_close(struct disk_tier *t);

/* Call it before a layer is computed, and with the layer count before the head. It starts loading
 * what the CPU is to keep resident of that, and lets go of experts that have left RAM. */
void disk_tier_warm(struct disk_tier *t, int layer, const uint8_t *expert_tiers);

/* layer_divisible() as it is seen for units on disk, which lie in the buffer. NULL if it has none.
 */
const struct ffn *disk_tier_view(const struct disk_tier *t, int layer);
/* The first neuron that may be on disk. Any expert may. */
int disk_tier_first_neuron(const struct disk_tier *t, int layer);
/* Starts reading those of their units that are not 0 in `wanted`, or all if that is NULL. */
void disk_tier_fetch(struct disk_tier *t, int layer, const uint8_t *wanted);
/* Starts reading experts that the next fetch, for this layer, is likely to want; likeliest first.
 */
void disk_tier_foresee(struct disk_tier *t, int layer, const int32_t *experts, int count);
/* Waits for the units below `end`. Returns a bound, no less, below which all have arrived; or -1.
 */
int disk_tier_await(struct disk_tier *t, int end, struct error *err);
/* Ends the fetch, if there is one, and returns the bytes that it read. */
uint64_t disk_tier_finish(struct disk_tier *t);
