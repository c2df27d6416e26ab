#include "tui/views/help.h"

#include "engine/base/numbers.h"
#include "tui/keys/actions.h"
#include "tui/views/readings.h"

enum { KEY_CELLS = 13, HELP_CELLS = 39, COLUMN_CELLS = 77, COLUMN_GAP = 3 };
enum { WIDEST_LEGEND_CELLS = 104 };

static void add_binding(struct rows *rows, const struct binding *b, int width)
{
    const char *keys = b->keys ? b->keys : "";
    int key_size = (int)strcspn(keys, " ");
    struct margin margin = {0};
    struct styled text = {0};
    styled_append(&margin.first, keys, (size_t)key_size, STRONG(PLAIN));
    styled_repeat(&margin.first, " ", KEY_CELLS - key_size, PLAIN);
    styled_repeat(&margin.rest, " ", KEY_CELLS, PLAIN);
    styled_add(&text, b->help, PLAIN);
    int column = MIN(HELP_CELLS, width - KEY_CELLS - string_width(binding_usage(b).text));
    styled_repeat(&text, " ", width < COLUMN_CELLS ? 2 : MAX(2, column - string_width(b->help)),
                  PLAIN);
    styled_add(&text, binding_usage(b).text, INK(CODE));
    rows_wrap(rows, &text, &margin, width);
    styled_free(&text);
    margin_free(&margin);
}

static void lay_out(struct rows *rows, int width)
{
    for (const struct binding *b = bindings; b < bindings + binding_count; b++) {
        if (b->action == ACTION_NONE) {
            if (rows->count)
                rows_end(rows);
            rows_wrap_plain(rows, "", b->help, strlen(b->help), STRONG(ACCENT), width);
        } else if (b->help) {
            add_binding(rows, b, width);
        }
    }
}

/* The first heading from about the middle on. */
static int second_column(const struct rows *rows)
{
    size_t row = rows->count * 2 / 5;
    while (row < rows->count && rows_get(rows, row - 1).size)
        row++;
    return (int)row;
}

static void draw_rows(struct area area, const struct rows *rows, int from, int to)
{
    for (int i = from; i < to && area.height; i++) {
        struct area line = cut_top(&area, 1);
        put_row(&line, rows_get(rows, (size_t)i));
    }
}

void help_draw(struct area area, int *top)
{
    bool two_columns = area.width >= 2 * COLUMN_CELLS + COLUMN_GAP;
    struct area line = cut_top(&area, 1);
    put(&line, STRONG(ACCENT), "Help  ");
    put(&line, INK(FAINT), "The draft is edited by readline, with your ~/.inputrc.");
    cut_top(&area, area.height > 8);
    struct area left = cut_left(&area, two_columns ? (area.width - COLUMN_GAP) / 2 : area.width);
    cut_left(&area, COLUMN_GAP);

    struct rows rows = {0};
    lay_out(&rows, left.width);
    int count = (int)rows.count, split = two_columns ? second_column(&rows) : count;
    *top = MAX(0, MIN(*top, MAX(split, count - split) - left.height));
    draw_rows(left, &rows, *top, split);
    draw_rows(area, &rows, split + *top, count);
    rows_free(&rows);
}

static void add_reading(struct rows *rows, const struct reading *r, struct figure value, int width)
{
    struct margin margin = {0};
    struct styled text = {0};
    styled_add(&margin.first, r->heading, STRONG(PLAIN));
    styled_repeat(&margin.first, " ", KEY_CELLS - string_width(r->heading), PLAIN);
    styled_repeat(&margin.rest, " ", KEY_CELLS, PLAIN);
    styled_add(&text, value.text, INK(ACCENT));
    styled_add(&text, *value.text ? "  " : "", PLAIN);
    styled_add(&text, r->sentence, PLAIN);
    rows_wrap(rows, &text, &margin, width);
    styled_free(&text);
    margin_free(&margin);
}

void help_draw_legend(struct area area, const struct engine_view *e, int *top)
{
    struct area line = cut_top(&area, 1);
    put(&line, STRONG(ACCENT), "Legend  ");
    put(&line, INK(FAINT), "Of the latest reply; – is not measured.");
    cut_top(&area, area.height > 8);
    struct rows rows = {0};
    for (const struct reading *r = readings; r < readings + reading_count; r++) {
        struct figure value = reading_value(r, e);
        if (*value.text || !r->read || !e->layer_count)
            add_reading(&rows, r, value, MIN(area.width, WIDEST_LEGEND_CELLS));
    }
    *top = MAX(0, MIN(*top, (int)rows.count - area.height));
    draw_rows(area, &rows, *top, (int)rows.count);
    rows_free(&rows);
}
