/* The disk tier: cold neurons are read from the pack when they are wanted, a layer at a time.
 *
 * Records land in a buffer that mirrors one layer's part of the pack, so kernels see the same rows
 * with the same strides, and give the same results. The mapped copies are never touched. */
#pragma once

#include "engine/run/device.h"

struct disk_tier;

/* Whether any neuron is placed on disk. `placement` may be NULL. */
bool disk_tier_is_needed(const struct model *model, const struct placement *placement);
/* The memory that a tier takes besides its cache. It reads only sizes, so an outline will do. */
uint64_t disk_tier_buffer_bytes(const struct model *model);

/* Borrows `model`. `cache_bytes` are for recent neurons. NULL on failure, with `err` set. */
struct disk_tier *disk_tier_open(const struct model *model, const struct placement *placement,
                                 uint64_t cache_bytes, struct error *err);
void disk_tier_close(struct disk_tier *t);

/* The first of the layer's neurons that is on disk. */
int disk_tier_first(const struct disk_tier *t, int layer);
/* The layer as it is seen for those neurons: its records are the buffer's. */
const struct layer *disk_tier_view(const struct disk_tier *t, int layer);

/* Starts reading the neurons that are not 0 in `wanted` [neurons], or all if that is NULL. Every
 * fetch is ended before the next. */
void disk_tier_fetch(struct disk_tier *t, int layer, const uint8_t *wanted);
/* Waits for those below `end`. Returns a bound, no less, below which all have arrived; or -1. */
int disk_tier_await(struct disk_tier *t, int end, struct error *err);
/* Ends the fetch, if there is one, and returns the bytes that it read. */
uint64_t disk_tier_finish(struct disk_tier *t);
