#include "data/chats/rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "data/chats/index.h"
#include "data/chats/words.h"

enum { TITLE_BYTES = 60 };

const char *chat_role_name(enum chat_role role)
{
    return role == CHAT_USER ? "user" : "assistant";
}

void chat_message_free(struct chat_message *message)
{
    free((char *)message->content);
    free((char *)message->thinking);
    free((char *)message->model);
    free((char *)message->stop);
}

void chat_free(struct chat *chat)
{
    for (size_t i = 0; i < chat->count; i++)
        chat_message_free(&chat->messages[i]);
    free(chat->messages);
    free((char *)chat->title);
    free((char *)chat->settings.model);
    free((char *)chat->settings.system);
    *chat = (struct chat){0};
}

void rows_require_chat(struct chats *db, int64_t chat)
{
    if (!database_run(db, "SELECT 1 FROM chats WHERE id = ?", VALUES(INTEGER(chat))))
        database_fail(db, "there is no chat %" PRId64 "; `hearth chats list` shows them all", chat);
}

static struct chat_message read_message(struct chats *db, sqlite3_stmt *row)
{
    return (struct chat_message){
        .id = sqlite3_column_int64(row, 0),
        .parent = sqlite3_column_int64(row, 1),
        .role = strcmp(column_text(row, 2), "user") == 0 ? CHAT_USER : CHAT_ASSISTANT,
        .content = column_copy(db, row, 3),
        .thinking = column_copy(db, row, 14),
        .created = sqlite3_column_int64(row, 4),
        .model = column_copy(db, row, 5),
        .stop = column_copy(db, row, 6),
        .figures = {column_real(row, 7), column_real(row, 8), column_real(row, 9),
                    column_real(row, 10), column_real(row, 11), column_real(row, 12),
                    column_real(row, 13)},
    };
}

static int compare_id(const void *id, const void *message)
{
    int64_t a = *(const int64_t *)id, b = ((const struct chat_message *)message)->id;
    return (a > b) - (a < b);
}

/* The parent's place in the chat, from 1; 0 for a first message. */
static size_t parent_place(const struct chat *chat, size_t index)
{
    const struct chat_message *parent =
        bsearch(&chat->messages[index].parent, chat->messages, index, sizeof *parent, compare_id);
    return parent ? parent - chat->messages + 1 : 0;
}

static void number_branches(struct chats *db, struct chat *chat)
{
    int *children = calloc(chat->count + 1, sizeof *children);
    if (!database_allocated(db, children))
        return;
    for (size_t i = 0; i < chat->count; i++)
        chat->messages[i].branch = ++children[parent_place(chat, i)];
    for (size_t i = 0; i < chat->count; i++)
        chat->messages[i].branches = children[parent_place(chat, i)];
    free(children);
}

static void read_messages(struct chats *db, struct chat *chat)
{
    sqlite3_stmt *rows = database_query(
        db,
        "SELECT id, parent, role, content, created, model, stop, tokens, tokens_per_s,"
        "  prompt_tokens, prompt_tokens_per_s, first_token_s, computed, recall, thinking"
        " FROM messages WHERE id IN (SELECT id FROM messages WHERE chat = ?) ORDER BY id",
        VALUES(INTEGER(chat->id)));
    size_t capacity = 0;
    while (database_next(db, rows))
        if (database_allocated(db, array_reserve(&chat->messages, &capacity, chat->count + 1,
                                                 sizeof *chat->messages)))
            chat->messages[chat->count++] = read_message(db, rows);
    number_branches(db, chat);
}

void rows_read_chat(struct chats *db, int64_t id, struct chat *chat)
{
    *chat = (struct chat){.id = id};
    rows_require_chat(db, id);
    sqlite3_stmt *row = database_query(
        db,
        "SELECT title, created, updated, leaf, model, system, temperature, top_k, top_p, min_p,"
        "  repeat_penalty, max_tokens, think, scripted FROM chats WHERE id = ?",
        VALUES(INTEGER(id)));
    if (!database_next(db, row))
        return;
    chat->title = column_copy(db, row, 0);
    chat->created = sqlite3_column_int64(row, 1);
    chat->updated = sqlite3_column_int64(row, 2);
    chat->leaf = sqlite3_column_int64(row, 3);
    chat->settings = (struct chat_settings){
        .model = column_copy(db, row, 4),
        .system = column_copy(db, row, 5),
        .sampling = {column_real(row, 6), column_real(row, 7), column_real(row, 8),
                     column_real(row, 9), column_real(row, 10), column_real(row, 11),
                     column_real(row, 12)},
        .scripted = sqlite3_column_int(row, 13),
    };
    read_messages(db, chat);
}

void rows_keep_branch(struct chat *chat)
{
    int64_t wanted = chat->leaf;
    size_t first = chat->count;
    for (size_t i = chat->count; i-- > 0;) {
        if (chat->messages[i].id == wanted) {
            wanted = chat->messages[i].parent;
            chat->messages[--first] = chat->messages[i];
        } else {
            chat->newest_aside = chat->newest_aside ? chat->newest_aside : chat->messages[i].id;
            chat_message_free(&chat->messages[i]);
        }
    }
    chat->count -= first;
    if (chat->count)
        memmove(chat->messages, chat->messages + first, chat->count * sizeof *chat->messages);
}

void rows_write_settings(struct chats *db, int64_t chat, const struct chat_settings *settings)
{
    const struct chat_sampling *s = &settings->sampling;
    database_run(db,
                 "UPDATE chats SET model = ?, system = ?, temperature = ?, top_k = ?, top_p = ?,"
                 "  min_p = ?, repeat_penalty = ?, max_tokens = ?, think = ?, scripted = ?"
                 " WHERE id = ?",
                 VALUES(TEXT(settings->model), TEXT(settings->system), REAL(s->temperature),
                        REAL(s->top_k), REAL(s->top_p), REAL(s->min_p), REAL(s->repeat_penalty),
                        REAL(s->max_tokens), REAL(s->think), INTEGER(settings->scripted),
                        INTEGER(chat)));
}

static void check_size(struct chats *db, const struct chat_message *m)
{
    if (strlen(m->content) + (m->thinking ? strlen(m->thinking) : 0) > CHAT_MESSAGE_LIMIT_BYTES)
        database_fail(db, "the message is too long to store: the limit is %d MiB",
                      CHAT_MESSAGE_LIMIT_BYTES >> 20);
}

#define ENDING_VALUES(m)                                                                           \
    TEXT((m)->model), TEXT((m)->stop), REAL((m)->figures.tokens), REAL((m)->figures.tokens_per_s), \
        REAL((m)->figures.prompt_tokens), REAL((m)->figures.prompt_tokens_per_s),                  \
        REAL((m)->figures.first_token_s), REAL((m)->figures.computed), REAL((m)->figures.recall)
#define ENDING_COLUMNS                                                                             \
    "model, stop, tokens, tokens_per_s, prompt_tokens, prompt_tokens_per_s, first_token_s,"        \
    " computed, recall"

int64_t rows_write_message(struct chats *db, int64_t chat, const struct chat_message *m)
{
    check_size(db, m);
    database_run(
        db,
        "INSERT INTO messages (id, chat, parent, role, created, content, thinking, " ENDING_COLUMNS
        ") VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        VALUES(INTEGER(m->id), INTEGER(chat), INTEGER(m->parent), TEXT(chat_role_name(m->role)),
               INTEGER(m->created), TEXT(m->content), TEXT(m->thinking), ENDING_VALUES(m)));
    int64_t id = sqlite3_last_insert_rowid(db->sqlite);
    index_add(db, id);
    return id;
}

void rows_write_content(struct chats *db, const struct chat_message *m)
{
    check_size(db, m);
    index_remove(db, m->id);
    database_run(db, "UPDATE messages SET content = ?, thinking = ? WHERE id = ?",
                 VALUES(TEXT(m->content), TEXT(m->thinking), INTEGER(m->id)));
    index_add(db, m->id);
}

void rows_write_ending(struct chats *db, const struct chat_message *m)
{
    database_run(
        db, "UPDATE messages SET (" ENDING_COLUMNS ") = (?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
        VALUES(ENDING_VALUES(m), INTEGER(m->id)));
}

void rows_offer_title(struct chats *db, int64_t chat, const char *text)
{
    struct buffer title = {0};
    text += strspn(text, " \t\r\n");
    bool whole = words_append_line(&title, text, strcspn(text, "\n"), TITLE_BYTES);
    const char *blank = strrchr(buffer_text(&title), ' ');
    if (blank && (!blank[1] || (!whole && blank - title.data > TITLE_BYTES / 2)))
        buffer_truncate(&title, blank - title.data);
    buffer_add(&title, whole ? "" : "...");
    if (database_allocated(db, !title.failed))
        database_run(db, "UPDATE chats SET title = ? WHERE id = ? AND title = ''",
                     VALUES(TEXT(title.data), INTEGER(chat)));
    buffer_free(&title);
}

void rows_write_ends(struct chats *db, int64_t chat, int64_t leaf, int64_t newest)
{
    database_run(db, "UPDATE chats SET leaf = ?, newest = ? WHERE id = ?",
                 VALUES(INTEGER(leaf), INTEGER(newest), INTEGER(chat)));
}

int64_t rows_write_chat(struct chats *db, const struct chat *chat)
{
    database_run(db,
                 "INSERT INTO chats (id, title, created, updated) VALUES (nullif(?, 0), ?, ?, ?)",
                 VALUES(INTEGER(chat->id), TEXT(chat->title), INTEGER(chat->created),
                        INTEGER(chat->updated)));
    int64_t id = sqlite3_last_insert_rowid(db->sqlite);
    rows_write_settings(db, id, &chat->settings);
    for (size_t i = 0; i < chat->count; i++)
        rows_write_message(db, id, &chat->messages[i]);
    if (chat->count)
        rows_write_ends(db, id, chat->leaf, chat->messages[chat->count - 1].id);
    return id;
}
