/* VRAM and pinned memory: two reserved stretches of addresses, with a map of what is allocated. */
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/base/numbers.h"
#include "tests/emulator/inside.h"

enum { UNIT = 256, PAGE = 65536, MAX_ALLOCATIONS = 1024, POISON = 0xff, CANARY = 0xfe };

struct allocation {
    size_t start, bytes;
};

static struct space {
    uint8_t *base;
    size_t size, reached;
    uint16_t *valid; /* for each unit, how many of its bytes are allocated */
    struct allocation list[MAX_ALLOCATIONS]; /* in address order */
    int count;
} spaces[MEMORY_KINDS];

static void *reserve(size_t bytes, int protection)
{
    void *start = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

static bool space_ready(struct space *s, enum memory_kind kind)
{
    if (!s->base) {
        s->size = (kind == MEMORY_DEVICE ? round_up(2 * emulated.vram_bytes, PAGE) : 0) + (1 << 28);
        s->base = reserve(s->size, kind == MEMORY_DEVICE ? PROT_NONE : PROT_READ | PROT_WRITE);
        s->valid = reserve(s->size / UNIT * sizeof *s->valid, PROT_READ | PROT_WRITE);
    }
    return s->base && s->valid;
}

void memory_set_open(bool open)
{
    const struct space *s = &spaces[MEMORY_DEVICE];
    if (s->reached)
        mprotect(s->base, round_up(s->reached, PAGE), open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

/* With the canaries that follow it. */
static size_t footprint(size_t bytes)
{
    return round_up(bytes, UNIT) + UNIT;
}

static void mark(struct space *s, struct allocation a, bool valid)
{
    for (size_t at = 0; at < a.bytes; at += UNIT)
        s->valid[(a.start + at) / UNIT] = valid ? (uint16_t)MIN(a.bytes - at, UNIT) : 0;
}

void *memory_allocate(enum memory_kind kind, size_t bytes)
{
    struct space *s = &spaces[kind];
    if (!space_ready(s, kind) || s->count == MAX_ALLOCATIONS || bytes > s->size)
        return NULL;
    struct allocation a = {UNIT, bytes};
    int index = 0;
    for (; index < s->count && a.start + footprint(bytes) > s->list[index].start; index++)
        a.start = s->list[index].start + footprint(s->list[index].bytes);
    if (a.start + footprint(bytes) > s->size)
        return NULL;
    memmove(&s->list[index + 1], &s->list[index], (s->count++ - index) * sizeof a);
    s->list[index] = a;
    s->reached = MAX(s->reached, a.start + footprint(bytes));
    mark(s, a, true);

    uint8_t *memory = s->base + a.start;
    memory_set_open(true);
    ASAN_UNPOISON_MEMORY_REGION(memory, footprint(bytes));
    memset(memory, POISON, bytes);
    memset(memory + bytes, CANARY, footprint(bytes) - bytes);
    ASAN_POISON_MEMORY_REGION(memory + bytes, footprint(bytes) - bytes);
    memory_set_open(false);
    if (kind == MEMORY_DEVICE) {
        emulated.allocated_bytes += bytes;
        emulated.peak_bytes = MAX(emulated.peak_bytes, emulated.allocated_bytes);
    } else {
        emulated.pinned_bytes += bytes;
    }
    return memory;
}

static void release(enum memory_kind kind, int index)
{
    struct space *s = &spaces[kind];
    struct allocation a = s->list[index];
    uint8_t *memory = s->base + a.start;
    memory_set_open(true);
    ASAN_UNPOISON_MEMORY_REGION(memory, footprint(a.bytes));
    for (size_t at = a.bytes; at < footprint(a.bytes); at++)
        if (memory[at] != CANARY)
            emulator_fault(DRIVER_ILLEGAL_ADDRESS, "something wrote past an allocation's end");
    ASAN_POISON_MEMORY_REGION(memory, footprint(a.bytes));
    memory_set_open(false);
    mark(s, a, false);
    memmove(&s->list[index], &s->list[index + 1], (--s->count - index) * sizeof a);
    emulated.allocated_bytes -= kind == MEMORY_DEVICE ? a.bytes : 0;
}

bool memory_free(enum memory_kind kind, void *address)
{
    const struct space *s = &spaces[kind];
    for (int i = 0; i < s->count; i++) {
        if (s->base + s->list[i].start == address) {
            release(kind, i);
            return true;
        }
    }
    return false;
}

int memory_free_all(void)
{
    int count = 0;
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        for (; spaces[kind].count; count++)
            release(kind, 0);
    return count;
}

bool memory_holds(enum memory_kind kind, const void *address, size_t bytes)
{
    const struct space *s = &spaces[kind];
    size_t start = (uintptr_t)address - (uintptr_t)s->base;
    for (const struct allocation *a = s->list; a < s->list + s->count; a++)
        if (start >= a->start && start - a->start <= a->bytes)
            return bytes <= a->bytes - (start - a->start);
    return false;
}

bool memory_locate(const void *address, enum memory_kind *kind, size_t *offset)
{
    for (*kind = 0; *kind < MEMORY_KINDS; ++*kind) {
        *offset = (uintptr_t)address - (uintptr_t)spaces[*kind].base;
        if (*offset < spaces[*kind].size)
            return true;
    }
    return false;
}

bool memory_admits(const void *address, size_t bytes, bool may_be_shared)
{
    enum memory_kind kind;
    size_t at;
    bool admitted = memory_locate(address, &kind, &at)
                        ? at % UNIT + bytes <= spaces[kind].valid[at / UNIT]
                        : may_be_shared;
    if ((uintptr_t)address & (bytes - 1))
        emulator_fault(DRIVER_MISALIGNED_ADDRESS, "a kernel made a misaligned access");
    else if (!admitted)
        emulator_fault(DRIVER_ILLEGAL_ADDRESS, "a kernel made an access outside any allocation");
    return !emulated.error;
}
