#include "engine/disk/ahead.h"

#include <stdlib.h>
#include <sys/mman.h>

bool ahead_open(struct ahead *a, const char *path, int capacity, size_t place_bytes,
                struct error *err)
{
    *a = (struct ahead){.place_bytes = place_bytes, .capacity = capacity};
    void *places = mmap(NULL, capacity * place_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (places == MAP_FAILED)
        return fail_memory(err);
    madvise(a->places = places, capacity * place_bytes, MADV_DONTFORK); /* as the tier's buffer */
    return ((a->reads = calloc((size_t)capacity, sizeof *a->reads)) || fail_memory(err)) &&
           (a->queue = disk_queue_open(path, 0, err));
}

void ahead_close(struct ahead *a)
{
    disk_queue_close(a->queue);
    if (a->places)
        munmap(a->places, a->capacity * a->place_bytes);
    free(a->reads);
}

void ahead_add(struct ahead *a, uint64_t offset, size_t size)
{
    if (a->count == a->capacity)
        return;
    a->reads[a->count] = (struct disk_read){offset, a->places + a->count * a->place_bytes,
                                            (uint32_t)size, .needed = (uint32_t)size};
    a->count++;
}

void ahead_start(struct ahead *a)
{
    disk_queue_start(a->queue, a->reads, a->count);
}

int ahead_finish(struct ahead *a)
{
    int count = a->count;
    if (count)
        disk_queue_stop(a->queue);
    a->count = 0;
    return count;
}
