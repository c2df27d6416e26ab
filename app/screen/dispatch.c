/* From a key or a command to an action, or to the draft. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "app/cli/suggest.h"
#include "app/screen/state.h"
#include "tui/keys/editor.h"

enum { LONGEST_COMMAND_BYTES = 64 };

static void explain_unknown(struct screen *s, const char *typed, const struct offers *all,
                            const struct offers *matches)
{
    struct suggestion nearest = suggestion_for(typed, strlen(typed));
    struct buffer names = {0};
    for (size_t i = 0; i < all->count; i++)
        suggestion_offer(&nearest, all->items[i].text);
    for (size_t i = 0; i < matches->count; i++) {
        buffer_add(&names, !i ? "" : i + 1 < matches->count ? ", " : " or ");
        buffer_add(&names, matches->items[i].text);
    }
    if (matches->count)
        fail(&s->error, "%s could be %s.", typed, buffer_text(&names));
    else if (nearest.word)
        fail(&s->error, "There is no %s. Did you mean %s?", typed, nearest.word);
    else
        fail(&s->error,
             "There is no %s; /help lists the commands. To send it as text, start with //.", typed);
    buffer_free(&names);
}

/* The command of the one offer that starts with `typed`; NULL for none, or several. */
static const struct binding *only_match(const struct offers *offers, const char *typed)
{
    const char *name = NULL;
    for (size_t i = 0; i < offers->count; i++) {
        const char *offered = offers->items[i].text;
        if (strncmp(offered, typed, strlen(typed)) != 0)
            continue;
        if (name)
            return NULL;
        name = offered + 1;
    }
    return name ? binding_for_command(name, strlen(name)) : NULL;
}

/* A whole name; else the start of just one command's first name; else of any of its names. */
static const struct binding *find_command(struct screen *s, const char *line, size_t size)
{
    const struct binding *binding = binding_for_command(line + 1, size - 1);
    if (binding)
        return binding;
    char typed[LONGEST_COMMAND_BYTES];
    snprintf(typed, sizeof typed, "%.*s", (int)size, line);
    struct offers first_names = {0}, matches = {0};
    offers_find(&first_names, "/");
    offers_find(&matches, typed);
    binding = only_match(&first_names, typed);
    if (!binding && !(binding = only_match(&matches, typed)))
        explain_unknown(s, typed, &first_names, &matches);
    offers_clear(&first_names);
    offers_clear(&matches);
    return binding;
}

bool dispatch_command(struct screen *s, const char *line)
{
    size_t size = strcspn(line, " \t\n");
    const struct binding *b = find_command(s, line, size);
    if (!b)
        return false;
    const char *rest = line + size + strspn(line + size, " \t\n");
    size_t length = strlen(rest);
    while (length && strchr(" \t\n", rest[length - 1]))
        length--;
    if (length ? !b->argument : b->argument && *b->argument != '[')
        return fail(&s->error, "Write it as %s%s", binding_usage(b).text,
                    length ? ", with nothing after it." : "");
    char *argument = strndup(rest, length);
    bool ok = argument ? perform(s, b->action, argument) : fail_memory(&s->error);
    free(argument);
    return ok;
}

/* Tab, the arrows while there are offers, and Enter on a chosen folder. False if the key is not for
 * them. */
static bool complete(struct screen *s, const struct stroke *stroke, enum action action)
{
    bool back = strcmp(stroke->name, "Up") == 0 || strcmp(stroke->name, "Shift-Tab") == 0;
    char *draft = NULL;
    if (action == ACTION_SEND && s->offers.count && s->offers.chosen >= 0 &&
        offers_want_file(editor_text())) {
        offers_find(&s->offers, editor_text());
    } else if (action == ACTION_COMPLETE && *editor_text() == '/') {
        if (!s->offers.count)
            offers_find(&s->offers, editor_text());
        draft = offers_complete(&s->offers, editor_text());
    } else if (s->offers.count && (back || strcmp(stroke->name, "Down") == 0)) {
        draft = offers_step(&s->offers, back ? -1 : 1);
    } else {
        return false;
    }
    if (draft)
        editor_set(draft);
    free(draft);
    return true;
}

/* Readline has first claim to a few keys: amid a search, to leave vi's insert mode, to delete. */
static bool is_for_editor(const struct stroke *stroke, enum action action)
{
    switch (action) {
    case ACTION_NONE:
    case ACTION_SEND:
    case ACTION_COMPLETE:
    case ACTION_SEARCH_HISTORY:
        return stroke->bytes[0] != '\0';
    case ACTION_BACK:
        return editor_is_busy() || editor_is_inserting();
    case ACTION_QUIT:
        return editor_is_busy() || *editor_text();
    default:
        return false;
    }
}

static void press_in_chat(struct screen *s, const struct stroke *stroke, enum action action)
{
    if (!editor_is_busy() && complete(s, stroke, action))
        return;
    offers_clear(&s->offers);
    if (stroke->kind == STROKE_PASTE) {
        report(s, draft_paste(s, stroke->text));
        return;
    }
    if (is_for_editor(stroke, action)) {
        enum editor_result result = editor_press(stroke, s->page.draft_width);
        action = result == EDITOR_ACCEPTED   ? ACTION_SEND
                 : result == EDITOR_EXTERNAL ? ACTION_EDITOR
                                             : ACTION_NONE;
        bool typed = stroke->kind == STROKE_CHARACTER || strcmp(stroke->name, "Backspace") == 0;
        if (typed && !action && !editor_is_busy())
            offers_find(&s->offers, editor_text());
    }
    if (action)
        report(s, perform(s, action, ""));
}

/* While a chat is being renamed, keys such as Delete and Home are not for the list. */
static bool is_for_new_title(const struct screen *s, enum action action)
{
    return s->mode == MODE_CHATS && s->chooser.renaming && action != ACTION_CHOOSE &&
           action != ACTION_BACK && action != ACTION_REDRAW && action != ACTION_SUSPEND;
}

void dispatch_stroke(struct screen *s, const struct stroke *stroke)
{
    enum action action = action_for_key(s->mode, stroke->name);
    if (stroke->kind == STROKE_BACKGROUND) {
        s->detected_background = background_named(stroke->name);
        tune_apply_theme(s);
    } else if (stroke->kind == STROKE_LONG_PASTE) {
        notify(s, TONE_ERROR, "That paste is over %d MiB, so it was dropped.",
               PASTE_LIMIT_BYTES >> 20);
    } else if (s->mode == MODE_CHAT) {
        press_in_chat(s, stroke, action);
    } else if (action && !is_for_new_title(s, action)) {
        bool numbered = action == ACTION_COPY && *stroke->name >= '1' && *stroke->name <= '9';
        report(s, perform(s, action, numbered ? stroke->name : ""));
    } else if (screen_shows_list(s)) {
        chooser_type(&s->chooser, stroke);
    }
}
