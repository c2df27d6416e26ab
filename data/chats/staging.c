#include "data/chats/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "data/chats/index.h"
#include "engine/base/clock.h"

static const double TURN_S = 0.05, ERASING_PATIENCE_S = 1;
enum { PAUSE_MS = 4 }; /* a writer that waits tries every millisecond */

/* The lock is on the database's folder: closing the file itself would drop SQLite's own locks. */
static int open_lock(const struct chats *db)
{
    char *path = strdup(sqlite3_db_filename(db->sqlite, "main"));
    int lock = path && *path ? open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    free(path);
    return lock;
}

static bool is_taken(int lock)
{
    return flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

/* Builds each part of the index again from the messages that stay, which is far quicker than
 * taking the others' words out of it. False once nothing is left. */
static bool erase_some(struct chats *db)
{
    int64_t message =
        database_run(db, "SELECT id FROM staged CROSS JOIN messages USING (chat) LIMIT 1", NULL);
    if (!message) {
        database_script(db, "DELETE FROM chats WHERE id IN (SELECT chat FROM staged);"
                            "DELETE FROM staged");
        return false;
    }
    database_run(db,
                 "DELETE FROM messages WHERE id >= ?1 / ?2 * ?2 AND id < (?1 / ?2 + 1) * ?2"
                 " AND +chat IN (SELECT chat FROM staged)",
                 VALUES(INTEGER(message), INTEGER(INDEX_PART_MESSAGES)));
    index_rebuild_part(db, message);
    return true;
}

static void erase_staged(struct chats *db)
{
    db->patience_s = ERASING_PATIENCE_S;
    for (bool more = true; more; sqlite3_sleep(PAUSE_MS)) {
        database_begin(db, TRANSACTION_QUICK_WRITE);
        more = erase_some(db);
        more &= database_end(db, &(struct error){0});
    }
    db->patience_s = 0;
    database_clear_log(db);
}

static bool any_is_staged(struct chats *db)
{
    database_begin(db, TRANSACTION_READ);
    bool any = database_run(db, "SELECT 1 FROM staged LIMIT 1", NULL);
    return database_end(db, &(struct error){0}) && any;
}

void staging_sweep(struct chats *db)
{
    int lock = any_is_staged(db) ? open_lock(db) : -1;
    if (lock < 0)
        return;
    if (!is_taken(lock))
        erase_staged(db);
    close(lock);
}

void staging_begin(struct staging *s, struct chats *db)
{
    *s = (struct staging){.db = db, .lock = open_lock(db)};
    for (int tries = 0; !db->failed && is_taken(s->lock); tries++)
        if (!database_wait(db, tries))
            database_fail(db, "another import is under way; try again when it has ended");
    if (!db->failed && any_is_staged(db))
        erase_staged(db);
    database_begin(db, TRANSACTION_QUICK_WRITE);
    s->since_s = clock_seconds();
}

void staging_pause(struct staging *s)
{
    struct chats *db = s->db;
    if (db->failed || clock_seconds() - s->since_s < TURN_S)
        return;
    db->failed = !database_end(db, &db->error);
    s->committed = true;
    sqlite3_sleep(PAUSE_MS);
    database_begin(db, TRANSACTION_QUICK_WRITE);
    s->since_s = clock_seconds();
}

void staging_note(struct staging *s, int64_t chat, int64_t leaf)
{
    database_run(s->db, "REPLACE INTO staged VALUES (?, ?)", VALUES(INTEGER(chat), INTEGER(leaf)));
}

bool staging_end(struct staging *s, size_t count, struct error *err)
{
    struct chats *db = s->db;
    /* The lock may not reach across a network. */
    if (database_run(db, "SELECT count(*) FROM staged", NULL) != (int64_t)count)
        database_fail(db, "another program disturbed the import; try again");
    database_script(db, "UPDATE chats SET leaf = (SELECT leaf FROM staged WHERE chat = id)"
                        " WHERE id IN (SELECT chat FROM staged); DELETE FROM staged");
    bool ok = database_end(db, err);
    if (!ok && s->committed)
        erase_staged(db);
    if (s->lock >= 0)
        close(s->lock);
    return ok && chats_flush(db, err);
}
