/* How much memory this process can really have. */
#pragma once

#include <stdint.h>

/* The bytes that it could hold in all, what it holds now included, without swapping and within its
 * cgroups' limits. /proc and /sys are looked for under `root`, which is "" outside tests. */
uint64_t memory_available(const char *root);
/* What it could hold if nothing else ran, which is the same from day to day. */
uint64_t memory_installed(const char *root);
