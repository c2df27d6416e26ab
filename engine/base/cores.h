/* How many cores this process can really keep busy. */
#pragma once

/* The physical cores within the process's affinity, or its cgroups' CPU quota if that is less; at
 * least 1. /proc and /sys are looked for under `root`, which is "" outside tests. */
int cores_usable(const char *root);
