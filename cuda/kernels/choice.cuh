/* A neuron's value, and the rules of engine/model/selector.h, for decoding and batches alike. */
#pragma once

#include "cuda/kernels/together.cuh"

DEVICE float activated(const struct choice *c, float z)
{
    switch (c->activation) {
    case ACTIVATION_SILU:
        return z / (1 + expf(-z));
    case ACTIVATION_GELU_TANH:
        return 0.5F * z * (1 + tanhf(0.7978845608F * (z + 0.044715F * z * z * z)));
    case ACTIVATION_GELU_ERF:
        return 0.5F * z * (1 + erff(z * 0.7071067812F));
    case ACTIVATION_RELU_SQUARED:
        return z > 0 ? z * z : 0;
    default:
        return z > 0 && z >= c->activation_threshold ? z : 0;
    }
}

/* Of a gated neuron. */
DEVICE float activated_up(const struct choice *c, float up)
{
    return c->activation == ACTIVATION_DOUBLE_RELU ? fmaxf(up, 0) : up;
}

DEVICE bool predictor_wants(const struct choice *c, int token, int neuron)
{
    return c->selector != SELECTOR_PREDICTOR ||
           c->scores[(size_t)token * c->stride + neuron] >= c->threshold;
}

DEVICE bool gate_wants(const struct choice *c, int neuron, float gate)
{
    return c->selector != SELECTOR_GATE || fabsf(gate) * c->gate_weight[neuron] > c->threshold;
}

/* What became of a neuron whose value is known, because it was wanted or else for an audit: a bit
 * for each counter that it adds to. */
DEVICE uint32_t neuron_judge(const struct choice *c, int neuron, float value, bool wanted)
{
    float size = fabsf(value) * c->down_norm[neuron];
    uint32_t fired = size > c->firing_level;
    if (!wanted)
        return 1U << COUNT_UNSEEN | 1U << COUNT_AUDITED | fired << COUNT_AUDITED_FIRED;
    uint32_t added = !(size <= c->down_threshold);
    uint32_t chosen = c->selector != SELECTOR_UP || added;
    return chosen << COUNT_CHOSEN | added << COUNT_ADDED |
           fired << (added ? COUNT_HITS : COUNT_DROPPED);
}

DEVICE bool verdict_has(uint32_t verdict, int counter)
{
    return verdict >> counter & 1;
}

/* Every lane of the warp calls; one with nothing to report passes no verdict. */
DEVICE void verdict_record(const struct choice *c, int token, int neuron, uint32_t verdict)
{
    bool fired = verdict & (1U << COUNT_HITS | 1U << COUNT_DROPPED | 1U << COUNT_AUDITED_FIRED);
    if (verdict && c->marks)
        c->marks[(size_t)token * c->stride + neuron] =
            (uint8_t)((verdict_has(verdict, COUNT_CHOSEN) ? MARK_CHOSEN : 0) |
                      (verdict_has(verdict, COUNT_AUDITED) ? MARK_AUDITED : 0) |
                      (fired ? MARK_FIRED : 0));
    if (!c->counters || !warp_ballot(verdict))
        return;
    for (int counter = 0; counter < COUNTERS; counter++) {
        uint32_t votes = warp_ballot(verdict_has(verdict, counter));
        if (votes && lane_number() == 0)
            atomic_add(&c->counters[counter], (uint32_t)count_bits(votes));
    }
}

/* For a whole wide block: the weight of the expert with this thread's number, or -1 if the token
 * does not use it. Of equal scores the earlier wins. */
DEVICE float expert_weight(const struct routing *r, int token)
{
    const float *scores = r->scores + (size_t)token * r->experts;
    int expert = thread_number(), better = 0;
    float weight = 0;
    if (expert < r->experts) {
        float own = scores[expert], largest = own;
        for (int other = 0; other < r->experts; other++) {
            largest = fmaxf(largest, scores[other]);
            better += scores[other] > own || (scores[other] == own && other < expert);
        }
        weight = expf(own - largest);
    }
    bool used = expert < r->experts && better < r->used;
    float total = block_sum(used || !r->renormalized ? weight : 0);
    return used ? weight / total : -1;
}
