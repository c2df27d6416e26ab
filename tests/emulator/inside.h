/* What the emulator's files share. Like a driver, it keeps its state in globals. */
#pragma once

#include <stddef.h>

#include "cuda/driver.h"
#include "tests/emulator/emulator.h"

extern struct emulator emulated;

/* Fails the context for good, and says why on standard error. */
void emulator_fault(int error, const char *why);

/* memory.c */
enum memory_kind { MEMORY_DEVICE, MEMORY_PINNED, MEMORY_KINDS };

void *memory_allocate(enum memory_kind kind, size_t bytes);
bool memory_free(enum memory_kind kind, void *address);
/* Returns how many allocations there were. */
int memory_free_all(void);
bool memory_holds(enum memory_kind kind, const void *address, size_t bytes);
/* Finds which memory an address is in, allocated or not, and how far in. */
bool memory_locate(const void *address, enum memory_kind *kind, size_t *offset);
/* VRAM can be touched only while it is open. */
void memory_set_open(bool open);
/* Whether a kernel may make this access. One that may not is a fault. */
bool memory_admits(const void *address, size_t bytes, bool may_be_shared);

/* fibres.c */
enum { LANES = 32, MAX_THREADS = 1024 };

struct dimensions {
    unsigned x, y, z;
};

struct CUfunc_st {
    const char *name;
    unsigned threads;
    size_t argument_bytes;
    void (*run)(const void *arguments);
};

extern struct dimensions threadIdx, blockIdx, gridDim;

/* Blocks are numbered from 1, over all launches. */
extern struct running {
    uint32_t first_block, block; /* of this launch */
} running;

void fibres_run(const struct CUfunc_st *kernel, struct dimensions grid, const void *arguments);
void fibre_block_sync(void);
/* Waits for the warp, and returns the 32 values that its lanes brought. */
const uint32_t *fibre_exchange(uint32_t value);

struct lane_values {
    uint32_t at[LANES];
};

/* The same for up to three values from each lane. */
const struct lane_values *fibre_exchange_several(const uint32_t *own, int count);

/* kernels.c */
const struct CUfunc_st *kernels_find(const char *name);
void kernels_spoil_shared_memory(void);
/* The linker's names for the ends of its section. Under ASan there is none. */
extern uint8_t __start_shared_memory[], __stop_shared_memory[];

/* queue.c */
struct CUstream_st;

/* A point in a stream: the work before it. No stream means nothing to wait for. */
struct CUevent_st {
    struct CUstream_st *stream;
    uint64_t number;
};

enum work_kind { WORK_UPLOAD, WORK_DOWNLOAD, WORK_FILL, WORK_LAUNCH, WORK_WAIT };

struct work {
    enum work_kind kind;
    void *to;
    const void *from;
    size_t bytes;
    unsigned char value;
    const struct CUfunc_st *kernel; /* its arguments are copied from `from` when it is queued */
    struct dimensions grid;
    bool doomed;
    struct CUevent_st awaited;
};

struct CUstream_st *stream_create(void);
bool stream_exists(const struct CUstream_st *stream);
void stream_destroy(struct CUstream_st *stream);
int stream_destroy_all(void);
void stream_add(struct CUstream_st *stream, struct work work);
struct CUevent_st stream_end(struct CUstream_st *stream);
bool event_is_over(struct CUevent_st event);
void event_reach(struct CUevent_st event);
