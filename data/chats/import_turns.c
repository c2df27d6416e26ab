/* Chats as a plain run of messages, as the APIs of OpenAI, Anthropic and Ollama take them, and as
 * ShareGPT has them. Each member is removed once it is used, and what remains is reported. */
#include <string.h>

#include "data/chats/importer.h"
#include "engine/base/json.h"

enum speaker { USER, ASSISTANT, SYSTEM, TOOL, UNKNOWN };

static enum speaker speaker_named(const char *role)
{
    static const char *const names[UNKNOWN][6] = {
        [USER] = {"user", "human"},
        [ASSISTANT] = {"assistant", "gpt", "chatgpt", "model", "bing", "bard"},
        [SYSTEM] = {"system", "developer"},
        [TOOL] = {"tool", "function", "function_call", "observation", "ipython"},
    };
    for (int speaker = 0; speaker < UNKNOWN; speaker++)
        for (size_t i = 0; i < COUNT_OF(*names) && names[speaker][i]; i++)
            if (strcasecmp(role, names[speaker][i]) == 0)
                return speaker;
    return UNKNOWN;
}

static void leave_out_the_rest(struct import *in, json_t *object)
{
    const char *key;
    json_t *value;
    json_object_del(object, "id"); /* which only tells it from others in the file */
    json_object_foreach (object, key, value) {
        size_t size = json_array_size(value) + json_object_size(value) + json_string_length(value);
        if (size || json_is_number(value) || json_is_true(value))
            import_leave_out(in, key, json_is_array(value) ? size : 1);
    }
}

void import_start_turns(struct import *in, json_t *heading)
{
    import_start_chat(in, heading);
    json_object_del(heading, "title");
    json_object_del(heading, "system");
    leave_out_the_rest(in, heading);
}

static void take_words(struct import *in, json_t *message, const char *key, struct buffer *text,
                       struct buffer *thinking)
{
    import_add_words(in, json_object_get(message, key), text, thinking);
    json_object_del(message, key);
}

static void store_turn(struct import *in, json_t *message, const char *key, enum chat_role role)
{
    static const char *const thinking_keys[] = {"thinking", "reasoning_content", "reasoning"};
    struct buffer text = {0}, thinking = {0};
    struct buffer *thoughts = role == CHAT_ASSISTANT ? &thinking : NULL;
    if (json_has(message, "answer") && json_has(message, "thinking")) { /* `chats show --json` */
        json_object_del(message, key);
        key = "answer";
    }
    for (size_t i = 0; thoughts && i < COUNT_OF(thinking_keys); i++)
        if (json_is_string(json_object_get(message, thinking_keys[i])))
            take_words(in, message, thinking_keys[i], thoughts, NULL);
    take_words(in, message, key, &text, thoughts);
    leave_out_the_rest(in, message);
    buffer_add(&text, "");
    if (!text.size && !thinking.size)
        import_leave_out(in, "messages with no text", 1);
    else if (database_allocated(in->db, !text.failed))
        import_store(in, (struct chat_message){.parent = in->last_message,
                                               .role = role,
                                               .content = text.data,
                                               .thinking = thinking.size ? thinking.data : NULL,
                                               .created = in->chat.created,
                                               .stop = role == CHAT_ASSISTANT ? "end" : NULL,
                                               .figures = STORED_FIGURES_UNSET});
    buffer_free(&text);
    buffer_free(&thinking);
}

bool import_is_turn(const json_t *value)
{
    return json_has(value, "role") || json_has(value, "from");
}

void import_turn(struct import *in, json_t *message)
{
    const char *role_key = json_has(message, "role") ? "role" : "from", *role = "";
    const char *key = json_object_get(message, "value") ? "value" : "content";
    if (!import_is_turn(message) || !json_get_string(message, role_key, &role))
        import_refuse(in, "role", "is missing, or is not text");
    enum speaker speaker = speaker_named(role);
    if (speaker == UNKNOWN)
        import_refuse(in, role, "is not a role that Hearth has: use system, user or assistant");
    json_object_del(message, role_key);
    if (speaker == TOOL) {
        import_leave_out(in, "messages of tools", 1);
    } else if (speaker == SYSTEM) {
        import_add_system(in, json_object_get(message, key));
        json_object_del(message, key);
        leave_out_the_rest(in, message);
    } else {
        store_turn(in, message, key, speaker == USER ? CHAT_USER : CHAT_ASSISTANT);
    }
}
