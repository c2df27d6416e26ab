/* Making a profile, by watching a model read the corpus. */
#pragma once

#include "engine/prepare/steps.h"

#define PROFILE_KIND "profile 2"

/* The first tokens of a sequence are attention's sinks, with values unlike any in a reply. */
enum { LEAD_TOKENS = 4 };

/* The neurons whose sizes are watched. Those of experts are not. */
static inline int profiled_neurons(const struct layer *l)
{
    return l->experts.count ? 0 : l->ffn.neurons;
}

/* The neurons of experts whose firings are counted. */
static inline int profiled_expert_neurons(const struct layer *l)
{
    return layer_has_relu_experts(l) ? l->experts.ffn.neurons : 0;
}

/* What a mixer's output matrix reads. */
static inline int mixer_mix_width(const struct mixer *m)
{
    return m->attention.heads * m->attention.head_dim +
           m->recurrence.heads * m->recurrence.value_dim;
}

/* About the size of a profile of the recipe's source, and the most that its checkpoints take. */
uint64_t profiler_profile_bytes(const struct recipe *r);
uint64_t profiler_checkpoint_bytes(const struct recipe *r);

/* Writes the profile to `path`, atomically. `checkpoints` is as in a sweep. */
bool profiler_run(const struct recipe *r, const struct model *model, const char *checkpoints,
                  const char *path, struct error *err);
