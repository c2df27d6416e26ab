/* What threads work out together. Every thread of the warp, or block, must make these calls. */
#pragma once

#include "cuda/kernels/arguments.h"

DEVICE int smaller(int a, int b)
{
    return a < b ? a : b;
}

DEVICE int larger(int a, int b)
{
    return a > b ? a : b;
}

DEVICE int thread_number(void)
{
    return (int)threadIdx.x;
}

DEVICE int lane_number(void)
{
    return (int)(threadIdx.x % WARP);
}

DEVICE int warp_number(void)
{
    return (int)(threadIdx.x / WARP);
}

DEVICE struct floats floats_zero(void)
{
    struct floats zero = {{0, 0, 0, 0}};
    return zero;
}

/* sum + factor * f */
DEVICE struct floats floats_add(struct floats sum, float factor, struct floats f)
{
    UNROLLED
    for (int i = 0; i < 4; i++)
        sum.at[i] += factor * f.at[i];
    return sum;
}

DEVICE float sigmoid(float z)
{
    return 1 / (1 + expf(-z));
}

DEVICE float silu(float z)
{
    return z / (1 + expf(-z));
}

DEVICE int lowest_bit(uint32_t bits)
{
    return count_bits(~bits & (bits - 1));
}

/* A team is an aligned run of `lanes` lanes, a power of two. */
DEVICE float team_sum(float value, int lanes)
{
    for (int mask = lanes / 2; mask; mask /= 2)
        value += warp_swap(value, mask);
    return value;
}

DEVICE float team_max(float value, int lanes)
{
    for (int mask = lanes / 2; mask; mask /= 2)
        value = fmaxf(value, warp_swap(value, mask));
    return value;
}

/* This and what follows are for blocks of WIDE_BLOCK threads. */
DEVICE float block_sum(float value)
{
    SHARED float sums[WIDE_BLOCK / WARP];
    value = team_sum(value, WARP);
    if (lane_number() == 0)
        sums[warp_number()] = value;
    block_sync();
    float total = 0;
    UNROLLED
    for (int warp = 0; warp < WIDE_BLOCK / WARP; warp++)
        total += sums[warp];
    block_sync();
    return total;
}

/* Counts the threads that vote, and sets `rank` to the number of those before this one. */
DEVICE int block_rank(bool vote, int *rank)
{
    SHARED int counts[WIDE_BLOCK / WARP];
    uint32_t votes = warp_ballot(vote);
    if (lane_number() == 0)
        counts[warp_number()] = count_bits(votes);
    block_sync();
    int total = 0;
    *rank = count_bits(votes & ((1U << lane_number()) - 1));
    UNROLLED
    for (int warp = 0; warp < WIDE_BLOCK / WARP; warp++) {
        *rank += warp < warp_number() ? counts[warp] : 0;
        total += counts[warp];
    }
    block_sync();
    return total;
}

/* True in the block of its row of the grid that gets here last, which may then read, "fresh", all
 * that the others wrote. No block waits for another. `arrivals` is zero before and after. */
DEVICE bool block_is_last(uint32_t *arrivals)
{
    SHARED bool last;
    memory_fence();
    block_sync();
    if (thread_number() == 0) {
        last = atomic_add(arrivals, 1) == gridDim.x - 1;
        if (last)
            *arrivals = 0;
        memory_fence();
    }
    block_sync();
    return last;
}

/* Stretches a layer's time to include this moment. */
DEVICE void stopwatch_touch(struct stopwatch *watch)
{
    if (watch && thread_number() == 0) {
        uint64_t now = clock_nanoseconds();
        atomic_max(&watch->inverted_start, ~now);
        atomic_max(&watch->end, now);
    }
}
