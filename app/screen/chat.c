/* The chat in front: its messages, its branches, and the one that is selected. */
#include <stdlib.h>

#include "app/screen/state.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

enum { TITLE_BYTES = 60 };

const char *model_label(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash && slash[1] ? slash + 1 : name;
}

static const char *ending_of(const struct chat_message *m)
{
    static const char *const endings[] = {
        [STOP_LENGTH] = "reached max-tokens",
        [STOP_CONTEXT] = "the context is full",
        [STOP_CANCELLED] = "stopped",
        [STOP_ERROR] = "failed",
    };
    if (m->role == CHAT_USER)
        return NULL;
    if (!m->stop)
        return "cut off";
    for (size_t stop = 0; stop < COUNT_OF(endings); stop++)
        if (strcmp(m->stop, reply_stop_name((enum reply_stop)stop)) == 0)
            return endings[stop];
    return NULL;
}

static struct message_view describe(const struct chat_message *m)
{
    bool from_user = m->role == CHAT_USER;
    return (struct message_view){
        .id = m->id,
        .from_user = from_user,
        .author = from_user  ? "you"
                  : m->model ? model_label(m->model)
                             : "assistant",
        .text = m->content,
        .size = strlen(m->content),
        .branch = m->branch,
        .branches = m->branches,
        .tokens_per_s = m->figures.tokens_per_s,
        .recall = m->figures.recall,
        .ending = ending_of(m),
    };
}

/* Takes `stored`. */
static bool show(struct screen *s, struct chat *stored)
{
    struct open_chat *chat = &s->chat;
    if (!array_reserve(&chat->views, &chat->view_capacity, stored->count, sizeof *chat->views)) {
        chat_free(stored);
        return fail_memory(&s->error);
    }
    chat_free(&chat->stored);
    chat->stored = *stored;
    for (size_t i = 0; i < stored->count; i++) {
        const struct stored_figures *figures = &stored->messages[i].figures;
        chat->views[i] = describe(&stored->messages[i]);
        if (!isnan(figures->prompt_tokens + figures->tokens))
            chat->context_used = (int)fmin(figures->prompt_tokens + figures->tokens, INT32_MAX);
    }
    chat->selected = MIN(chat->selected, (int)stored->count - 1);
    return true;
}

bool chat_reload(struct screen *s)
{
    struct chat stored = {0};
    return chats_load(s->db, s->chat.stored.id, &stored, &s->error) && show(s, &stored);
}

void chat_close(struct open_chat *chat)
{
    chat_free(&chat->stored);
    free(chat->system);
    free(chat->views);
    *chat = (struct open_chat){.sampling = CHAT_SAMPLING_UNSET};
}

static void leave_chat(struct screen *s)
{
    reply_stop(s);
    draft_stop_editing(s);
    chat_close(&s->chat);
    transcript_free(&s->page.transcript);
}

bool chat_new(struct screen *s)
{
    leave_chat(s);
    s->mode = s->mode == MODE_SELECT ? MODE_CHAT : s->mode;
    return tune_new_chat(s);
}

bool chat_open(struct screen *s, int64_t id)
{
    if (id == s->chat.stored.id)
        return chat_reload(s);
    struct chat stored = {0};
    if (!chats_load(s->db, id, &stored, &s->error))
        return false;
    leave_chat(s);
    s->chat.sampling = stored.settings.sampling;
    s->chat.system = stored.settings.system ? strdup(stored.settings.system) : NULL;
    bool ok = show(s, &stored);
    reply_rejoin(s);
    return ok;
}

static struct chat_settings settings_of(const struct screen *s)
{
    const struct model_facts *model = meter_model(&s->meter);
    const char *name = model ? model->name : s->chat.stored.settings.model;
    return (struct chat_settings){name, s->chat.system, s->chat.sampling, .scripted = false};
}

bool chat_save_settings(struct screen *s)
{
    struct chat_settings settings = settings_of(s);
    return !s->chat.stored.id || chats_set_settings(s->db, s->chat.stored.id, &settings, &s->error);
}

/* Left to itself, a chat that starts with a file would be named after the file's opening tag. */
static void name_after_words(struct screen *s, const char *message)
{
    struct fold file;
    if (!message_find_file(message, &file))
        return;
    const char *words = message_after_files(message);
    words += strspn(words, " \t\n");
    const char *from = *words ? words : file.name;
    size_t size = *words ? strcspn(words, "\n") : file.name_size;
    char title[TITLE_BYTES + 1] = {0};
    memcpy(title, from, utf8_whole_size(from, MIN(size, TITLE_BYTES)));
    chats_rename(s->db, s->chat.stored.id, title, &s->error);
}

bool chat_add(struct screen *s, int64_t parent, const char *text)
{
    struct chat_settings settings = settings_of(s);
    int64_t *id = &s->chat.stored.id, message;
    if (!*id) {
        if (!chats_create(s->db, &settings, id, &s->error))
            return false;
        name_after_words(s, text);
    }
    *s->chat.marked = '\0';
    return chats_add(s->db, *id, parent, CHAT_USER, text, &message, &s->error) && chat_reload(s);
}

static int focus(const struct screen *s)
{
    return s->mode == MODE_SELECT ? s->chat.selected : (int)s->chat.stored.count - 1;
}

int chat_target(const struct screen *s, enum chat_role role)
{
    int index = focus(s);
    while (index >= 0 && s->chat.stored.messages[index].role != role)
        index--;
    return index;
}

bool chat_select(struct screen *s)
{
    if (!s->chat.stored.count)
        return fail(&s->error, "There is no message to select yet.");
    const struct transcript *transcript = &s->page.transcript;
    s->mode = MODE_SELECT;
    s->chat.selected =
        transcript->detached ? transcript->top.message : (int)s->chat.stored.count - 1;
    return true;
}

void chat_move_selection(struct screen *s, int step)
{
    s->chat.selected = MAX(0, MIN(s->chat.selected + step, (int)s->chat.stored.count - 1));
    transcript_show(&s->page.transcript, s->chat.selected, false);
}

bool chat_step_branch(struct screen *s, int step)
{
    int index = focus(s);
    while (s->mode != MODE_SELECT && index >= 0 && s->chat.views[index].branches < 2)
        index--;
    if (index < 0 || s->chat.views[index].branches < 2)
        return fail(&s->error, "There is no other branch here; /retry and /edit make one.");
    int64_t message = s->chat.views[index].id;
    bool empty_reply =
        s->reply.request && message == s->reply.so_far.message && reply_is_empty(&s->reply.so_far);
    reply_stop(s);
    if (empty_reply) /* stopping removed it, which has shown another branch already */
        return true;
    s->chat.dropped = 0;
    transcript_show(&s->page.transcript, index, false);
    return chats_step_branch(s->db, message, step, &s->error) && chat_reload(s);
}

bool chat_rename(struct screen *s, const char *title)
{
    if (!s->chat.stored.id)
        return fail(&s->error, "A chat can be renamed once it has a message.");
    if (strlen(title) > FIELD_LIMIT_BYTES)
        return fail(&s->error, "A title can have up to %d bytes.", FIELD_LIMIT_BYTES);
    return chats_rename(s->db, s->chat.stored.id, title, &s->error) && chat_reload(s);
}

static bool copy_code(struct screen *s, const char *text, const char *block)
{
    char *end;
    long number = strtol(block, &end, 10);
    struct buffer code = {0};
    int count = markdown_find_code(text, strlen(text), (int)MAX(0, MIN(number, INT32_MAX)), &code);
    bool ok = !*end && number >= 1 && number <= count;
    if (!ok)
        fail(&s->error, "There is no code block %s: that message has %d.", block, count);
    ok = ok && outside_copy(s, "the code", buffer_text(&code));
    buffer_free(&code);
    return ok;
}

int chat_copy_target(const struct screen *s)
{
    return s->mode == MODE_SELECT ? s->chat.selected : chat_target(s, CHAT_ASSISTANT);
}

bool chat_copy(struct screen *s, const char *block)
{
    int index = chat_copy_target(s);
    if (index < 0)
        return fail(&s->error, "There is no reply to copy yet.");
    const struct chat_message *m = &s->chat.stored.messages[index];
    const char *text =
        m->id == s->reply.so_far.message ? buffer_text(&s->reply.so_far.text) : m->content;
    if (m->role == CHAT_ASSISTANT)
        text = message_after_thinking(text);
    if (*block)
        return copy_code(s, text, block);
    return outside_copy(s, m->role == CHAT_USER ? "the message" : "the reply", text);
}
