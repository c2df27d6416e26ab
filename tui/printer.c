#include "tui/printer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "engine/base/numbers.h"
#include "tui/terminal.h"

enum { USUAL_WIDTH = 80 }; /* for a terminal that does not tell its size */

bool printer_open(struct printer *p, enum background background)
{
    const char *name = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    if (!isatty(STDOUT_FILENO) || !name || !*name || strcmp(name, "dumb") == 0)
        return false;
    bool many_colours = strstr(name, "256") || getenv("COLORTERM");
    *p = (struct printer){.background = background ? background
                                                   : background_from_variable(getenv("COLORFGBG")),
                          .colours = no_colour && *no_colour ? 0
                                     : many_colours          ? 256
                                                             : 8};
    return terminal_choose_locale();
}

static void set_style(const struct printer *p, struct style style)
{
    printf("\033[0%s%s%s%s", style.flags & BOLD ? ";1" : "", style.flags & ITALIC ? ";3" : "",
           style.flags & UNDERLINE ? ";4" : "", style.flags & REVERSE ? ";7" : "");
    int colour = theme_colour(style.ink, p->background, p->colours);
    if (colour != DEFAULT_COLOUR)
        printf(colour < 8 ? ";3%d" : ";38;5;%d", colour);
    putchar('m');
}

static void print_row(const struct printer *p, struct row row)
{
    while (row.size && row.text[row.size - 1] == ' ')
        row.size--;
    struct style style = PLAIN;
    for (size_t i = 0; i < row.size; i++) {
        if (!style_equals(row.styles[i], style))
            set_style(p, style = row.styles[i]);
        if (row.text[i] == '\t') /* as wide as it was measured, or the row might wrap */
            printf("%*s", TAB_CELLS, "");
        else
            putchar(row.text[i]);
    }
    if (!style_equals(style, PLAIN))
        set_style(p, PLAIN);
    putchar('\n');
}

void printer_show(struct printer *p, const char *text, size_t size, bool whole)
{
    struct winsize window = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    int width = window.ws_col ? window.ws_col : USUAL_WIDTH;
    markdown_lay_out(&p->rows, &p->mark, text, size,
                     (struct markdown_form){.width = width, .growing = !whole});
    /* A row that has left the screen is out of reach. So that none is printed wrong, those that may
     * yet change are held back once they would fill it. */
    size_t end = whole ? p->rows.count
                       : MIN(p->rows.count, p->mark.rows + (size_t)MAX(window.ws_row - 2, 0));
    /* Row by row, since tmux keeps in its history what is cleared from the top of the screen. */
    for (size_t i = p->settled; i < p->shown; i++)
        fputs("\r\033[K\033[A\033[K", stdout);
    for (size_t i = p->settled; i < end; i++)
        print_row(p, rows_get(&p->rows, i));
    p->shown = end;
    p->settled = MIN(p->mark.rows, end);
}

void printer_end(struct printer *p)
{
    rows_free(&p->rows);
    *p = (struct printer){.background = p->background, .colours = p->colours};
}
