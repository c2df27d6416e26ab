/* What the user can ask for. One table gives each action its keys, its command and its help. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum action {
    ACTION_NONE,
    /* Writing */
    ACTION_SEND,
    ACTION_NEW_LINE,
    ACTION_STOP,
    ACTION_COMPLETE,
    ACTION_SEARCH_HISTORY,
    ACTION_EDITOR,
    ACTION_ATTACH,
    ACTION_DETACH,
    /* Reading */
    ACTION_PAGE_UP,
    ACTION_PAGE_DOWN,
    ACTION_SCROLL_UP,
    ACTION_SCROLL_DOWN,
    ACTION_TOP,
    ACTION_BOTTOM,
    ACTION_FOLD,
    ACTION_COPY,
    ACTION_WRITE,
    ACTION_SELECT,
    /* Branches */
    ACTION_RETRY,
    ACTION_EDIT,
    ACTION_CONTINUE,
    ACTION_PREVIOUS_BRANCH,
    ACTION_NEXT_BRANCH,
    /* Chats */
    ACTION_NEW,
    ACTION_CHATS,
    ACTION_SEARCH,
    ACTION_RENAME,
    ACTION_DELETE,
    ACTION_UNDO,
    ACTION_EXPORT,
    ACTION_IMPORT,
    /* The model */
    ACTION_MODEL,
    ACTION_SYSTEM,
    ACTION_ROLE,
    ACTION_CONTEXT,
    ACTION_SET,
    ACTION_THINK,
    ACTION_SPARSITY,
    ACTION_SPECULATE,
    ACTION_VRAM,
    ACTION_PLAN,
    /* The screen */
    ACTION_HELP,
    ACTION_PANEL,
    ACTION_LEGEND,
    ACTION_NEURONS,
    ACTION_THEME,
    ACTION_MOUSE,
    ACTION_REDRAW,
    ACTION_SUSPEND,
    ACTION_QUIT,
    /* Whatever is in front */
    ACTION_UP,
    ACTION_DOWN,
    ACTION_LEFT,
    ACTION_RIGHT,
    ACTION_CHOOSE,
    ACTION_BACK,
    ACTION_FREEZE,
    ACTION_MEASURE,
    ACTION_REPLAY,
    ACTION_COUNT,
};

/* What has the keyboard. */
enum mode {
    MODE_CHAT = 1,
    MODE_SELECT = 2,
    MODE_CHATS = 4,
    MODE_MODELS = 8,
    MODE_NEURONS = 16,
    MODE_HELP = 32,
    MODE_LEGEND = 64,
};

/* A row with only `help` is the heading of those that follow; one with no `help` is not listed.
 * Lists are words with a space between, and anything may be NULL. */
struct binding {
    enum action action;
    unsigned modes;       /* in which the keys work */
    const char *keys;     /* as tui/keys/input.h names them */
    const char *commands; /* without the slash; the first is the one to show */
    const char *argument; /* in brackets if it may be left out */
    const char *help;
};

extern const struct binding bindings[];
extern const size_t binding_count;

enum action action_for_key(enum mode mode, const char *key);
/* NULL if there is no such command. */
const struct binding *binding_for_command(const char *name, size_t size);

struct binding_label {
    char text[64];
};

/* The first key of an action in a mode; empty if it has none. */
struct binding_label action_key(enum mode mode, enum action action);
/* "/export [PATH]"; empty if it has no command. */
struct binding_label binding_usage(const struct binding *binding);
