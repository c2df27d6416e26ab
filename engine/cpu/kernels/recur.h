/* Template: one head of a recurrence. The columns of its state do not meet, so a vector of them at
 * a time goes through all the tokens, and stays in the first-level cache. */
#pragma once

#include "engine/cpu/kernels/vector.h"

enum { RECUR_CHAINS = 4 }; /* separate sums, to hide their latency */

INLINE vfloat chains_total(const vfloat *sums)
{
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

INLINE vfloat recall(const float *state, const float *key, int count)
{
    vfloat sums[RECUR_CHAINS] = {{0}};
    for (int i = 0; i < count; i += RECUR_CHAINS)
        unrolled_for (int j = 0; j < RECUR_CHAINS; j++) {
            sums[j] =
                fused(load_floats(state + (i + j) * STATE_COLUMNS), splat(key[i + j]), sums[j]);
        }
    return chains_total(sums);
}

/* The first token reads the old copy, and meanwhile prefetches the next block of both. */
INLINE vfloat recur_token(const struct recurrent_head *h, int token, int column, bool is_first)
{
    int key_dim = h->key_dim, block = key_dim * STATE_COLUMNS;
    int start = column / STATE_COLUMNS * block + column % STATE_COLUMNS;
    float *after = h->after + start;
    const float *before = is_first ? h->before + start : after;
    const float *q = h->q + token * h->stride, *k = h->k + token * h->stride;
    vfloat decay = splat(h->decays[token]), u = load_floats(h->v + token * h->stride + column);
    if (h->corrects)
        u = fused(-decay, recall(before, k, key_dim), u);
    u *= h->gains[token];
    vfloat sums[RECUR_CHAINS] = {{0}};
    for (int i = 0; i < key_dim; i += RECUR_CHAINS)
        unrolled_for (int j = 0; j < RECUR_CHAINS; j++) {
            int at = (i + j) * STATE_COLUMNS;
            if (is_first) {
                fetch_line(before + at + block);
                fetch_line(after + at + block);
            }
            vfloat state = fused(splat(k[i + j]), u, load_floats(before + at) * decay);
            store_floats(after + at, state);
            sums[j] = fused(state, splat(q[i + j]), sums[j]);
        }
    return chains_total(sums);
}

KERNEL void recur(const struct recurrent_head *h)
{
    for (int column = 0; column < h->value_dim; column += LANES) {
        store_floats(h->out + column, recur_token(h, 0, column, true));
        for (int token = 1; token < h->tokens; token++)
            store_floats(h->out + token * h->out_stride + column,
                         recur_token(h, token, column, false));
    }
}
