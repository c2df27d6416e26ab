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

/* The shares of their rated bandwidth that decoding gets from RAM and from VRAM. */
#define MACHINE_RAM_EFFICIENCY 0.85
#define MACHINE_VRAM_EFFICIENCY 0.75

/* A computer as its makers describe it. */
struct rating {
    char name[96];
    uint64_t ram_bytes, vram_bytes; /* installed */
    double ram_gb_per_s, vram_gb_per_s, disk_gb_per_s;
    double disk_reads_per_s, handoff_us, launch_us;
};

/* No memory at all, with the disk and the delays of an ordinary recent computer. */
struct rating rating_default(void);
/* A card in a typical computer, or one of PowerInfer's. Case, spaces and dashes do not count. */
bool rating_preset(const char *name, struct rating *out);
/* The presets' names in turn, and then NULL. */
const char *rating_preset_name(int index);
/* The rated speed of the slowest common card with this much memory, or else of the largest. */
double rating_card_gb_per_s(uint64_t vram_bytes);
/* What is left for a model once the system and the driver have had their part. */
struct machine machine_from_rating(const struct rating *r);
