/* The chat in front: its messages, its branches, and the one that is selected. */
#include <stdlib.h>

#include "app/screen/state.h"
#include "engine/base/numbers.h"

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
        .thinking = m->thinking,
        .thinking_size = m->thinking ? strlen(m->thinking) : 0,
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

/* Shows the branch that ends at `leaf`, or for 0 the current one. */
static bool show_branch(struct screen *s, int64_t leaf)
{
    const struct chat *shown = &s->chat.stored;
    struct chat stored = {0};
    if (!chats_load_branch(s->db, shown->id, leaf, &stored, &s->error))
        return false;
    if (stored.newest_aside > MAX(shown->leaf, shown->newest_aside))
        notify(s, TONE_WARNING,
               "This chat has changed in another window. This one stays on its own branch; "
               "opening the chat from the list shows the latest.");
    return show(s, &stored);
}

static bool is_shown(const struct screen *s, int64_t message)
{
    for (size_t i = 0; i < s->chat.stored.count; i++)
        if (s->chat.stored.messages[i].id == message)
            return true;
    return false;
}

/* A last message that has been removed gives way to a sibling, or else to its parent. */
bool chat_reload(struct screen *s)
{
    const struct chat *shown = &s->chat.stored;
    int64_t leaf = shown->leaf;
    int64_t parent = shown->count ? shown->messages[shown->count - 1].parent : 0;
    return show_branch(s, leaf) &&
           (shown->leaf == leaf || !parent || is_shown(s, parent) || show_branch(s, parent));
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
    reply_leave(s);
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
    struct chat stored = {0};
    if (id == s->chat.stored.id && s->reply.request)
        return true;
    if (!chats_load(s->db, id, &stored, &s->error))
        return false;
    if (id == s->chat.stored.id)
        return show(s, &stored);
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

static bool create(struct screen *s, const char *first_message)
{
    struct chat_settings settings = settings_of(s);
    if (!chats_create(s->db, &settings, &s->chat.stored.id, &s->error))
        return false;
    struct attachments_title title = attachments_title(first_message);
    return !*title.text || chats_rename(s->db, s->chat.stored.id, title.text, &s->error);
}

bool chat_add(struct screen *s, int64_t parent, enum chat_role role, const char *text)
{
    int64_t message;
    if (role == CHAT_USER)
        *s->chat.marked = '\0';
    return (s->chat.stored.id || create(s, text)) &&
           chats_add(s->db, s->chat.stored.id, parent, role, text, &message, &s->error) &&
           show_branch(s, message);
}

bool chat_remove_last(struct screen *s, int64_t next_leaf)
{
    struct chat *stored = &s->chat.stored;
    if (stored->count > 1 || stored->newest_aside)
        return chats_remove_message(s->db, stored->leaf, &s->error) &&
               chats_select(s->db, next_leaf, &s->error) && show_branch(s, next_leaf);
    if (!chats_delete(s->db, stored->id, NULL, &s->error))
        return false;
    chat_free(stored);
    return true;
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
    return chats_step_branch(s->db, message, step, &s->error) && show_branch(s, 0);
}

void chat_note_unsaved(struct screen *s, int64_t renamed)
{
    if (renamed == s->copied_chat)
        notify(s, TONE_WARNING, "With --no-save, the stored chat keeps its old title.");
}

bool chat_rename(struct screen *s, const char *title)
{
    if (!s->chat.stored.id)
        return fail(&s->error, "A chat can be renamed once it has a message.");
    if (strlen(title) > FIELD_LIMIT_BYTES)
        return fail(&s->error, "A title can have up to %d bytes.", FIELD_LIMIT_BYTES);
    chat_note_unsaved(s, s->chat.stored.id);
    return chats_rename(s->db, s->chat.stored.id, title, &s->error) && chat_reload(s);
}
