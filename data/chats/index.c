#include "data/chats/index.h"

#include <inttypes.h>
#include <stdio.h>
#include <utf8proc.h>

#include "data/chats/words.h"

/* In these, # stands for one part's table. */
static const char create_part[] =
    "CREATE VIRTUAL TABLE IF NOT EXISTS # USING fts5 ("
    "terms, content = '', tokenize = ascii, detail = none, columnsize = 0, prefix = '1 2')";
static const char add_terms[] = "INSERT INTO # (rowid, terms) VALUES (?, ?)";
static const char remove_terms[] = "INSERT INTO # (#, rowid, terms) VALUES ('delete', ?, ?)";
static const char rewrite_part[] = "INSERT INTO # (#) VALUES ('optimize')";
static const char empty_part[] = "INSERT INTO # (#) VALUES ('delete-all')";
static const char search_part[] =
    "SELECT m.id, m.chat FROM # CROSS JOIN messages m INDEXED BY chats_of_messages"
    " ON m.id = #.rowid WHERE # MATCH ? ORDER BY #.rowid DESC";

struct part_sql {
    char text[256];
};

static struct part_sql for_part_of(int64_t message, const char *pattern)
{
    struct part_sql sql = {0};
    for (char *out = sql.text; *pattern; pattern++) {
        if (*pattern == '#')
            out += sprintf(out, "search_%" PRId64, message / INDEX_PART_MESSAGES);
        else
            *out++ = *pattern;
    }
    return sql;
}

static void apply(struct chats *db, const char *pattern, sqlite3_stmt *messages)
{
    struct buffer folded = {0}, terms = {0};
    while (database_next(db, messages)) {
        int64_t id = sqlite3_column_int64(messages, 0);
        words_fold(column_text(messages, 1), &folded);
        words_index_terms(buffer_text(&folded), &terms);
        if (database_allocated(db, !folded.failed && !terms.failed) && terms.size > 0)
            database_run(db, for_part_of(id, pattern).text, VALUES(INTEGER(id), TEXT(terms.data)));
    }
    buffer_free(&folded);
    buffer_free(&terms);
}

static sqlite3_stmt *messages_between(struct chats *db, int64_t first, int64_t last)
{
    return database_query(db, "SELECT id, " MESSAGE_WORDS " FROM messages WHERE id BETWEEN ? AND ?",
                          VALUES(INTEGER(first), INTEGER(last)));
}

void index_add(struct chats *db, int64_t message)
{
    database_run(db, for_part_of(message, create_part).text, NULL);
    apply(db, add_terms, messages_between(db, message, message));
}

void index_remove(struct chats *db, int64_t message)
{
    apply(db, remove_terms, messages_between(db, message, message));
}

void index_erase_chat(struct chats *db, int64_t chat)
{
    apply(db, remove_terms,
          database_query(db,
                         "SELECT id, " MESSAGE_WORDS " FROM messages WHERE chat = ? ORDER BY id",
                         VALUES(INTEGER(chat))));
    sqlite3_stmt *parts =
        database_query(db, "SELECT min(id) FROM messages WHERE chat = ? GROUP BY id / ?",
                       VALUES(INTEGER(chat), INTEGER(INDEX_PART_MESSAGES)));
    while (database_next(db, parts))
        index_purge(db, sqlite3_column_int64(parts, 0));
}

void index_purge(struct chats *db, int64_t message)
{
    database_run(db, for_part_of(message, rewrite_part).text, NULL);
}

/* Moves `*end` to the start of the last part that has messages before it. False if none has. */
static bool previous_part(struct chats *db, int64_t *end)
{
    int64_t last =
        database_run(db, "SELECT max(id) FROM messages WHERE id < ?", VALUES(INTEGER(*end)));
    *end = last - last % INDEX_PART_MESSAGES;
    return last > 0;
}

sqlite3_stmt *index_search_part(struct chats *db, const char *query, int64_t *end)
{
    if (!previous_part(db, end))
        return NULL;
    return database_query(db, for_part_of(*end, search_part).text, VALUES(TEXT(query)));
}

bool index_is_current(struct chats *db)
{
    return database_run(db, "SELECT value = ? || '/' || ? FROM remembered WHERE name = 'index'",
                        VALUES(INTEGER(WORDS_VERSION), TEXT(utf8proc_unicode_version())));
}

void index_rebuild_part(struct chats *db, int64_t message)
{
    int64_t start = message - message % INDEX_PART_MESSAGES;
    database_run(db, for_part_of(start, create_part).text, NULL);
    database_run(db, for_part_of(start, empty_part).text, NULL);
    apply(db, add_terms, messages_between(db, start, start + (INDEX_PART_MESSAGES - 1)));
}

void index_rebuild(struct chats *db)
{
    for (int64_t start = INT64_MAX; previous_part(db, &start);)
        index_rebuild_part(db, start);
    database_run(db, "REPLACE INTO remembered VALUES ('index', ? || '/' || ?)",
                 VALUES(INTEGER(WORDS_VERSION), TEXT(utf8proc_unicode_version())));
}
