#include "engine/disk/rates.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/disk/queue.h"

#define TRIAL_SECONDS 0.15
enum {
    ROOM_BYTES = 4 << 20,
    LONG_BYTES = DISK_LONGEST_READ_BYTES,
    SHORT_BYTES = DISK_MOST_ALIGNMENT
};

struct trial {
    struct disk_queue *queue;
    uint8_t *room;
    uint64_t file_bytes;
    struct disk_read reads[ROOM_BYTES / SHORT_BYTES];
};

static bool time_reads(struct trial *t, uint32_t size, double *per_s, struct error *err)
{
    int count = (int)(ROOM_BYTES / size), done = 0;
    uint64_t random = size, places = MAX(t->file_bytes / size, 1);
    double start = clock_seconds(), seconds = 0;
    while (seconds < TRIAL_SECONDS) {
        for (int i = 0; i < count; i++)
            t->reads[i] = (struct disk_read){.offset = random_next(&random) % places * size,
                                             .into = t->room + (size_t)i * size,
                                             .size = size,
                                             .needed = (uint32_t)MIN(size, t->file_bytes)};
        disk_queue_start(t->queue, t->reads, count);
        if (!disk_queue_wait(t->queue, count, err))
            return false;
        done += count;
        seconds = clock_seconds() - start;
    }
    *per_s = done / seconds;
    return true;
}

bool disk_rates_measure(const char *path, struct disk_rates *out, struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return fail_errno(err, "cannot open %s", path);
    struct trial t = {.room = aligned_alloc(DISK_MOST_ALIGNMENT, ROOM_BYTES),
                      .file_bytes = (uint64_t)status.st_size};
    double long_per_s = 0;
    bool ok = (t.room || fail_memory(err)) && (t.queue = disk_queue_open(path, 0, err)) &&
              time_reads(&t, LONG_BYTES, &long_per_s, err) &&
              time_reads(&t, SHORT_BYTES, &out->reads_per_s, err);
    out->bytes_per_s = long_per_s * (double)MIN(LONG_BYTES, t.file_bytes);
    disk_queue_close(t.queue);
    free(t.room);
    return ok;
}
