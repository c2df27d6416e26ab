/* Template: prefetching the rows to come, a few lines at a time. */
#pragma once

#include "engine/cpu/kernels/codes.h"

enum { LINE_BYTES = 64 };

/* Walks through the bytes to be prefetched for one row, in equal steps. */
struct fetch {
    const uint8_t *at;
    size_t step;
};

/* The cache lines that a vector of groups takes, with its scales. */
INLINE int lines_per_vector(struct coding c)
{
    int scale_bytes = c.scaling == SCALING_AFFINE ? 4 : MAX(c.runs + 1, 3);
    return (c.lines * VECTOR_BYTES + scale_bytes * LANES + LINE_BYTES - 1) / LINE_BYTES;
}

/* Enough prefetches, for a vector of groups, to cover a somewhat wider type too. */
INLINE int fetches_per_vector(int lines)
{
    return ((lines + 1) * VECTOR_BYTES + LINE_BYTES) / LINE_BYTES;
}

INLINE size_t fetch_step(const struct row_list *list, size_t fetches)
{
    return divide_up(list->ahead_bytes, MAX(fetches - 1, 1));
}

INLINE void fetch_some(struct fetch *f, int count)
{
    unrolled_for (int i = 0; i < count; i++) {
        fetch_line(f->at);
        f->at += f->step;
    }
}
