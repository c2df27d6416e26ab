/* Every byte of VRAM, pinned and shared memory remembers who last wrote and read it. Two accesses
 * in one launch, one of them a write, must have between them:
 *
 *   in a warp        warp_sync() or block_sync(); a shuffle orders no memory
 *   in a block       block_sync()
 *   across blocks    all that block_is_last() does, and then only a "fresh" load may read
 *
 * Nor may a launch write what it loads as "fixed". The kernels are compiled as for ThreadSanitizer,
 * whose hooks this file supplies, so that plain subscripts are seen too. */
#define WATCH_RACES
#include "tests/emulator/races.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/emulator/inside.h"

enum { WATCHED_BYTES = 64 << 20, MOST_BLOCKS = 4096, NEVER = UINT16_MAX };

/* Who, and after how many of each kind of barrier. */
struct visit {
    uint32_t block;
    uint16_t thread, block_syncs, warp_syncs;
    uint8_t access;
};

struct history {
    struct visit write, read, other_read; /* the last is by another thread than `read` */
};

struct thread {
    uint16_t block_syncs, warp_syncs;
    uint16_t visible_from; /* the count of block_syncs from which all its writes are fenced */
    bool has_arrived;
};

static struct {
    struct history *histories;       /* [shared memory, then each kind of memory][WATCHED_BYTES] */
    uint16_t published[MOST_BLOCKS]; /* what a block did before so many block_syncs is out */

    uint32_t block; /* which the rest is of */
    struct thread threads[MAX_THREADS];
    uint16_t acquired_from; /* the count of block_syncs from which it may see other blocks' work */
} watch;

static uint16_t *published_by(uint32_t block)
{
    return &watch.published[block % MOST_BLOCKS];
}

static struct thread *this_thread(void)
{
    if (watch.block != running.block) {
        watch.block = running.block;
        memset(watch.threads, 0, sizeof watch.threads);
        watch.acquired_from = NEVER;
        *published_by(watch.block) = 0;
    }
    return &watch.threads[threadIdx.x];
}

static void arrive(struct thread *t)
{
    t->has_arrived = true;
    for (int i = 0; i < MAX_THREADS; i++)
        if (watch.threads[i].visible_from > t->block_syncs)
            return;
    *published_by(watch.block) = t->block_syncs;
}

void races_order(enum ordering ordering)
{
    struct thread *t = this_thread();
    t->warp_syncs += ordering == ORDERING_WARP;
    t->block_syncs += ordering == ORDERING_BLOCK;
    if (ordering == ORDERING_ARRIVAL)
        arrive(t);
    if (ordering == ORDERING_FENCE && t->visible_from == NEVER)
        t->visible_from = t->block_syncs + 1;
    if (ordering == ORDERING_FENCE && t->has_arrived && watch.acquired_from == NEVER)
        watch.acquired_from = t->block_syncs + 1;
}

/* What is wrong with the two accesses, of which one or both write; or NULL. */
static const char *conflict(const struct visit *before, const struct visit *now, bool reads)
{
    if (before->access == ACCESS_ATOMIC && now->access == ACCESS_ATOMIC)
        return NULL;
    if (before->access == ACCESS_FIXED || now->access == ACCESS_FIXED)
        return "a launch wrote what it loads as fixed";
    if (before->block != now->block) {
        if (now->block_syncs < watch.acquired_from ||
            before->block_syncs >= *published_by(before->block))
            return "two blocks race";
        return reads && now->access != ACCESS_FRESH ? "a load may find a stale copy" : NULL;
    }
    if (before->thread == now->thread || before->block_syncs < now->block_syncs)
        return NULL;
    if (before->thread / LANES != now->thread / LANES)
        return "two warps race";
    return before->warp_syncs < now->warp_syncs ? NULL : "two lanes race";
}

/* NULL for memory that is a thread's own, or the emulator's. */
static struct history *history_of(const void *address, bool *shared)
{
    size_t offset = (uintptr_t)address - (uintptr_t)__start_shared_memory;
    enum memory_kind kind = MEMORY_DEVICE;
    *shared = offset < (uintptr_t)__stop_shared_memory - (uintptr_t)__start_shared_memory;
    if (!*shared && !memory_locate(address, &kind, &offset))
        return NULL;
    if (!watch.histories)
        watch.histories =
            mmap(NULL, sizeof(struct history) * WATCHED_BYTES * (1 + MEMORY_KINDS),
                 PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (watch.histories == MAP_FAILED || offset >= WATCHED_BYTES) {
        emulator_fault(DRIVER_OUT_OF_MEMORY, "there is too much memory to watch for races");
        return NULL;
    }
    return watch.histories + (*shared ? 0 : 1 + (size_t)kind) * WATCHED_BYTES + offset;
}

static void check(const struct visit *before, const struct visit *now, bool reads, bool shared)
{
    /* Each block has shared memory of its own. */
    if (before->block < (shared ? running.block : running.first_block))
        return;
    const char *fault = conflict(before, now, reads);
    if (!fault)
        return;
    char why[128];
    snprintf(why, sizeof why, "%s, in %s memory: threads %d and %d", fault,
             shared ? "shared" : "global", before->thread, now->thread);
    emulator_fault(DRIVER_LAUNCH_FAILED, why);
}

static void visit(const void *address, size_t bytes, bool writes, enum access access)
{
    bool shared;
    struct history *first = emulated.error ? NULL : history_of(address, &shared);
    if (!first)
        return;
    struct thread *t = this_thread();
    struct visit now = {running.block, threadIdx.x, t->block_syncs, t->warp_syncs, access};
    if (writes && !shared && access != ACCESS_ATOMIC)
        t->visible_from = NEVER;
    for (struct history *h = first; h < first + bytes; h++) {
        check(&h->write, &now, !writes, shared);
        if (writes) {
            check(&h->read, &now, false, shared);
            check(&h->other_read, &now, false, shared);
            h->write = now;
            continue;
        }
        if (h->read.block != now.block || h->read.thread != now.thread)
            h->other_read = h->read;
        h->read = now;
    }
}

void races_load(void *to, const void *from, size_t bytes, enum access access)
{
    if (access != ACCESS_ATOMIC) /* its store stands for both */
        visit(from, bytes, false, access);
    memcpy(to, from, bytes);
}

void races_store(void *to, const void *from, size_t bytes, enum access access)
{
    visit(to, bytes, true, access);
    memcpy(to, from, bytes);
}

#define HOOK(name, parameters, action)                                                             \
    void hook_##name parameters __asm__("__tsan_" #name);                                          \
    void hook_##name parameters                                                                    \
    {                                                                                              \
        action;                                                                                    \
    }
#define SIZED_HOOKS(prefix, bytes)                                                                 \
    HOOK(prefix##read##bytes, (void *address), visit(address, bytes, false, ACCESS_PLAIN))         \
    HOOK(prefix##write##bytes, (void *address), visit(address, bytes, true, ACCESS_PLAIN))

SIZED_HOOKS(, 1)
SIZED_HOOKS(, 2)
SIZED_HOOKS(, 4)
SIZED_HOOKS(, 8)
SIZED_HOOKS(, 16)
SIZED_HOOKS(unaligned_, 2)
SIZED_HOOKS(unaligned_, 4)
SIZED_HOOKS(unaligned_, 8)
SIZED_HOOKS(unaligned_, 16)
HOOK(read_range, (void *address, size_t bytes), visit(address, bytes, false, ACCESS_PLAIN))
HOOK(write_range, (void *address, size_t bytes), visit(address, bytes, true, ACCESS_PLAIN))
/* Newer clangs call these for whole structs. */
HOOK(memcpy, (void *to, const void *from, size_t bytes), visit(from, bytes, false, ACCESS_PLAIN);
     races_store(to, from, bytes, ACCESS_PLAIN))
HOOK(memset, (void *to, int value, size_t bytes), visit(to, bytes, true, ACCESS_PLAIN);
     memset(to, value, bytes))
HOOK(init, (void), )
HOOK(func_entry, (void), )
HOOK(func_exit, (void), )
