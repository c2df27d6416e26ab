/* One compilation or one rendering: its memory, its limits, and its way out.
 *
 * Everything lives in the machine's arena until the end. So a failure at any depth can jump
 * straight out with nothing to release, and no other function here returns an error. */
#pragma once

#include <setjmp.h>

#include "engine/text/jinja.h"

struct machine {
    struct chunk *chunks;
    size_t memory_bytes, steps;
    int depth, line;
    time_t now;
    bool refused;
    struct error *err;
    jmp_buf escape;
};

/* False if `work` failed. */
bool machine_run(struct machine *m, void (*work)(struct machine *m, void *context), void *context);
void machine_free(struct machine *m);

_Noreturn void machine_fail(struct machine *m, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Zeroed. */
void *machine_allocate(struct machine *m, size_t count, size_t item_bytes);

/* Whatever loops pays for it: a step is about one operation, or one short run of bytes. */
void machine_charge(struct machine *m, size_t steps);
/* Whatever recurses is bracketed by these. */
void machine_enter(struct machine *m);
void machine_leave(struct machine *m);
