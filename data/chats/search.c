/* Finding chats: by name, by time and by their words. */
#include <stdlib.h>
#include <string.h>

#include "data/chats/index.h"
#include "data/chats/words.h"

enum { PREVIEW_BYTES = 160, LEAD_BYTES = 30 };

#define SUMMARY "SELECT c.id, c.updated, c.title, c.model, c.scripted"
#define PREVIEWS SUMMARY ", m.content FROM chats c CROSS JOIN messages m ON m.id = c.leaf"
#define OWN_FIRST " ORDER BY c.scripted, c.updated DESC, c.newest DESC"
#define RECENT_FIRST " ORDER BY c.updated DESC, c.newest DESC"

static int64_t find_by_title(struct chats *db, const char *name)
{
    struct buffer wanted = {0}, title = {0};
    words_fold(name, &wanted);
    int64_t equal = 0, begun = 0, begun_count = 0;
    sqlite3_stmt *rows = database_query(db, SUMMARY " FROM chats c WHERE leaf" RECENT_FIRST, NULL);
    while (!equal && wanted.size && database_next(db, rows)) {
        words_fold(column_text(rows, 2), &title);
        if (strncmp(buffer_text(&title), wanted.data, wanted.size) != 0)
            continue;
        begun = sqlite3_column_int64(rows, 0);
        begun_count++;
        equal = title.size == wanted.size ? begun : 0;
    }
    database_allocated(db, !wanted.failed && !title.failed);
    buffer_free(&wanted);
    buffer_free(&title);
    if (!equal && begun_count > 1)
        database_fail(db, "several titles start with \"%s\"; give more of one, or its id", name);
    return begun;
}

bool chats_find(struct chats *db, const char *name, int64_t *id, struct error *err)
{
    database_begin(db, TRANSACTION_READ);
    int64_t found;
    if (!name)
        found = database_run(db, SUMMARY " FROM chats c WHERE leaf" RECENT_FIRST " LIMIT 1", NULL);
    else if (!name[strspn(name, "0123456789")]) /* never a title: a gone id must not mean another */
        found = database_run(
            db, "SELECT id FROM chats WHERE id = ? AND id NOT IN (SELECT chat FROM staged)",
            VALUES(TEXT(name)));
    else
        found = find_by_title(db, name);
    if (!found && name)
        database_fail(db, "there is no chat \"%s\"; `hearth chats list` shows them all", name);
    if (!found)
        database_fail(db, "there are no chats yet");
    bool ok = database_end(db, err);
    if (ok)
        *id = found;
    return ok;
}

void chat_list_free(struct chat_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free((char *)list->items[i].title);
        free((char *)list->items[i].model);
        free((char *)list->items[i].preview);
    }
    free(list->items);
    *list = (struct chat_list){0};
}

/* Completes `item` from a SUMMARY row, and takes its preview from the buffer. */
static void add_summary(struct chats *db, struct chat_list *list, sqlite3_stmt *row,
                        struct chat_summary item, struct buffer *preview)
{
    if (database_allocated(
            db, array_reserve(&list->items, &list->capacity, list->count + 1, sizeof item))) {
        item.id = sqlite3_column_int64(row, 0);
        item.updated = sqlite3_column_int64(row, 1);
        item.title = strdup(column_text(row, 2));
        item.model = strdup(column_text(row, 3));
        item.scripted = sqlite3_column_int(row, 4);
        item.preview = buffer_take(preview);
        list->items[list->count++] = item;
        database_allocated(db, item.title && item.model && item.preview);
    }
    buffer_free(preview);
}

static bool end_listing(struct chats *db, struct chat_list *list, struct error *err)
{
    bool ok = database_end(db, err);
    if (!ok)
        chat_list_free(list);
    return ok;
}

static bool list_previews(struct chats *db, const char *sql, size_t limit, struct chat_list *list,
                          struct error *err)
{
    *list = (struct chat_list){0};
    database_begin(db, TRANSACTION_READ);
    sqlite3_stmt *rows = database_query(db, sql, NULL);
    while ((!limit || list->count < limit) && database_next(db, rows)) {
        struct buffer preview = {0};
        const char *text = column_text(rows, 5);
        words_append_line(&preview, text, strlen(text), PREVIEW_BYTES);
        add_summary(db, list, rows, (struct chat_summary){0}, &preview);
    }
    return end_listing(db, list, err);
}

bool chats_list(struct chats *db, size_t limit, struct chat_list *list, struct error *err)
{
    return list_previews(db, PREVIEWS RECENT_FIRST, limit, list, err);
}

struct search {
    struct chats *db;
    struct chat_list *list;
    size_t limit;
    struct buffer wanted, query, scratch;
    int64_t last_chat;
    bool *listed; /* [last_chat + 1] */
};

static bool wants_more(const struct search *s)
{
    return !s->limit || s->list->count < s->limit;
}

static bool is_new(const struct search *s, int64_t chat)
{
    return chat > 0 && chat <= s->last_chat && !s->listed[chat];
}

/* A little before `at`, where a word starts if one does, and else a character. */
static size_t lead_start(const char *text, size_t at)
{
    if (at <= LEAD_BYTES)
        return 0;
    size_t start = at - LEAD_BYTES;
    const char *blank = memchr(text + start, ' ', LEAD_BYTES);
    if (blank)
        return blank - text;
    while (start < at && (text[start] & 0xc0) == 0x80)
        start++;
    return start;
}

/* Lists the chat of a SUMMARY row if `text`, its title or one of its messages, has the words. */
static void consider(struct search *s, sqlite3_stmt *row, int64_t message, const char *text)
{
    int64_t chat = sqlite3_column_int64(row, 0);
    struct span hit;
    if (!is_new(s, chat) || !words_find(text, s->wanted.data, &s->scratch, &hit))
        return;
    s->listed[chat] = true;
    struct chat_summary item = {.message = message, .message_offset = message ? hit.start : 0};
    struct buffer preview = {0};
    size_t lead = lead_start(text, hit.start);
    words_append_line(&preview, text + lead, hit.start - lead, PREVIEW_BYTES);
    item.match_start = preview.size;
    words_append_line(&preview, text + hit.start, hit.end - hit.start, PREVIEW_BYTES);
    item.match_end = preview.size;
    words_append_line(&preview, text + hit.end, strlen(text + hit.end), PREVIEW_BYTES);
    add_summary(s->db, s->list, row, item, &preview);
}

static void search_titles(struct search *s)
{
    sqlite3_stmt *rows =
        database_query(s->db, SUMMARY " FROM chats c WHERE leaf" RECENT_FIRST, NULL);
    while (wants_more(s) && database_next(s->db, rows))
        consider(s, rows, 0, column_text(rows, 2));
}

static void consider_hits(struct search *s, sqlite3_stmt *hits)
{
    while (wants_more(s) && database_next(s->db, hits)) {
        int64_t message = sqlite3_column_int64(hits, 0);
        if (!is_new(s, sqlite3_column_int64(hits, 1)))
            continue;
        sqlite3_stmt *row = database_query(
            s->db,
            SUMMARY ", " MESSAGE_WORDS
                    " FROM messages m JOIN chats c ON c.id = m.chat WHERE m.id = ? AND c.leaf",
            VALUES(INTEGER(message)));
        if (database_next(s->db, row))
            consider(s, row, message, column_text(row, 5));
    }
}

static void search_messages(struct search *s)
{
    sqlite3_stmt *hits;
    int64_t end = INT64_MAX;
    while (wants_more(s) && (hits = index_search_part(s->db, s->query.data, &end)))
        consider_hits(s, hits);
}

static bool run_search(struct search *s, struct error *err)
{
    *s->list = (struct chat_list){0};
    database_begin(s->db, TRANSACTION_READ);
    s->last_chat =
        database_run(s->db, "SELECT max(id, 0) FROM chats ORDER BY id DESC LIMIT 1", NULL);
    s->listed = calloc((size_t)s->last_chat + 1, sizeof *s->listed);
    database_allocated(s->db, s->listed && !s->wanted.failed && !s->query.failed);
    search_titles(s);
    search_messages(s);
    database_allocated(s->db, !s->scratch.failed);
    return end_listing(s->db, s->list, err);
}

bool chats_search(struct chats *db, const char *text, size_t limit, struct chat_list *list,
                  struct error *err)
{
    struct search s = {.db = db, .list = list, .limit = limit};
    words_fold(text, &s.wanted);
    words_query(buffer_text(&s.wanted), &s.query);
    bool ok = s.query.size ? run_search(&s, err)
                           : list_previews(db, PREVIEWS OWN_FIRST, limit, list, err);
    buffer_free(&s.wanted);
    buffer_free(&s.query);
    buffer_free(&s.scratch);
    free(s.listed);
    return ok;
}
