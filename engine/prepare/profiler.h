/* Making a profile, by watching a model read the corpus. */
#pragma once

#include "engine/prepare/steps.h"

#define PROFILE_KIND "profile 1"

/* The first tokens of a sequence are attention's sinks, with values unlike any in a reply. */
enum { LEAD_TOKENS = 4 };

/* Writes the profile to `path`, atomically. `checkpoints` is as in a sweep. */
bool profiler_run(const struct recipe *r, const struct model *model, const char *checkpoints,
                  const char *path, struct error *err);
