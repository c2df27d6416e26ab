/* Template: one head of a recurrence. The columns of its state do not meet, so a vector of them at
 * a time goes through all the tokens, and stays in the first-level cache. */
#pragma once

#include "engine/cpu/kernels/vector.h"

enum { RECUR_CHAINS = 4 }; /* separate sums, to hide their latency */

INLINE vfloat chains_total(const vfloat *sums)
{
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

INLINE vfloat recall(const vfloat *state, const float *key, int count)
{
    vfloat sums[RECUR_CHAINS] = {{0}};
    for (int i = 0; i < count; i += RECUR_CHAINS)
        unrolled_for (int j = 0; j < RECUR_CHAINS; j++) {
            sums[j] = fused(state[i + j], splat(key[i + j]), sums[j]);
        }
    return chains_total(sums);
}

INLINE vfloat recur_token(const struct recurrent_head *h, int token, int column, vfloat *state)
{
    const float *q = h->q + token * h->stride, *k = h->k + token * h->stride;
    vfloat decay = splat(h->decays[token]), u = load_floats(h->v + token * h->stride + column);
    if (h->corrects)
        u = fused(-decay, recall(state, k, h->key_dim), u);
    u *= h->gains[token];
    vfloat sums[RECUR_CHAINS] = {{0}};
    for (int i = 0; i < h->key_dim; i += RECUR_CHAINS)
        unrolled_for (int j = 0; j < RECUR_CHAINS; j++) {
            state[i + j] = fused(splat(k[i + j]), u, state[i + j] * decay);
            sums[j] = fused(state[i + j], splat(q[i + j]), sums[j]);
        }
    return chains_total(sums);
}

KERNEL void recur(const struct recurrent_head *h)
{
    /* The state is wanted by columns, but memory gives it fastest in order. */
    for (int at = 0; at < h->key_dim * h->value_dim; at += 16)
        fetch_line(h->before + at);
    for (int column = 0; column < h->value_dim; column += LANES) {
        vfloat state[MAX_HEAD_DIM];
        for (int i = 0; i < h->key_dim; i++)
            state[i] = load_floats(h->before + i * h->value_dim + column);
        for (int token = 0; token < h->tokens; token++)
            store_floats(h->out + token * h->out_stride + column,
                         recur_token(h, token, column, state));
        for (int i = 0; i < h->key_dim; i++)
            store_floats(h->after + i * h->value_dim + column, state[i]);
    }
}
