/* A chat from the conversations.json of ChatGPT's export: a "mapping" from ids to nodes, each with
 * a parent and a message. The children of a node that is not kept take its place. */
#include <stdlib.h>

#include "data/chats/importer.h"
#include "engine/base/json.h"

enum { MOST_THINKING_STEPS = 256 };

struct node {
    const char *name;
    const json_t *json, *message;
    double time;
    size_t order; /* in the file */
    struct node *parent;
    struct node *waiting; /* the child to visit after it */
    bool visited, has_children;
    int64_t stored;                   /* its message, or else the nearest one above it */
    const struct node *thinking_from; /* the nearest thoughts above that await their reply */
    const struct node *earlier_thinking;
};

static int by_time(const void *left, const void *right)
{
    const struct node *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->order < b->order ? -1 : a->order > b->order;
}

static double read_time(const json_t *object, const char *key, double absent)
{
    double seconds = 0;
    return json_get_number(object, key, &seconds) && seconds > 0 && seconds < 0x1p53 ? seconds
                                                                                     : absent;
}

/* A reply may think in several steps, between its uses of tools. */
static void gather_thinking(struct import *in, const struct node *last, struct buffer *thinking)
{
    const struct node *steps[MOST_THINKING_STEPS];
    size_t count = 0, index;
    for (; last && count < COUNT_OF(steps); last = last->earlier_thinking)
        steps[count++] = last;
    import_leave_out(in, "long thoughts' first steps", last != NULL);
    while (count) {
        const json_t *content = json_object_get(steps[--count]->message, "content"), *thought;
        json_array_foreach (json_object_get(content, "thoughts"), index, thought)
            import_add_words(in, json_object_get(thought, "content"), thinking, NULL);
    }
}

static void store(struct import *in, struct node *node, enum chat_role role, struct buffer *text)
{
    struct buffer thinking = {0};
    gather_thinking(in, node->thinking_from, &thinking);
    bool reply = role == CHAT_ASSISTANT;
    struct chat_message m = {.parent = node->stored,
                             .role = role,
                             .content = text->data,
                             .thinking = reply && thinking.size ? thinking.data : NULL,
                             .created = (int64_t)node->time,
                             .stop = reply ? "end" : NULL,
                             .figures = STORED_FIGURES_UNSET};
    if (reply)
        json_get_string(json_object_get(node->message, "metadata"), "model_slug", &m.model);
    else
        import_leave_out(in, "thoughts with no answer", thinking.size > 0);
    node->stored = import_store(in, m);
    node->thinking_from = NULL;
    buffer_free(&thinking);
}

static void read_message(struct import *in, struct node *node)
{
    const json_t *message = node->message, *author = json_object_get(message, "author");
    const json_t *content = json_object_get(message, "content");
    const json_t *words = json_object_get(content, json_has(content, "parts") ? "parts" : "text");
    const json_t *metadata = json_object_get(message, "metadata");
    bool from_user = json_member_is(author, "role", "user");
    import_leave_out(in, "attachments", json_array_size(json_object_get(metadata, "attachments")));
    if (json_member_is(content, "content_type", "user_editable_context")) {
        import_add_system(in, json_object_get(content, "user_profile"));
        import_add_system(in, json_object_get(content, "user_instructions"));
    } else if (json_member_is(author, "role", "system")) {
        import_add_system(in, words);
    } else if (json_has(content, "thoughts")) {
        node->earlier_thinking = node->thinking_from;
        node->thinking_from = node;
    } else if (!from_user && !json_member_is(author, "role", "assistant")) {
        import_leave_out(in, "messages of tools", 1);
    } else if (json_has(message, "recipient") && !json_member_is(message, "recipient", "all")) {
        import_leave_out(in, "tool_calls", 1);
    } else {
        struct buffer text = {0};
        const char *kind = "messages with no text";
        import_add_words(in, words, &text, NULL);
        if (!words)
            json_get_string(content, "content_type", &kind);
        if (text.size)
            store(in, node, from_user ? CHAT_USER : CHAT_ASSISTANT, &text);
        else
            import_leave_out(in, kind, 1);
        buffer_free(&text);
    }
}

/* Visits whatever is above it first, without recursion: a chat may be thousands deep. */
static void visit(struct import *in, struct node *node)
{
    struct node *top = NULL;
    for (; node && !node->visited; node = node->parent) {
        node->visited = true;
        node->waiting = top;
        top = node;
    }
    for (; top && !in->db->failed; top = top->waiting) {
        if (top->parent) {
            top->parent->has_children = true;
            top->stored = top->parent->stored;
            top->thinking_from = top->parent->thinking_from;
        }
        if (json_is_object(top->message))
            read_message(in, top);
        staging_pause(&in->staging);
    }
}

static struct node *find(struct node *nodes, const json_t *places, const json_t *object,
                         const char *key)
{
    const char *name = "";
    const json_t *place =
        json_get_string(object, key, &name) ? json_object_get(places, name) : NULL;
    return place ? &nodes[json_integer_value(place)] : NULL;
}

void import_chatgpt(struct import *in, const json_t *chat)
{
    import_start_chat(in, chat);
    in->chat.created = (int64_t)read_time(chat, "create_time", (double)in->chat.created);
    in->chat.updated = (int64_t)read_time(chat, "update_time", (double)in->chat.created);
    json_t *mapping = json_object_get(chat, "mapping"), *places = json_object(), *json;
    struct node *nodes = calloc(json_object_size(mapping) + 1, sizeof *nodes);
    size_t count = 0;
    const char *name;
    if (database_allocated(in->db, nodes && places)) {
        json_object_foreach (mapping, name, json) {
            const json_t *message = json_object_get(json, "message");
            double time = read_time(message, "create_time", (double)in->chat.created);
            nodes[count] = (struct node){name, json, message, time, .order = count};
            count++;
        }
        qsort(nodes, count, sizeof *nodes, by_time);
    }
    for (size_t i = 0; i < count; i++)
        database_allocated(
            in->db, !json_object_set_new(places, nodes[i].name, json_integer((json_int_t)i)));
    for (size_t i = 0; i < count; i++)
        nodes[i].parent = find(nodes, places, nodes[i].json, "parent");
    for (size_t i = 0; i < count; i++)
        visit(in, &nodes[i]);
    for (size_t i = 0; i < count; i++)
        import_leave_out(in, "thoughts with no answer",
                         nodes[i].thinking_from && !nodes[i].has_children);
    const struct node *current = count ? find(nodes, places, chat, "current_node") : NULL;
    import_end_chat(in, current ? current->stored : 0);
    json_decref(places);
    free(nodes);
}
