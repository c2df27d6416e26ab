#include "data/chats/index.h"

#include <utf8proc.h>

#include "data/chats/words.h"

static const char add_terms[] = "INSERT INTO search (rowid, terms) VALUES (?, ?)";
static const char remove_terms[] =
    "INSERT INTO search (search, rowid, terms) VALUES ('delete', ?, ?)";
static const char one_message[] = "SELECT id, content FROM messages WHERE id = ?";

static void apply(struct chats *db, const char *sql, sqlite3_stmt *messages)
{
    struct buffer folded = {0}, terms = {0};
    while (database_next(db, messages)) {
        words_fold(column_text(messages, 1), &folded);
        words_index_terms(buffer_text(&folded), &terms);
        if (database_allocated(db, !folded.failed && !terms.failed) && terms.size > 0)
            database_run(db, sql,
                         VALUES(INTEGER(sqlite3_column_int64(messages, 0)), TEXT(terms.data)));
    }
    buffer_free(&folded);
    buffer_free(&terms);
}

void index_add(struct chats *db, int64_t message)
{
    apply(db, add_terms, database_query(db, one_message, VALUES(INTEGER(message))));
}

void index_remove(struct chats *db, int64_t message)
{
    apply(db, remove_terms, database_query(db, one_message, VALUES(INTEGER(message))));
}

void index_remove_chat(struct chats *db, int64_t chat)
{
    apply(db, remove_terms,
          database_query(db, "SELECT id, content FROM messages WHERE chat = ? ORDER BY id",
                         VALUES(INTEGER(chat))));
}

void index_purge(struct chats *db)
{
    database_script(db, "INSERT INTO search (search) VALUES ('optimize')");
}

bool index_is_current(struct chats *db)
{
    return database_run(db, "SELECT value = ? || '/' || ? FROM remembered WHERE name = 'index'",
                        VALUES(INTEGER(WORDS_VERSION), TEXT(utf8proc_unicode_version())));
}

void index_rebuild(struct chats *db)
{
    database_script(db, "INSERT INTO search (search) VALUES ('delete-all')");
    apply(db, add_terms, database_query(db, "SELECT id, content FROM messages ORDER BY id", NULL));
    database_run(db, "REPLACE INTO remembered VALUES ('index', ? || '/' || ?)",
                 VALUES(INTEGER(WORDS_VERSION), TEXT(utf8proc_unicode_version())));
}
