/* Many reads of one file in flight at once, past the page cache.
 *
 * It uses Linux's native asynchronous I/O, which containers allow where they forbid io_uring.
 * Without that each read is made when it is waited for. Where the file system has no direct I/O,
 * pages are dropped from the cache as soon as they have been copied. One thread at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"

enum { DISK_MOST_ALIGNMENT = 4096, DISK_QUEUE_DEPTH = 256, DISK_LONGEST_READ_BYTES = 256 << 10 };

/* What a queue may not use, for tests of the ways round it. */
enum { DISK_NO_DIRECT = 1, DISK_NO_ASYNC = 2 };

/* `offset`, `size` and `into` are multiples of the queue's alignment. */
struct disk_read {
    uint64_t offset;
    uint8_t *into;
    uint32_t size;
    uint32_t needed; /* the file may end after this many bytes */
    bool done;       /* starts false */
};

struct disk_queue;

/* NULL on failure, with `err` set. */
struct disk_queue *disk_queue_open(const char *path, unsigned without, struct error *err);
void disk_queue_close(struct disk_queue *q);
size_t disk_queue_alignment(const struct disk_queue *q);

/* Starts on a list of reads, in order. It borrows the list, and nothing may be in flight. */
void disk_queue_start(struct disk_queue *q, struct disk_read *reads, int count);
/* Collects what has arrived, and starts more. It never waits for the disk. */
void disk_queue_poll(struct disk_queue *q);
/* Waits until the first `count` reads have arrived. After a failure nothing is in flight, and the
 * queue can be started again. */
bool disk_queue_wait(struct disk_queue *q, int count, struct error *err);
/* Gives up the reads that have not begun, and waits for the others. */
void disk_queue_stop(struct disk_queue *q);

/* Drops from the page cache the pages between two offsets that no process has mapped. */
void disk_queue_evict(const struct disk_queue *q, uint64_t start, uint64_t end);
