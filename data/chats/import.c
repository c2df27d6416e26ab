/* Chats in from a file: telling its format, and finding the chats and messages in it.
 *
 * Only one message at a time is parsed, or one of ChatGPT's chats, and it is stored at once. */
#include <string.h>
#include <sys/stat.h>

#include "data/chats/fields.h"
#include "data/chats/importer.h"
#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/base/unicode.h"

enum { DEEPEST_LIST = 2 }; /* the messages of a chat in a list of chats */

#define NO_LIST ((struct excerpt){0})

static void import_value(struct import *in, struct excerpt text, int depth);

/* What is neither a list nor holds one: a message, or one of ChatGPT's chats. */
static void import_leaf(struct import *in, struct excerpt text, int depth)
{
    in->message_number++;
    json_t *value = import_parse(in, text, NO_LIST);
    if (json_is_object(json_object_get(value, "mapping"))) {
        import_chatgpt(in, value);
    } else if (depth == 0 && !import_is_turn(value)) {
        database_fail(in->db,
                      "%s is neither an export of Hearth's or ChatGPT's, nor messages that each "
                      "have a \"role\" and a \"content\", or a \"from\" and a \"value\"",
                      in->name);
    } else {
        if (!in->in_chat) {
            import_start_turns(in, in->heading);
            in->message_number = 1;
        }
        import_turn(in, value);
    }
    json_decref(value);
}

/* Its items are the messages of a chat, which `heading` describes, or else they are chats. */
static void import_list(struct import *in, struct excerpt list, json_t *heading, int depth)
{
    import_end_chat(in, 0);
    in->heading = heading;
    size_t count = 0;
    for (struct excerpt item; import_take_item(in, &list, &item); count++)
        import_value(in, item, depth + 1);
    in->heading = NULL;
    in->in_chat |= count == 0; /* so that it is counted as one with no text */
    import_end_chat(in, 0);
}

static void import_value(struct import *in, struct excerpt text, int depth)
{
    static const char *const keys[] = {"chats", "messages", "conversations", "conversation",
                                       "items"};
    struct excerpt list = depth < DEEPEST_LIST ? outline_find_list(text, NULL) : NO_LIST;
    for (size_t i = 0; i < COUNT_OF(keys) && depth < DEEPEST_LIST && !list.start; i++)
        list = outline_find_list(text, keys[i]);
    if (!list.start) {
        import_leaf(in, text, depth);
        return;
    }
    json_t *heading = import_parse(in, text, list);
    if (json_member_is(heading, "format", EXPORT_FORMAT))
        import_own(in, heading, list);
    else
        import_list(in, list, heading, depth);
    json_decref(heading);
}

static void import_text(struct import *in)
{
    struct excerpt rest = in->text;
    for (struct excerpt value;
         outline_take_value(&rest, &value) && import_go_on(in, value.start);) {
        in->document = value.start;
        import_value(in, value, 0);
    }
    import_end_chat(in, 0);
    if (!in->document)
        database_fail(in->db, "%s is empty", in->name);
    if (!in->done.chats && in->done.left_out[0].count)
        database_fail(in->db, "%s has no text from a user or an assistant", in->name);
}

bool chats_import(struct chats *db, const char *bytes, size_t size, const char *name,
                  const struct progress *progress, struct imported *result, struct error *err)
{
    *result = (struct imported){0};
    if (size == 0)
        return fail(err, "%s is empty", name);
    if (size >= 4 && memcmp(bytes, "PK\3\4", 4) == 0)
        return fail(err, "%s is a ZIP archive; unzip it, and import its conversations.json", name);
    struct import in = {
        .db = db, .name = name, .text = {bytes, bytes + size}, .progress = progress};
    struct buffer decoded = {0};
    bool ok = true;
    if (size >= 2 && (!bytes[0] || !bytes[1] || (uint8_t)bytes[0] >= 0xfe)) { /* UTF-16 */
        ok = text_decode(bytes, size, name, &decoded, err);
        in.text = (struct excerpt){buffer_text(&decoded), buffer_text(&decoded) + decoded.size};
    }
    if (ok) {
        staging_begin(&in.staging, db);
        import_text(&in);
        ok = staging_end(&in.staging, in.done.chats, err);
    }
    if (ok)
        *result = in.done;
    buffer_free(&decoded);
    return ok;
}

void imported_describe_omissions(const struct imported *done, struct buffer *text)
{
    for (size_t i = 0; i < COUNT_OF(done->left_out) && done->left_out[i].count; i++)
        buffer_printf(text, "%s%s (%zu)",
                      i ? ", " : "Left out, as Hearth cannot keep them: ", done->left_out[i].what,
                      done->left_out[i].count);
    buffer_add(text, done->left_out[0].count ? "." : "");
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
