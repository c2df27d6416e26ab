/* A grid of cells to draw on. The terminal shows it afterwards; drawing knows nothing of curses. */
#pragma once

#include "tui/text/rows.h"

struct cell {
    wchar_t characters[GLYPH_CHARACTERS]; /* all 0 in the right half of a wide glyph */
    struct style style;
    uint8_t width;
};

extern const struct cell blank_cell;

/* Starts as {0}. */
struct canvas {
    struct cell *cells; /* [height][width] */
    size_t capacity;
    int width, height;
    int cursor_x, cursor_y;      /* cursor_x is -1 to hide it */
    int scroll_top, scroll_rows; /* the rows that may have moved up or down since the last frame */
    bool many_colours;           /* heat can be shown by colour alone */
};

/* Blanks it at this size. False if memory ran out. */
bool canvas_reset(struct canvas *c, int width, int height);
void canvas_free(struct canvas *c);

static inline struct cell *canvas_cell(const struct canvas *c, int x, int y)
{
    return &c->cells[(size_t)y * (size_t)c->width + (size_t)x];
}

/* A rectangle of a canvas. Cutting from one shrinks it, and gives no more than it has. */
struct area {
    struct canvas *canvas;
    int x, y, width, height;
};

struct area canvas_area(struct canvas *c);
struct area cut_top(struct area *a, int rows);
struct area cut_bottom(struct area *a, int rows);
struct area cut_left(struct area *a, int cells);
struct area cut_right(struct area *a, int cells);
/* Less `cells` on the left and on the right, if it can spare them. */
struct area area_inset(struct area a, int cells);
/* Puts `text`, one glyph, in every cell. */
void area_fill(struct area a, const char *text, struct style style);
void area_set_paper(struct area a, enum ink paper);

/* Each writes on the top row of `line`, and cuts what it wrote from the left of it. Text that does
 * not fit ends in an ellipsis. */
void put(struct area *line, struct style style, const char *text);
void put_part(struct area *line, struct style style, const char *text, size_t size);
void put_format(struct area *line, struct style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void put_row(struct area *line, struct row row);
/* A bar of `cells`, filled to `share`. */
void put_bar(struct area *line, struct style style, int cells, double share);
/* Writes at the right end and cuts from there; or does nothing, and says so, if it does not fit. */
bool put_right(struct area *line, struct style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void put_cursor(const struct area *line);
/* Wraps `text` over the top rows of `a`, and cuts them. */
void put_paragraph(struct area *a, struct style style, const char *text);
