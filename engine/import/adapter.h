/* Adapters (LoRA), which Hearth does not apply. Running without one would give the base model's
 * answers under the tuned model's name, so they are refused. */
#pragma once

#include "engine/formats/gguf.h"

/* Each fails, with the remedy, if it finds one. */
bool adapter_refuse_gguf(const struct gguf *g, struct error *err);
bool adapter_refuse_folder(const char *folder, struct error *err);
