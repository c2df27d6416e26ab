/* Gated DeltaNet and Mamba-2, as struct recurrence describes them. */
#pragma once

#include "cuda/kernels/add_norm.cuh"

DEVICE size_t heads_floats(const struct recurrent *r)
{
    return (size_t)r->heads * r->key_dim * r->value_dim;
}

/* A channel's input at a token, which may be one of the few before the step. */
DEVICE float channel_input(const struct recurrent *r, int token, int channel)
{
    if (token >= 0)
        return r->log[(size_t)token * r->log_floats + channel];
    int at = (token + CONVOLUTION_TAPS - 1) * r->channels + channel;
    return r->before ? r->before[heads_floats(r) + at] : 0;
}

/* Grid: tokens, a thread to a channel. */
KERNEL(convolve, BLOCK)
{
    const struct recurrent *r = &a.recurrent;
    int token = (int)blockIdx.x, channel = (int)blockIdx.y * BLOCK + thread_number();
    if (channel >= r->channels)
        return;
    float sum = a.bias ? a.bias[channel] : 0;
    UNROLLED
    for (int tap = 0; tap < CONVOLUTION_TAPS; tap++) {
        float input = channel_input(r, token + tap + 1 - CONVOLUTION_TAPS, channel);
        sum += a.taps[tap * r->channels + channel] * input;
        if (tap && token == r->tokens - 1)
            r->after[heads_floats(r) + (tap - 1) * r->channels + channel] = input;
    }
    r->convolved[(size_t)token * r->channels + channel] = silu(sum);
}

enum { LANE_KEYS = MAX_KEY_DIM / COLUMN_LANES };

/* A lane's `i`th row of its column of the state. */
DEVICE int lane_key(int i)
{
    return i * COLUMN_LANES + lane_number() % COLUMN_LANES;
}

/* Decays the column, and returns what DeltaNet's k finds in it. `length` becomes what scales k. */
DEVICE float column_recall(float *state, const float *k, int key_dim, float decay, float *length)
{
    float found = 0, squares = 0;
    UNROLLED
    for (int i = 0; i < LANE_KEYS; i++) {
        if (lane_key(i) < key_dim) {
            float key = k[lane_key(i)];
            state[i] *= decay;
            found += state[i] * key;
            squares += key * key;
        }
    }
    *length = 1 / sqrtf(team_sum(squares, COLUMN_LANES) + 1e-6F);
    return team_sum(found, COLUMN_LANES) * *length;
}

/* Takes one token into a column, and returns the column's output. */
DEVICE float column_advance(float *state, const struct recur_arguments *a, int token, int column)
{
    const struct recurrent *r = &a->recurrent;
    int head = column / r->value_dim, keys = r->groups * r->key_dim;
    int group = r->interleaved ? head % r->groups : head / (r->heads / r->groups);
    const float *all = r->convolved + (size_t)token * r->channels;
    const float *q = all + group * r->key_dim, *k = q + keys;
    const float *rates = r->log + (size_t)token * r->log_floats + r->channels;
    float v = all[2 * keys + column], rate = rates[head] + a->rate_bias[head];
    float t = rate > 20 ? rate : log1pf(expf(rate)), decay = expf(t * a->decay[head]), u = t * v;
    if (!r->is_mamba) {
        float length, found = column_recall(state, k, r->key_dim, decay, &length);
        u = sigmoid(rates[r->heads + head]) * (v - found) * length;
        decay = 1;
    }
    float out = 0, squares = 0;
    UNROLLED
    for (int i = 0; i < LANE_KEYS; i++) {
        if (lane_key(i) < r->key_dim) {
            float query = q[lane_key(i)];
            state[i] = state[i] * decay + k[lane_key(i)] * u;
            out += state[i] * query;
            squares += query * query;
        }
    }
    out = team_sum(out, COLUMN_LANES);
    if (r->is_mamba)
        return out + a->skip[head] * v;
    return out / sqrtf((team_sum(squares, COLUMN_LANES) + 1e-6F) * (float)r->key_dim);
}

/* The columns of a state do not meet, so a team keeps one in registers through all the tokens.
 * Grid: a team for each value of each head. */
KERNEL(recur, BLOCK)
{
    const struct recurrent *r = &a.recurrent;
    int column = ((int)blockIdx.x * BLOCK + thread_number()) / COLUMN_LANES;
    int columns = r->heads * r->value_dim;
    if (column >= columns)
        return;
    int start = column / STATE_COLUMNS * r->key_dim * STATE_COLUMNS + column % STATE_COLUMNS;
    float state[LANE_KEYS];
    UNROLLED
    for (int i = 0; i < LANE_KEYS; i++)
        state[i] = r->before && lane_key(i) < r->key_dim
                       ? r->before[start + lane_key(i) * STATE_COLUMNS]
                       : 0;
    ROLLED
    for (int token = 0; token < r->tokens; token++) {
        float out = column_advance(state, &a, token, column);
        size_t at = (size_t)token * columns + column;
        if (a.out && lane_key(0) == 0)
            a.out[at] = r->is_mamba ? out * silu(a.gate[at]) : out;
    }
    UNROLLED
    for (int i = 0; i < LANE_KEYS; i++)
        if (lane_key(i) < r->key_dim)
            r->after[start + lane_key(i) * STATE_COLUMNS] = state[i];
}

/* Makes the output matrix's input. Four lanes lie in one group, and each four go through all of
 * theirs. Grid: tokens, a thread to four columns. */
KERNEL(group_norm, BLOCK)
{
    int token = (int)blockIdx.x, column = 4 * ((int)blockIdx.y * BLOCK + thread_number());
    size_t start = (size_t)token * a.input.width;
    bool exists = column < a.input.width;
    float squares = 0;
    for (int at = column % 16; exists && at < a.group; at += 16) {
        struct floats x = load_floats_fixed(a.values + start + column / a.group * a.group + at);
        UNROLLED
        for (int i = 0; i < 4; i++)
            squares += x.at[i] * x.at[i];
    }
    float scale = 1 / sqrtf(team_sum(squares, 4) / (float)a.group + a.epsilon);
    struct floats normed = floats_zero();
    UNROLLED
    for (int i = 0; i < 4; i++)
        if (exists)
            normed.at[i] = a.values[start + column + i] * scale * a.weight[column % a.period + i] *
                           (a.gate ? silu(a.gate[start + column + i]) : 1);
    input_store(&a.input, token, column, normed);
}
