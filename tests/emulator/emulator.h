/* A stand-in for libcuda.so.1 that runs Hearth's kernels on the host. It proves logic, not speed.
 *
 * It is at least as strict as a real driver. Work runs only when somebody waits for it. VRAM
 * starts as NaNs, and faults when the host touches it. Stray or misaligned loads, and barriers
 * that not all threads reach, fail the context for good.
 *
 * This header is how tests steer it. Other programs use the variables named beside the fields. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* X(name): kernels called bad_name, with the bugs that the emulator is there to find. */
#define FAULTING_KERNELS(X) X(misaligned) X(overrunning) X(divergent)
#define RACING_KERNELS(X) X(shuffled) X(unsynced) X(unfenced) X(stale) X(unfixed)
#define BAD_KERNELS(X) FAULTING_KERNELS(X) RACING_KERNELS(X)

struct emulator {
    /* What it pretends to be. */
    uint64_t vram_bytes; /* EMULATED_VRAM */
    int capability;      /* EMULATED_CAPABILITY, as 86 */
    int driver;          /* EMULATED_DRIVER, as 12020 */
    int processors;      /* EMULATED_PROCESSORS */
    bool drives_display; /* EMULATED_DISPLAY */
    /* EMULATED_ORDER=reverse: blocks, warps and lanes run last first, and other streams run as
     * early as they may instead of as late. */
    bool reversed;

    /* What goes wrong. Calls and launches are numbered from 1; 0 is never. */
    int init_result;                /* EMULATED_INIT: what cuInit returns */
    int module_result;              /* what cuModuleLoadData returns for a sound image */
    uint64_t usable_bytes;          /* EMULATED_USABLE: less can be had than is said to be free */
    uint64_t failing_call;          /* EMULATED_FAILING_CALL: it fails, and does nothing */
    uint64_t failing_launch;        /* EMULATED_FAILING_LAUNCH: it faults when it runs */
    const char *ignored_wait;       /* the call of this name waits for nothing */
    bool miscalculates;             /* EMULATED_MISCALCULATION=1: dp4a is wrong */
    bool tensor_cores_miscalculate; /* =2: only they are */

    /* What it has seen. EMULATED_REPORT names a file that gets "peak_bytes launches" at exit. */
    uint64_t calls, launches, downloads;
    const char *last_call, *failed_call;
    int error;            /* that every call now returns */
    char fault[128];      /* why, if a kernel or a copy was to blame */
    int image_capability; /* of the kernels that were loaded */
    uint64_t allocated_bytes, peak_bytes, uploaded_bytes;
    uint64_t pinned_bytes;     /* in all, freed or not */
    uint64_t overlapped_bytes; /* uploaded while a kernel that was queued earlier had not run */
    int leaks;                 /* what was still held when the context was released */
    int unfinished_launches;
};

struct emulator *emulator_get(void);
