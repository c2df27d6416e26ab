#include "tui/canvas.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/base/numbers.h"

enum { FORMAT_BYTES = 1024 };

const struct cell blank_cell = {.characters = {L' '}, .width = 1};

bool canvas_reset(struct canvas *c, int width, int height)
{
    size_t count = (size_t)width * (size_t)height;
    if (!array_reserve(&c->cells, &c->capacity, count, sizeof *c->cells))
        return false;
    for (size_t i = 0; i < count; i++)
        c->cells[i] = blank_cell;
    c->width = width;
    c->height = height;
    c->cursor_x = -1;
    c->scroll_rows = 0;
    return true;
}

void canvas_free(struct canvas *c)
{
    free(c->cells);
    *c = (struct canvas){0};
}

struct area canvas_area(struct canvas *c)
{
    return (struct area){c, 0, 0, c->width, c->height};
}

static int clamp(int value, int most)
{
    return MAX(0, MIN(value, most));
}

struct area cut_top(struct area *a, int rows)
{
    struct area part = *a;
    part.height = clamp(rows, a->height);
    a->y += part.height;
    a->height -= part.height;
    return part;
}

struct area cut_bottom(struct area *a, int rows)
{
    struct area part = *a;
    *a = cut_top(&part, part.height - rows);
    return part;
}

struct area cut_left(struct area *a, int cells)
{
    struct area part = *a;
    part.width = clamp(cells, a->width);
    a->x += part.width;
    a->width -= part.width;
    return part;
}

struct area cut_right(struct area *a, int cells)
{
    struct area part = *a;
    *a = cut_left(&part, part.width - cells);
    return part;
}

struct area area_inset(struct area a, int cells)
{
    if (a.width > 8 * cells) {
        cut_left(&a, cells);
        cut_right(&a, cells);
    }
    return a;
}

/* Writing over half of a wide glyph blanks the other half. */
static void set_cell(struct canvas *c, int x, int y, struct cell value)
{
    struct cell *cell = canvas_cell(c, x, y);
    if (cell->width == 0 && value.width)
        cell[-1] = blank_cell;
    if (cell->width == 2)
        cell[1] = blank_cell;
    *cell = value;
}

static void put_glyph(struct area *line, struct glyph glyph, struct style style)
{
    struct area room = cut_left(line, glyph.width);
    if (room.width < glyph.width || !room.height)
        return;
    struct cell cell = {.style = style, .width = glyph.width == 2 ? 2 : 1};
    memcpy(cell.characters, glyph.characters, sizeof cell.characters);
    for (int i = 0; i < glyph.width; i++) {
        bool right_half = glyph.width == 2 && i == 1;
        set_cell(room.canvas, room.x + i, room.y,
                 right_half ? (struct cell){.style = style} : cell);
    }
}

void area_fill(struct area a, const char *text, struct style style)
{
    struct glyph glyph = glyph_read(text, strlen(text));
    while (a.height)
        for (struct area line = cut_top(&a, 1); line.width;)
            put_glyph(&line, glyph, style);
}

void area_set_paper(struct area a, enum ink paper)
{
    for (int y = a.y; y < a.y + a.height; y++)
        for (int x = a.x; x < a.x + a.width; x++)
            canvas_cell(a.canvas, x, y)->style.paper = paper;
}

void put_part(struct area *line, struct style style, const char *text, size_t size)
{
    for (size_t at = 0; at < size && line->width;) {
        struct glyph glyph = glyph_read(text + at, size - at);
        at += glyph.size;
        if (glyph.width + (at < size) > line->width) {
            put_glyph(line, glyph_read("…", strlen("…")), style);
            return;
        }
        put_glyph(line, glyph, style);
    }
}

void put(struct area *line, struct style style, const char *text)
{
    put_part(line, style, text, strlen(text));
}

void put_format(struct area *line, struct style style, const char *format, ...)
{
    char text[FORMAT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    put(line, style, text);
}

bool put_right(struct area *line, struct style style, const char *format, ...)
{
    char text[FORMAT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    int width = string_width(text);
    if (width > line->width)
        return false;
    struct area room = cut_right(line, width);
    put(&room, style, text);
    return true;
}

void put_row(struct area *line, struct row row)
{
    for (size_t at = 0; at < row.size;) {
        struct glyph glyph = glyph_read(row.text + at, row.size - at);
        put_glyph(line, glyph, row.styles[at]);
        at += glyph.size;
    }
}

void put_bar(struct area *line, struct style style, int cells, double share)
{
    struct area bar = cut_left(line, cells);
    bar = cut_top(&bar, 1);
    int filled = share > 0 ? (int)lround(fmin(share, 1) * bar.width) : 0;
    area_fill(cut_left(&bar, filled), "━", style);
    area_fill(bar, "─", INK(RULE));
}

void put_cursor(const struct area *line)
{
    if (!line->height)
        return;
    line->canvas->cursor_x = MIN(line->x, line->canvas->width - 1);
    line->canvas->cursor_y = line->y;
}

void put_paragraph(struct area *a, struct style style, const char *text)
{
    struct rows rows = {0};
    rows_wrap_plain(&rows, "", text, strlen(text), style, a->width);
    for (size_t i = 0; i < rows.count; i++) {
        struct area line = cut_top(a, 1);
        put_row(&line, rows_get(&rows, i));
    }
    rows_free(&rows);
}
