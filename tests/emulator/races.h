/* Finds the races that a card would have, and that running one thread at a time hides.
 *
 * Only the emulator of `make check-gpu-races` watches. In any other, these calls cost nothing. */
#pragma once

#include <string.h>

/* As in platform.cuh. A load "once" is plain. */
enum access { ACCESS_PLAIN, ACCESS_FIXED, ACCESS_FRESH, ACCESS_ATOMIC };
enum ordering { ORDERING_WARP, ORDERING_BLOCK, ORDERING_FENCE, ORDERING_ARRIVAL };

#ifdef WATCH_RACES
void races_load(void *to, const void *from, size_t bytes, enum access access);
void races_store(void *to, const void *from, size_t bytes, enum access access);
void races_order(enum ordering ordering);
#else
#define races_load(to, from, bytes, access) memcpy(to, from, bytes)
#define races_store(to, from, bytes, access) memcpy(to, from, bytes)
#define races_order(ordering) ((void)0)
#endif
