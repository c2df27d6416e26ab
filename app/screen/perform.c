/* From an action to the function that does it, whatever is in front. */
#include "app/screen/state.h"
#include "data/recent.h"
#include "engine/base/clock.h"
#include "tui/keys/editor.h"

enum { WHEEL_ROWS = 3, FAR = 1 << 24 };
/* A Ctrl-C this soon after a reply's end was meant for the reply, not for the draft. */
static const double LATE_STOP_S = 1.5;

bool screen_shows_list(const struct screen *s)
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
    if (s->draft.set_aside) {
        draft_stop_editing(s);
        return true;
    }
    if (*editor_text())
        notify(s, TONE_PLAIN, "Up brings that draft back.");
    else if (!editor_is_busy())
        notify(s, TONE_PLAIN, "Nothing is running. Ctrl-D leaves.");
    draft_put_away(s);
    return true;
}

static bool go_back(struct screen *s)
{
    if (screen_shows_list(s) && s->chooser.renaming) {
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
    if (screen_shows_list(s))
        chooser_move(s, items);
    else if (s->mode & (MODE_HELP | MODE_LEGEND))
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
    case ACTION_LEGEND:
        return toggle_mode(s, MODE_LEGEND);
    case ACTION_PANEL:
        return toggle(&s->settings.panel) && recent_set_panel(s->db, s->settings.panel, &s->error);
    case ACTION_QUIT:
        return s->leaving = true;
    case ACTION_NEW_LINE:
        editor_insert("\n");
        return true;
    case ACTION_COMPLETE: /* the draft has seen to its own */
        models_complete(s);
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
    [ACTION_ATTACH] = {NULL, attach_files},
    [ACTION_DETACH] = {NULL, attach_drop},
    [ACTION_COPY] = {NULL, excerpt_copy},
    [ACTION_WRITE] = {NULL, excerpt_write},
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
    [ACTION_ROLE] = {NULL, tune_role},
    [ACTION_CONTEXT] = {NULL, tune_context},
    [ACTION_SET] = {NULL, tune_sampling},
    [ACTION_THINK] = {NULL, tune_thinking},
    [ACTION_SPARSITY] = {NULL, tune_sparsity},
    [ACTION_SPECULATE] = {NULL, tune_speculation},
    [ACTION_VRAM] = {NULL, tune_vram},
    [ACTION_PLAN] = {NULL, tune_preview},
    [ACTION_THEME] = {NULL, tune_theme},
    [ACTION_MOUSE] = {toggle_mouse, NULL},
    [ACTION_SUSPEND] = {outside_suspend, NULL},
    [ACTION_BACK] = {go_back, NULL},
};

bool perform(struct screen *s, enum action action, const char *argument)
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
