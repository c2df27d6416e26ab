/* A computer, as the planner sees it: what it can hold, and how fast. */
#pragma once

#include <stdint.h>

#include "engine/base/error.h"

/* Rates are what decoding achieves, not rated peaks. */
struct machine {
    uint64_t ram_bytes, vram_bytes; /* the budgets; no VRAM means no GPU */
    double ram_bytes_per_s, vram_bytes_per_s, disk_bytes_per_s;
    double disk_reads_per_s; /* small ones, with many in flight */
    double handoff_seconds;  /* a layer's input to the CPU, and a partial result back */
    double launch_seconds;   /* what a layer on the GPU takes beyond reading its weights */
};
