/* What Hearth remembers between runs besides chats: typed lines, and the last model. */
#pragma once

#include "data/chats.h"

enum { RECENT_INPUT_LIMIT = 1000 };

/* Remembers a draft that was sent, unless it repeats the last. Deleting `chat` (which may be 0)
 * forgets it too. */
bool recent_add_input(struct chats *db, int64_t chat, const char *text, struct error *err);
/* Hands the remembered drafts to `each`, oldest first. */
bool recent_inputs(struct chats *db, void (*each)(void *context, const char *text), void *context,
                   struct error *err);

bool recent_set_model(struct chats *db, const char *name, struct error *err);
/* The last model chatted with, for the caller to free; NULL if there is none. */
char *recent_model(struct chats *db);
