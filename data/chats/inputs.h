/* The typed lines of data/recent.h, kept in step with the chats inside a transaction. */
#pragma once

#include "data/chats/database.h"

/* Gives a new chat the lines that this handle remembered for no chat. */
void inputs_adopt(struct chats *db, int64_t chat);
/* Erases its lines, and any of no chat that repeat one. */
void inputs_erase_chat(struct chats *db, int64_t chat);
