/* What the store asks the engine about a model, before it downloads the weights. */
#pragma once

#include "data/store.h"

/* Accepts whatever engine/import and the tokenizer accept. */
extern const struct store_inspector model_inspector;
