/* The selectors' rules for one neuron and one token, which decoding and batches share. */
#pragma once

#include "engine/cpu/cpu.h"

/* Whether the neuron's value is to be computed. `gate` is after its activation. */
static inline bool is_wanted(const struct ffn_job *job, int token, int neuron, float gate)
{
    const struct cpu *c = job->cpu;
    const struct shape *s = c->shape;
    switch (job->selector.kind) {
    case SELECTOR_PREDICTOR:
        return c->ffn.scores[(size_t)token * s->neurons + neuron] >= job->selector.threshold;
    case SELECTOR_GATE:
        return fabsf(gate) * job->selector.gate_weight[neuron] > job->selector.threshold;
    case SELECTOR_ROUTER:
        return c->routing[token * s->experts + neuron / (s->neurons / s->experts)] != 0;
    default:
        return true;
    }
}

struct verdict {
    bool added;
    uint8_t marks;
};

/* Judges and counts a neuron whose value is known: because it was wanted, or else for an audit. */
static inline struct verdict judge(const struct ffn_job *job, int neuron, bool wanted, float value,
                                   struct tally *t)
{
    float size = fabsf(value) * job->layer->down_norm[neuron];
    bool fired = size > job->selector.firing_level;
    bool added = wanted & !(size <= job->selector.down_threshold);
    bool chosen = job->selector.kind == SELECTOR_UP ? added : wanted;
    t->chosen += chosen;
    t->added += added;
    t->hits += added & fired;
    t->dropped += wanted & !added & fired;
    t->audited += !wanted;
    t->audited_fired += !wanted & fired;
    return (struct verdict){added,
                            chosen * MARK_CHOSEN | fired * MARK_FIRED | !wanted * MARK_AUDITED};
}
