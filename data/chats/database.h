/* SQL inside transactions, for the files that implement data/chats.h.
 *
 * The first failure in a transaction is kept, and makes every later call do nothing. So a job is
 * written as a plain run of statements, and database_end says how it went. */
#pragma once

#include <sqlite3.h>

#include "data/chats.h"

#define MOMENT_S 0.1 /* a wait that is hardly felt, and longer than an import's turn */

struct chats {
    sqlite3 *sqlite;
    char *path;
    bool own;       /* the user's own database, whose ids name the saved contexts */
    bool write_log; /* in WAL mode */
    void (*unflushed)(void *context); /* see chats_defer_flushes */
    void *unflushed_context;
    bool writing;                   /* in the transaction under way */
    const struct progress *watcher; /* see chats_watch_waits */
    double patience_s;              /* unless 0, the longest wait, whatever the watcher would say */
    double waiting_since_s;
    bool unsettled;        /* it has changes that are only in the log */
    int64_t nameless_chat; /* negative: stands for the next chat that it creates, in `inputs` */
    struct unwritten_input {
        int64_t chat;
        char *text;
    } * unwritten; /* see recent_add_input */
    size_t unwritten_count, unwritten_capacity;
    bool failed;
    struct error error;
    sqlite3_stmt **statements; /* each that was ever used */
    size_t statement_count, statement_capacity;
};

enum transaction {
    TRANSACTION_READ,
    TRANSACTION_WRITE,
    TRANSACTION_QUICK_WRITE, /* survives a crash of the program, but may be lost with the power */
};

void database_begin(struct chats *db, enum transaction kind);
/* Commits; or, after a failure, rolls back and sets `err`. */
bool database_end(struct chats *db, struct error *err);
/* Sleeps a little before another of `tries` at something busy. False when it is time to give up. */
bool database_wait(struct chats *db, int tries);
void database_fail(struct chats *db, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Returns `ok`. If it is false, the transaction fails for want of memory. */
bool database_allocated(struct chats *db, bool ok);

struct value {
    int type;
    int64_t integer;
    double real;
    const char *text;
};

/* NAN is stored as NULL, and broken UTF-8 is mended. */
/* clang-format off */
#define VALUES(...) ((const struct value[]){__VA_ARGS__})
#define INTEGER(number) {.type = SQLITE_INTEGER, .integer = (number)}
#define REAL(number) {.type = SQLITE_FLOAT, .real = (number)}
#define TEXT(string) {.type = SQLITE_TEXT, .text = (string)}
/* clang-format on */

/* `sql` is one statement, and `values` has one for each of its parameters. The rows last until the
 * same statement is used again, or the transaction ends; their texts must outlive the reading. */
sqlite3_stmt *database_query(struct chats *db, const char *sql, const struct value *values);
/* Moves to the next row, if there is one. */
bool database_next(struct chats *db, sqlite3_stmt *rows);
/* Runs a statement to its end. Returns the integer that its first row starts with, or 0. */
int64_t database_run(struct chats *db, const char *sql, const struct value *values);
/* Runs several statements that have no parameters. */
void database_script(struct chats *db, const char *sql);
/* Leaves no trace of deleted rows in the write-ahead log. For use between transactions. */
void database_clear_log(struct chats *db);

/* Borrowed until the next row; "" for NULL. */
const char *column_text(sqlite3_stmt *row, int column);
/* For the caller to free; NULL for NULL. */
char *column_copy(struct chats *db, sqlite3_stmt *row, int column);
/* NAN for NULL. */
double column_real(sqlite3_stmt *row, int column);
