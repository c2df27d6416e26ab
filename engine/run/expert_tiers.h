/* Which experts sit in VRAM, in RAM and on disk. The plan gives each tier its slots, and a decaying
 * count of each expert's use says who holds them.
 *
 * Where an expert is computed changes the last bits of a result. So moves go by positions, never by
 * clocks or by steps: the same tokens meet the same tiers however they were guessed. */
#pragma once

#include "engine/device/device.h"

struct expert_tiers {
    uint8_t *tiers; /* [layers][extremes.experts] of enum tier */

    /* The rest is its own. */
    const struct model *model;
    struct extremes most;
    struct device *gpu;
    bool follows, follows_in_vram;
    float *uses;    /* like `tiers`: for each recent token */
    bool *arriving; /* like `tiers`: on its way to VRAM */
    int next_move;  /* a position */
};

/* Borrows the model and the GPU. It needs expert_tiers_close() whatever happens. */
bool expert_tiers_open(struct expert_tiers *t, const struct model *model,
                       const struct session_options *options, struct error *err);
void expert_tiers_close(struct expert_tiers *t);

/* While an expert is on its way to VRAM, the one that it replaces is in RAM too. This is the most
 * RAM that takes. */
size_t expert_tiers_moving_bytes(const struct model *model);

/* Counts one token's routes, [layers][extremes.experts_used]. */
void expert_tiers_count(struct expert_tiers *t, const struct route *routes);
/* Before a decoding step: makes the moves that are due, and adds them to `tallies` [layers]. */
bool expert_tiers_follow(struct expert_tiers *t, int position, struct tally *tallies,
                         struct error *err);
/* How many tokens a decoding step may take without passing a move that could change them. */
int expert_tiers_room(const struct expert_tiers *t, int position);
