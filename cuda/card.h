/* An open card, as the rest of cuda/ uses it.
 *
 * Calls do not return errors. The first failure is kept, all later calls do nothing, and
 * card_check() tells of it at the next point where somebody waits. */
#pragma once

#include "cuda/driver.h"
#include "cuda/gpu.h"
#include "cuda/kernels/arguments.h"

#define KERNEL_ENUMERATOR(name, threads) KERNEL_##name,
enum kernel { KERNELS(KERNEL_ENUMERATOR) KERNEL_COUNT };

struct gpu {
    struct driver driver;
    struct gpu_facts facts;
    int device;
    struct CUctx_st *context;
    struct CUmod_st *module;
    struct CUfunc_st *kernels[KERNEL_COUNT];
    struct CUstream_st *work, *copies; /* every kernel runs in the first */

    bool failed;
    enum gpu_fault fault;
    struct error cause;
};

/* True if the call was made and succeeded. */
#define CARD_CALL(g, name, ...) (!(g)->failed && card_note(g, (g)->driver.name(__VA_ARGS__), #name))
#define CARD_DO(g, name, ...) ((void)CARD_CALL(g, name, __VA_ARGS__))

bool card_note(struct gpu *g, int result, const char *call);
/* Records a failure, unless there is one already. Returns false. */
bool card_fail(struct gpu *g, enum gpu_fault fault, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool card_check(const struct gpu *g, struct error *err);

/* Binds the card to the calling thread. */
void card_enter(struct gpu *g);
/* The same for a new undertaking, which an earlier lack of memory does not doom. */
void card_begin(struct gpu *g);
/* Waits until nothing queued can touch memory any more, even after a failure. */
void card_drain(struct gpu *g);

/* These give NULL on failure. Freeing accepts NULL, and works after a failure. */
void *card_allocate(struct gpu *g, size_t bytes);
void card_free(struct gpu *g, void *address);
struct CUevent_st *card_event(struct gpu *g);
void card_free_event(struct gpu *g, struct CUevent_st *event);

/* Host memory that copies and kernels can reach while the host goes on. */
struct pinned {
    void *memory, *address; /* for the host, and for kernels */
    size_t bytes;
};

struct pinned card_pin(struct gpu *g, size_t bytes);
void card_unpin(struct gpu *g, struct pinned *p);

/* Queued with the work. */
void card_clear(struct gpu *g, void *address, size_t bytes);

struct grid {
    size_t x, y, z;
};

static inline struct grid grid_line(size_t blocks)
{
    return (struct grid){blocks, 1, 1};
}

void card_launch(struct gpu *g, enum kernel kernel, struct grid grid, const void *arguments);

#define KERNEL_LAUNCHER(name, threads)                                                             \
    static inline void launch_##name(struct gpu *g, struct grid grid,                              \
                                     const struct name##_arguments *arguments)                     \
    {                                                                                              \
        card_launch(g, KERNEL_##name, grid, arguments);                                            \
    }
KERNELS(KERNEL_LAUNCHER)
