/* Runs a kernel a block at a time, with a fibre for each thread.
 *
 * A warp's lanes take turns from one shuffle to the next, and the warp goes all the way to a
 * barrier before another starts. That is as far apart as a card may let them drift. */
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/emulator/inside.h"

/* The odd size keeps the tops of the stacks from meeting in the processor's cache. */
enum { STACK_BYTES = (128 << 10) + 448 };

enum stop { STOP_EXCHANGE, STOP_BARRIER, STOP_END, STOP_KINDS };

#if defined(__x86_64__)
/* swapcontext makes a system call, which takes a hundred times as long as this. */
struct context {
    void **top;
};

void context_switch(struct context *from, struct context *to);
__asm__(".pushsection .text; .globl context_switch; .hidden context_switch; context_switch:"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
        "mov %rsp, (%rdi); mov (%rsi), %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret; .popsection");

static void context_make(struct context *c, uint8_t *stack, void (*start)(void))
{
    c->top = (void **)(stack + STACK_BYTES) - 8;
    c->top[5] = c->top[7] = NULL; /* the frame pointer, and where `start` would return to */
    c->top[6] = (void *)start;
}
#else
struct context {
    ucontext_t registers;
};

static void context_switch(struct context *from, struct context *to)
{
    swapcontext(&from->registers, &to->registers);
}

static void context_make(struct context *c, uint8_t *stack, void (*start)(void))
{
    getcontext(&c->registers);
    c->registers.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(&c->registers, start, 0);
}
#endif

struct dimensions threadIdx, blockIdx, gridDim;
struct running running;

static struct {
    struct context scheduler, fibres[MAX_THREADS];
    uint8_t *stacks;
    unsigned ready; /* fibres that are at their start, or at a kernel's end */
    const struct CUfunc_st *kernel;
    const void *arguments;
    int stopped[STOP_KINDS]; /* lanes of the running warp */
    /* The first lanes bring their next values before the last have read these. */
    struct lane_values values[2][3];
    int round;
} run;

/* Gives the turn to the warp's next lane, or after its last to the scheduler. */
static void stop(enum stop why)
{
    struct context *own = &run.fibres[threadIdx.x];
    run.stopped[why]++;
    if (threadIdx.x % LANES == (emulated.reversed ? 0 : LANES - 1)) {
        context_switch(own, &run.scheduler);
        return;
    }
    threadIdx.x += emulated.reversed ? -1 : 1;
    context_switch(own, &run.fibres[threadIdx.x]);
}

static void fibre_main(void)
{
    for (;;) {
        run.kernel->run(run.arguments);
        stop(STOP_END);
    }
}

void fibre_block_sync(void)
{
    stop(STOP_BARRIER);
}

const struct lane_values *fibre_exchange_several(const uint32_t *own, int count)
{
    struct lane_values *values = run.values[run.round];
    for (int i = 0; i < count; i++)
        values[i].at[threadIdx.x % LANES] = own[i];
    stop(STOP_EXCHANGE);
    return values;
}

const uint32_t *fibre_exchange(uint32_t value)
{
    return fibre_exchange_several(&value, 1)->at;
}

/* Returns STOP_KINDS if its lanes part ways. */
static enum stop run_warp(unsigned warp)
{
    do {
        run.stopped[STOP_EXCHANGE] = run.stopped[STOP_BARRIER] = run.stopped[STOP_END] = 0;
        run.round ^= 1;
        threadIdx.x = warp * LANES + (emulated.reversed ? LANES - 1 : 0);
        context_switch(&run.scheduler, &run.fibres[threadIdx.x]);
    } while (run.stopped[STOP_EXCHANGE] == LANES);
    return run.stopped[STOP_BARRIER] == LANES ? STOP_BARRIER
           : run.stopped[STOP_END] == LANES   ? STOP_END
                                              : STOP_KINDS;
}

static void run_block(void)
{
    unsigned warps = run.kernel->threads / LANES, waiting, ended;
    running.block++;
    kernels_spoil_shared_memory();
    do {
        waiting = ended = 0;
        for (unsigned i = 0; i < warps; i++) {
            enum stop why = run_warp(emulated.reversed ? warps - 1 - i : i);
            waiting += why == STOP_BARRIER;
            ended += why == STOP_END;
        }
    } while (waiting == warps);
    if (ended != warps) {
        emulator_fault(DRIVER_LAUNCH_FAILED, "not all threads reached a barrier or a shuffle");
        run.ready = 0;
    }
}

static void make_fibres(unsigned threads)
{
    if (!run.stacks)
        run.stacks = mmap(NULL, (size_t)MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (run.stacks == MAP_FAILED)
        abort();
    for (; run.ready < threads; run.ready++) {
        uint8_t *stack = run.stacks + (size_t)run.ready * STACK_BYTES;
        ASAN_UNPOISON_MEMORY_REGION(stack, STACK_BYTES);
        context_make(&run.fibres[run.ready], stack, fibre_main);
    }
}

void fibres_run(const struct CUfunc_st *kernel, struct dimensions grid, const void *arguments)
{
    make_fibres(kernel->threads);
    run.kernel = kernel;
    run.arguments = arguments;
    gridDim = grid;
    running.first_block = running.block + 1;
    size_t blocks = (size_t)grid.x * grid.y * grid.z;
    for (size_t i = 0; i < blocks && !emulated.error; i++) {
        size_t block = emulated.reversed ? blocks - 1 - i : i;
        blockIdx =
            (struct dimensions){block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
        run_block();
    }
}
