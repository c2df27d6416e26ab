/* Between a batch's products: activations with each token's choice, and routing to experts. */
#pragma once

#include "cuda/kernels/choice.cuh"
#include "cuda/kernels/tiles.cuh"

/* Grid: a warp for each neuron, by a lane for each token. */
KERNEL(activate, BLOCK)
{
    const struct choice *c = &a.choice;
    int neuron = (int)blockIdx.x * (BLOCK / WARP) + warp_number();
    int member = (int)blockIdx.y * WARP + lane_number(), token = 0;
    int members = members_count(&a.members);
    size_t at = (size_t)neuron * a.stride + member;
    uint32_t verdict = 0;
    if (member < members) {
        token = member_token(&a.members, member);
        float gate = activated(c, c->gated ? a.gate[at] : a.up[at]);
        float up = c->gated ? activated_up(c, a.up[at]) : 1;
        float value = gate * up * (a.weights ? a.weights[token] : 1);
        bool kept = true;
        if (a.result == VALUES_ADDED && token >= a.dense_tokens) {
            bool wanted = predictor_wants(c, token, neuron) && gate_wants(c, neuron, gate);
            verdict = neuron_judge(c, neuron, value, wanted);
            kept = verdict_has(verdict, COUNT_ADDED);
        }
        value = a.result == VALUES_OF_GATE ? gate : a.result == VALUES_OF_UP ? up : value;
        a.values[at] = kept ? value : 0;
    } else if (member < (members + 3) / 4 * 4) {
        a.values[at] = 0;
    }
    verdict_record(c, token, neuron, verdict);
}

/* Grid: tokens. */
KERNEL(route, WIDE_BLOCK)
{
    float weight = expert_weight(&a.routing, (int)blockIdx.x);
    if (thread_number() < a.routing.experts)
        a.weights[thread_number() * gridDim.x + blockIdx.x] = weight;
}

/* Lists each expert's tokens. Grid: experts. */
KERNEL(enlist, WIDE_BLOCK)
{
    size_t start = (size_t)blockIdx.x * a.tokens;
    int count = 0;
    for (int first = 0; first < a.tokens; first += WIDE_BLOCK) {
        int token = first + thread_number(), rank;
        bool routed = token < a.tokens && a.weights[start + token] >= 0;
        int found = block_rank(routed, &rank);
        if (routed)
            a.lists[start + count + rank] = token;
        count += found;
    }
    if (thread_number() == 0)
        a.counts[blockIdx.x] = count;
}
