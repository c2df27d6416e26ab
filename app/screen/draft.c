/* What the user writes: sending it, attaching files to it, and editing an earlier message. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "app/screen/state.h"
#include "data/recent.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "tui/keys/editor.h"

enum { ATTACHMENT_LIMIT_BYTES = 4 << 20, ALL_ATTACHMENTS_LIMIT_BYTES = 16 << 20 };
/* The history is read whole at every start, and what was sent is in its chat anyway. */
enum { SENT_HISTORY_LIMIT_BYTES = 64 << 10 };
enum { QUOTED_BYTES = 32 };

static void remember(struct screen *s, const char *text)
{
    if (!*text)
        return;
    editor_remember(text);
    recent_add_input(s->db, s->chat.stored.id, text, &(struct error){0});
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
    editor_set("");
    remember(s, text ? text : "");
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

bool draft_detach(struct screen *s)
{
    buffer_free(&s->draft.files);
    buffer_free(&s->draft.file_names);
    s->draft.count_request = s->draft.file_tokens = 0;
    return true;
}

/* A message that has been stored counts as sent, even if no reply can be started. */
static bool send_message(struct screen *s, int64_t parent, const char *message)
{
    if (!chat_add(s, parent, message))
        return false;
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

static bool send_draft(struct screen *s, const char *text)
{
    if (!text[strspn(text, " \t\n")] && !s->draft.files.size) {
        transcript_follow(&s->page.transcript);
        return true;
    }
    char *message =
        string_format("%s%s", buffer_text(&s->draft.files), text + (command_slashes(text) > 1));
    bool ok = message ? send_or_queue(s, message) : fail_memory(&s->error);
    free(message);
    if (ok) {
        draft_detach(s);
        draft_stop_editing(s);
    }
    return ok;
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
        editor_set(text);
    else if (!s->leaving && strlen(text) <= SENT_HISTORY_LIMIT_BYTES)
        remember(s, text);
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

static void count_files(struct screen *s)
{
    s->draft.file_tokens = 0;
    s->draft.count_request = client_send(
        s->client, &(struct request){REQUEST_COUNT, .text = buffer_text(&s->draft.files)});
}

static void add_file_name(struct draft *d, const char *name, size_t size)
{
    buffer_printf(&d->file_names, "%s%.*s", d->file_names.size ? ", " : "", (int)size, name);
}

/* Attaches the files with which `message` starts, and returns the rest of it. */
static const char *take_files(struct screen *s, const char *message)
{
    const char *rest = message;
    for (struct fold file; message_find_file(rest, &file); rest = file.after)
        add_file_name(&s->draft, file.name, file.name_size);
    if (rest != message) {
        buffer_append(&s->draft.files, message, (size_t)(rest - message));
        count_files(s);
    }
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

bool draft_edit_message(struct screen *s)
{
    int index = chat_target(s, CHAT_USER);
    if (index < 0)
        return fail(&s->error, "There is no message of yours to edit yet.");
    const struct chat_message *m = &s->chat.stored.messages[index];
    draft_stop_editing(s);
    draft_unqueue(s);
    if (!(s->draft.set_aside = string_format("%s%s", buffer_text(&s->draft.files), editor_text())))
        return fail_memory(&s->error);
    draft_detach(s);
    s->draft.edited_parent = m->parent;
    s->chat.selected = index;
    s->mode = MODE_CHAT;
    take_message(s, m->content);
    transcript_show(&s->page.transcript, index, false);
    return true;
}

void draft_stop_editing(struct screen *s)
{
    if (!s->draft.set_aside)
        return;
    draft_put_away(s);
    draft_detach(s);
    editor_set(take_files(s, s->draft.set_aside));
    free(s->draft.set_aside);
    s->draft.set_aside = NULL;
}

static bool read_attachment(const char *path, struct buffer *text, struct error *err)
{
    if (!outside_check_file(path, err) || !text_read(path, ATTACHMENT_LIMIT_BYTES, text, err))
        return false;
    while (text->size && text->data[text->size - 1] == '\n')
        buffer_truncate(text, text->size - 1);
    return text->size || fail(err, "%s is empty.", path);
}

bool draft_attach(struct screen *s, const char *typed)
{
    char *path = outside_path(typed);
    struct buffer text = {0};
    bool ok = path ? read_attachment(path, &text, &s->error) : fail_memory(&s->error);
    if (ok && s->draft.files.size + text.size > ALL_ATTACHMENTS_LIMIT_BYTES)
        ok = fail(&s->error, "%s would take this message's files over %d MiB; send them first.",
                  path, ALL_ATTACHMENTS_LIMIT_BYTES >> 20);
    if (ok) {
        char *name = basename(path);
        for (char *at; (at = strpbrk(name, "\"\n"));)
            *at = '_';
        buffer_printf(&s->draft.files,
                      ATTACHMENT_OPEN "%s" ATTACHMENT_NAME_END "%s" ATTACHMENT_CLOSE, name,
                      text.data);
        add_file_name(&s->draft, name, strlen(name));
        count_files(s);
    }
    buffer_free(&text);
    free(path);
    return ok;
}

void draft_hear_count(struct screen *s, const struct event *event)
{
    const struct model_facts *model = meter_model(&s->meter);
    s->draft.count_request = 0;
    s->draft.file_tokens = event->error ? 0 : event->count;
    if (model && s->draft.file_tokens >= model->context)
        notify(s, TONE_WARNING,
               "That is %d tokens, and the context holds %d. /detach drops it; --context raises "
               "the limit.",
               s->draft.file_tokens, model->context);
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
    if (d->files.size)
        buffer_printf(status, " · attached: %s", buffer_text(&d->file_names));
    if (d->file_tokens)
        buffer_printf(status, ", %d tokens", d->file_tokens);
}

void draft_close(struct draft *d)
{
    buffer_free(&d->files);
    buffer_free(&d->file_names);
    buffer_free(&d->queued);
    free(d->set_aside);
}
