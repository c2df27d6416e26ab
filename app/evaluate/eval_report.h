/* What `hearth eval` prints, for people or as JSON. */
#pragma once

#include "app/evaluate/scorer.h"

/* Sorts the divergences in `scores`. */
bool eval_report(const struct settings *settings, const struct runtime *runtime,
                 const struct dataset *dataset, struct scores *scores, struct error *err);
