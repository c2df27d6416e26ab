#include "tui/views/help.h"

#include "engine/base/numbers.h"

enum { KEY_CELLS = 12, USAGE_CELLS = 26, COLUMN_CELLS = 76, COLUMN_GAP = 4 };

static void add_padded(struct styled *line, const char *text, size_t size, struct style style,
                       int cells)
{
    styled_append(line, text, size, style);
    styled_repeat(line, " ", MAX(cells - text_width(text, size), size > 0), PLAIN);
}

static void add_binding(struct rows *rows, const struct binding *b, int width)
{
    struct binding_label usage = binding_usage(b);
    const char *keys = b->keys ? b->keys : "";
    struct margin margin = {0};
    struct styled text = {0};
    struct styled *lead = width >= COLUMN_CELLS - 16 ? &margin.first : &text;
    bool columns = lead != &text;
    add_padded(lead, keys, strcspn(keys, " "), STRONG(PLAIN), columns * KEY_CELLS);
    add_padded(lead, usage.text, strlen(usage.text), INK(CODE), columns * USAGE_CELLS);
    styled_repeat(&margin.rest, " ", columns ? KEY_CELLS + USAGE_CELLS : 2, PLAIN);
    styled_add(&text, b->help, PLAIN);
    rows_wrap(rows, &text, &margin, width);
    styled_free(&text);
    margin_free(&margin);
}

/* Returns the row of the heading that is nearest the middle. */
static int lay_out(struct rows *rows, int width)
{
    int middle = 0;
    for (size_t i = 0; i < binding_count; i++) {
        const struct binding *b = &bindings[i];
        if (b->action == ACTION_NONE) {
            if (i)
                rows_end(rows);
            middle = i < binding_count * 2 / 5 ? (int)rows->count : middle;
            rows_wrap_plain(rows, "", b->help, strlen(b->help), STRONG(ACCENT), width);
        } else if (b->help) {
            add_binding(rows, b, width);
        }
    }
    return middle;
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
    int middle = lay_out(&rows, left.width), count = (int)rows.count;
    int split = two_columns ? middle : count;
    *top = MAX(0, MIN(*top, MAX(split, count - split) - left.height));
    draw_rows(left, &rows, *top, split);
    draw_rows(area, &rows, split + *top, count);
    rows_free(&rows);
}

static int hint_cells(enum mode mode, const struct hint *hint)
{
    return string_width(action_key(mode, hint->action).text) + string_width(hint->label) + 3;
}

void hints_draw(struct area line, enum mode mode, const struct hint *hints)
{
    const struct hint *last = hints;
    while (last[1].action)
        last++;
    for (const struct hint *hint = hints; hint <= last; hint++) {
        if (hint_cells(mode, hint) + (hint < last ? hint_cells(mode, last) : 0) > line.width + 2)
            continue;
        put(&line, PLAIN, action_key(mode, hint->action).text);
        put_format(&line, INK(FAINT), " %s", hint->label);
        cut_left(&line, 2);
    }
}
