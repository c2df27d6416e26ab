/* The selectors' rules for one neuron and one token, which every way of computing it shares. */
#pragma once

#include <math.h>

#include "engine/model/tally.h"

/* Whether the selector wants the neuron's value. `evidence` is the predictor's score, or for the
 * gate selector the gate after its activation. */
static inline bool is_wanted(const struct selector *s, int neuron, float evidence)
{
    if (s->kind == SELECTOR_GATE)
        return fabsf(evidence) * s->gate_weight[neuron] > s->threshold;
    return s->kind != SELECTOR_PREDICTOR || evidence >= s->threshold;
}

/* The marks of a neuron whose value is known: because it was wanted, or else for an audit. */
static inline uint8_t judge(const struct selector *s, int neuron, bool wanted, float value)
{
    float size = fabsf(value) * (s->down_norm ? s->down_norm[neuron] : 1);
    unsigned fired = (size > s->firing_level) * MARK_FIRED;
    bool added = wanted & !(size <= s->down_threshold);
    if (s->watching)
        return (uint8_t)(MARK_USED | fired | added * MARK_WATCHED);
    bool chosen = s->kind == SELECTOR_UP ? added : wanted;
    return (uint8_t)(chosen * MARK_CHOSEN | fired | added * MARK_ADDED |
                     (wanted ? MARK_COMPUTED : MARK_AUDITED));
}
