/* What Hearth remembers between runs besides chats: typed lines, the last model, the panel. */
#pragma once

#include "data/chats.h"

enum { RECENT_INPUT_LIMIT = 1000 };

/* Remembers a draft that was sent, unless it repeats the last. Deleting `chat` forgets it too; 0
 * stands for the next chat that this handle creates. It does not wait for a busy database: a line
 * that cannot be written stays with the handle, and goes with the next. */
bool recent_add_input(struct chats *db, int64_t chat, const char *text, struct error *err);
/* Tries again to write any such lines. */
bool recent_write_inputs(struct chats *db, double patience_s, struct error *err);
void recent_unwritten_inputs(struct chats *db, void (*each)(void *context, const char *text),
                             void *context);
/* Hands the remembered drafts to `each`, oldest first. */
bool recent_inputs(struct chats *db, void (*each)(void *context, const char *text), void *context,
                   struct error *err);

bool recent_set_model(struct chats *db, const char *name, struct error *err);
/* The last model chatted with, for the caller to free; NULL if there is none. */
char *recent_model(struct chats *db);

bool recent_set_panel(struct chats *db, bool shown, struct error *err);
/* True unless it was last hidden. */
bool recent_panel(struct chats *db);
