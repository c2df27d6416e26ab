/* Loading and changing chats, their messages and their branches. */
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "data/chats/index.h"
#include "data/chats/inputs.h"
#include "data/chats/rows.h"
#include "data/contexts.h"

bool chats_load_tree(struct chats *db, int64_t id, struct chat *chat, struct error *err)
{
    database_begin(db, TRANSACTION_READ);
    rows_read_chat(db, id, chat);
    bool ok = database_end(db, err);
    if (!ok)
        chat_free(chat);
    return ok;
}

bool chats_load_branch(struct chats *db, int64_t id, int64_t leaf, struct chat *chat,
                       struct error *err)
{
    bool ok = chats_load_tree(db, id, chat, err);
    for (size_t i = 0; i < chat->count; i++)
        if (chat->messages[i].id == leaf)
            chat->leaf = leaf;
    rows_keep_branch(chat);
    return ok;
}

bool chats_load(struct chats *db, int64_t id, struct chat *chat, struct error *err)
{
    return chats_load_branch(db, id, 0, chat, err);
}

/* Ends a transaction that made a row, whose id is only told if it lasts. */
static bool end_with_id(struct chats *db, int64_t made, int64_t *id, struct error *err)
{
    bool ok = database_end(db, err);
    if (ok && id)
        *id = made;
    return ok;
}

bool chats_create(struct chats *db, const struct chat_settings *settings, int64_t *id,
                  struct error *err)
{
    int64_t now = time(NULL);
    struct chat chat = {.title = "", .created = now, .updated = now, .settings = *settings};
    database_begin(db, TRANSACTION_QUICK_WRITE); /* its first message will wait for the disk */
    int64_t made = rows_write_chat(db, &chat);
    inputs_adopt(db, made);
    return end_with_id(db, made, id, err);
}

bool chats_set_settings(struct chats *db, int64_t chat, const struct chat_settings *settings,
                        struct error *err)
{
    database_begin(db, TRANSACTION_WRITE);
    rows_require_chat(db, chat);
    rows_write_settings(db, chat, settings);
    return database_end(db, err);
}

bool chats_rename(struct chats *db, int64_t chat, const char *title, struct error *err)
{
    if (!title[strspn(title, " \t\r\n")])
        return fail(err, "a title cannot be empty");
    database_begin(db, TRANSACTION_WRITE);
    rows_require_chat(db, chat);
    database_run(db, "UPDATE chats SET title = ? WHERE id = ?", VALUES(TEXT(title), INTEGER(chat)));
    return database_end(db, err);
}

struct position {
    int64_t chat, parent;
};

/* Fails the transaction unless the message exists. */
static struct position locate(struct chats *db, int64_t message)
{
    sqlite3_stmt *row = database_query(db, "SELECT chat, parent FROM messages WHERE id = ?",
                                       VALUES(INTEGER(message)));
    if (database_next(db, row))
        return (struct position){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    database_fail(db, "message %" PRId64 " is gone: its chat was deleted elsewhere", message);
    return (struct position){0};
}

static void touch(struct chats *db, int64_t chat)
{
    database_run(db, "UPDATE chats SET updated = ? WHERE id = ?",
                 VALUES(INTEGER(time(NULL)), INTEGER(chat)));
}

bool chats_add(struct chats *db, int64_t chat, int64_t parent, enum chat_role role,
               const char *content, int64_t *id, struct error *err)
{
    struct chat_message message = {.parent = parent,
                                   .role = role,
                                   .content = content,
                                   .created = time(NULL),
                                   .figures = STORED_FIGURES_UNSET};
    database_begin(db, TRANSACTION_WRITE);
    rows_require_chat(db, chat);
    if (parent && locate(db, parent).chat != chat)
        database_fail(db, "message %" PRId64 " is not in chat %" PRId64, parent, chat);
    int64_t added = rows_write_message(db, chat, &message);
    rows_write_ends(db, chat, added, added);
    touch(db, chat);
    rows_offer_title(db, chat, content);
    return end_with_id(db, added, id, err);
}

bool chats_save_partial(struct chats *db, const struct chat_message *reply, struct error *err)
{
    database_begin(db, TRANSACTION_QUICK_WRITE);
    locate(db, reply->id);
    rows_write_content(db, reply);
    database_run(db, "UPDATE messages SET stop = NULL WHERE id = ? AND stop NOT NULL",
                 VALUES(INTEGER(reply->id))); /* a reply that is continued is unfinished again */
    return database_end(db, err);
}

bool chats_lack_message(struct chats *db, int64_t message)
{
    database_begin(db, TRANSACTION_READ);
    bool found = database_run(db, "SELECT 1 FROM messages WHERE id = ?", VALUES(INTEGER(message)));
    return database_end(db, &(struct error){0}) && !found;
}

bool chats_save_reply(struct chats *db, const struct chat_message *reply, struct error *err)
{
    database_begin(db, TRANSACTION_WRITE);
    touch(db, locate(db, reply->id).chat);
    rows_write_content(db, reply);
    rows_write_ending(db, reply);
    return database_end(db, err);
}

static void set_leaf(struct chats *db, int64_t chat, int64_t leaf)
{
    database_run(db, "UPDATE chats SET leaf = ? WHERE id = ?",
                 VALUES(INTEGER(leaf), INTEGER(chat)));
}

/* As chats_select. Children are younger than their parents, so the newest message is a leaf. */
static void select_branch(struct chats *db, int64_t chat, int64_t message)
{
    int64_t leaf = database_run(
        db,
        "WITH RECURSIVE below (id) AS (VALUES (?2) UNION ALL"
        "  SELECT m.id FROM below CROSS JOIN messages m ON m.chat = ?1 AND m.parent = below.id)"
        " SELECT id FROM below"
        " ORDER BY id = (SELECT leaf FROM chats WHERE chats.id = ?1) DESC, id DESC LIMIT 1",
        VALUES(INTEGER(chat), INTEGER(message)));
    set_leaf(db, chat, leaf);
}

bool chats_select(struct chats *db, int64_t message, struct error *err)
{
    database_begin(db, TRANSACTION_QUICK_WRITE);
    select_branch(db, locate(db, message).chat, message);
    return database_end(db, err);
}

bool chats_step_branch(struct chats *db, int64_t message, int step, struct error *err)
{
    database_begin(db, TRANSACTION_QUICK_WRITE);
    struct position at = locate(db, message);
    int64_t sibling =
        database_run(db,
                     "WITH siblings AS (SELECT id FROM messages WHERE chat = ? AND parent = ?)"
                     " SELECT id FROM siblings ORDER BY id LIMIT 1 OFFSET"
                     "  (SELECT (sum(id < ?) + ? % count(*) + count(*)) % count(*) FROM siblings)",
                     VALUES(INTEGER(at.chat), INTEGER(at.parent), INTEGER(message), INTEGER(step)));
    select_branch(db, at.chat, sibling);
    return database_end(db, err);
}

static int64_t newest_child(struct chats *db, int64_t chat, int64_t parent)
{
    return database_run(db, "SELECT max(id) FROM messages WHERE chat = ? AND parent = ?",
                        VALUES(INTEGER(chat), INTEGER(parent)));
}

bool chats_remove_message(struct chats *db, int64_t message, struct error *err)
{
    database_begin(db, TRANSACTION_WRITE);
    struct position at = locate(db, message);
    if (newest_child(db, at.chat, message))
        database_fail(db, "message %" PRId64 " has others below it", message);
    index_remove(db, message);
    if (database_run(db, "SELECT content != '' OR thinking != '' FROM messages WHERE id = ?",
                     VALUES(INTEGER(message))))
        index_purge(db, message); /* deleting the chat later would not know of this part */
    database_run(db, "DELETE FROM messages WHERE id = ?", VALUES(INTEGER(message)));
    if (database_run(db, "SELECT leaf FROM chats WHERE id = ?", VALUES(INTEGER(at.chat))) ==
        message) {
        int64_t sibling = newest_child(db, at.chat, at.parent);
        select_branch(db, at.chat, sibling ? sibling : at.parent);
    }
    return database_end(db, err);
}

bool chats_delete(struct chats *db, int64_t chat, struct chat *undo, struct error *err)
{
    database_begin(db, TRANSACTION_WRITE);
    rows_require_chat(db, chat);
    if (undo)
        rows_read_chat(db, chat, undo);
    index_erase_chat(db, chat);
    inputs_erase_chat(db, chat);
    database_run(db, "DELETE FROM messages WHERE chat = ?", VALUES(INTEGER(chat)));
    database_run(db, "DELETE FROM chats WHERE id = ?", VALUES(INTEGER(chat)));
    if (db->own && !db->failed)
        contexts_remove(chat); /* first, so that no crash can leave it without its chat */
    bool ok = database_end(db, err);
    if (ok)
        database_clear_log(db);
    else if (undo)
        chat_free(undo);
    return ok;
}

bool chats_restore(struct chats *db, const struct chat *undo, struct error *err)
{
    database_begin(db, TRANSACTION_WRITE);
    rows_write_chat(db, undo);
    return database_end(db, err);
}
