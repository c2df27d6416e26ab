/* Times the decoding kernel of every weight type on one thread, beside a plain read of the same
 * bytes: from memory, and from the cache, where only its arithmetic counts. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "engine/base/clock.h"
#include "engine/cpu/kernels.h"
#include "engine/model/random_row.h"

enum {
    WIDTH = 4096,
    LISTED_ROWS = 64,
    MEMORY_BYTES = 128 << 20,
    SLACK_BYTES = 1 << 20,
    ROUNDS = 3,
};

/* Multiplies as many rows as would fill the memory. With `cached` they are the same few. */
static double dot_rate(const struct kernels *k, const struct matrix *m, const void *input,
                       bool cached)
{
    int lead = (int)round_up(divide_up(kernels_prefetching().ahead_bytes, m->stride), 2);
    int count = cached ? m->rows / 8 : m->rows;
    double start = clock_thread_seconds();
    for (int first = 0; first < count; first += LISTED_ROWS) {
        const uint8_t *rows[2 * LISTED_ROWS];
        float sums[LISTED_ROWS];
        for (int i = 0; i < LISTED_ROWS + lead; i++)
            rows[i] = matrix_row(m, cached ? i : first + i);
        struct row_list list = {rows, rows + lead, m->stride, m->type, LISTED_ROWS, WIDTH};
        k->dot(&list, &input, 1, sums);
    }
    return (double)round_up(count, LISTED_ROWS) * (double)m->stride /
           (clock_thread_seconds() - start);
}

static double read_rate(const struct kernels *k, const uint8_t *memory)
{
    double start = clock_thread_seconds();
    k->read(memory, MEMORY_BYTES);
    return MEMORY_BYTES / (clock_thread_seconds() - start);
}

static void time_type(const struct kernels *k, enum weight_type type, uint8_t *memory,
                      const void *input)
{
    size_t stride = row_bytes(type, WIDTH), run = LISTED_ROWS * stride;
    struct matrix m = {memory, stride, type, (int)(MEMORY_BYTES / stride), WIDTH};
    uint64_t random = 1;
    for (int row = 0; row < LISTED_ROWS; row++)
        row_make_random(type, WIDTH, 1, &random, memory + row * stride);
    for (size_t at = run; at < MEMORY_BYTES + run; at += run)
        memcpy(memory + at, memory, run);
    double read = 0, from_memory = 0, cached = 0;
    for (int round = 0; round < ROUNDS; round++) {
        read = fmax(read, read_rate(k, memory));
        from_memory = fmax(from_memory, dot_rate(k, &m, input, false));
        cached = fmax(cached, dot_rate(k, &m, input, true));
    }
    printf("%-8s %9.1f %9.1f %9.0f%% %12.1f %14.1f\n", weight_formats[type].name, read / 1e9,
           from_memory / 1e9, 100 * from_memory / read, cached / 1e9,
           from_memory / (double)stride * WIDTH / 1e9);
}

int main(void)
{
    struct error err;
    const struct kernels *k = kernels_choose(&err);
    uint8_t *memory = aligned_alloc(2 << 20, MEMORY_BYTES + 2 * SLACK_BYTES);
    if (!k || !memory) {
        fprintf(stderr, "%s\n", k ? "out of memory" : err.message);
        free(memory);
        return 1;
    }
    madvise(memory, MEMORY_BYTES, MADV_HUGEPAGE);
    static _Alignas(64) float values[WIDTH], input[WIDTH];
    for (int i = 0; i < WIDTH; i++)
        values[i] = sinf((float)i);
    k->round(values, WIDTH, input);
    printf("%-8s read GB/s  dot GB/s  of a read  cached GB/s  G weights / s\n", k->name);
    for (enum weight_type type = WEIGHT_F16 + 1; type < WEIGHT_TYPE_COUNT; type++)
        time_type(k, type, memory, input);
    free(memory);
    return 0;
}
