/* Experts that are read before their layer asks for them, because its router is expected to. They
 * have a queue and a few places of their own, so a wrong guess spoils nothing. */
#pragma once

#include "engine/disk/queue.h"

struct ahead {
    struct disk_queue *queue;
    uint8_t *places; /* [capacity][place_bytes] */
    size_t place_bytes;
    struct disk_read *reads; /* [capacity] */
    int capacity, count;
};

/* It needs ahead_close() whatever happens. */
bool ahead_open(struct ahead *a, const char *path, int capacity, size_t place_bytes,
                struct error *err);
/* Accepts {0}. */
void ahead_close(struct ahead *a);

/* Lists one aligned piece of the file, unless the places are full. None may be in flight. */
void ahead_add(struct ahead *a, uint64_t offset, size_t size);
void ahead_start(struct ahead *a);
/* Waits for those that were started, and returns how many of `reads` to look through for one that
 * is done. The list is then empty again. */
int ahead_finish(struct ahead *a);
