/* The terminal itself: taking it over, showing a canvas on it, and always giving it back. */
#pragma once

#include "engine/base/error.h"
#include "tui/canvas.h"
#include "tui/theme.h"

/* Finds a UTF-8 locale, the user's if it is one, and says whether it was. It changes the
 * environment, so call it before any thread starts, and before the editor is opened. */
bool terminal_choose_locale(void);

struct terminal;

/* On standard input and output. Signals are the caller's, except those of a crash. */
struct terminal *terminal_open(bool ascii, bool mouse, struct error *err);
void terminal_close(struct terminal *t);

/* Lends the terminal to a shell or an editor, and takes it again. */
void terminal_leave(struct terminal *t);
void terminal_enter(struct terminal *t);
/* Reads the size again, and has the next frame painted afresh. */
void terminal_reset(struct terminal *t);

void terminal_set_background(struct terminal *t, enum background background);
/* The answer, if the terminal gives one, comes as a STROKE_BACKGROUND. */
void terminal_ask_background(struct terminal *t);
void terminal_set_mouse(struct terminal *t, bool on);
/* Offers text for the clipboard. A terminal never says whether it took it. */
void terminal_offer_copy(const char *text, size_t size);

/* A blank canvas of the terminal's size. NULL if memory ran out. */
struct canvas *terminal_begin_frame(struct terminal *t);
/* Shows it, and returns an estimate of the bytes that this took. */
size_t terminal_end_frame(struct terminal *t);
