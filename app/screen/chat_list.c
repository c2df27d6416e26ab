/* All the user's chats: listing, searching, deleting, and moving them to and from files. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "app/screen/state.h"
#include "data/transfer.h"
#include "engine/base/file.h"

static char *describe_date(int64_t seconds, bool scripted)
{
    time_t now = time(NULL), then = (time_t)seconds;
    struct tm today, day;
    if (!localtime_r(&now, &today) || !localtime_r(&then, &day))
        return strdup("");
    int days = today.tm_year == day.tm_year ? today.tm_yday - day.tm_yday : -1;
    const char *format = days == 0   ? "today %H:%M"
                         : days == 1 ? "yesterday %H:%M"
                         : days > 1  ? "%-d %b"
                                     : "%-d %b %Y";
    char text[48];
    return string_format("%s%s", scripted ? "script · " : "",
                         strftime(text, sizeof text, format, &day) ? text : "");
}

bool chat_list_fill(struct screen *s)
{
    struct chooser *c = &s->chooser;
    struct chat_list list = {0};
    bool ok = chats_search(s->db, c->query.text, c->limit, &list, &s->error);
    for (size_t i = 0; ok && i < list.count; i++) {
        const struct chat_summary *chat = &list.items[i];
        struct list_item *item =
            chooser_add(c, (struct choice){.chat = chat->id,
                                           .message = chat->message,
                                           .title = strdup(chat->title),
                                           .aside = describe_date(chat->updated, chat->scripted),
                                           .detail = strdup(chat->preview)});
        ok = item || fail_memory(&s->error);
        if (ok) {
            item->match_start = chat->match_start;
            item->match_end = chat->match_end;
            item->current = chat->id == s->chat.stored.id;
        }
    }
    chat_list_free(&list);
    return ok;
}

void chat_list_describe(const struct screen *s, struct list_view *view)
{
    const struct chooser *c = &s->chooser;
    view->title = "Chats";
    view->prompt = c->renaming ? "New title: " : "Search: ";
    view->placeholder = c->renaming ? "" : "type any words, from any message";
    view->empty = *c->query.text        ? "No chat has all of those words."
                  : s->settings.no_save ? "With --no-save, stored chats are not shown."
                                        : "No chats yet. Each is saved as you write it.";
}

bool chat_list_show(struct screen *s, const char *query)
{
    if (strlen(query) > FIELD_LIMIT_BYTES)
        return fail(&s->error, "A search can have up to %d bytes.", FIELD_LIMIT_BYTES);
    chooser_open(s, MODE_CHATS, query);
    return true;
}

static void show_hit(struct screen *s, int64_t message, const struct list_item *item)
{
    struct open_chat *chat = &s->chat;
    snprintf(chat->marked, sizeof chat->marked, "%.*s", (int)(item->match_end - item->match_start),
             item->detail + item->match_start);
    for (size_t i = 0; i < chat->stored.count; i++) {
        const struct message_view *m = &chat->views[i];
        if (m->id != message)
            continue;
        const char *open = m->from_user ? message_after_files(m->text) : m->text;
        chat->unfolded |= !strstr(open, chat->marked);
        transcript_show(&s->page.transcript, (int)i, true);
    }
}

static bool finish_renaming(struct screen *s, int64_t chat)
{
    struct chooser *c = &s->chooser;
    if (!chats_rename(s->db, chat, c->new_title.text, &s->error))
        return false;
    c->renaming = false;
    c->stale = true;
    chat_note_unsaved(s, chat);
    return chat != s->chat.stored.id || chat_reload(s);
}

bool chat_list_choose(struct screen *s)
{
    const struct choice *choice = chooser_refresh(s);
    if (!choice)
        return true;
    if (s->chooser.renaming)
        return finish_renaming(s, choice->chat);
    if (choice->message)
        reply_stop(s); /* the hit may be in another branch */
    if ((choice->message && !chats_select(s->db, choice->message, &s->error)) ||
        !chat_open(s, choice->chat))
        return false;
    s->mode = MODE_CHAT;
    if (choice->message)
        show_hit(s, choice->message, &s->chooser.items[s->chooser.chosen]);
    const struct model_facts *model = meter_model(&s->meter);
    const char *its_model = s->chat.stored.settings.model;
    if (model && its_model && strcmp(model_label(model->name), model_label(its_model)) != 0)
        notify(s, TONE_PLAIN, "This chat was held with %s; %s will answer now.",
               model_label(its_model), model->title);
    return true;
}

bool chat_list_rename(struct screen *s)
{
    const struct choice *choice = chooser_refresh(s);
    if (choice) {
        field_set(&s->chooser.new_title, choice->title);
        s->chooser.renaming = true;
    }
    return true;
}

bool chat_list_delete(struct screen *s)
{
    bool listing = s->mode == MODE_CHATS;
    if (listing && !chooser_refresh(s))
        return true;
    int64_t id = listing ? chooser_refresh(s)->chat : s->chat.stored.id;
    if (!id)
        return fail(&s->error, "This chat is empty, so there is nothing to delete.");
    if (!array_reserve(&s->deleted, &s->deleted_capacity, s->deleted_count + 1, sizeof *s->deleted))
        return fail_memory(&s->error);
    if (id == s->chat.stored.id) { /* first, since both store something in the chat */
        reply_stop(s);
        draft_stop_editing(s);
    }
    struct chat *undo = &s->deleted[s->deleted_count];
    *undo = (struct chat){0};
    if (!chats_delete(s->db, id, undo, &s->error))
        return false;
    s->deleted_count++;
    s->chooser.stale = true;
    draft_load_history(s);
    if (id == s->copied_chat)
        notify(s, TONE_WARNING,
               "With --no-save, \"%s\" has only left this window, and is still stored. "
               "`hearth chats rm %" PRId64 "` deletes it.",
               undo->title, id);
    else
        notify(s, TONE_WARNING, "Deleted \"%s\". %s brings it back, until you leave.", undo->title,
               listing ? action_key(MODE_CHATS, ACTION_UNDO).text : "/undo");
    return id != s->chat.stored.id || chat_new(s);
}

bool chat_list_undo(struct screen *s)
{
    if (!s->deleted_count)
        return fail(&s->error, "No chat has been deleted since Hearth started.");
    struct chat *undo = &s->deleted[s->deleted_count - 1];
    if (!chats_restore(s->db, undo, &s->error))
        return false;
    notify(s, TONE_PLAIN, "\"%s\" is back.", undo->title);
    int64_t id = undo->id;
    chat_free(undo);
    s->deleted_count--;
    s->chooser.stale = true;
    return s->mode == MODE_CHATS || chat_open(s, id);
}

/* A name in the current folder that no file has. */
static char *unused_export_path(int64_t chat)
{
    char *path = string_format("chat-%" PRId64 ".md", chat);
    for (int attempt = 2; path && !file_is_absent(path); attempt++) {
        free(path);
        path = string_format("chat-%" PRId64 "-%d.md", chat, attempt);
    }
    return path;
}

bool chat_list_export(struct screen *s, const char *typed)
{
    int64_t id = s->chat.stored.id;
    if (!id)
        return fail(&s->error, "This chat is empty, so there is nothing to export.");
    char *path = *typed ? outside_path(typed) : unused_export_path(id);
    if (!path)
        return fail_memory(&s->error);
    const char *dot = strrchr(path, '.');
    bool json = dot && strcasecmp(dot, ".json") == 0;
    bool ok = !file_is_absent(path)
                  ? fail(&s->error, "%s is there already; give a new file's name.", path)
                  : chats_select(s->db, s->chat.stored.leaf, &s->error) &&
                        chats_export_file(s->db, id, json ? EXPORT_JSON : EXPORT_MARKDOWN, path,
                                          &s->error);
    if (ok)
        notify(s, TONE_PLAIN, "Saved %s as %s.", json ? "every branch" : "this branch", path);
    free(path);
    return ok;
}

bool chat_list_import(struct screen *s, const char *typed)
{
    char *path = outside_path(typed);
    struct imported found = {0};
    bool ok = path ? outside_check_file(path, &s->error) &&
                         chats_import_file(s->db, path, &s->waiting.for_work, &found, &s->error)
                   : fail_memory(&s->error);
    free(path);
    if (!ok || (found.last_chat && !chat_open(s, found.last_chat)))
        return false;
    struct buffer omissions = {0};
    imported_describe_omissions(&found, &omissions);
    notify(s, TONE_PLAIN, "Imported %zu chat%s, with %zu message%s%s.", found.chats,
           found.chats == 1 ? "" : "s", found.messages, found.messages == 1 ? "" : "s",
           s->settings.no_save ? ", until you leave: --no-save stores nothing" : "");
    if (omissions.size)
        notify(s, TONE_WARNING, "%s", omissions.data);
    buffer_free(&omissions);
    return true;
}
