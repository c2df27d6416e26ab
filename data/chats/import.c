/* Chats in from our own JSON, or from the list of messages that most chat programs use. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "data/chats/fields.h"
#include "data/chats/outline.h"
#include "data/chats/rows.h"
#include "data/transfer.h"
#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

struct import {
    struct chats *db;
    const char *name;
    size_t chat_number, message_number; /* from 1, for messages; 0 outside one */
    struct buffer system;               /* the system messages of a plain list, joined */
    struct imported done;
};

static void refuse(struct import *in, const char *subject, const char *problem)
{
    struct buffer place = {0};
    if (in->chat_number)
        buffer_printf(&place, ", chat %zu", in->chat_number);
    if (in->message_number)
        buffer_printf(&place, ", message %zu", in->message_number);
    database_fail(in->db, "%s%s: \"%.80s\" %s", in->name, buffer_text(&place), subject, problem);
    buffer_free(&place);
}

/* Each of these takes a missing or null member for `absent`, and refuses one of another kind. */

static char *copy_text(struct import *in, const json_t *object, const char *key, const char *absent)
{
    const char *text = absent;
    if (json_has(object, key) && !json_get_string(object, key, &text))
        refuse(in, key, "should be text");
    char *copy = text ? strdup(text) : NULL;
    database_allocated(in->db, copy || !text);
    return copy;
}

static int64_t read_integer(struct import *in, const json_t *object, const char *key,
                            int64_t absent)
{
    int64_t value = absent;
    if (json_has(object, key) && !json_get_integer(object, key, &value))
        refuse(in, key, "should be a whole number");
    return value;
}

static void read_numbers(struct import *in, const json_t *parent, const char *key,
                         const struct field *fields, void *numbers)
{
    const json_t *object = json_object_get(parent, key);
    if (json_has(parent, key) && !json_is_object(object))
        refuse(in, key, "should be an object");
    for (const struct field *field = fields; field->name; field++) {
        double *value = (double *)((char *)numbers + field->offset);
        *value = NAN;
        if (json_has(object, field->name) &&
            (!json_get_number(object, field->name, value) || fabs(*value) > INT32_MAX))
            refuse(in, field->name, "should be a number below 2^31");
    }
}

/* Content is text, or a list of parts that each have text. */
static char *copy_content(struct import *in, const json_t *message)
{
    const json_t *content = json_object_get(message, "content"), *part;
    struct buffer text = {0};
    size_t index;
    if (json_is_string(content))
        buffer_add(&text, json_string_value(content));
    else if (!json_is_array(content))
        refuse(in, "content", "is missing, or is not text");
    json_array_foreach (content, index, part) {
        const char *words = json_string_value(part);
        if (words || json_get_string(part, "text", &words))
            buffer_printf(&text, "%s%s", index ? "\n\n" : "", words);
        else
            refuse(in, "content", "has a part that is not text, which Hearth cannot keep");
    }
    char *copy = buffer_take(&text);
    database_allocated(in->db, copy);
    return copy;
}

static bool has_role(const json_t *message, const char *role)
{
    const char *text;
    return json_get_string(message, "role", &text) && strcasecmp(text, role) == 0;
}

static enum chat_role read_role(struct import *in, const json_t *message)
{
    const char *role;
    if (!json_get_string(message, "role", &role))
        refuse(in, "role", "is missing, or is not text");
    else if (!has_role(message, "user") && !has_role(message, "assistant"))
        refuse(in, role, "is not a role that Hearth has: use system, user or assistant");
    return has_role(message, "user") ? CHAT_USER : CHAT_ASSISTANT;
}

static void add_system(struct import *in, const json_t *message)
{
    char *content = copy_content(in, message);
    if (content && strcmp(buffer_text(&in->system), content) != 0)
        buffer_printf(&in->system, "%s%s", in->system.size ? "\n\n" : "", content);
    free(content);
}

/* Each message follows the one before. */
static void read_plain_message(struct import *in, const json_t *message, struct chat *chat)
{
    if (has_role(message, "system") || has_role(message, "developer")) {
        add_system(in, message);
        return;
    }
    enum chat_role role = read_role(in, message);
    chat->messages[chat->count++] = (struct chat_message){
        .id = chat->leaf + 1,
        .parent = chat->leaf,
        .role = role,
        .content = copy_content(in, message),
        .created = chat->created,
        .stop = role == CHAT_ASSISTANT ? strdup("end") : NULL,
        .figures = STORED_FIGURES_UNSET,
    };
    chat->leaf++;
}

static void read_own_message(struct import *in, const json_t *message, struct chat *chat)
{
    struct chat_message m = {.role = read_role(in, message)};
    m.id = read_integer(in, message, "id", 0);
    m.parent = read_integer(in, message, "parent", 0);
    m.content = copy_content(in, message);
    m.created = read_integer(in, message, "created", chat->created);
    m.model = copy_text(in, message, "model", NULL);
    m.stop = copy_text(in, message, "stop", NULL);
    read_numbers(in, message, "figures", figure_fields, &m.figures);
    if (m.id <= chat->leaf)
        refuse(in, "id", "should be greater than that of the message before");
    if (m.parent && !messages_find(chat->messages, chat->count, m.parent))
        refuse(in, "parent", "should be 0, or the id of an earlier message");
    chat->messages[chat->count++] = m;
    chat->leaf = m.id;
}

typedef void message_reader(struct import *in, const json_t *message, struct chat *chat);

static void read_messages(struct import *in, const json_t *messages, message_reader *read,
                          struct chat *chat)
{
    chat->messages = calloc(json_array_size(messages) + 1, sizeof *chat->messages);
    database_allocated(in->db, chat->messages);
    for (size_t i = 0; i < json_array_size(messages) && !in->db->failed; i++) {
        in->message_number = i + 1;
        read(in, json_array_get(messages, i), chat);
    }
    in->message_number = 0;
    if (chat->count == 0)
        refuse(in, "messages", "should be a list with a user's or an assistant's message in it");
}

static struct chat read_heading(struct import *in, const json_t *object)
{
    struct chat chat = {.title = copy_text(in, object, "title", "")};
    chat.created = chat.updated = time(NULL);
    chat.settings = (struct chat_settings){.system = copy_text(in, object, "system", NULL),
                                           .sampling = CHAT_SAMPLING_UNSET};
    return chat;
}

/* Stores the chat, and frees it. */
static void store(struct import *in, struct chat *chat)
{
    if (!in->db->failed) {
        in->done.last_chat = rows_write_chat(in->db, chat, IDS_NEW);
        rows_offer_title(in->db, in->done.last_chat, chat->messages[0].content);
        in->done.chats++;
        in->done.messages += chat->count;
    }
    chat_free(chat);
}

static void import_own_chat(struct import *in, const json_t *object)
{
    struct chat chat = read_heading(in, object);
    chat.created = read_integer(in, object, "created", chat.created);
    chat.updated = read_integer(in, object, "updated", chat.created);
    chat.settings.model = copy_text(in, object, "model", NULL);
    read_numbers(in, object, "sampling", sampling_fields, &chat.settings.sampling);
    read_messages(in, json_object_get(object, "messages"), read_own_message, &chat);
    chat.leaf = read_integer(in, object, "leaf", chat.leaf);
    if (!messages_find(chat.messages, chat.count, chat.leaf))
        refuse(in, "leaf", "should be the id of one of its messages");
    store(in, &chat);
}

static json_t *parse(struct import *in, const char *text, size_t size, const char *name)
{
    json_t *value = in->db->failed ? NULL : json_parse(text, size, name, &in->db->error);
    in->db->failed = !value;
    return value;
}

static void import_own(struct import *in, const char *text, const struct outline *outline,
                       const json_t *frame)
{
    const json_t *chats = json_object_get(frame, "chats");
    if (read_integer(in, frame, "version", EXPORT_VERSION) > EXPORT_VERSION)
        refuse(in, "version", "is that of a newer Hearth; upgrade to import this file");
    if (!json_is_array(chats))
        refuse(in, "chats", "should be a list");
    for (size_t i = 0; i < json_array_size(chats) && !in->db->failed; i++) {
        int64_t part = -1;
        json_get_integer(json_array_get(chats, i), "part", &part);
        if (part < 0 || (size_t)part >= outline->count) {
            refuse(in, "chats", "should hold only objects");
            return;
        }
        in->chat_number = i + 1;
        char name[512];
        snprintf(name, sizeof name, "%s, chat %zu", in->name, in->chat_number);
        struct span span = outline->parts[part];
        json_t *chat = parse(in, text + span.start, span.end - span.start, name);
        import_own_chat(in, chat);
        json_decref(chat);
    }
}

static void import_plain(struct import *in, const char *text, size_t size)
{
    json_t *top = parse(in, text, size, in->name);
    const json_t *messages = json_is_array(top) ? top : json_object_get(top, "messages");
    if (!json_is_array(messages))
        database_fail(in->db,
                      "%s is neither an export of Hearth's nor a list of messages that "
                      "each have a \"role\" and a \"content\"",
                      in->name);
    struct chat chat = read_heading(in, top);
    read_messages(in, messages, read_plain_message, &chat);
    if (in->system.data || in->system.failed) {
        free((char *)chat.settings.system);
        chat.settings.system = buffer_take(&in->system);
        database_allocated(in->db, chat.settings.system);
    }
    store(in, &chat);
    json_decref(top);
}

static void import_text(struct import *in, const char *text, size_t size)
{
    struct outline outline;
    database_allocated(in->db, outline_make(text, size, &outline));
    json_t *frame = parse(in, buffer_text(&outline.frame), outline.frame.size, in->name);
    bool own = json_member_is(frame, "format", EXPORT_FORMAT);
    if (own)
        import_own(in, text, &outline, frame);
    json_decref(frame);
    outline_free(&outline);
    if (!own)
        import_plain(in, text, size);
}

bool chats_import(struct chats *db, const char *bytes, size_t size, const char *name,
                  struct imported *result, struct error *err)
{
    *result = (struct imported){0};
    if (size == 0)
        return fail(err, "%s is empty", name);
    if (size > IMPORT_LIMIT_BYTES)
        return fail(err, "%s is too large: the limit is %d MiB; export fewer chats at a time", name,
                    IMPORT_LIMIT_BYTES >> 20);
    struct buffer decoded = {0};
    bool wide = memchr(bytes, '\0', MIN(size, 4)); /* UTF-16, which has no outline */
    bool ok = !wide || text_decode(bytes, size, name, &decoded, err);
    struct import in = {.db = db, .name = name};
    if (ok) {
        database_begin(db, TRANSACTION_WRITE);
        import_text(&in, wide ? buffer_text(&decoded) : bytes, wide ? decoded.size : size);
        ok = database_end(db, err);
    }
    if (ok)
        *result = in.done;
    buffer_free(&decoded);
    return ok;
}

bool chats_import_file(struct chats *db, const char *path, struct imported *result,
                       struct error *err)
{
    struct stat status;
    struct mapping file = {0};
    struct buffer piped = {0};
    bool ok;
    if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
        ok = mapping_open(&file, path, err) &&
             chats_import(db, (const char *)file.data, file.size, path, result, err);
    else
        ok = file_read(path, IMPORT_LIMIT_BYTES / 2, &piped, err) &&
             chats_import(db, piped.data, piped.size, path ? path : "standard input", result, err);
    mapping_close(&file);
    buffer_free(&piped);
    return ok;
}
