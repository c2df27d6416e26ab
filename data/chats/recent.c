#include "data/recent.h"

#include "data/chats/database.h"

bool recent_add_input(struct chats *db, int64_t chat, const char *text, struct error *err)
{
    database_begin(db, TRANSACTION_QUICK_WRITE);
    database_run(db,
                 "INSERT INTO inputs (chat, text) SELECT ?1, ?2"
                 " WHERE ?2 IS NOT (SELECT text FROM inputs ORDER BY id DESC LIMIT 1)",
                 VALUES(INTEGER(chat), TEXT(text)));
    database_run(db,
                 "DELETE FROM inputs"
                 " WHERE id <= (SELECT id FROM inputs ORDER BY id DESC LIMIT 1 OFFSET ?)",
                 VALUES(INTEGER(RECENT_INPUT_LIMIT)));
    return database_end(db, err);
}

bool recent_inputs(struct chats *db, void (*each)(void *context, const char *text), void *context,
                   struct error *err)
{
    database_begin(db, TRANSACTION_READ);
    sqlite3_stmt *rows = database_query(db, "SELECT text FROM inputs ORDER BY id", NULL);
    while (database_next(db, rows))
        each(context, column_text(rows, 0));
    return database_end(db, err);
}

bool recent_set_model(struct chats *db, const char *name, struct error *err)
{
    database_begin(db, TRANSACTION_QUICK_WRITE);
    database_run(db, "REPLACE INTO remembered VALUES ('model', ?)", VALUES(TEXT(name)));
    return database_end(db, err);
}

char *recent_model(struct chats *db)
{
    struct error ignored;
    database_begin(db, TRANSACTION_READ);
    sqlite3_stmt *row =
        database_query(db, "SELECT value FROM remembered WHERE name = 'model'", NULL);
    char *name = database_next(db, row) ? column_copy(db, row, 0) : NULL;
    database_end(db, &ignored);
    return name;
}
