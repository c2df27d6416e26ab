#include "engine/model/selector.h"

#include <math.h>

const char *selector_name(enum selector_kind kind)
{
    static const char *const names[] = {
        [SELECTOR_DENSE] = "dense", [SELECTOR_PREDICTOR] = "predictor", [SELECTOR_GATE] = "gate",
        [SELECTOR_UP] = "up",       [SELECTOR_ROUTER] = "router",
    };
    return names[kind];
}

bool selector_is_exact(const struct selector *s, const struct shape *shape)
{
    if (s->kind == SELECTOR_DENSE || s->kind == SELECTOR_ROUTER || shape->experts)
        return true;
    if (s->kind == SELECTOR_GATE)
        return s->threshold <= 0;
    return s->kind == SELECTOR_UP && s->down_threshold <= s->firing_level;
}

void tally_add(struct tally *sum, const struct tally *part)
{
    sum->tokens += part->tokens;
    sum->offered += part->offered;
    sum->chosen += part->chosen;
    sum->added += part->added;
    sum->hits += part->hits;
    sum->dropped += part->dropped;
    sum->unseen += part->unseen;
    sum->audited += part->audited;
    sum->audited_fired += part->audited_fired;
    sum->gpu_chosen += part->gpu_chosen;
    sum->bytes += part->bytes;
    sum->disk_bytes += part->disk_bytes;
    sum->cpu_seconds += part->cpu_seconds;
    sum->gpu_seconds += part->gpu_seconds;
    sum->cosine_sum += part->cosine_sum;
    sum->cosine_tokens += part->cosine_tokens;
}

static double share(double part, double whole)
{
    return whole > 0 ? part / whole : NAN;
}

/* All that fired: those that were seen to, and the audited sample scaled up to all the unseen. */
static double firings(const struct tally *t)
{
    double missed = (double)t->unseen * share((double)t->audited_fired, (double)t->audited);
    return (double)(t->hits + t->dropped) + (t->unseen ? missed : 0);
}

double tally_computed(const struct tally *t)
{
    return share((double)t->chosen, (double)t->offered);
}

double tally_firing(const struct tally *t)
{
    return share(firings(t), (double)t->offered);
}

double tally_recall(const struct tally *t)
{
    return share((double)t->hits, firings(t));
}

double tally_precision(const struct tally *t)
{
    return share((double)t->hits, (double)t->chosen);
}
