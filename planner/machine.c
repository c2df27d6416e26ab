#include "planner/machine.h"

#include <stdio.h>

#include "engine/base/buffer.h"
#include "engine/base/numbers.h"

#define GIB ((uint64_t)1 << 30)

static const struct preset {
    const char *name, *card;
    int ram_gib, vram_gib;
    double ram_gb_per_s, vram_gb_per_s;
} presets[] = {
    {"pc-high", "RTX 4090", 192, 24, 67.2, 1008},
    {"pc-low", "RTX 2080 Ti", 64, 11, 38.4, 616},
    {"a100", "A100", 192, 80, 67.2, 2039},
};

struct rating rating_default(void)
{
    return (struct rating){
        .disk_gb_per_s = 3, .disk_reads_per_s = 300e3, .handoff_us = 25, .launch_us = 30};
}

bool rating_preset(const char *name, struct rating *out)
{
    for (const struct preset *p = presets; p < presets + COUNT_OF(presets); p++) {
        if (strcasecmp(name, p->name) != 0)
            continue;
        *out = rating_default();
        snprintf(out->name, sizeof out->name, "%s (%s)", p->name, p->card);
        out->ram_bytes = (uint64_t)p->ram_gib * GIB;
        out->vram_bytes = (uint64_t)p->vram_gib * GIB;
        out->ram_gb_per_s = p->ram_gb_per_s;
        out->vram_gb_per_s = p->vram_gb_per_s;
        return true;
    }
    return false;
}

struct machine machine_from_rating(const struct rating *r)
{
    return (struct machine){
        .ram_bytes = r->ram_bytes - MIN(r->ram_bytes / 4, 4 * GIB),
        .vram_bytes = r->vram_bytes - MIN(r->vram_bytes / 4, 3 * GIB / 4),
        .ram_bytes_per_s = r->ram_gb_per_s * 1e9 * MACHINE_RAM_EFFICIENCY,
        .vram_bytes_per_s = r->vram_gb_per_s * 1e9 * MACHINE_VRAM_EFFICIENCY,
        .disk_bytes_per_s = r->disk_gb_per_s * 1e9,
        .disk_reads_per_s = r->disk_reads_per_s,
        .handoff_seconds = r->handoff_us * 1e-6,
        .launch_seconds = r->launch_us * 1e-6,
    };
}
