/* From a key or a command to the function that does what it asks. */
#include <stdlib.h>
#include <string.h>

#include "app/screen/state.h"
#include "app/suggest.h"
#include "engine/base/clock.h"
#include "tui/keys/editor.h"

enum { WHEEL_ROWS = 3, FAR = 1 << 24 };
/* A Ctrl-C this soon after a reply's end was meant for the reply, not for the draft. */
static const double LATE_STOP_S = 1.5;

static bool in_list(const struct screen *s)
{
    return s->mode & (MODE_CHATS | MODE_MODELS);
}

static bool stop(struct screen *s)
{
    bool working = s->model.request || reply_is_pending(s);
    if (s->model.request)
        models_stop_loading(s);
    reply_stop(s);
    if (working || clock_seconds() - s->reply_ended_s < LATE_STOP_S)
        return true;
    if (s->draft.set_aside)
        draft_stop_editing(s);
    else if (*editor_text() || editor_is_busy())
        draft_put_away(s);
    else
        notify(s, TONE_PLAIN, "Nothing is running. Ctrl-D leaves.");
    return true;
}

static bool go_back(struct screen *s)
{
    if (in_list(s) && s->chooser.renaming) {
        s->chooser.renaming = false;
    } else if (s->mode == MODE_NEURONS && s->neurons.opened) {
        s->neurons.opened = false;
    } else if (s->mode != MODE_CHAT) {
        s->mode = MODE_CHAT;
    } else {
        draft_stop_editing(s);
        meter_set_preview(&s->meter, NULL);
        *s->chat.marked = '\0';
    }
    return true;
}

/* The key that opens a view closes it too. */
static bool toggle_mode(struct screen *s, enum mode mode)
{
    s->mode = s->mode == mode ? MODE_CHAT : mode;
    s->page.help_top = 0;
    return true;
}

static bool toggle(bool *flag)
{
    *flag = !*flag;
    return true;
}

static bool toggle_mouse(struct screen *s)
{
    toggle(&s->settings.mouse);
    terminal_set_mouse(s->terminal, s->settings.mouse);
    return notify(s, TONE_PLAIN,
                  s->settings.mouse ? "The wheel scrolls; hold Shift to select text."
                                    : "The mouse selects text; PgUp and PgDn scroll.");
}

static void move_by(struct screen *s, int rows, int items)
{
    if (in_list(s))
        chooser_move(s, items);
    else if (s->mode == MODE_HELP)
        s->page.help_top += rows;
    else
        transcript_scroll(&s->page.transcript, rows);
}

static void move_to_end(struct screen *s, int direction)
{
    if (s->mode == MODE_SELECT)
        chat_move_selection(s, direction * FAR);
    else if (s->mode != MODE_CHAT)
        move_by(s, direction * FAR, direction * FAR);
    else if (direction < 0)
        transcript_show(&s->page.transcript, 0, false);
    else
        transcript_follow(&s->page.transcript);
}

/* False if the action is not a move. */
static bool move(struct screen *s, enum action action)
{
    int direction = action == ACTION_PAGE_UP || action == ACTION_SCROLL_UP ||
                            action == ACTION_TOP || action == ACTION_UP
                        ? -1
                        : 1;
    bool page = action == ACTION_PAGE_UP || action == ACTION_PAGE_DOWN;
    bool step = action == ACTION_UP || action == ACTION_DOWN;
    if (page && s->mode & (MODE_CHAT | MODE_SELECT))
        transcript_scroll_pages(&s->page.transcript, direction);
    else if (page)
        move_by(s, direction * s->page.rows * 3 / 4, direction * s->page.rows / 3);
    else if (step && s->mode == MODE_SELECT)
        chat_move_selection(s, direction);
    else if (step || action == ACTION_SCROLL_UP || action == ACTION_SCROLL_DOWN)
        move_by(s, direction * (step ? 1 : WHEEL_ROWS), direction);
    else if (action == ACTION_TOP || action == ACTION_BOTTOM)
        move_to_end(s, direction);
    else
        return false;
    return true;
}

/* The actions whose meaning depends on what is in front, or that take a line or two. */
static bool act_on_screen(struct screen *s, enum action action, const char *argument)
{
    switch (action) {
    case ACTION_CHOOSE:
        return s->mode == MODE_CHATS ? chat_list_choose(s) : models_choose(s);
    case ACTION_RENAME:
        return s->mode == MODE_CHATS ? chat_list_rename(s) : chat_rename(s, argument);
    case ACTION_CHATS:
        return s->mode == MODE_CHATS ? toggle_mode(s, MODE_CHATS) : chat_list_show(s, "");
    case ACTION_MODEL:
        return s->mode == MODE_MODELS ? toggle_mode(s, MODE_MODELS) : models_load(s, argument);
    case ACTION_NEW:
        s->mode = MODE_CHAT;
        return chat_new(s);
    case ACTION_PREVIOUS_BRANCH:
    case ACTION_NEXT_BRANCH:
        return chat_step_branch(s, action == ACTION_NEXT_BRANCH ? 1 : -1);
    case ACTION_HELP:
    case ACTION_NEURONS:
        return toggle_mode(s, action == ACTION_HELP ? MODE_HELP : MODE_NEURONS);
    case ACTION_FOLD:
        return toggle(&s->chat.unfolded);
    case ACTION_PANEL:
        return toggle(&s->settings.panel);
    case ACTION_QUIT:
        return s->leaving = true;
    case ACTION_NEW_LINE:
        editor_insert("\n");
        return true;
    case ACTION_REDRAW:
        terminal_reset(s->terminal);
        return true;
    default:
        return true;
    }
}

static const struct handler {
    bool (*plain)(struct screen *s);
    bool (*with_argument)(struct screen *s, const char *argument);
} handlers[ACTION_COUNT] = {
    [ACTION_SEND] = {draft_submit, NULL},
    [ACTION_STOP] = {stop, NULL},
    [ACTION_EDITOR] = {outside_edit_draft, NULL},
    [ACTION_ATTACH] = {NULL, draft_attach},
    [ACTION_DETACH] = {draft_detach, NULL},
    [ACTION_COPY] = {NULL, chat_copy},
    [ACTION_SELECT] = {chat_select, NULL},
    [ACTION_RETRY] = {reply_retry, NULL},
    [ACTION_EDIT] = {draft_edit_message, NULL},
    [ACTION_CONTINUE] = {reply_continue, NULL},
    [ACTION_SEARCH] = {NULL, chat_list_show},
    [ACTION_DELETE] = {chat_list_delete, NULL},
    [ACTION_UNDO] = {chat_list_undo, NULL},
    [ACTION_EXPORT] = {NULL, chat_list_export},
    [ACTION_IMPORT] = {NULL, chat_list_import},
    [ACTION_SYSTEM] = {NULL, tune_system},
    [ACTION_SET] = {NULL, tune_sampling},
    [ACTION_THINK] = {NULL, tune_thinking},
    [ACTION_SPARSITY] = {NULL, tune_sparsity},
    [ACTION_VRAM] = {NULL, tune_vram},
    [ACTION_PLAN] = {NULL, tune_preview},
    [ACTION_THEME] = {NULL, tune_theme},
    [ACTION_MOUSE] = {toggle_mouse, NULL},
    [ACTION_SUSPEND] = {outside_suspend, NULL},
    [ACTION_BACK] = {go_back, NULL},
};

static bool act(struct screen *s, enum action action, const char *argument)
{
    if ((s->mode == MODE_NEURONS && neuron_view_act(s, action)) || move(s, action))
        return true;
    if (action != ACTION_NEW_LINE && action != ACTION_REDRAW && action != ACTION_SUSPEND)
        s->notice_count = 0;
    const struct handler *h = &handlers[action];
    return h->plain           ? h->plain(s)
           : h->with_argument ? h->with_argument(s, argument)
                              : act_on_screen(s, action, argument);
}

/* A whole name, or the start of just one command's. */
static const struct binding *find_command(struct screen *s, const char *line, size_t size)
{
    const struct binding *binding = binding_for_command(line + 1, size - 1);
    if (binding)
        return binding;
    struct offers all = {0};
    offers_find(&all, "/");
    struct suggestion nearest = suggestion_for(line, size);
    int matches = 0;
    for (const struct offer *o = all.items; o < all.items + all.count; o++) {
        suggestion_offer(&nearest, o->text);
        if (strncmp(o->text, line, size) == 0 && !matches++)
            binding = binding_for_command(o->text + 1, strlen(o->text + 1));
    }
    if (matches != 1 && nearest.word)
        fail(&s->error, "There is no %.*s. Did you mean %s?", (int)size, line, nearest.word);
    else if (matches != 1)
        fail(&s->error,
             "There is no %.*s; /help lists the commands. To send it as text, start with //.",
             (int)size, line);
    offers_clear(&all);
    return matches == 1 ? binding : NULL;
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
    bool ok = argument ? act(s, b->action, argument) : fail_memory(&s->error);
    free(argument);
    return ok;
}

/* Tab, and the arrows while there are offers. False if the key is not for them. */
static bool complete(struct screen *s, const struct stroke *stroke, enum action action)
{
    bool back = strcmp(stroke->name, "Up") == 0 || strcmp(stroke->name, "Shift-Tab") == 0;
    char *draft;
    if (action == ACTION_COMPLETE && *editor_text() == '/') {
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
        editor_insert(stroke->text);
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
        report(s, act(s, action, ""));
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
    } else if (action) {
        bool numbered = action == ACTION_COPY && *stroke->name >= '1' && *stroke->name <= '9';
        report(s, act(s, action, numbered ? stroke->name : ""));
    } else if (in_list(s)) {
        chooser_type(&s->chooser, stroke);
    }
}
