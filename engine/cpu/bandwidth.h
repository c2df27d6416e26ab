/* How fast memory can be read at all: the ceiling for decoding. */
#pragma once

#include <stddef.h>

#include "engine/base/pool.h"

/* Bytes per second of a plain read, by all the pool's threads, of more than the caches hold. It
 * takes a fraction of a second. NAN if there was no memory to read. */
double bandwidth_measure(struct pool *pool);
/* The memory that it takes meanwhile. */
size_t bandwidth_buffer_bytes(void);
