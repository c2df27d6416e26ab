#include "tests/unit/data/common.h"

#include <sqlite3.h>
#include <stdlib.h>

#include "engine/base/file.h"

struct error err;
struct chats *db;

void open_own_database(void)
{
    setenv("XDG_DATA_HOME", scratch_path("data"), 1);
    setenv("XDG_CACHE_HOME", scratch_path("cache"), 1);
    must(db = chats_open(NULL, &err));
}

void close_own_database(void)
{
    chats_close(db);
    db = NULL;
}

int64_t new_chat(void)
{
    int64_t id;
    must(chats_create(db, &(struct chat_settings){.sampling = CHAT_SAMPLING_UNSET}, &id, &err));
    return id;
}

int64_t add(int64_t chat, int64_t parent, enum chat_role role, const char *content)
{
    int64_t id;
    must(chats_add(db, chat, parent, role, content, &id, &err));
    return id;
}

bool save_partial(int64_t reply, const char *content)
{
    return chats_save_partial(db, &(struct chat_message){reply, .content = content}, &err);
}

int64_t chat_saying(const char *content)
{
    int64_t chat = new_chat();
    must(chats_rename(db, chat, "~", &err));
    add(chat, 0, CHAT_USER, content);
    return chat;
}

void expect_branch(int64_t id, const char *expected)
{
    struct chat chat;
    struct buffer text = {0};
    must(chats_load(db, id, &chat, &err));
    for (size_t i = 0; i < chat.count; i++) {
        const struct chat_message *m = &chat.messages[i];
        buffer_printf(&text, "%s%s", i ? "|" : "", m->content);
        if (m->branches > 1)
            buffer_printf(&text, " %d/%d", m->branch, m->branches);
    }
    cr_assert_str_eq(buffer_text(&text), expected, "got %s, not %s", text.data, expected);
    buffer_free(&text);
    chat_free(&chat);
}

static int keep_first(void *context, int columns, char **values, char **names)
{
    (void)columns, (void)names;
    *(int64_t *)context = values[0] ? strtoll(values[0], NULL, 10) : 0;
    return 0;
}

int64_t plain_sql(const char *path, const char *sql)
{
    sqlite3 *plain;
    int64_t first = 0;
    cr_assert_eq(sqlite3_open(path, &plain), SQLITE_OK);
    cr_assert_eq(sqlite3_exec(plain, sql, keep_first, &first, NULL), SQLITE_OK, "%s",
                 sqlite3_errmsg(plain));
    sqlite3_close(plain);
    return first;
}

struct buffer file_contents(const char *path)
{
    struct buffer contents = {0};
    must(file_read(path, SIZE_MAX, &contents, &err));
    return contents;
}
