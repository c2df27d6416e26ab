/* Routing tokens to experts. */
#pragma once

#include "cuda/kernels/together.cuh"

/* Routes one token, with a thread for each expert. Of equal scores the earlier wins, and a NaN
 * counts as the least, so that there are always `used` routes. Sets the experts in `chosen`. */
DEVICE void token_route(const struct route_arguments *a, int token, int *chosen)
{
    SHARED float keys[MAX_EXPERTS];
    const float *scores = a->scores + (size_t)token * a->experts;
    int expert = thread_number(), better = 0, rank;
    bool exists = expert < a->experts;
    float weight = exists ? sigmoid(scores[expert]) : 0;
    if (a->routing == ROUTING_SOFTMAX) {
        float largest = scores[0];
        for (int other = 1; exists && other < a->experts; other++)
            largest = fmaxf(largest, scores[other]);
        weight = exists ? expf(scores[expert] - largest) : 0;
        weight /= block_sum(weight);
    }
    float key = fmaxf(weight + (exists && a->choice_bias ? a->choice_bias[expert] : 0), -1e30F);
    keys[expert] = key;
    block_sync();
    for (int other = 0; exists && other < a->experts; other++)
        better += keys[other] > key || (keys[other] == key && other < expert);
    bool used = exists && better < a->used;
    if (a->renormalized)
        weight /= block_sum(used ? weight : 0) + 1e-20F;
    block_rank(used, &rank);
    if (!used)
        return;
    struct route route = {expert, weight * a->scale * (a->scales ? a->scales[expert] : 1)};
    a->routes[token * a->used + rank] = route;
    chosen[rank] = expert;
}

/* The first pair to use an expert gets the task for all that do, so its rows are fetched once. */
DEVICE void pair_enlist(const struct route_arguments *a, const int *experts, int pair, int slot)
{
    struct task task = {slot, experts[pair], 0, 0};
    int *pairs = a->pairs + pair * a->tokens;
    bool leads = slot >= 0;
    for (int other = 0; other < pair; other++)
        leads = leads && experts[other] != task.slice;
    for (int token = 0; token < a->tokens; token++)
        pairs[token] = -1;
    for (int other = pair; leads && other < a->tokens * a->used; other++) {
        if (experts[other] == task.slice) {
            pairs[other / a->used] = other;
            task.tokens |= 1U << other / a->used;
        }
    }
    a->tasks[pair] = task;
    struct route route = a->routes[pair], none = {-1, 0};
    a->kept[pair] = slot >= 0 ? route : none;
    a->left[pair] = slot >= 0 ? none : route;
}

/* Grid: tokens, or 1 if it makes tasks. */
KERNEL(route, WIDE_BLOCK)
{
    SHARED int experts[MAX_DECODE_TOKENS * MAX_EXPERTS_USED];
    ROLLED
    for (int token = (int)blockIdx.x; token < a.tokens; token += (int)gridDim.x)
        token_route(&a, token, experts + (a.tasks ? token * a.used : 0));
    block_sync();
    if (a.tasks && thread_number() < a.tokens * a.used)
        pair_enlist(&a, experts, thread_number(), a.slots[experts[thread_number()]]);
}
