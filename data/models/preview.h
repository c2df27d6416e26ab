/* A GGUF on the hub without its weights: files of the right names and sizes in a temporary folder,
 * with holes wherever nothing was needed. */
#pragma once

#include "data/models/choice.h"
#include "data/models/hub.h"

/* Sets `model->preview` and `model->source`, which stored_model_free removes whatever happens. */
bool preview_fetch(struct hub *hub, const struct choice *choice,
                   const struct store_inspector *inspector, struct stored_model *model,
                   struct error *err);
