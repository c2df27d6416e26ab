/* Hearth's own kernels, compiled for the host. */
#include "tests/emulator/platform.h"

#include "cuda/kernels/all.cuh"

#define KERNEL_RUNNER(name, threads)                                                               \
    _Static_assert((int)name##_threads == (threads), "the host launches it with other bounds");    \
    static void run_##name(const void *arguments)                                                  \
    {                                                                                              \
        kernel_##name(*(const struct name##_arguments *)arguments);                                \
    }
KERNELS(KERNEL_RUNNER)

/* Kernels with the bugs that the emulator is there to find. Each takes an address. */

static void run_misaligned(const void *arguments)
{
    load_words_once(*(const uint8_t *const *)arguments + 4);
}

static void run_overrunning(const void *arguments)
{
    load_32(*(const uint32_t *const *)arguments + threadIdx.x);
}

static void run_divergent(const void *arguments)
{
    (void)arguments;
    if (threadIdx.x < WARP)
        block_sync();
}

static void exchange_through_shared_memory(uint32_t *out, unsigned distance, void (*wait)(void))
{
    SHARED uint32_t numbers[BLOCK];
    numbers[threadIdx.x] = threadIdx.x;
    wait();
    if (numbers[threadIdx.x ^ distance] == BLOCK)
        *out = 1;
}

static void shuffle(void)
{
    warp_swap(0, 1);
}

static void run_shuffled(const void *arguments)
{
    exchange_through_shared_memory(*(uint32_t *const *)arguments, 1, shuffle);
}

static void run_unsynced(const void *arguments)
{
    exchange_through_shared_memory(*(uint32_t *const *)arguments, WARP, warp_sync);
}

/* The second of two blocks loads what the first wrote. */
static void pass_between_blocks(float *memory, bool fenced, struct floats (*load)(const void *))
{
    if (threadIdx.x == 0 && blockIdx.y == 0)
        memory[0] = 1;
    if (fenced)
        memory_fence();
    block_sync();
    if (threadIdx.x == 0)
        atomic_add((uint32_t *)memory + 4, 1);
    memory_fence();
    block_sync();
    if (blockIdx.y == 1)
        load(memory);
}

static void run_unfenced(const void *arguments)
{
    pass_between_blocks(*(float *const *)arguments, false, load_floats_fresh);
}

static void run_stale(const void *arguments)
{
    pass_between_blocks(*(float *const *)arguments, true, load_floats);
}

static void run_unfixed(const void *arguments)
{
    pass_between_blocks(*(float *const *)arguments, true, load_floats_fixed);
}

#define BAD_ENTRY(name) {"bad_" #name, BLOCK, sizeof(void *), run_##name},
#define KERNEL_ENTRY(name, threads) {#name, threads, sizeof(struct name##_arguments), run_##name},
static const struct CUfunc_st table[] = {BAD_KERNELS(BAD_ENTRY) KERNELS(KERNEL_ENTRY){0}};

const struct CUfunc_st *kernels_find(const char *name)
{
    const struct CUfunc_st *kernel = table;
    while (kernel->name && strcmp(kernel->name, name) != 0)
        kernel++;
    return kernel->name ? kernel : NULL;
}

void kernels_spoil_shared_memory(void)
{
#ifndef GUARDED_SHARED_MEMORY
    memset(__start_shared_memory, 0xff, (size_t)(__stop_shared_memory - __start_shared_memory));
#endif
}
