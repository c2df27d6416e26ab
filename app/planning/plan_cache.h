/* Solved plans, kept under a hash of every number that went into them. */
#pragma once

#include "planner/planner.h"

/* As plan_solve, but looks in `folder` first, and leaves the plan there. `folder` may be NULL. A
 * cache that is damaged or cannot be written is never an error. */
bool plan_cache_solve(const char *folder, struct plan *p, const struct workload *w,
                      const struct machine *m, enum plan_method method, struct error *err);
