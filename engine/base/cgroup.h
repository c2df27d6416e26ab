/* The limits that control groups put on this process, under either version of the interface. */
#pragma once

#include <stdint.h>

/* What the group in `folder` allows, or INT64_MAX. */
typedef int64_t cgroup_limit(const char *folder);

/* The least limit among the process's groups for `controller`, and their parents. /proc and /sys
 * are looked for under `root`, which is "" outside tests. */
int64_t cgroup_least(const char *root, const char *controller, cgroup_limit *limit);
