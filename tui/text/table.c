#include "tui/text/table.h"

#include <cmark-gfm-core-extensions.h>

#include "engine/base/numbers.h"
#include "tui/text/inlines.h"

enum { MAX_COLUMNS = 32, GAP_CELLS = 3, NARROWEST_CELLS = 6, LONGEST_NAME_BYTES = 200 };

struct table {
    struct rows *out;
    struct margin *margin;
    int width, columns;
    const uint8_t *alignments; /* 'l', 'c', 'r' or 0 */
    int widths[MAX_COLUMNS];
    struct styled cells[MAX_COLUMNS]; /* of the row in hand */
};

static void read_cells(struct table *t, cmark_node *row)
{
    struct style style = cmark_node_previous(row) ? PLAIN : STRONG(PLAIN);
    cmark_node *cell = cmark_node_first_child(row);
    for (int i = 0; i < t->columns; i++, cell = cmark_node_next(cell)) {
        styled_truncate(&t->cells[i], 0);
        if (cell)
            inlines_add(&t->cells[i], cell, style);
    }
}

/* Takes cells from the widest columns until the table fits. */
static bool fit_columns(struct table *t, cmark_node *table)
{
    int room = t->width - styled_width(&t->margin->rest) - GAP_CELLS * (t->columns - 1), total = 0;
    if (t->columns > MAX_COLUMNS || room < 2)
        return false;
    for (cmark_node *row = cmark_node_first_child(table); row; row = cmark_node_next(row)) {
        read_cells(t, row);
        for (int i = 0; i < t->columns; i++) {
            int width = styled_width(&t->cells[i]);
            t->widths[i] = MAX(t->widths[i], MIN(width, room));
        }
    }
    for (int i = 0; i < t->columns; i++)
        total += t->widths[i];
    for (; total > room; total--) {
        int widest = 0;
        for (int i = 1; i < t->columns; i++)
            widest = t->widths[i] > t->widths[widest] ? i : widest;
        if (t->widths[widest]-- <= NARROWEST_CELLS)
            return false;
    }
    return true;
}

/* Adds the part of a cell that starts at `*at` and fits, and says whether more is left. */
static bool add_cell_part(struct table *t, int column, size_t *at)
{
    const struct styled *cell = &t->cells[column];
    const char *text = buffer_text(&cell->text) + *at;
    struct row_break part = text_break(text, cell->text.size - *at, t->widths[column], BREAK_WORDS);
    int spare = t->widths[column] - text_width(text, part.shown);
    int before = t->alignments[column] == 'r'   ? spare
                 : t->alignments[column] == 'c' ? spare / 2
                                                : 0;
    styled_repeat(&t->out->all, " ", before, PLAIN);
    styled_copy(&t->out->all, cell, *at, part.shown);
    styled_repeat(&t->out->all, " ", spare - before, PLAIN);
    *at += part.next;
    return *at < cell->text.size;
}

static void add_row(struct table *t, cmark_node *row)
{
    size_t at[MAX_COLUMNS] = {0};
    read_cells(t, row);
    for (bool more = true; more; rows_end(t->out)) {
        more = false;
        rows_begin(t->out, t->margin, t->width);
        for (int i = 0; i < t->columns; i++) {
            styled_add(&t->out->all, i ? " │ " : "", INK(RULE));
            more |= add_cell_part(t, i, &at[i]);
        }
    }
}

static void add_rule(struct table *t)
{
    rows_begin(t->out, t->margin, t->width);
    for (int i = 0; i < t->columns; i++) {
        styled_add(&t->out->all, i ? "─┼─" : "", INK(RULE));
        styled_repeat(&t->out->all, "─", t->widths[i], INK(RULE));
    }
    rows_end(t->out);
}

/* "Heading: value", a line for each cell. A table that is only a heading shows just that. A very
 * long heading is not repeated after the first row. */
static void add_fields(struct table *t, cmark_node *heading, cmark_node *row)
{
    cmark_node *name = cmark_node_first_child(heading), *cell = cmark_node_first_child(row);
    struct styled *line = &t->cells[0];
    bool first = row == cmark_node_next(heading);
    for (; name; name = cmark_node_next(name), cell = cmark_node_next(cell)) {
        styled_truncate(line, 0);
        int name_bytes = cmark_node_get_end_column(name) - cmark_node_get_start_column(name);
        if (first || name_bytes <= LONGEST_NAME_BYTES)
            inlines_add(line, name, STRONG(PLAIN));
        if (cell) {
            styled_add(line, ": ", PLAIN);
            inlines_add(line, cell, PLAIN);
        }
        rows_wrap(t->out, line, t->margin, t->width);
    }
    if (cmark_node_next(row)) {
        rows_begin(t->out, t->margin, t->width);
        rows_end(t->out);
    }
}

void table_lay_out(struct rows *out, cmark_node *table, struct margin *margin, int width)
{
    struct table t = {.out = out,
                      .margin = margin,
                      .width = width,
                      .columns = cmark_gfm_extensions_get_table_columns(table),
                      .alignments = cmark_gfm_extensions_get_table_alignments(table)};
    cmark_node *heading = cmark_node_first_child(table), *row = cmark_node_next(heading);
    if (fit_columns(&t, table)) {
        add_row(&t, heading);
        add_rule(&t);
        for (; row; row = cmark_node_next(row))
            add_row(&t, row);
    } else {
        do
            add_fields(&t, heading, row);
        while ((row = cmark_node_next(row)));
    }
    for (int i = 0; i < MAX_COLUMNS; i++)
        styled_free(&t.cells[i]);
}
