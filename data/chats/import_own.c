/* Our own export, with every branch and figure. Anything amiss in it is refused. */
#include <stdlib.h>

#include "data/chats/fields.h"
#include "data/chats/importer.h"
#include "data/chats/rows.h"
#include "engine/base/json.h"

/* The ids of a chat's messages so far, in the file and in the database. Both rise. */
struct renumbering {
    struct ids {
        int64_t given, stored;
    } * items;
    size_t count, capacity;
};

static int compare_given(const void *id, const void *entry)
{
    int64_t a = *(const int64_t *)id, b = ((const struct ids *)entry)->given;
    return (a > b) - (a < b);
}

/* 0 if no message has had that id. */
static int64_t stored_id(const struct renumbering *r, int64_t given)
{
    const struct ids *found =
        r->count ? bsearch(&given, r->items, r->count, sizeof *found, compare_given) : NULL;
    return found ? found->stored : 0;
}

static int64_t last_given(const struct renumbering *r)
{
    return r->count ? r->items[r->count - 1].given : 0;
}

static int64_t read_integer(struct import *in, const json_t *object, const char *key,
                            int64_t absent)
{
    int64_t value = absent;
    if (json_has(object, key) && !json_get_integer(object, key, &value))
        import_refuse(in, key, "should be a whole number");
    return value;
}

static void read_numbers(struct import *in, const json_t *parent, const char *key,
                         const struct field *fields, void *numbers)
{
    const json_t *object = json_object_get(parent, key);
    if (json_has(parent, key) && !json_is_object(object))
        import_refuse(in, key, "should be an object");
    for (const struct field *field = fields; field->name; field++) {
        double *value = (double *)((char *)numbers + field->offset);
        *value = NAN;
        if (json_has(object, field->name) &&
            (!json_get_number(object, field->name, value) || fabs(*value) > INT32_MAX))
            import_refuse(in, field->name, "should be a number below 2^31");
    }
}

/* Takes `message`, so that a long text is not held twice while it is stored. */
static void import_message(struct import *in, json_t *message, struct renumbering *r)
{
    struct chat_message m = {.role = json_member_is(message, "role", "user") ? CHAT_USER
                                                                             : CHAT_ASSISTANT};
    if (!json_member_is(message, "role", chat_role_name(m.role)))
        import_refuse(in, "role", "should be user or assistant");
    int64_t id = read_integer(in, message, "id", 0);
    int64_t parent = read_integer(in, message, "parent", 0);
    m.parent = stored_id(r, parent);
    m.thinking = import_copy_text(in, message, "thinking", NULL);
    const char *key = m.thinking ? "answer" : "content";
    if (!(m.content = import_copy_text(in, message, key, NULL)))
        import_refuse(in, key, "is missing");
    m.created = read_integer(in, message, "created", in->chat.created);
    m.model = import_copy_text(in, message, "model", NULL);
    m.stop = import_copy_text(in, message, "stop", NULL);
    read_numbers(in, message, "figures", figure_fields, &m.figures);
    json_decref(message);
    if (id <= last_given(r))
        import_refuse(in, "id", "should be greater than that of the message before");
    if (parent && !m.parent)
        import_refuse(in, "parent", "should be 0, or the id of an earlier message");
    if (database_allocated(in->db,
                           array_reserve(&r->items, &r->capacity, r->count + 1, sizeof *r->items)))
        r->items[r->count++] = (struct ids){id, import_store(in, m)};
    chat_message_free(&m);
}

static void import_chat(struct import *in, struct excerpt text)
{
    struct excerpt messages = outline_find_list(text, "messages");
    json_t *heading = import_parse(in, text, messages);
    if (!json_is_object(heading))
        import_refuse(in, "chats", "should hold only objects");
    import_start_chat(in, heading);
    struct chat *chat = &in->chat;
    chat->created = read_integer(in, heading, "created", chat->created);
    chat->updated = read_integer(in, heading, "updated", chat->created);
    chat->settings.model = import_copy_text(in, heading, "model", NULL);
    chat->settings.scripted = json_is_true(json_object_get(heading, "scripted"));
    read_numbers(in, heading, "sampling", sampling_fields, &chat->settings.sampling);
    struct renumbering ids = {0};
    for (struct excerpt item; import_take_item(in, &messages, &item);) {
        in->message_number++;
        import_message(in, import_parse(in, item, (struct excerpt){0}), &ids);
    }
    in->message_number = 0;
    int64_t leaf = stored_id(&ids, read_integer(in, heading, "leaf", last_given(&ids)));
    if (!ids.count)
        import_refuse(in, "messages", "should be a list with a message in it");
    if (!leaf)
        import_refuse(in, "leaf", "should be the id of one of its messages");
    import_end_chat(in, leaf);
    free(ids.items);
    json_decref(heading);
}

void import_own(struct import *in, const json_t *top, struct excerpt chats)
{
    if (read_integer(in, top, "version", EXPORT_VERSION) > EXPORT_VERSION)
        import_refuse(in, "version", "is that of a newer Hearth; upgrade to import this file");
    for (struct excerpt item; import_take_item(in, &chats, &item);)
        import_chat(in, item);
}
