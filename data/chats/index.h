/* Keeps the full-text index in step with the messages, inside a transaction.
 *
 * The index holds no copy of the text, so a message has to leave it before its content changes. */
#pragma once

#include "data/chats/database.h"

void index_add(struct chats *db, int64_t message);
void index_remove(struct chats *db, int64_t message);
void index_remove_chat(struct chats *db, int64_t chat);
/* Removal only notes that a word is gone. This rewrites the index without any such word. */
void index_purge(struct chats *db);

/* False if it was built under other rules for words, or another version of Unicode. */
bool index_is_current(struct chats *db);
void index_rebuild(struct chats *db);
