/* A model's profile as files for other programs, in the source's own numbering. */
#pragma once

#include "app/model/loader.h"

/* Writes profile.json, neurons.csv, layers.csv and, with experts, experts.csv into `folder`, which
 * is created if need be. Each file appears whole or not at all. */
bool profile_export(const struct loaded_model *m, const char *folder, struct error *err);
