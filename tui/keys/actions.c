#include "tui/keys/actions.h"

#include <stdio.h>
#include <string.h>

#include "engine/base/buffer.h"
#include "tui/text/words.h"

enum {
    CHAT = MODE_CHAT,
    READING = MODE_CHAT | MODE_SELECT,
    LISTS = MODE_CHATS | MODE_MODELS,
    VIEWS = MODE_SELECT | MODE_NEURONS | MODE_HELP | MODE_LEGEND,
    ALL = CHAT | LISTS | VIEWS,
};

const struct binding bindings[] = {
    {.help = "Writing"},
    {ACTION_SEND, CHAT, "Enter", NULL, NULL, "Send, as soon as any reply has ended"},
    {ACTION_NEW_LINE, CHAT, "Alt-Enter Ctrl-J Shift-Enter", NULL, NULL, "Start a new line"},
    {ACTION_STOP, CHAT, "Ctrl-C", "stop", NULL, "Stop the reply, or clear the draft"},
    {ACTION_COMPLETE, CHAT | MODE_MODELS, "Tab", NULL, NULL, "Complete a command, path or model"},
    {ACTION_SEARCH_HISTORY, CHAT, "Ctrl-R", NULL, NULL, "Search what you typed before"},
    {ACTION_EDITOR, CHAT, "Ctrl-O", "editor", NULL, "Write the draft in $EDITOR"},
    {ACTION_ATTACH, 0, NULL, "file", "PATH...", "Attach files, folders, globs, a.c:3-9"},
    {ACTION_DETACH, 0, NULL, "detach", "[NAME]", "Drop that attached file, or all"},

    {.help = "Reading"},
    {ACTION_PAGE_UP, ALL, "PgUp", NULL, NULL, "Scroll up a page"},
    {ACTION_PAGE_DOWN, ALL, "PgDn", NULL, NULL, "Scroll down a page"},
    {ACTION_SCROLL_UP, ALL, "Shift-Up Wheel-Up", NULL, NULL, "Scroll up a little"},
    {ACTION_SCROLL_DOWN, ALL, "Shift-Down Wheel-Down", NULL, NULL, "Scroll down a little"},
    {ACTION_TOP, ALL, "Ctrl-Home", "top", NULL, "Go to the start"},
    {ACTION_BOTTOM, ALL, "Ctrl-End", "bottom", NULL, "Go to the end, and follow the reply"},
    {ACTION_FOLD, READING, "F9", "fold", NULL, "Unfold thinking and attached files"},
    {ACTION_COPY, READING, "F8", "copy", "[N]", "Copy the reply, or its Nth code block"},
    {ACTION_WRITE, 0, NULL, "write", "[N] PATH", "Save its Nth code block to a file"},
    {ACTION_SELECT, CHAT, "Alt-Up Ctrl-Up", "select", NULL, "Select an earlier message"},

    {.help = "Branches"},
    {ACTION_RETRY, READING, "F5", "retry regenerate", NULL, "Reply again, as a new branch"},
    {ACTION_EDIT, 0, NULL, "edit", NULL, "Edit your last message, as a branch"},
    {ACTION_CONTINUE, 0, NULL, "continue", NULL, "Carry on a reply that was stopped"},
    {ACTION_PREVIOUS_BRANCH, READING, "Shift-Left", "previous", NULL, "Show the previous branch"},
    {ACTION_NEXT_BRANCH, READING, "Shift-Right", "next branch", NULL, "Show the next branch"},

    {.help = "Chats"},
    {ACTION_CHATS, ALL, "F2", "chats list", NULL, "List and search your chats"},
    {ACTION_NEW, ALL, "F7", "new clear", NULL, "Start a new chat"},
    {ACTION_SEARCH, 0, NULL, "search", "[TEXT]", "Search all chats"},
    {ACTION_RENAME, 0, NULL, "rename title", "TITLE", "Rename this chat"},
    {ACTION_DELETE, 0, NULL, "delete", NULL, "Delete this chat"},
    {ACTION_UNDO, 0, NULL, "undo", NULL, "Bring back the chat just deleted"},
    {ACTION_EXPORT, 0, NULL, "export save", "[PATH]", "Save this chat as .md or .json"},
    {ACTION_IMPORT, 0, NULL, "import", "PATH", "Add chats from a JSON file"},

    {.help = "The model"},
    {ACTION_MODEL, ALL, "F6", "model models", "[NAME]", "Change or download a model"},
    {ACTION_SYSTEM, 0, NULL, "system", "[TEXT|off]", "Show or set the system prompt"},
    {ACTION_ROLE, 0, NULL, "role", "[NAME]", "List your roles, or take one's prompt"},
    {ACTION_SET, 0, NULL, "set", "[NAME VALUE]", "Show or set this chat's sampling"},
    {ACTION_THINK, 0, NULL, "think", "on|off", "Let the model think first, or not"},
    {ACTION_SPARSITY, 0, NULL, "sparsity", "auto|off|safe|fast", "Trade exactness for speed"},
    {ACTION_SPECULATE, 0, NULL, "speculate", "[auto|off|lookup|MODEL]", "Choose who guesses ahead"},
    {ACTION_CONTEXT, 0, NULL, "context", "[TOKENS]", "Show or set how much the model sees"},
    {ACTION_VRAM, 0, NULL, "vram", "SIZE|auto", "Plan again for this much GPU memory"},
    {ACTION_PLAN, 0, NULL, "plan", "[MACHINE|off]", "Preview another computer's split"},

    {.help = "The screen"},
    {ACTION_HELP, ALL, "F1", "help", NULL, "Show every key and command"},
    {ACTION_PANEL, READING, "F3", "panel", NULL, "Show or hide the engine's panel"},
    {ACTION_LEGEND, ALL, "F10", "legend", NULL, "Explain each figure of the panel"},
    {ACTION_NEURONS, ALL, "F4", "neurons", NULL, "Watch the neurons fire"},
    {ACTION_THEME, 0, NULL, "theme", "auto|dark|light", "Suit the terminal's background"},
    {ACTION_MOUSE, 0, NULL, "mouse", NULL, "Let the mouse scroll, or select text"},
    {ACTION_REDRAW, ALL, "Ctrl-L", NULL, NULL, "Draw the screen again"},
    {ACTION_SUSPEND, ALL, "Ctrl-Z", NULL, NULL, "Suspend; fg comes back"},
    {ACTION_BACK, ALL, "Esc", NULL, NULL, "Go back, or dismiss a notice"},
    {ACTION_BACK, LISTS | VIEWS, "Ctrl-C Ctrl-G", NULL, NULL, NULL},
    {ACTION_BACK, VIEWS, "q", NULL, NULL, NULL},
    {ACTION_QUIT, CHAT | LISTS, "Ctrl-D", "quit exit bye", NULL, "Leave; chats are always saved"},

    {.help = "With a message selected"},
    {ACTION_UP, VIEWS, "Up k Alt-Up Ctrl-Up", NULL, NULL, NULL},
    {ACTION_DOWN, VIEWS, "Down j Alt-Down Ctrl-Down", NULL, NULL, NULL},
    {ACTION_TOP, VIEWS | LISTS, "Home", NULL, NULL, NULL},
    {ACTION_BOTTOM, VIEWS | LISTS, "End", NULL, NULL, NULL},
    {ACTION_BACK, MODE_SELECT, "Enter", NULL, NULL, NULL},
    {ACTION_EDIT, MODE_SELECT, "e", NULL, NULL, "Edit it, or the one that it answers"},
    {ACTION_RETRY, MODE_SELECT, "r", NULL, NULL, "Reply again from here"},
    {ACTION_COPY, MODE_SELECT, "c y", NULL, NULL, "Copy it; 1 to 9 copy a code block"},
    {ACTION_COPY, MODE_SELECT, "1 2 3 4 5 6 7 8 9", NULL, NULL, NULL},
    {ACTION_PREVIOUS_BRANCH, MODE_SELECT, "Left h", NULL, NULL, "Show its previous branch"},
    {ACTION_NEXT_BRANCH, MODE_SELECT, "Right l", NULL, NULL, "Show its next branch"},

    {.help = "In the list of chats"},
    {ACTION_UP, LISTS, "Up Ctrl-P", NULL, NULL, NULL},
    {ACTION_DOWN, LISTS, "Down Ctrl-N", NULL, NULL, NULL},
    {ACTION_CHOOSE, LISTS, "Enter", NULL, NULL, "Open it, at the hit if searching"},
    {ACTION_RENAME, MODE_CHATS, "Ctrl-R", NULL, NULL, "Rename it"},
    {ACTION_DELETE, MODE_CHATS, "Delete Ctrl-X", NULL, NULL, "Delete it"},
    {ACTION_UNDO, MODE_CHATS, "Ctrl-Y", NULL, NULL, "Bring back the chat just deleted"},

    {.help = "In the neuron view"},
    {ACTION_FREEZE, MODE_NEURONS, "Space", NULL, NULL, "Freeze, or follow the reply again"},
    {ACTION_LEFT, MODE_NEURONS, "Left h", NULL, NULL, "Step back a token"},
    {ACTION_RIGHT, MODE_NEURONS, "Right l", NULL, NULL, "Step forward a token"},
    {ACTION_CHOOSE, MODE_NEURONS, "Enter", NULL, NULL, "Open the layer that Up and Down chose"},
    {ACTION_MEASURE, MODE_NEURONS, "m", NULL, NULL, "Map what fired, or what was computed"},
    {ACTION_REPLAY, MODE_NEURONS, "p", NULL, NULL, "Map the prompt too, and name the strongest"},
    {ACTION_SPARSITY, MODE_NEURONS, "s", NULL, NULL, "Step through the levels of sparsity"},
    {ACTION_RETRY, MODE_NEURONS, "r F5", NULL, NULL, "Reply again"},
    {ACTION_PAGE_DOWN, MODE_HELP | MODE_LEGEND, "Space", NULL, NULL, NULL},
};

const size_t binding_count = COUNT_OF(bindings);

enum action action_for_key(enum mode mode, const char *key)
{
    for (size_t i = 0; i < binding_count; i++)
        if (bindings[i].modes & mode && words_hold(bindings[i].keys, key, strlen(key)))
            return bindings[i].action;
    return ACTION_NONE;
}

const struct binding *binding_for_command(const char *name, size_t size)
{
    for (size_t i = 0; i < binding_count; i++)
        if (words_hold(bindings[i].commands, name, size))
            return &bindings[i];
    return NULL;
}

struct binding_label action_key(enum mode mode, enum action action)
{
    struct binding_label label = {0};
    for (size_t i = 0; i < binding_count; i++) {
        const struct binding *b = &bindings[i];
        /* A later row is for fewer modes, and has the handier key. */
        if (b->action == action && b->modes & mode && (b->help || !*label.text))
            snprintf(label.text, sizeof label.text, "%.*s", (int)strcspn(b->keys, " "), b->keys);
    }
    return label;
}

struct binding_label binding_usage(const struct binding *b)
{
    struct binding_label label = {0};
    if (b->commands)
        snprintf(label.text, sizeof label.text, "/%.*s%s%s", (int)strcspn(b->commands, " "),
                 b->commands, b->argument ? " " : "", b->argument ? b->argument : "");
    return label;
}
