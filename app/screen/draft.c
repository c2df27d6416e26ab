/* What the user writes: sending it, never losing it, and editing an earlier message. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "app/output/console.h"
#include "app/screen/state.h"
#include "data/recent.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "tui/keys/editor.h"

/* The history is read whole at every start, and what was sent is in its chat anyway. */
enum { SENT_HISTORY_LIMIT_BYTES = 64 << 10 };
enum { QUOTED_BYTES = 32, LEAVING_WAIT_S = 1 };

bool draft_remember(struct screen *s, const char *text)
{
    if (!*text)
        return true;
    editor_remember(text);
    return recent_add_input(s->db, s->chat.stored.id, text, &(struct error){0}) && s->saver;
}

static void gather(void *lines, const char *text)
{
    buffer_printf(lines, "%s\n\n", text);
}

void draft_rescue(struct screen *s)
{
    struct error why;
    if (recent_write_inputs(s->db, LEAVING_WAIT_S, &why))
        return;
    struct buffer lines = {0};
    recent_unwritten_inputs(s->db, gather, &lines);
    char *path = outside_write_temporary(buffer_text(&lines), &s->error);
    console_notice("%s. What you typed last is %s%s", why.message, path ? "in " : "this:\n",
                   path ? path : buffer_text(&lines));
    free(path);
    buffer_free(&lines);
}

static void recall(void *context, const char *text)
{
    (void)context;
    editor_remember(text);
}

void draft_load_history(struct screen *s)
{
    editor_forget_all();
    report(s, recent_inputs(s->db, recall, NULL, &s->error));
}

void draft_put_away(struct screen *s)
{
    char *text = strdup(editor_text());
    char *hidden = editor_leave_history() ? strdup(editor_text()) : NULL;
    editor_set("");
    draft_remember(s, hidden ? hidden : "");
    draft_remember(s, text ? text : "");
    free(hidden);
    free(text);
}

bool draft_paste(struct screen *s, const char *text)
{
    if (strlen(editor_text()) + strlen(text) > PASTE_LIMIT_BYTES)
        return fail(&s->error, "That paste would take the draft over %d MiB, so it was dropped.",
                    PASTE_LIMIT_BYTES >> 20);
    editor_insert(text);
    return true;
}

/* A message that has been stored counts as sent, even if no reply can be started. */
static bool send_message(struct screen *s, int64_t parent, const char *message)
{
    int64_t leaf_before = s->chat.stored.leaf;
    if (!chat_add(s, parent, CHAT_USER, message))
        return false;
    s->draft.sent.message = s->chat.stored.leaf;
    s->draft.sent.leaf_before = leaf_before;
    s->draft.sent.was_edit = s->draft.set_aside;
    report(s, reply_begin(s));
    return true;
}

static bool send_or_queue(struct screen *s, const char *message)
{
    struct draft *d = &s->draft;
    transcript_follow(&s->page.transcript);
    if (d->set_aside) {
        reply_stop(s);
        return send_message(s, d->edited_parent, message);
    }
    if (!s->reply.request)
        return send_message(s, s->chat.stored.leaf, message);
    buffer_printf(&d->queued, "%s%s", d->queued.size ? "\n\n" : "", message);
    return !d->queued.failed || fail_memory(&s->error);
}

/* The slashes before a first word that could name a command: one runs it, and more send it as text
 * with one fewer. "/usr/bin is full" and "// a comment" have none. */
static size_t command_slashes(const char *text)
{
    size_t slashes = strspn(text, "/");
    const char *end = text + slashes + strspn(text + slashes, "abcdefghijklmnopqrstuvwxyz");
    return end > text + slashes && (!*end || isspace((unsigned char)*end)) ? slashes : 0;
}

static char *with_files(const struct draft *d, const char *text)
{
    struct buffer message = {0};
    attachments_write(&d->files, &message);
    buffer_add(&message, text);
    return buffer_take(&message);
}

static bool send_draft(struct screen *s, const char *text)
{
    if (!text[strspn(text, " \t\n")] && !s->draft.files.count) {
        transcript_follow(&s->page.transcript);
        return true;
    }
    char *message = with_files(&s->draft, text + (command_slashes(text) > 1));
    bool ok = message ? send_or_queue(s, message) : fail_memory(&s->error);
    free(message);
    if (ok) {
        attach_drop(s, "");
        draft_stop_editing(s);
    }
    return ok;
}

/* While a draft waits for the chats, more may be typed. */
static void put_back(const char *text)
{
    char *both = string_format("%s%s%s", text, *editor_text() ? "\n" : "", editor_text());
    editor_set(both ? both : text);
    free(both);
}

bool draft_submit(struct screen *s)
{
    char *text = strdup(editor_text());
    if (!text)
        return fail_memory(&s->error);
    editor_set("");
    bool asks_help = strcmp(text, "/") == 0 || strcmp(text, "/?") == 0;
    bool ok = asks_help                    ? perform(s, ACTION_HELP, "")
              : command_slashes(text) == 1 ? dispatch_command(s, text)
                                           : send_draft(s, text);
    if (!ok)
        put_back(text);
    else if (!s->leaving && strlen(text) <= SENT_HISTORY_LIMIT_BYTES)
        draft_remember(s, text);
    free(text);
    return ok;
}

bool draft_send_queued(struct screen *s)
{
    struct buffer *queued = &s->draft.queued;
    bool ok = !queued->size || send_message(s, s->chat.stored.leaf, queued->data);
    if (ok)
        buffer_free(queued);
    draft_unqueue(s);
    return ok;
}

/* Attaches the files with which `message` starts, and returns the rest of it. */
static const char *take_files(struct screen *s, const char *message)
{
    const char *rest = attachments_take(&s->draft.files, message);
    attach_count(s, false);
    return rest;
}

/* Makes the draft one that would send `message`. */
static void take_message(struct screen *s, const char *message)
{
    const char *words = take_files(s, message);
    editor_set(command_slashes(words) ? "/" : "");
    editor_insert(words);
}

void draft_unqueue(struct screen *s)
{
    struct buffer *queued = &s->draft.queued;
    if (queued->size) {
        buffer_printf(queued, "%s%s", *editor_text() ? "\n\n" : "", editor_text());
        take_message(s, buffer_text(queued));
    }
    buffer_free(queued);
}

static bool start_editing(struct screen *s, int index, int64_t parent, const char *message)
{
    draft_stop_editing(s);
    draft_unqueue(s);
    if (!(s->draft.set_aside = with_files(&s->draft, editor_text())))
        return fail_memory(&s->error);
    attach_drop(s, "");
    s->draft.edited_parent = parent;
    s->chat.selected = index;
    s->mode = MODE_CHAT;
    take_message(s, message);
    transcript_show(&s->page.transcript, index, false);
    return true;
}

bool draft_edit_message(struct screen *s)
{
    int index = chat_target(s, CHAT_USER);
    if (index < 0)
        return fail(&s->error, "There is no message of yours to edit yet.");
    const struct chat_message *m = &s->chat.stored.messages[index];
    if (!start_editing(s, index, m->parent, m->content))
        return false;
    attach_note_changes(s);
    return true;
}

bool draft_take_back(struct screen *s)
{
    struct draft *d = &s->draft;
    const struct chat *chat = &s->chat.stored;
    int index = (int)chat->count - 1;
    int64_t parent = chat->messages[index].parent;
    char *message = strdup(chat->messages[index].content);
    bool ok = message ? chat_remove_last(s, d->sent.leaf_before) : fail_memory(&s->error);
    if (ok && d->sent.was_edit) {
        ok = start_editing(s, MIN(index, (int)chat->count - 1), parent, message);
    } else if (ok) {
        draft_stop_editing(s);
        buffer_add(&d->queued, message);
        draft_unqueue(s);
    }
    free(message);
    return ok;
}

void draft_stop_editing(struct screen *s)
{
    if (!s->draft.set_aside)
        return;
    draft_put_away(s);
    attach_drop(s, "");
    editor_set(take_files(s, s->draft.set_aside));
    free(s->draft.set_aside);
    s->draft.set_aside = NULL;
}

static void describe_queued(const char *message, struct buffer *status)
{
    size_t size = utf8_whole_size(message, MIN(strcspn(message, "\n"), QUOTED_BYTES));
    buffer_printf(status, " · \"%.*s%s\" is sent when this reply ends", (int)size, message,
                  message[size] ? "…" : "");
}

void draft_describe(const struct draft *d, struct buffer *status)
{
    if (d->set_aside)
        buffer_add(status, " · editing");
    if (d->queued.size)
        describe_queued(d->queued.data, status);
    attach_describe(d, status);
}

void draft_close(struct draft *d)
{
    attachments_free(&d->files);
    buffer_free(&d->queued);
    free(d->set_aside);
}
