#include "data/recent.h"

#include <stdlib.h>
#include <string.h>

#include "data/chats/inputs.h"
#include "engine/base/buffer.h"

void inputs_adopt(struct chats *db, int64_t chat)
{
    database_run(db, "UPDATE inputs SET chat = ? WHERE chat = ?",
                 VALUES(INTEGER(chat), INTEGER(db->nameless_chat)));
    for (size_t i = 0; i < db->unwritten_count && !db->failed; i++)
        if (db->unwritten[i].chat == db->nameless_chat)
            db->unwritten[i].chat = chat;
}

void inputs_erase_chat(struct chats *db, int64_t chat)
{
    database_run(db,
                 "DELETE FROM inputs WHERE chat = ?1"
                 " OR chat <= 0 AND text IN (SELECT text FROM inputs WHERE chat = ?1)",
                 VALUES(INTEGER(chat)));
    for (size_t i = 0; i < db->unwritten_count && !db->failed; i++)
        if (db->unwritten[i].chat == chat)
            *db->unwritten[i].text = '\0';
}

bool recent_write_inputs(struct chats *db, double patience_s, struct error *err)
{
    if (!db->unwritten_count)
        return true;
    db->patience_s = patience_s;
    database_begin(db, TRANSACTION_QUICK_WRITE);
    for (size_t i = 0; i < db->unwritten_count; i++)
        database_run(db,
                     "INSERT INTO inputs (chat, text) SELECT ?1, ?2 WHERE ?2 != '' AND (?1, ?2)"
                     " IS NOT (SELECT chat, text FROM inputs ORDER BY id DESC LIMIT 1)",
                     VALUES(INTEGER(db->unwritten[i].chat), TEXT(db->unwritten[i].text)));
    database_run(db,
                 "DELETE FROM inputs"
                 " WHERE id <= (SELECT id FROM inputs ORDER BY id DESC LIMIT 1 OFFSET ?)",
                 VALUES(INTEGER(RECENT_INPUT_LIMIT)));
    bool ok = database_end(db, err);
    db->patience_s = 0;
    while (ok && db->unwritten_count)
        free(db->unwritten[--db->unwritten_count].text);
    return ok;
}

bool recent_add_input(struct chats *db, int64_t chat, const char *text, struct error *err)
{
    struct unwritten_input line = {chat ? chat : db->nameless_chat, strdup(text)};
    if (!line.text || !array_reserve(&db->unwritten, &db->unwritten_capacity,
                                     db->unwritten_count + 1, sizeof line)) {
        free(line.text);
        return fail_memory(err);
    }
    db->unwritten[db->unwritten_count++] = line;
    return recent_write_inputs(db, MOMENT_S, err);
}

void recent_unwritten_inputs(struct chats *db, void (*each)(void *context, const char *text),
                             void *context)
{
    for (size_t i = 0; i < db->unwritten_count; i++)
        if (*db->unwritten[i].text)
            each(context, db->unwritten[i].text);
}

bool recent_inputs(struct chats *db, void (*each)(void *context, const char *text), void *context,
                   struct error *err)
{
    database_begin(db, TRANSACTION_READ);
    sqlite3_stmt *rows = database_query(db, "SELECT text FROM inputs ORDER BY id", NULL);
    while (database_next(db, rows))
        each(context, column_text(rows, 0));
    recent_unwritten_inputs(db, each, context);
    return database_end(db, err);
}

static bool remember(struct chats *db, const char *name, const char *value, struct error *err)
{
    database_begin(db, TRANSACTION_QUICK_WRITE);
    database_run(db, "REPLACE INTO remembered VALUES (?, ?)", VALUES(TEXT(name), TEXT(value)));
    return database_end(db, err);
}

static char *remembered(struct chats *db, const char *name)
{
    struct error ignored;
    database_begin(db, TRANSACTION_READ);
    sqlite3_stmt *row =
        database_query(db, "SELECT value FROM remembered WHERE name = ?", VALUES(TEXT(name)));
    char *value = database_next(db, row) ? column_copy(db, row, 0) : NULL;
    database_end(db, &ignored);
    return value;
}

bool recent_set_model(struct chats *db, const char *name, struct error *err)
{
    return remember(db, "model", name, err);
}

char *recent_model(struct chats *db)
{
    return remembered(db, "model");
}

bool recent_set_panel(struct chats *db, bool shown, struct error *err)
{
    return remember(db, "panel", shown ? "on" : "off", err);
}

bool recent_panel(struct chats *db)
{
    char *value = remembered(db, "panel");
    bool shown = !value || strcmp(value, "off") != 0;
    free(value);
    return shown;
}
