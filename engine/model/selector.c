#include "engine/model/selector.h"

const char *selector_name(enum selector_kind kind)
{
    static const char *const names[] = {
        [SELECTOR_DENSE] = "dense", [SELECTOR_PREDICTOR] = "predictor", [SELECTOR_GATE] = "gate",
        [SELECTOR_UP] = "up",       [SELECTOR_ROUTER] = "router",
    };
    return names[kind];
}

struct selector selector_for_layer(const struct selector *asked, const struct layer *l)
{
    struct selector s = asked ? *asked : (struct selector){0};
    if (layer_skips_in_experts(l)) /* their zeros are never added */
        return s.kind == SELECTOR_PREDICTOR ? s : (struct selector){.kind = SELECTOR_UP};
    if (l->experts.count)
        s = (struct selector){.kind = SELECTOR_ROUTER};
    else if (s.kind == SELECTOR_ROUTER || (s.kind == SELECTOR_GATE && !l->ffn.gated))
        s.kind = SELECTOR_DENSE;
    if (s.kind == SELECTOR_DENSE || s.kind == SELECTOR_ROUTER)
        s.down_threshold = -1; /* even zeros are added */
    else if (s.kind == SELECTOR_GATE)
        s.down_threshold = 0; /* only zeros are not */
    s.watching &= s.down_threshold >= 0;
    s.down_norm = s.down_norm ? s.down_norm : l->ffn.down_norm;
    return s;
}

bool selector_is_exact(const struct selector *s, const struct layer *l)
{
    if (l->experts.count)
        return selector_for_layer(s, l).kind != SELECTOR_PREDICTOR;
    if (s->kind == SELECTOR_DENSE || s->watching)
        return true;
    if (s->kind == SELECTOR_GATE)
        return s->threshold <= 0;
    return s->kind == SELECTOR_UP && s->down_threshold <= s->firing_level;
}
