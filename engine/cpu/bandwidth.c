#include "engine/cpu/bandwidth.h"

#include <sys/mman.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "engine/cpu/kernels.h"

enum { ITEM_BYTES = 2 << 20, LEAST_ITEMS = 192, MOST_ITEMS = 1024, PASSES = 7 };

struct reading {
    const struct kernels *kernels;
    uint8_t *bytes;
};

static void fill_item(void *context, int item, int thread)
{
    (void)thread;
    memset(((struct reading *)context)->bytes + (size_t)item * ITEM_BYTES, item | 1, ITEM_BYTES);
}

static void read_item(void *context, int item, int thread)
{
    (void)thread;
    const struct reading *r = context;
    r->kernels->read(r->bytes + (size_t)item * ITEM_BYTES, ITEM_BYTES);
}

size_t bandwidth_buffer_bytes(void)
{
    long cache_items = sysconf(_SC_LEVEL3_CACHE_SIZE) / ITEM_BYTES;
    return (size_t)MIN(MAX(4 * cache_items, LEAST_ITEMS), MOST_ITEMS) * ITEM_BYTES;
}

double bandwidth_measure(struct pool *pool)
{
    struct error err;
    const struct kernels *kernels = kernels_choose(&err);
    size_t size = bandwidth_buffer_bytes();
    int items = (int)(size / ITEM_BYTES);
    struct reading r = {
        kernels ? kernels : &kernels_portable,
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    if (r.bytes == MAP_FAILED)
        return NAN;
    madvise(r.bytes, size, MADV_HUGEPAGE);
    pool_run(pool, items, fill_item, &r);
    double best = INFINITY;
    for (int pass = 0; pass < PASSES; pass++) {
        double start = clock_seconds();
        pool_run(pool, items, read_item, &r);
        best = fmin(best, clock_seconds() - start);
    }
    munmap(r.bytes, size);
    return (double)size / best;
}
