/* The tables of the chat database, and the way from each older version of them to this one. */
#pragma once

#include "data/chats/database.h"

/* Whether the file needs no update. Fails the transaction if it is newer, or another program's. */
bool schema_is_current(struct chats *db);
/* Does whatever is still to be done, inside one writing transaction. */
void schema_update(struct chats *db);
