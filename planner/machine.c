#include "planner/machine.h"

#include <ctype.h>
#include <math.h>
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
    /* Each with 32 GiB of DDR4-3200. */
    {"rtx3060", "RTX 3060", 32, 12, 51.2, 360},
    {"rtx3060ti", "RTX 3060 Ti", 32, 8, 51.2, 448},
    {"rtx3070", "RTX 3070", 32, 8, 51.2, 448},
    {"rtx3080", "RTX 3080", 32, 10, 51.2, 760},
    {"rtx3090", "RTX 3090", 32, 24, 51.2, 936},
    {"rtx4060", "RTX 4060", 32, 8, 51.2, 272},
    {"rtx4060ti", "RTX 4060 Ti 16 GB", 32, 16, 51.2, 288},
    {"rtx4070", "RTX 4070", 32, 12, 51.2, 504},
    {"rtx4080", "RTX 4080", 32, 16, 51.2, 717},
    {"rtx4090", "RTX 4090", 32, 24, 51.2, 1008},
    {"rtx5060", "RTX 5060", 32, 8, 51.2, 448},
    {"rtx5060ti", "RTX 5060 Ti 16 GB", 32, 16, 51.2, 448},
    {"rtx5070", "RTX 5070", 32, 12, 51.2, 672},
    {"rtx5070ti", "RTX 5070 Ti", 32, 16, 51.2, 896},
    {"rtx5080", "RTX 5080", 32, 16, 51.2, 960},
    {"rtx5090", "RTX 5090", 32, 32, 51.2, 1792},
};

struct rating rating_default(void)
{
    return (struct rating){
        .disk_gb_per_s = 3, .disk_reads_per_s = 300e3, .handoff_us = 25, .launch_us = 30};
}

static bool is_called(const char *name, const char *typed)
{
    for (; *typed; typed++)
        if (!strchr(" -", *typed)) {
            name += *name == '-';
            if (*name++ != tolower((unsigned char)*typed))
                return false;
        }
    return !*name;
}

const char *rating_preset_name(int index)
{
    return index < (int)COUNT_OF(presets) ? presets[index].name : NULL;
}

double rating_card_gb_per_s(uint64_t vram_bytes)
{
    double slowest = INFINITY, fastest = 0;
    for (const struct preset *p = presets; p < presets + COUNT_OF(presets); p++) {
        fastest = fmax(fastest, p->vram_gb_per_s);
        if (p->vram_gib * GIB >= vram_bytes)
            slowest = fmin(slowest, p->vram_gb_per_s);
    }
    return fmin(slowest, fastest);
}

bool rating_preset(const char *name, struct rating *out)
{
    for (const struct preset *p = presets; p < presets + COUNT_OF(presets); p++) {
        if (!is_called(p->name, name))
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
