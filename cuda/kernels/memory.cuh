/* Kernels that only move bytes. */
#pragma once

#include "cuda/kernels/together.cuh"

/* Writes to the host's pinned memory, which takes less time than starting a copy. Grid: any. */
KERNEL(hand_over, BLOCK)
{
    size_t first = (size_t)blockIdx.x * BLOCK + threadIdx.x, step = (size_t)gridDim.x * BLOCK;
    for (size_t i = first; i < a.input_words; i += step)
        a.out[i] = a.input[i];
    for (size_t i = first; i < a.choice_words; i += step)
        a.out[a.input_words + i] = a.choices[i];
}

/* A plain read: the yardstick for the other kernels. Grid: any. */
KERNEL(sweep, WIDE_BLOCK)
{
    size_t step = (size_t)gridDim.x * WIDE_BLOCK * 16;
    uint32_t mixed = 0;
    size_t first = ((size_t)blockIdx.x * WIDE_BLOCK + threadIdx.x) * 16;
    for (; first < a.bytes; first += 4 * step) {
        struct words loaded[4] = {{{0}}, {{0}}, {{0}}, {{0}}};
        UNROLLED
        for (int i = 0; i < 4; i++)
            if (first + i * step < a.bytes)
                loaded[i] = load_words_once(a.data + first + i * step);
        loads_issue();
        UNROLLED
        for (int i = 0; i < 16; i++)
            mixed ^= loaded[i / 4].at[i % 4];
    }
    /* The compiler must not know that nobody wants the result. */
    if (mixed == 0x5eed5eedU)
        *a.sink = mixed;
}
