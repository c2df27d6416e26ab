/* The host's version of cuda/kernels/platform.cuh. */
#pragma once

#include "cuda/kernels/arguments.h"
#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "tests/emulator/inside.h"
#include "tests/emulator/races.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define GUARDED_SHARED_MEMORY
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define GUARDED_SHARED_MEMORY
#endif

/* Shared memory is kept together, to be filled with NaNs before each block. ASan would not watch
 * its bounds there, so under ASan it has the guards instead. */
#ifdef GUARDED_SHARED_MEMORY
#define SHARED static __attribute__((aligned(16)))
#define DEVICE static inline
#else
#define SHARED static __attribute__((aligned(16), section("shared_memory")))
#define DEVICE static inline __attribute__((always_inline))
#endif

#define UNROLLED
#define UNROLLED_BY_4
#define ROLLED
#define KERNEL(name, threads)                                                                      \
    enum { name##_threads = (threads) };                                                           \
    static void kernel_##name(const struct name##_arguments a)

DEVICE void block_sync(void)
{
    races_order(ORDERING_BLOCK);
    fibre_block_sync();
}

DEVICE void warp_sync(void)
{
    races_order(ORDERING_WARP);
    fibre_exchange(0);
}

DEVICE void loads_issue(void)
{
}

DEVICE int tied_to(int value, int varying)
{
    return value | varying >> 31;
}

DEVICE float warp_swap(float value, int mask)
{
    return float_from_bits(fibre_exchange(float_to_bits(value))[threadIdx.x % WARP ^ mask]);
}

DEVICE uint32_t warp_ballot(bool vote)
{
    const uint32_t *votes = fibre_exchange((uint32_t)vote << threadIdx.x % WARP);
    uint32_t all = 0;
    for (int lane = 0; lane < WARP; lane++)
        all |= votes[lane];
    return all;
}

DEVICE void memory_fence(void)
{
    races_order(ORDERING_FENCE);
}

DEVICE uint32_t atomic_add(uint32_t *target, uint32_t value)
{
    uint32_t before = 0;
    if (memory_admits(target, sizeof *target, false)) {
        races_load(&before, target, sizeof before, ACCESS_ATOMIC);
        races_store(target, &(uint32_t){before + value}, sizeof before, ACCESS_ATOMIC);
        races_order(ORDERING_ARRIVAL);
    }
    return before;
}

DEVICE void atomic_max(uint64_t *target, uint64_t value)
{
    uint64_t before;
    if (memory_admits(target, sizeof *target, false)) {
        races_load(&before, target, sizeof before, ACCESS_ATOMIC);
        races_store(target, &(uint64_t){MAX(before, value)}, sizeof before, ACCESS_ATOMIC);
    }
}

DEVICE uint64_t clock_nanoseconds(void)
{
    return (uint64_t)(clock_seconds() * 1e9);
}

DEVICE int count_bits(uint32_t word)
{
    return __builtin_popcount(word);
}

DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t choice)
{
    uint64_t bytes = (uint64_t)high << 32 | low;
#define CHOSEN(i) ((uint32_t)(bytes >> 8 * (choice >> 4 * (i)&7) & 0xff) << 8 * (i))
    return CHOSEN(0) | CHOSEN(1) | CHOSEN(2) | CHOSEN(3);
#undef CHOSEN
}

DEVICE int dot_bytes(uint32_t a, uint32_t b, int sum)
{
    a >>= emulated.miscalculates;
#define PRODUCT(i) ((int8_t)(a >> 8 * (i)) * (int8_t)(b >> 8 * (i)))
    return sum + PRODUCT(0) + PRODUCT(1) + PRODUCT(2) + PRODUCT(3);
#undef PRODUCT
}

/* Lane 4g + t has quad t of rows g and g + 8, and of column g. */
DEVICE void warp_multiply_bytes(int *sums, uint32_t row, uint32_t later_row, uint32_t column)
{
    uint32_t own[] = {row, later_row, column >> emulated.tensor_cores_miscalculate};
    const struct lane_values *lanes = fibre_exchange_several(own, 3);
    int g = (int)threadIdx.x % WARP / 4, t = (int)threadIdx.x % 4;
    for (int i = 0; i < 4; i++)
        for (int quad = 0; quad < 4; quad++)
            sums[i] = dot_bytes(lanes[i / 2].at[4 * g + quad],
                                lanes[2].at[4 * (2 * t + i % 2) + quad], sums[i]);
}

DEVICE float as_float(uint32_t bits)
{
    return float_from_bits(bits);
}

DEVICE float from_half(uint32_t bits)
{
    return half_to_float((uint16_t)bits);
}

DEVICE uint16_t to_half(float value)
{
    return half_from_float(value);
}

DEVICE void sine_cosine_pi(float half_turns, float *sine, float *cosine)
{
    *sine = (float)sin(M_PI * half_turns);
    *cosine = (float)cos(M_PI * half_turns);
}

/* A load that faults gives zeros, and the launch fails when its block ends. */
#define LOAD(name, type, may_be_shared, access)                                                    \
    DEVICE type name(const void *address)                                                          \
    {                                                                                              \
        type value = {0};                                                                          \
        if (memory_admits(address, sizeof value, may_be_shared))                                   \
            races_load(&value, address, sizeof value, access);                                     \
        return value;                                                                              \
    }

LOAD(load_words, struct words, true, ACCESS_PLAIN)
LOAD(load_words_once, struct words, false, ACCESS_PLAIN)
LOAD(load_words_fixed, struct words, false, ACCESS_FIXED)
LOAD(load_floats, struct floats, true, ACCESS_PLAIN)
LOAD(load_floats_fixed, struct floats, false, ACCESS_FIXED)
LOAD(load_floats_fresh, struct floats, false, ACCESS_FRESH)
LOAD(load_64, uint64_t, false, ACCESS_PLAIN)
LOAD(load_32, uint32_t, false, ACCESS_PLAIN)
LOAD(load_32_once, uint32_t, false, ACCESS_PLAIN)
LOAD(load_16, uint16_t, false, ACCESS_PLAIN)

DEVICE void store_floats(float *address, struct floats f)
{
    if (memory_admits(address, sizeof f, true))
        races_store(address, &f, sizeof f, ACCESS_PLAIN);
}
