/* Fitting the sketch of an output head, and measuring what each cutoff costs. */
#pragma once

#include "engine/base/progress.h"
#include "engine/vocabulary/shortlist.h"

/* `inputs` [token][width] are what the head read of some text, of which the last eighth is held
 * back. Writes the file atomically. The stage that it reports is "fitting the vocabulary". */
bool shortlist_fit(const struct model *model, const struct matrix *inputs, int threads,
                   const char *path, const struct progress *progress, struct error *err);
