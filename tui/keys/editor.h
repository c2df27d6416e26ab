/* The draft, edited by GNU readline. There is one to a process, because readline is. */
#pragma once

#include "tui/keys/input.h"

/* Reads ~/.inputrc, and starts a thread, which has the caller's signal mask. */
bool editor_open(void);
void editor_close(void);

enum editor_result {
    EDITOR_EDITING,
    EDITOR_ACCEPTED, /* the draft is still there, for the caller to take and clear */
    EDITOR_EXTERNAL, /* the user wants $EDITOR */
};

/* `width` is that of the draft's rows, between which Up and Down move before they reach history. */
enum editor_result editor_press(const struct stroke *stroke, int width);
void editor_insert(const char *text);
/* Starts afresh with `text`, giving up any search or command that is under way. */
void editor_set(const char *text);
/* Both are good until the next call of another function. */
const char *editor_text(void);
const char *editor_prompt(void);
size_t editor_cursor(void);

/* Whether readline is amid a search or a command, and so needs the next key whatever it is. */
bool editor_is_busy(void);
/* Whether Escape would enter vi's command mode. */
bool editor_is_inserting(void);

/* If a recalled line is in front, brings back the draft that it hides, and says so. */
bool editor_leave_history(void);
void editor_remember(const char *text);
void editor_forget_all(void);
