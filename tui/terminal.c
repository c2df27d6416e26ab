#include "tui/terminal.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "engine/base/numbers.h"
#include "tui/damage.h"
#include "tui/rescue.h"

#define PASTE_ON "\033[?2004h"
#define PASTE_OFF "\033[?2004l"
#define MOUSE_ON "\033[?1000h\033[?1006h"
#define MOUSE_OFF "\033[?1006l\033[?1000l"
#define HOLD_DISPLAY "\033[?2026h"
#define RELEASE_DISPLAY "\033[?2026l"

enum { LARGEST_SIDE = 1000 };

struct terminal {
    SCREEN *screen;
    struct canvas frame, shown; /* `shown` has no width when the next frame is to be whole */
    enum background background;
    int colours; /* 0 for none */
    bool ascii, mouse, entered;
    bool has_italics, has_unicode;
};

static bool locale_is_utf8(void)
{
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

/* SSH often passes on the name of a locale that is not installed; the terminal is still UTF-8. */
static bool user_names_utf8(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *name = getenv(variables[i]);
        if (name && *name)
            return strcasestr(name, "utf") != NULL;
    }
    return false;
}

bool terminal_choose_locale(void)
{
    if (setlocale(LC_CTYPE, "") && locale_is_utf8())
        return true;
    bool wanted = user_names_utf8();
    /* Readline sets the locale again from the environment, so it has to be there too. */
    const char *all = getenv("LC_ALL");
    if (setlocale(LC_CTYPE, "C.UTF-8"))
        setenv(all && *all ? "LC_ALL" : "LC_CTYPE", "C.UTF-8", 1);
    return wanted && locale_is_utf8();
}

static void send_codes(const char *codes)
{
    fputs(codes, stdout);
    fflush(stdout);
}

void terminal_enter(struct terminal *t)
{
    if (isendwin())
        reset_prog_mode();
    raw();
    noecho();
    nonl();
    terminal_reset(t);
    erase();
    refresh();
    send_codes(t->mouse ? PASTE_ON MOUSE_ON : PASTE_ON);
    t->entered = true;
}

void terminal_leave(struct terminal *t)
{
    if (!t->entered)
        return;
    send_codes(MOUSE_OFF PASTE_OFF);
    endwin();
    t->entered = false;
}

static void learn_abilities(struct terminal *t)
{
    const char *no_colour = getenv("NO_COLOR"), *italics = tigetstr("sitm");
    if (!(no_colour && *no_colour) && has_colors() && start_color() == OK &&
        use_default_colors() == OK)
        t->colours = COLORS > 256 ? 8 : COLORS; /* direct colour has no palette beyond eight */
    t->has_italics = italics != NULL;
    t->has_unicode = locale_is_utf8();
    t->ascii |= !t->has_unicode || strncmp(termname(), "vt", 2) == 0 ||
                strncmp(termname(), "linux", 5) == 0;
}

/* An unknown or useless TERM is most often a newer terminal than this computer has heard of. */
static SCREEN *start_curses(void)
{
    const char *names[] = {getenv("TERM"), "xterm-256color", "xterm", "vt100"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        bool useless = !names[i] || !*names[i] || strcmp(names[i], "dumb") == 0;
        SCREEN *screen = useless ? NULL : newterm(names[i], stdout, stdin);
        if (screen)
            return screen;
    }
    return NULL;
}

struct terminal *terminal_open(bool ascii, bool mouse, struct error *err)
{
    struct terminal *t = malloc(sizeof *t);
    if (!t) {
        fail_memory(err);
        return NULL;
    }
    rescue_arm(MOUSE_OFF PASTE_OFF "\033[m\033[?25h\033[?1049l");
    *t = (struct terminal){.screen = start_curses(), .ascii = ascii, .mouse = mouse};
    if (!t->screen) {
        fail(err, "no description of this terminal was found; install ncurses-base, or set TERM");
        terminal_close(t);
        return NULL;
    }
    learn_abilities(t);
    typeahead(-1);
    idlok(stdscr, true);
    terminal_enter(t);
    return t;
}

void terminal_close(struct terminal *t)
{
    if (!t)
        return;
    terminal_leave(t);
    rescue_disarm();
    if (t->screen)
        delscreen(t->screen);
    canvas_free(&t->frame);
    canvas_free(&t->shown);
    free(t);
}

void terminal_reset(struct terminal *t)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resize_term(MIN(size.ws_row, LARGEST_SIDE), MIN(size.ws_col, LARGEST_SIDE));
    clearok(curscr, true);
    t->shown.width = 0;
}

void terminal_set_background(struct terminal *t, enum background background)
{
    if (background != t->background)
        t->shown.width = 0;
    t->background = background;
}

void terminal_ask_background(struct terminal *t)
{
    if (t->colours >= 256)
        send_codes("\033]11;?\033\\");
}

void terminal_set_mouse(struct terminal *t, bool on)
{
    t->mouse = on;
    send_codes(on ? MOUSE_ON : MOUSE_OFF);
}

void terminal_offer_copy(const char *text, size_t size)
{
    enum { PIECE_BYTES = 3 * 256 };
    fputs("\033]52;c;", stdout);
    for (size_t at = 0; at < size; at += PIECE_BYTES) {
        unsigned char base64[PIECE_BYTES / 3 * 4 + 1];
        EVP_EncodeBlock(base64, (const unsigned char *)text + at, (int)MIN(size - at, PIECE_BYTES));
        fputs((const char *)base64, stdout);
    }
    send_codes("\a");
}

struct canvas *terminal_begin_frame(struct terminal *t)
{
    t->frame.many_colours = t->colours >= 256 && !t->ascii;
    return canvas_reset(&t->frame, COLS, LINES) ? &t->frame : NULL;
}

static attr_t attributes_of(const struct terminal *t, struct style style)
{
    bool faint = style.ink == INK_FAINT || style.ink == INK_RULE || style.ink == INK_COMMENT;
    return (style.flags & BOLD ? A_BOLD : 0) | (style.flags & UNDERLINE ? A_UNDERLINE : 0) |
           (style.flags & REVERSE ? A_REVERSE : 0) |
           (style.flags & ITALIC && t->has_italics ? A_ITALIC : 0) |
           (faint && t->colours < 256 ? A_DIM : 0);
}

static int pair_of(const struct terminal *t, struct style style)
{
    int ink = theme_colour(style.ink, t->background, t->colours);
    int paper = theme_colour(style.paper, t->background, t->colours);
    int pair = ink == DEFAULT_COLOUR && paper == DEFAULT_COLOUR ? 0 : alloc_pair(ink, paper);
    return MAX(pair, 0);
}

static void paint_cell(const struct terminal *t, int x, int y)
{
    const struct cell *cell = canvas_cell(&t->frame, x, y);
    wchar_t characters[GLYPH_CHARACTERS + 1] = {0};
    wmemcpy(characters, cell->characters, t->has_unicode ? GLYPH_CHARACTERS : 1);
    if (t->ascii)
        characters[0] = theme_ascii(characters[0]);
    if (!t->has_unicode && characters[0] > 127)
        characters[0] = L'?';
    int pair = pair_of(t, cell->style);
    cchar_t painted;
    setcchar(&painted, characters, attributes_of(t, cell->style), 0, &pair);
    mvadd_wch(y, x, &painted);
}

/* Curses moves a row only if all of it has moved, which the panel beside the chat never does. So
 * move the rows first, panel and all, and let the frame mend the panel: that is far fewer bytes. */
static void scroll_first(struct terminal *t, int rows)
{
    setscrreg(t->frame.scroll_top, t->frame.scroll_top + t->frame.scroll_rows - 1);
    scrollok(stdscr, true);
    scrl(rows);
    scrollok(stdscr, false);
    setscrreg(0, LINES - 1);
    refresh();
}

size_t terminal_end_frame(struct terminal *t)
{
    struct canvas frame = t->frame;
    bool whole = t->shown.width != frame.width || t->shown.height != frame.height;
    struct damage damage = whole ? (struct damage){0} : damage_between(&t->shown, &frame);
    if (damage.scroll) {
        send_codes(HOLD_DISPLAY);
        scroll_first(t, damage.scroll);
    }
    for (int y = 0; y < frame.height; y++) {
        if (!whole && !damage.scroll && damage_spares_row(&t->shown, &frame, y))
            continue;
        for (int x = 0; x < frame.width; x++)
            if (canvas_cell(&frame, x, y)->width)
                paint_cell(t, x, y);
    }
    if (frame.cursor_x >= 0)
        move(frame.cursor_y, frame.cursor_x);
    curs_set(frame.cursor_x >= 0);
    refresh();
    if (damage.scroll)
        send_codes(RELEASE_DISPLAY);
    t->frame = t->shown;
    t->shown = frame;
    return damage.bytes;
}
