#include "data/chats/importer.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "data/chats/rows.h"
#include "data/chats/thinking.h"
#include "engine/base/json.h"
#include "engine/base/unicode.h"

enum {
    PIECE_LIMIT_BYTES = 2 * CHAT_MESSAGE_LIMIT_BYTES, /* of JSON that is parsed at once */
    SMALL_FILE_BYTES = 4 << 20,
    ESCAPE_BYTES = sizeof "\\u0000" - 1,
};

struct place {
    char text[512];
};

static struct place place_of(const struct import *in)
{
    char chat[32] = "", message[32] = "";
    if (in->chats_passed)
        snprintf(chat, sizeof chat, ", chat %zu", in->chats_passed + 1);
    if (in->message_number)
        snprintf(message, sizeof message, ", message %zu", in->message_number);
    struct place place;
    snprintf(place.text, sizeof place.text, "%.400s%s%s", in->name, chat, message);
    return place;
}

void import_refuse(struct import *in, const char *subject, const char *problem)
{
    database_fail(in->db, "%s: \"%.80s\" %s", place_of(in).text, subject, problem);
}

void import_leave_out(struct import *in, const char *what, size_t count)
{
    if (count == 0)
        return;
    struct imported *done = &in->done;
    struct omission *kind = done->left_out, *last = kind + COUNT_OF(done->left_out) - 1;
    char name[sizeof kind->what] = "";
    memcpy(name, what, utf8_whole_size(what, strnlen(what, sizeof name - 1)));
    while (kind < last && kind->count && strcmp(kind->what, name) != 0)
        kind++;
    snprintf(kind->what, sizeof kind->what, "%s", kind < last ? name : "other parts");
    kind->count += count;
}

/* The UTF-16 unit that an escape at `at` stands for, or -1. */
static long escaped_unit(const char *at, const char *end)
{
    if (end - at < ESCAPE_BYTES || at[0] != '\\' || at[1] != 'u')
        return -1;
    char digits[] = {at[2], at[3], at[4], at[5], '\0'};
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

/* Programs that cut text in UTF-16 leave halves of characters, which UTF-8 cannot hold. They, and
 * NULs, become U+FFFD. `mended` stays empty if there are none. */
static void mend_escapes(struct import *in, struct excerpt text, struct buffer *mended)
{
    for (const char *at = text.start; at < text.end && (at = memchr(at, '\\', text.end - at));) {
        long unit = escaped_unit(at, text.end);
        if (unit >> 10 == 0x36 && escaped_unit(at + ESCAPE_BYTES, text.end) >> 10 == 0x37) {
            at += ESCAPE_BYTES;
        } else if (unit == 0 || unit >> 11 == 0x1b) {
            if (!mended->size)
                buffer_append(mended, text.start, excerpt_bytes(text));
            if (!mended->failed)
                memcpy(mended->data + (at - text.start), "\\ufffd", ESCAPE_BYTES);
            import_leave_out(in, "broken characters", 1);
        }
        at += at + 1 < text.end ? 2 : 1;
    }
}

static json_t *parse_mended(struct import *in, struct excerpt text, const char *name)
{
    struct buffer mended = {0};
    mend_escapes(in, text, &mended);
    json_t *value = json_parse(mended.size ? mended.data : text.start, excerpt_bytes(text), name,
                               &in->db->error);
    buffer_free(&mended);
    return value;
}

/* One stray quote misleads the outline, so in a file that a person may have edited, the parser is
 * asked for the line. */
static void find_faulty_line(struct import *in)
{
    struct buffer rest = {0};
    outline_without(in->text, (struct excerpt){in->text.start, in->document}, &rest);
    if (!rest.failed)
        json_decref(parse_mended(in, (struct excerpt){rest.data, rest.data + rest.size}, in->name));
    buffer_free(&rest);
}

json_t *import_parse(struct import *in, struct excerpt text, struct excerpt list)
{
    if (excerpt_bytes(text) - excerpt_bytes(list) > PIECE_LIMIT_BYTES)
        database_fail(in->db, "%s is too large: a message takes at most %d MiB of JSON",
                      place_of(in).text, PIECE_LIMIT_BYTES >> 20);
    struct buffer rest = {0};
    if (list.start && !in->db->failed) {
        outline_without(text, list, &rest);
        if (database_allocated(in->db, !rest.failed))
            text = (struct excerpt){rest.data, rest.data + rest.size};
    }
    json_t *value = in->db->failed ? NULL : parse_mended(in, text, place_of(in).text);
    if (!value && !in->db->failed && excerpt_bytes(in->text) <= SMALL_FILE_BYTES)
        find_faulty_line(in);
    in->db->failed = !value;
    buffer_free(&rest);
    return value;
}

bool import_go_on(struct import *in, const char *at)
{
    staging_pause(&in->staging);
    if (!in->db->failed)
        in->db->failed = !progress_report(in->progress, "importing", (double)(at - in->text.start),
                                          (double)excerpt_bytes(in->text), &in->db->error);
    return !in->db->failed;
}

bool import_take_item(struct import *in, struct excerpt *list, struct excerpt *item)
{
    return list->start && outline_take_item(list, item) && import_go_on(in, item->start);
}

char *import_copy_text(struct import *in, const json_t *object, const char *key, const char *absent)
{
    const char *text = absent;
    if (json_has(object, key) && !json_get_string(object, key, &text))
        import_refuse(in, key, "should be text");
    char *copy = text ? strdup(text) : NULL;
    database_allocated(in->db, copy || !text);
    return copy;
}

static void add_paragraph(struct buffer *text, const char *words)
{
    buffer_add(text, text->size && *words ? "\n\n" : "");
    buffer_add(text, words);
}

void import_add_words(struct import *in, const json_t *content, struct buffer *text,
                      struct buffer *thinking)
{
    const json_t *part;
    size_t index;
    if (json_is_string(content))
        add_paragraph(text, json_string_value(content));
    else if (content && !json_is_array(content) && !json_is_null(content))
        import_refuse(in, "content", "should be text, or a list of parts");
    json_array_foreach (content, index, part) {
        const char *words = json_string_value(part), *kind = "parts that are not text";
        if (words || json_get_string(part, "text", &words)) {
            add_paragraph(text, words);
        } else if (thinking && json_get_string(part, "thinking", &words)) {
            add_paragraph(thinking, words);
        } else {
            if (!json_get_string(part, "type", &kind))
                json_get_string(part, "content_type", &kind);
            import_leave_out(in, strstr(kind, "image") ? "images" : kind, 1);
        }
    }
    database_allocated(in->db, !text->failed && !(thinking && thinking->failed));
}

void import_start_chat(struct import *in, const json_t *heading)
{
    import_end_chat(in, 0);
    in->in_chat = true;
    in->chat = (struct chat){.title = import_copy_text(in, heading, "title", ""),
                             .created = time(NULL),
                             .updated = time(NULL),
                             .settings.sampling = CHAT_SAMPLING_UNSET};
    import_add_system(in, json_object_get(heading, "system"));
}

void import_add_system(struct import *in, const json_t *content)
{
    struct buffer words = {0};
    import_add_words(in, content, &words, NULL);
    if (words.data && (!in->system.data || strcmp(in->system.data, words.data) != 0))
        add_paragraph(&in->system, words.data);
    database_allocated(in->db, !in->system.failed);
    if (in->system.size > CHAT_MESSAGE_LIMIT_BYTES)
        import_refuse(in, "system", "messages are together longer than one message may be");
    buffer_free(&words);
}

int64_t import_store(struct import *in, struct chat_message m)
{
    if (!in->db->failed && strlen(m.content) > CHAT_MESSAGE_LIMIT_BYTES)
        database_fail(in->db, "%s is too long: the limit is %d MiB", place_of(in).text,
                      CHAT_MESSAGE_LIMIT_BYTES >> 20);
    if (in->db->failed)
        return 0;
    if (m.role == CHAT_ASSISTANT && !m.thinking)
        thinking_split((char *)m.content, &m);
    if (!in->chat.id) {
        in->chat.id = rows_write_chat(in->db, &in->chat);
        staging_note(&in->staging, in->chat.id, 0);
        rows_offer_title(in->db, in->chat.id, m.content);
    }
    in->done.messages++;
    return in->last_message = rows_write_message(in->db, in->chat.id, &m);
}

void import_end_chat(struct import *in, int64_t leaf)
{
    if (in->chat.id) {
        struct chat_settings settings = in->chat.settings;
        settings.system = in->system.data;
        rows_write_settings(in->db, in->chat.id, &settings);
        rows_write_ends(in->db, in->chat.id, 0, in->last_message);
        staging_note(&in->staging, in->chat.id, leaf ? leaf : in->last_message);
        in->done.last_chat = in->chat.id;
        in->done.chats++;
    } else if (in->in_chat) {
        import_leave_out(in, "chats with no text", 1);
    }
    chat_free(&in->chat);
    buffer_free(&in->system);
    in->chats_passed += in->in_chat;
    in->in_chat = false;
    in->last_message = 0;
    in->message_number = 0;
}
