/* Saved contexts: at most one file a chat, in which the engine keeps its KV cache between runs. */
#pragma once

#include <stdint.h>

#include "engine/base/error.h"

#define CONTEXTS_DEFAULT_CAP_BYTES (UINT64_C(4) << 30)

/* Where this chat's context is or would be, for the caller to free. Creates the folder, and marks
 * the file as just used. NULL on failure. */
char *contexts_path(int64_t chat, struct error *err);
/* Calls `each` for every saved context, the most recently used first. */
void contexts_each(void (*each)(void *context, const char *path, int64_t chat), void *context);
/* Whether the user's database has this chat, so that it may have a context. */
bool contexts_has_chat(int64_t chat);

/* Removes the least recently used until the rest fit in `cap_bytes`. Call it after saving one. */
void contexts_trim(uint64_t cap_bytes);
void contexts_remove(int64_t chat);
/* Removes the stale ones, and those of no chat, as when the database was deleted. */
void contexts_sweep(bool (*is_stale)(const char *path));
