/* The disk tier: cold rows are read from the pack when they are wanted.
 *
 * They land in a buffer that mirrors one layer's records, or one window of the head's rows, so
 * kernels see the same rows with the same strides and give the same results. The mapped copies are
 * never touched. One fetch is in hand at a time. */
#pragma once

#include "engine/device/device.h"

struct disk_tier;

/* Whether anything is placed on disk. `placement` may be NULL. */
bool disk_tier_is_needed(const struct model *model, const struct placement *placement);
/* The memory that a tier takes besides its cache. It reads only sizes, so an outline will do. */
uint64_t disk_tier_buffer_bytes(const struct model *model);

/* Borrows `model` and `placement`. `cache_bytes` are for recent rows. NULL on failure, with `err`
 * set. */
struct disk_tier *disk_tier_open(const struct model *model, const struct placement *placement,
                                 uint64_t cache_bytes, struct error *err);
void disk_tier_close(struct disk_tier *t);

/* Call it before a layer is computed, and with the layer count before the head. The first time,
 * it starts loading what the CPU keeps resident of that. */
void disk_tier_warm(struct disk_tier *t, int layer);

/* The first of the layer's neurons that is on disk. */
int disk_tier_first(const struct disk_tier *t, int layer);
/* The layer as it is seen for those neurons: its records are the buffer's. */
const struct layer *disk_tier_view(const struct disk_tier *t, int layer);
/* Starts reading those that are not 0 in `wanted` [neurons], or all if that is NULL. */
void disk_tier_fetch(struct disk_tier *t, int layer, const uint8_t *wanted);

/* The rows in a window of the head: at most a layer's neurons, and 0 if the head is resident. */
int disk_tier_window_rows(const struct disk_tier *t);
/* Starts reading the window that begins at row `first`, and returns the head that is made of it.
 * `wanted` goes by the rows of that. */
struct linear disk_tier_fetch_window(struct disk_tier *t, int first, const uint8_t *wanted);

/* Waits for those below `end`. Returns a bound, no less, below which all have arrived; or -1. */
int disk_tier_await(struct disk_tier *t, int end, struct error *err);
/* Ends the fetch, if there is one, and returns the bytes that it read. */
uint64_t disk_tier_finish(struct disk_tier *t);
