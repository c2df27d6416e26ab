#include "data/chats/database.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "data/chats/schema.h"
#include "data/chats/staging.h"
#include "data/paths.h"
#include "engine/base/buffer.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/unicode.h"

#define OWN_FILE "chats.db"

enum { BUSY_LIMIT_MS = 60000, LOG_WAIT_MS = 2000, RETRY_MS = 10, SETTLING_TRIES = 20 };

void database_fail(struct chats *db, const char *format, ...)
{
    if (db->failed)
        return;
    db->failed = true;
    db->error = (struct error){0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(db->error.message, sizeof db->error.message, format, arguments);
    va_end(arguments);
}

bool database_allocated(struct chats *db, bool ok)
{
    if (!ok && !db->failed)
        db->failed = !fail_memory(&db->error);
    return ok;
}

static const char *remedy(int code)
{
    switch (code) {
    case SQLITE_FULL:
        return "; free some disk space and try again";
    case SQLITE_IOERR:
        return "; check that the disk has space and is working";
    case SQLITE_BUSY:
        return "; another program is holding it";
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return "; move it aside to start afresh, and try .recover in sqlite3 to rescue its chats";
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
        return "; check its permissions, or free some disk space and start again";
    default:
        return "";
    }
}

static void check(struct chats *db, int code)
{
    if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE)
        database_fail(db, "%s: %s%s", db->path, sqlite3_errmsg(db->sqlite), remedy(code));
}

bool database_wait(struct chats *db, int tries)
{
    if (tries == 0)
        db->waiting_since_s = clock_seconds();
    double waited_s = clock_seconds() - db->waiting_since_s;
    sqlite3_sleep(1);
    if (db->patience_s > 0 || !db->watcher)
        return waited_s < (db->patience_s > 0 ? db->patience_s : BUSY_LIMIT_MS / 1000.0);
    if (!db->failed)
        db->failed =
            !progress_report(db->watcher, "waiting for the chats", waited_s, 0, &db->error);
    return !db->failed;
}

static int wait_for_turn(void *db, int tries)
{
    return database_wait(db, tries);
}

void chats_watch_waits(struct chats *db, const struct progress *watcher)
{
    db->watcher = watcher;
}

void database_script(struct chats *db, const char *sql)
{
    if (!db->failed)
        check(db, sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(struct chats *db, const char *sql)
{
    for (size_t i = 0; i < db->statement_count; i++)
        if (strcmp(sqlite3_sql(db->statements[i]), sql) == 0)
            return db->statements[i];
    sqlite3_stmt *rows = NULL;
    if (database_allocated(db, array_reserve(&db->statements, &db->statement_capacity,
                                             db->statement_count + 1, sizeof *db->statements)))
        check(db, sqlite3_prepare_v2(db->sqlite, sql, -1, &rows, NULL));
    if (rows)
        db->statements[db->statement_count++] = rows;
    return rows;
}

/* Valid text is borrowed: a copy of a long message would last until the transaction ends. */
static void bind_text(struct chats *db, sqlite3_stmt *rows, int index, const char *text)
{
    size_t size = strlen(text);
    if (utf8_is_valid(text, size)) {
        check(db, sqlite3_bind_text(rows, index, text, -1, SQLITE_STATIC));
        return;
    }
    struct buffer valid = {0};
    utf8_mend(&valid, text, size);
    char *mended = buffer_take(&valid);
    if (database_allocated(db, mended))
        check(db, sqlite3_bind_text(rows, index, mended, -1, free));
}

static void bind(struct chats *db, sqlite3_stmt *rows, int index, const struct value *value)
{
    if (value->type == SQLITE_INTEGER) {
        check(db, sqlite3_bind_int64(rows, index, value->integer));
    } else if (value->type == SQLITE_FLOAT && isfinite(value->real)) {
        check(db, sqlite3_bind_double(rows, index, value->real));
    } else if (value->type == SQLITE_TEXT && value->text) {
        bind_text(db, rows, index, value->text);
    } else {
        check(db, sqlite3_bind_null(rows, index));
    }
}

sqlite3_stmt *database_query(struct chats *db, const char *sql, const struct value *values)
{
    sqlite3_stmt *rows = db->failed ? NULL : prepare(db, sql);
    sqlite3_reset(rows);
    for (int i = 0; rows && i < sqlite3_bind_parameter_count(rows); i++)
        bind(db, rows, i + 1, &values[i]);
    return rows;
}

bool database_next(struct chats *db, sqlite3_stmt *rows)
{
    int code = db->failed ? SQLITE_DONE : sqlite3_step(rows);
    check(db, code);
    return code == SQLITE_ROW;
}

int64_t database_run(struct chats *db, const char *sql, const struct value *values)
{
    sqlite3_stmt *rows = database_query(db, sql, values);
    if (!database_next(db, rows))
        return 0;
    int64_t first = sqlite3_column_int64(rows, 0);
    while (database_next(db, rows))
        continue;
    return first;
}

void database_begin(struct chats *db, enum transaction kind)
{
    /* Without a log, not waiting for the disk could cost the whole file instead of one change. */
    bool quick = (kind == TRANSACTION_QUICK_WRITE || db->unflushed) && db->write_log;
    db->writing = kind != TRANSACTION_READ;
    if (kind == TRANSACTION_READ)
        database_script(db, "BEGIN");
    else if (quick)
        database_script(db, "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE");
    else
        database_script(db, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
}

bool database_end(struct chats *db, struct error *err)
{
    for (size_t i = 0; i < db->statement_count; i++) {
        sqlite3_reset(db->statements[i]);
        sqlite3_clear_bindings(db->statements[i]);
    }
    database_script(db, "COMMIT");
    db->unsettled |= !db->failed && db->writing;
    if (!db->failed && db->writing && db->unflushed && db->write_log)
        db->unflushed(db->unflushed_context);
    if (!db->failed)
        return true;
    if (!sqlite3_get_autocommit(db->sqlite))
        sqlite3_exec(db->sqlite, "ROLLBACK", NULL, NULL, NULL);
    *err = db->error;
    db->failed = false;
    return false;
}

void chats_defer_flushes(struct chats *db, void (*unflushed)(void *context), void *context)
{
    db->unflushed = unflushed;
    db->unflushed_context = context;
    sqlite3_wal_autocheckpoint(db->sqlite, 0); /* the other handle's changes will see to that */
}

/* Syncs the log itself, which needs no lock. After a checkpoint the next writer would start a new
 * log, and wait for the disk after all. */
bool chats_flush(struct chats *db, struct error *err)
{
    sqlite3_file *log = NULL;
    sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (!log || !log->pMethods || log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) == SQLITE_OK)
        return true;
    return fail(err, "%s could not be written%s", db->path, remedy(SQLITE_IOERR));
}

/* The first change after a checkpoint starts the log afresh, which waits for the disk, and drops
 * what the log held. So one is made here, rather than by somebody's next key. */
bool chats_settle(struct chats *db)
{
    int frames = 0, copied = 0;
    if (!db->write_log)
        return true;
    int code =
        sqlite3_wal_checkpoint_v2(db->sqlite, NULL, SQLITE_CHECKPOINT_PASSIVE, &frames, &copied);
    if (code == SQLITE_BUSY || (code == SQLITE_OK && copied < frames))
        return false;
    db->patience_s = MOMENT_S;
    database_begin(db, TRANSACTION_QUICK_WRITE);
    database_run(db, "REPLACE INTO remembered VALUES ('settled', random())", NULL);
    database_end(db, &(struct error){0});
    db->patience_s = 0;
    db->unsettled = false;
    return true;
}

/* SQLite does not wait for another handle's checkpoint, so all the waiting is done here. If a
 * reader outlasts it, the next chats_settle does the job. */
void database_clear_log(struct chats *db)
{
    sqlite3_busy_handler(db->sqlite, NULL, NULL);
    for (int tries = 0;
         sqlite3_wal_checkpoint_v2(db->sqlite, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ==
             SQLITE_BUSY &&
         database_wait(db, tries) && clock_seconds() - db->waiting_since_s < LOG_WAIT_MS / 1000.0;)
        tries++;
    db->failed = false; /* a watcher that gave up has undone nothing */
    sqlite3_busy_handler(db->sqlite, wait_for_turn, db);
}

const char *column_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

char *column_copy(struct chats *db, sqlite3_stmt *row, int column)
{
    if (sqlite3_column_type(row, column) == SQLITE_NULL)
        return NULL;
    char *copy = strdup(column_text(row, column));
    database_allocated(db, copy);
    return copy;
}

double column_real(sqlite3_stmt *row, int column)
{
    bool null = sqlite3_column_type(row, column) == SQLITE_NULL;
    return null ? NAN : sqlite3_column_double(row, column);
}

/* A write-ahead log needs memory that all its users share, which machines on a network cannot. */
static bool is_on_network(const char *path)
{
    static const uint32_t network_kinds[] = {
        0x6969,     /* NFS */
        0x517b,     /* SMB */
        0xfe534d42, /* SMB2 */
        0xff534d42, /* CIFS */
        0x5346414f, /* OpenAFS */
        0x6b414653, /* the kernel's AFS */
        0x00c36400, /* Ceph */
        0x0bd00bd0, /* Lustre */
        0x47504653, /* GPFS */
        0x01021997, /* 9P */
        0x65735546, /* FUSE, as for SSHFS */
    };
    struct statfs system;
    if (statfs(path, &system) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(network_kinds); i++)
        if ((uint32_t)system.f_type == network_kinds[i])
            return true;
    return false;
}

static int note_journal(void *context, int columns, char **values, char **names)
{
    (void)columns, (void)names;
    ((struct chats *)context)->write_log = strcmp(values[0], "wal") == 0;
    return 0;
}

/* SQLite does not wait for its turn to change the journal, so we do. */
static void choose_journal(struct chats *db)
{
    const char *sql =
        is_on_network(db->path) ? "PRAGMA journal_mode = DELETE" : "PRAGMA journal_mode = WAL";
    int code, tries = 0;
    sqlite3_busy_handler(db->sqlite, NULL, NULL);
    while ((code = sqlite3_exec(db->sqlite, sql, note_journal, db, NULL)) == SQLITE_BUSY &&
           database_wait(db, tries++))
        sqlite3_sleep(RETRY_MS);
    sqlite3_busy_handler(db->sqlite, wait_for_turn, db);
    check(db, code);
}

static void open_file(struct chats *db, const char *name, int flags)
{
    check(db, sqlite3_open_v2(name, &db->sqlite, flags | SQLITE_OPEN_NOMUTEX, NULL));
    sqlite3_busy_handler(db->sqlite, wait_for_turn, db);
    database_script(db, "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
                        "PRAGMA journal_size_limit = 0");
}

/* The log's index is a small file that even readers write. With no room for it, a handle that only
 * reads can keep it in memory, so that chats can still be shown and exported. */
static void cope_with_full_disk(struct chats *db)
{
    sqlite3_exec(db->sqlite, "PRAGMA schema_version", NULL, NULL, NULL);
    if (sqlite3_extended_errcode(db->sqlite) != SQLITE_IOERR_SHMSIZE)
        return;
    struct buffer address = {0};
    buffer_add(&address, "file:");
    for (const char *c = db->path; *c; c++)
        buffer_printf(&address, "%%%02x", (unsigned char)*c);
    buffer_add(&address, "?readonly_shm=1");
    if (database_allocated(db, !address.failed)) {
        sqlite3_close(db->sqlite);
        open_file(db, address.data, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
    }
    buffer_free(&address);
}

static bool connect_file(struct chats *db, struct error *err)
{
    open_file(db, db->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
    cope_with_full_disk(db);
    database_begin(db, TRANSACTION_READ);
    bool current = schema_is_current(db);
    if (!database_end(db, err))
        return false;
    chmod(sqlite3_db_filename(db->sqlite, "main"), 0600); /* its journals follow suit */
    choose_journal(db);
    database_begin(db, current ? TRANSACTION_READ : TRANSACTION_WRITE);
    if (!current)
        schema_update(db);
    if (!database_end(db, err))
        return false;
    staging_sweep(db);
    return true;
}

bool chats_exist(void)
{
    char *path = paths_find(PLACE_DATA, OWN_FILE, &(struct error){0});
    bool exists = path && file_exists(path);
    free(path);
    return exists;
}

struct chats *chats_open(const char *path, struct error *err)
{
    return chats_open_watched(path, NULL, err);
}

struct chats *chats_open_watched(const char *path, const struct progress *watcher,
                                 struct error *err)
{
    struct chats *db = calloc(1, sizeof *db);
    if (!db) {
        fail_memory(err);
        return NULL;
    }
    db->own = !path;
    db->watcher = watcher;
    sqlite3_randomness(sizeof db->nameless_chat, &db->nameless_chat);
    db->nameless_chat |= INT64_MIN;
    db->path = path ? paths_join(path, NULL, err) : paths_create(PLACE_DATA, OWN_FILE, err);
    if (db->path && connect_file(db, err))
        return db;
    chats_close(db);
    return NULL;
}

void chats_close(struct chats *db)
{
    if (!db)
        return;
    db->unflushed = NULL;
    for (int tries = 0; db->unsettled && tries < SETTLING_TRIES && !chats_settle(db); tries++)
        sqlite3_sleep(RETRY_MS);
    for (size_t i = 0; i < db->unwritten_count; i++)
        free(db->unwritten[i].text);
    free(db->unwritten);
    for (size_t i = 0; i < db->statement_count; i++)
        sqlite3_finalize(db->statements[i]);
    sqlite3_close(db->sqlite);
    free(db->statements);
    free(db->path);
    free(db);
}
