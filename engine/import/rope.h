/* Rotary positions: the frequencies that a config's base and scaling come to. */
#pragma once

#include "engine/import/config.h"
#include "engine/model/shape.h"

/* As struct rotary, but owning its numbers. */
struct rope {
    int head_dim, dims;
    float frequencies[MAX_HEAD_DIM / 2];
    float long_frequencies[MAX_HEAD_DIM / 2];
    int long_context; /* 0 without LongRoPE */
    float magnitude;
    int reach; /* the positions that the scaling is meant for, if it says */
};

/* For the layers whose attention is like `a`, which is already checked. */
void rope_read(struct rope *rope, struct config *c, const struct attention *a, int max_positions);
