/* How long work says where it is, and learns that it should stop. */
#pragma once

#include "engine/base/error.h"

struct progress {
    /* `done` runs from 0 to `total` within each stage. Returns false to stop the work. */
    bool (*report)(void *context, const char *stage, double done, double total);
    void *context;
};

/* False, with `err` marked as cancelled, when the work should stop. `p` may be NULL. */
static inline bool progress_report(const struct progress *p, const char *stage, double done,
                                   double total, struct error *err)
{
    return !p || !p->report || p->report(p->context, stage, done, total) || fail_cancelled(err);
}
