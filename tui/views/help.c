#include "tui/views/help.h"

#include "engine/base/numbers.h"
#include "tui/keys/actions.h"

enum { KEY_CELLS = 13, HELP_CELLS = 39, COLUMN_CELLS = 77, COLUMN_GAP = 3 };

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
    styled_repeat(&text, " ", width < COLUMN_CELLS ? 2 : MAX(1, HELP_CELLS - string_width(b->help)),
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
