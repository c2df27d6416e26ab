#include "data/chats/schema.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "data/chats/index.h"
#include "data/chats/thinking.h"

enum { APPLICATION_ID = 0x48727468 }; /* "Hrth" */

/* Step N turns version N into N + 1. A released step never changes: add another. */
static const char *const steps[] = {
    "CREATE TABLE chats ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  title TEXT NOT NULL,"
    "  created INTEGER NOT NULL,"
    "  updated INTEGER NOT NULL,"
    "  newest INTEGER NOT NULL DEFAULT 0," /* the last message added, to order equal times */
    "  leaf INTEGER NOT NULL DEFAULT 0,"
    "  model TEXT, system TEXT,"
    "  temperature REAL, top_k REAL, top_p REAL, min_p REAL, repeat_penalty REAL,"
    "  max_tokens REAL, think REAL);"
    "CREATE INDEX chats_by_time ON chats (updated, newest);"

    "CREATE TABLE messages ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  chat INTEGER NOT NULL REFERENCES chats,"
    "  parent INTEGER NOT NULL CHECK (parent < id),"
    "  role TEXT NOT NULL,"
    "  created INTEGER NOT NULL,"
    "  model TEXT, stop TEXT,"
    "  tokens REAL, tokens_per_s REAL, prompt_tokens REAL, prompt_tokens_per_s REAL,"
    "  first_token_s REAL, computed REAL, recall REAL,"
    "  content TEXT NOT NULL);"
    "CREATE INDEX messages_by_parent ON messages (chat, parent);"
    "CREATE INDEX chats_of_messages ON messages (id, chat);" /* a search reads no other column */

    "CREATE TABLE inputs (id INTEGER PRIMARY KEY, chat INTEGER NOT NULL, text TEXT NOT NULL);"
    "CREATE TABLE remembered (name TEXT PRIMARY KEY, value TEXT NOT NULL);",

    "ALTER TABLE messages ADD COLUMN thinking TEXT;"
    "ALTER TABLE chats ADD COLUMN scripted INTEGER NOT NULL DEFAULT 0;"
    "CREATE INDEX own_chats_first ON chats (scripted, updated DESC, newest DESC);"
    "CREATE TABLE staged (chat INTEGER PRIMARY KEY, leaf INTEGER NOT NULL);"
    /* A line that was typed before a chat's first message had no chat. */
    "UPDATE inputs SET chat = coalesce((SELECT chat FROM inputs later"
    "  WHERE later.id > inputs.id AND chat ORDER BY id LIMIT 1), 0) WHERE chat = 0;"
    "DELETE FROM remembered WHERE name = 'index';", /* split_thinking changes the words */
};

static void split_thinking(struct chats *db)
{
    sqlite3_stmt *rows = database_query(
        db, "SELECT id, content FROM messages WHERE role = 'assistant' AND thinking IS NULL", NULL);
    while (database_next(db, rows)) {
        struct chat_message reply = {.id = sqlite3_column_int64(rows, 0)};
        char *text = column_copy(db, rows, 1);
        if (text && thinking_split(text, &reply))
            database_run(db, "UPDATE messages SET thinking = ?, content = ? WHERE id = ?",
                         VALUES(TEXT(reply.thinking), TEXT(reply.content), INTEGER(reply.id)));
        free(text);
    }
}

enum { SCHEMA_VERSION = COUNT_OF(steps) };

static int64_t checked_version(struct chats *db)
{
    int64_t version = database_run(db, "PRAGMA user_version", NULL);
    bool ours = database_run(db, "PRAGMA application_id", NULL) == APPLICATION_ID;
    bool empty = version == 0 && !database_run(db, "SELECT count(*) FROM sqlite_master", NULL);
    if (version > SCHEMA_VERSION)
        database_fail(db,
                      "%s was written by a newer version of Hearth (format %" PRId64
                      ", not %d); upgrade Hearth to open it",
                      db->path, version, SCHEMA_VERSION);
    else if (version < 0 || !(ours || empty))
        database_fail(db, "%s is another program's database; move it aside", db->path);
    return db->failed ? SCHEMA_VERSION : version;
}

bool schema_is_current(struct chats *db)
{
    return checked_version(db) == SCHEMA_VERSION && index_is_current(db);
}

void schema_update(struct chats *db)
{
    for (int64_t version = checked_version(db); version < SCHEMA_VERSION; version++) {
        database_script(db, steps[version]);
        if (version == 1)
            split_thinking(db);
    }
    char stamp[96];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, SCHEMA_VERSION);
    database_script(db, stamp);
    if (!index_is_current(db))
        index_rebuild(db);
}
