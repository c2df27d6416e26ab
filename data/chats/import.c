/* Chats in from our own JSON, or from the list of messages that most chat programs use.
 *
 * Only one message at a time is parsed, and it is stored at once. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "data/chats/fields.h"
#include "data/chats/outline.h"
#include "data/chats/rows.h"
#include "data/chats/thinking.h"
#include "data/transfer.h"
#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

enum {
    PIECE_LIMIT_BYTES = 2 * CHAT_MESSAGE_LIMIT_BYTES, /* of JSON that is parsed at once */
    SMALL_FILE_BYTES = 4 << 20,
};

/* A message's id in the file, and in the database. */
struct renumbering {
    int64_t given, stored;
};

struct import {
    struct chats *db;
    const char *name;
    struct excerpt text;
    const struct progress *progress;
    size_t chat_number, message_number; /* from 1, for messages; 0 outside one */
    struct imported done;

    /* The chat that is being read. */
    struct chat chat; /* with no messages */
    struct renumbering *ids;
    size_t id_count, id_capacity;
    struct buffer system; /* the system messages of a plain list, joined */
};

struct place {
    char text[512];
};

static struct place place_of(const struct import *in)
{
    char chat[32] = "", message[32] = "";
    if (in->chat_number)
        snprintf(chat, sizeof chat, ", chat %zu", in->chat_number);
    if (in->message_number)
        snprintf(message, sizeof message, ", message %zu", in->message_number);
    struct place place;
    snprintf(place.text, sizeof place.text, "%.400s%s%s", in->name, chat, message);
    return place;
}

static void refuse(struct import *in, const char *subject, const char *problem)
{
    database_fail(in->db, "%s: \"%.80s\" %s", place_of(in).text, subject, problem);
}

static bool may_parse(struct import *in, size_t bytes)
{
    if (bytes > PIECE_LIMIT_BYTES)
        database_fail(in->db, "%s is too large: a message takes at most %d MiB of JSON",
                      place_of(in).text, PIECE_LIMIT_BYTES >> 20);
    return !in->db->failed;
}

/* NULL once the import has failed. */
static json_t *parse(struct import *in, const char *text, size_t size)
{
    if (!may_parse(in, size))
        return NULL;
    json_t *value = json_parse(text, size, place_of(in).text, &in->db->error);
    in->db->failed = !value;
    /* One stray quote misleads the outline, so in a file that a person may have edited, the
     * parser is asked for the line. */
    if (!value && excerpt_bytes(in->text) <= SMALL_FILE_BYTES)
        json_decref(json_parse(in->text.start, excerpt_bytes(in->text), in->name, &in->db->error));
    return value;
}

/* Parses all of `text` but the items of `list`, if there is one. */
static json_t *parse_around(struct import *in, struct excerpt text, struct excerpt list)
{
    if (!list.start)
        return parse(in, text.start, excerpt_bytes(text));
    struct buffer rest = {0};
    if (may_parse(in, excerpt_bytes(text) - excerpt_bytes(list)))
        outline_without(text, list, &rest);
    database_allocated(in->db, !rest.failed);
    json_t *value = parse(in, rest.data, rest.size);
    buffer_free(&rest);
    return value;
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

static int compare_given(const void *id, const void *entry)
{
    int64_t a = *(const int64_t *)id, b = ((const struct renumbering *)entry)->given;
    return (a > b) - (a < b);
}

/* 0 if no message of this chat has had that id so far. */
static int64_t stored_id(const struct import *in, int64_t given)
{
    const struct renumbering *found =
        in->id_count ? bsearch(&given, in->ids, in->id_count, sizeof *found, compare_given) : NULL;
    return found ? found->stored : 0;
}

static struct renumbering last_ids(const struct import *in)
{
    return in->id_count ? in->ids[in->id_count - 1] : (struct renumbering){0};
}

static void store_message(struct import *in, int64_t given_id, const struct chat_message *m)
{
    if (in->db->failed ||
        !database_allocated(
            in->db, array_reserve(&in->ids, &in->id_capacity, in->id_count + 1, sizeof *in->ids)))
        return;
    if (strlen(m->content) > CHAT_MESSAGE_LIMIT_BYTES)
        database_fail(in->db, "%s is too long: the limit is %d MiB", place_of(in).text,
                      CHAT_MESSAGE_LIMIT_BYTES >> 20);
    if (in->id_count == 0)
        rows_offer_title(in->db, in->chat.id, m->content);
    struct chat_message split = *m;
    if (m->role == CHAT_ASSISTANT && !m->thinking)
        thinking_split((char *)m->content, &split);
    in->ids[in->id_count++] =
        (struct renumbering){given_id, rows_write_message(in->db, in->chat.id, &split)};
}

static void add_system(struct import *in, const json_t *message)
{
    char *content = copy_content(in, message);
    if (content && strcmp(buffer_text(&in->system), content) != 0)
        buffer_printf(&in->system, "%s%s", in->system.size ? "\n\n" : "", content);
    if (in->system.size > CHAT_MESSAGE_LIMIT_BYTES)
        refuse(in, "system", "messages are together longer than one message may be");
    free(content);
}

/* Each of these takes `message`, so that a long text is not held twice while it is stored. */
typedef void message_importer(struct import *in, json_t *message);

/* Each message follows the one before. */
static void import_plain_message(struct import *in, json_t *message)
{
    if (has_role(message, "system") || has_role(message, "developer")) {
        add_system(in, message);
        json_decref(message);
        return;
    }
    struct chat_message m = {.parent = last_ids(in).stored,
                             .role = read_role(in, message),
                             .created = in->chat.created,
                             .figures = STORED_FIGURES_UNSET};
    m.content = copy_content(in, message);
    m.stop = m.role == CHAT_ASSISTANT ? "end" : NULL;
    json_decref(message);
    store_message(in, last_ids(in).given + 1, &m);
    free((char *)m.content);
}

static void import_own_message(struct import *in, json_t *message)
{
    struct chat_message m = {.role = read_role(in, message)};
    int64_t id = read_integer(in, message, "id", 0);
    int64_t parent = read_integer(in, message, "parent", 0);
    m.parent = stored_id(in, parent);
    m.thinking = copy_text(in, message, "thinking", NULL);
    m.content = m.thinking ? copy_text(in, message, "answer", "") : copy_content(in, message);
    m.created = read_integer(in, message, "created", in->chat.created);
    m.model = copy_text(in, message, "model", NULL);
    m.stop = copy_text(in, message, "stop", NULL);
    read_numbers(in, message, "figures", figure_fields, &m.figures);
    json_decref(message);
    if (id <= last_ids(in).given)
        refuse(in, "id", "should be greater than that of the message before");
    if (parent && !m.parent)
        refuse(in, "parent", "should be 0, or the id of an earlier message");
    store_message(in, id, &m);
    chat_message_free(&m);
}

static bool take_item(struct import *in, struct excerpt *list, struct excerpt *item)
{
    if (in->db->failed || !list->start || !outline_take_item(list, item))
        return false;
    in->db->failed =
        !progress_report(in->progress, "importing", (double)(item->start - in->text.start),
                         (double)excerpt_bytes(in->text), &in->db->error);
    return !in->db->failed;
}

static void start_chat(struct import *in, const json_t *heading)
{
    in->chat = (struct chat){.title = copy_text(in, heading, "title", "")};
    in->chat.created = in->chat.updated = time(NULL);
    in->chat.settings = (struct chat_settings){.system = copy_text(in, heading, "system", NULL),
                                               .sampling = CHAT_SAMPLING_UNSET};
    in->id_count = 0;
}

/* Stores the chat that was started, and its messages. */
static void import_messages(struct import *in, struct excerpt list, message_importer *import)
{
    in->chat.id = rows_write_chat(in->db, &in->chat);
    for (struct excerpt item; take_item(in, &list, &item);) {
        in->message_number++;
        import(in, parse(in, item.start, excerpt_bytes(item)));
    }
    in->message_number = 0;
    if (in->id_count == 0)
        refuse(in, "messages", "should be a list with a user's or an assistant's message in it");
}

static void finish_chat(struct import *in, int64_t given_leaf)
{
    int64_t leaf = stored_id(in, given_leaf);
    if (!leaf)
        refuse(in, "leaf", "should be the id of one of its messages");
    rows_write_ends(in->db, in->chat.id, leaf, last_ids(in).stored);
    in->done.last_chat = in->chat.id;
    in->done.chats++;
    in->done.messages += in->id_count;
    chat_free(&in->chat);
}

static void import_own_chat(struct import *in, struct excerpt text)
{
    struct excerpt messages = outline_find_list(text, "messages");
    json_t *heading = parse_around(in, text, messages);
    if (!json_is_object(heading))
        refuse(in, "chats", "should hold only objects");
    start_chat(in, heading);
    struct chat *chat = &in->chat;
    chat->created = read_integer(in, heading, "created", chat->created);
    chat->updated = read_integer(in, heading, "updated", chat->created);
    chat->settings.model = copy_text(in, heading, "model", NULL);
    chat->settings.scripted = json_is_true(json_object_get(heading, "scripted"));
    read_numbers(in, heading, "sampling", sampling_fields, &chat->settings.sampling);
    import_messages(in, messages, import_own_message);
    finish_chat(in, read_integer(in, heading, "leaf", last_ids(in).given));
    json_decref(heading);
}

static void import_own(struct import *in, const json_t *top, struct excerpt chats)
{
    if (read_integer(in, top, "version", EXPORT_VERSION) > EXPORT_VERSION)
        refuse(in, "version", "is that of a newer Hearth; upgrade to import this file");
    for (struct excerpt item; take_item(in, &chats, &item);) {
        in->chat_number++;
        import_own_chat(in, item);
    }
}

static void import_plain(struct import *in)
{
    struct excerpt messages = outline_find_list(in->text, NULL);
    if (!messages.start)
        messages = outline_find_list(in->text, "messages");
    json_t *top = parse_around(in, in->text, messages);
    if (!messages.start)
        database_fail(in->db,
                      "%s is neither an export of Hearth's nor a list of messages that "
                      "each have a \"role\" and a \"content\"",
                      in->name);
    start_chat(in, top);
    json_decref(top);
    import_messages(in, messages, import_plain_message);
    struct chat_settings settings = in->chat.settings;
    settings.system = in->system.data;
    if (database_allocated(in->db, !in->system.failed) && settings.system)
        rows_write_settings(in->db, in->chat.id, &settings);
    finish_chat(in, last_ids(in).given);
}

static void import_text(struct import *in)
{
    struct excerpt chats = outline_find_list(in->text, "chats");
    json_t *top = chats.start ? parse_around(in, in->text, chats) : NULL;
    if (json_member_is(top, "format", EXPORT_FORMAT))
        import_own(in, top, chats);
    else
        import_plain(in);
    json_decref(top);
}

bool chats_import(struct chats *db, const char *bytes, size_t size, const char *name,
                  const struct progress *progress, struct imported *result, struct error *err)
{
    *result = (struct imported){0};
    if (size == 0)
        return fail(err, "%s is empty", name);
    struct import in = {
        .db = db, .name = name, .text = {bytes, bytes + size}, .progress = progress};
    struct buffer decoded = {0};
    bool ok = true;
    if (memchr(bytes, '\0', MIN(size, 4))) { /* UTF-16 */
        ok = text_decode(bytes, size, name, &decoded, err);
        in.text = (struct excerpt){buffer_text(&decoded), buffer_text(&decoded) + decoded.size};
    }
    if (ok) {
        database_begin(db, TRANSACTION_WRITE);
        import_text(&in);
        ok = database_end(db, err);
    }
    if (ok)
        *result = in.done;
    free(in.ids);
    buffer_free(&in.system);
    buffer_free(&decoded);
    return ok;
}

static bool map_import(const char *path, off_t bytes, struct mapping *file, struct error *err)
{
    if (bytes > IMPORT_LIMIT_BYTES)
        return fail(err, "%s is too large: the limit is %d MiB; export fewer chats at a time", path,
                    IMPORT_LIMIT_BYTES >> 20);
    return mapping_open(file, path, err);
}

bool chats_import_file(struct chats *db, const char *path, const struct progress *progress,
                       struct imported *result, struct error *err)
{
    struct stat status;
    struct mapping file = {0};
    struct buffer piped = {0};
    bool ok;
    if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
        ok = map_import(path, status.st_size, &file, err) &&
             chats_import(db, (const char *)file.data, file.size, path, progress, result, err);
    else
        ok = file_read(path, IMPORT_LIMIT_BYTES / 2, &piped, err) &&
             chats_import(db, piped.data, piped.size, path ? path : "standard input", progress,
                          result, err);
    mapping_close(&file);
    buffer_free(&piped);
    return ok;
}
