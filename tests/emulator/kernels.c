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

#define KERNEL_ENTRY(name, threads) {#name, threads, sizeof(struct name##_arguments), run_##name},
static const struct CUfunc_st table[] = {
    {"bad_misaligned", BLOCK, sizeof(void *), run_misaligned},
    {"bad_overrunning", BLOCK, sizeof(void *), run_overrunning},
    {"bad_divergent", BLOCK, sizeof(void *), run_divergent},
    KERNELS(KERNEL_ENTRY){0},
};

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
    extern uint8_t __start_shared_memory[], __stop_shared_memory[];
    memset(__start_shared_memory, 0xff, (size_t)(__stop_shared_memory - __start_shared_memory));
#endif
}
