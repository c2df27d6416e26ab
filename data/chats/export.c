/* Chats out to JSON and Markdown, one at a time, so that memory does not grow with their number. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "data/chats/fields.h"
#include "data/chats/rows.h"
#include "data/chats/thinking.h"
#include "data/transfer.h"
#include "engine/base/file.h"
#include "engine/base/unicode.h"

/* NULL for NULL. The file may have been edited by other programs, so its text is mended. */
static json_t *text_json(const char *text)
{
    if (!text)
        return NULL;
    struct buffer valid = {0};
    utf8_mend(&valid, text, strlen(text));
    json_t *string = valid.failed ? NULL : json_string_nocheck(buffer_text(&valid));
    buffer_free(&valid);
    return string;
}

/* The numbers that are set; NULL if none is. */
static json_t *numbers_json(const void *numbers, const struct field *fields)
{
    json_t *object = NULL;
    for (const struct field *field = fields; field->name; field++) {
        double value = *(const double *)((const char *)numbers + field->offset);
        if (!isfinite(value))
            continue;
        bool whole = value == floor(value) && fabs(value) < 0x1p53;
        object = object ? object : json_object();
        json_object_set_new(object, field->name,
                            whole ? json_integer((json_int_t)value) : json_real(value));
    }
    return object;
}

static json_t *whole_text_json(const struct chat_message *m)
{
    if (!m->thinking)
        return text_json(m->content);
    struct buffer text = {0};
    thinking_join(m, &text);
    json_t *string = text.failed ? NULL : text_json(text.data);
    buffer_free(&text);
    return string;
}

static json_t *message_json(const struct chat_message *m)
{
    return json_pack("{sI sI ss so so* so* sI so* so* so*}", "id", (json_int_t)m->id, "parent",
                     (json_int_t)m->parent, "role", chat_role_name(m->role), "content",
                     whole_text_json(m), "thinking", text_json(m->thinking), "answer",
                     text_json(m->thinking ? m->content : NULL), "created", (json_int_t)m->created,
                     "model", text_json(m->model), "stop", text_json(m->stop), "figures",
                     numbers_json(&m->figures, figure_fields));
}

json_t *chat_json(const struct chat *chat)
{
    json_t *messages = json_array();
    for (size_t i = 0; i < chat->count; i++) {
        if (json_array_append_new(messages, message_json(&chat->messages[i])) != 0) {
            json_decref(messages);
            return NULL;
        }
    }
    return json_pack("{sI so sI sI so* so* so* so* sI so}", "id", (json_int_t)chat->id, "title",
                     text_json(chat->title), "created", (json_int_t)chat->created, "updated",
                     (json_int_t)chat->updated, "model", text_json(chat->settings.model), "system",
                     text_json(chat->settings.system), "sampling",
                     numbers_json(&chat->settings.sampling, sampling_fields), "scripted",
                     chat->settings.scripted ? json_true() : NULL, "leaf", (json_int_t)chat->leaf,
                     "messages", messages);
}

static void write_json(struct chats *db, const struct chat *chat, bool first, FILE *out)
{
    json_t *object = chat_json(chat);
    char *text = json_dumps(object, 0);
    if (database_allocated(db, text))
        fprintf(out, "%s\n%s", first ? "" : ",", text);
    free(text);
    json_decref(object);
}

/* The fence of a code block that `text` leaves open, as a stopped reply may; else NULL. */
static const char *open_fence(const char *text, size_t *size)
{
    const char *open = NULL;
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += strspn(line, "\n ");
        size_t run = strspn(line, *line == '`' ? "`" : "~");
        char after = line[run + strcspn(line + run, "`\n")];
        bool bare = strchr("\n", line[run + strspn(line + run, " \r")]);
        if (!open && run >= 3 && after != '`') {
            open = line;
            *size = run;
        } else if (open && *line == *open && run >= *size && bare) {
            open = NULL;
        }
    }
    return open;
}

static void write_section(const char *heading, const char *text, FILE *out)
{
    size_t size = strlen(text), fence_size;
    fprintf(out, "\n## %s\n\n%s%s", heading, text, size && text[size - 1] == '\n' ? "" : "\n");
    const char *fence = open_fence(text, &fence_size);
    if (fence)
        fprintf(out, "%.*s\n", (int)fence_size, fence);
}

static void write_markdown(struct chat *chat, bool first, FILE *out)
{
    rows_keep_branch(chat);
    fprintf(out, "%s# %.*s\n", first ? "" : "\n", (int)strcspn(chat->title, "\n"), chat->title);
    if (chat->settings.system && *chat->settings.system)
        write_section("System", chat->settings.system, out);
    for (size_t i = 0; i < chat->count; i++) {
        const struct chat_message *m = &chat->messages[i];
        if (m->thinking && m->thinking[strspn(m->thinking, " \n")])
            write_section("Thinking", m->thinking + strspn(m->thinking, "\n"), out);
        write_section(m->role == CHAT_USER ? "You" : "Assistant", m->content, out);
    }
}

bool chats_export(struct chats *db, int64_t id, enum export_format format, FILE *out,
                  struct error *err)
{
    database_begin(db, TRANSACTION_READ);
    if (id)
        rows_require_chat(db, id);
    if (format == EXPORT_JSON && !db->failed)
        fprintf(out, "{\"format\": \"%s\", \"version\": %d, \"chats\": [", EXPORT_FORMAT,
                EXPORT_VERSION);
    sqlite3_stmt *ids = database_query(
        db, "SELECT id FROM chats WHERE ?1 IN (0, id) AND leaf ORDER BY updated, newest",
        VALUES(INTEGER(id)));
    for (bool first = true; !ferror(out) && database_next(db, ids); first = false) {
        struct chat chat;
        rows_read_chat(db, sqlite3_column_int64(ids, 0), &chat);
        if (!db->failed && format == EXPORT_JSON)
            write_json(db, &chat, first, out);
        else if (!db->failed)
            write_markdown(&chat, first, out);
        chat_free(&chat);
    }
    if (format == EXPORT_JSON && !db->failed)
        fputs("\n]}\n", out);
    int cause = fflush(out) != 0 || ferror(out) ? errno : 0;
    bool ok = database_end(db, err);
    errno = cause;
    return ok && (!ferror(out) || fail_errno(err, "cannot write the export"));
}

bool chats_export_file(struct chats *db, int64_t chat, enum export_format format, const char *path,
                       struct error *err)
{
    struct new_file file;
    bool ok = new_file_open(&file, path, err);
    FILE *out = ok ? fdopen(fcntl(file.descriptor, F_DUPFD_CLOEXEC, 0), "w") : NULL;
    ok = ok && (out || fail_errno(err, "cannot write %s", path)) &&
         chats_export(db, chat, format, out, err) && new_file_commit(&file, err);
    if (out)
        fclose(out);
    new_file_close(&file);
    return ok;
}
