/* Saved contexts: one file a chat, in which the engine keeps its KV cache between runs. */
#pragma once

#include <stdint.h>

#include "engine/base/error.h"

#define CONTEXTS_DEFAULT_CAP_BYTES (UINT64_C(4) << 30)

/* Where this chat's context is or would be, for the caller to free. Creates the folder, and marks
 * the file as just used. NULL on failure. */
char *contexts_path(int64_t chat, struct error *err);
/* Removes the least recently used until the rest fit in `cap_bytes`. Call it after saving one. */
void contexts_trim(uint64_t cap_bytes);
void contexts_remove(int64_t chat);
