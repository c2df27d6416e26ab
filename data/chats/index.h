/* The full-text index, kept in step with the messages inside a transaction.
 *
 * It holds no copy of the text, so a message has to leave it before its content changes. It is cut
 * into FTS5 tables that each cover a run of message ids: FTS5 forgets a word only by rewriting its
 * table, and this way deleting a chat costs the same however many others there are. */
#pragma once

#include "data/chats/database.h"

enum { INDEX_PART_MESSAGES = 8192 };

/* In SQL, all the words of a message. The answer is first, so that an offset is one into it. */
#define MESSAGE_WORDS "content || coalesce(char(10) || thinking, '')"

void index_add(struct chats *db, int64_t message);
void index_remove(struct chats *db, int64_t message);
/* Removal only notes that words are gone. This rewrites the message's part without them. */
void index_purge(struct chats *db, int64_t message);
/* Removes a chat's messages, and leaves no trace of their words. */
void index_erase_chat(struct chats *db, int64_t chat);

/* Rows of a message's id and its chat, newest first, for a query from words_query. They come from
 * the last part that has messages before `*end`, which moves to that part's start. NULL when there
 * is no such part. */
sqlite3_stmt *index_search_part(struct chats *db, const char *query, int64_t *end);

/* False if it was built under other rules for words, or another version of Unicode. */
bool index_is_current(struct chats *db);
void index_rebuild(struct chats *db);
/* Only the part that holds this id, or held it. */
void index_rebuild_part(struct chats *db, int64_t message);
