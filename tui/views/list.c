#include "tui/views/list.h"

#include "engine/base/numbers.h"

enum { WIDEST_CELLS = 110, ROOMY_ROWS = 30 };

static void draw_field(struct area line, const struct list_view *v)
{
    const char *typed = v->typed, *cursor = typed + v->cursor;
    put(&line, STRONG(ACCENT), v->prompt);
    for (int excess = text_width(typed, v->cursor) - line.width + 1;
         excess > 0 && typed < cursor;) {
        struct glyph glyph = glyph_read(typed, (size_t)(cursor - typed));
        typed += glyph.size;
        excess -= glyph.width;
    }
    put_part(&line, PLAIN, typed, (size_t)(cursor - typed));
    put_cursor(&line);
    put(&line, PLAIN, cursor);
    if (!*v->typed)
        put(&line, INK(FAINT), v->placeholder);
}

static void draw_detail(struct area line, const struct list_item *item)
{
    put_part(&line, INK(FAINT), item->detail, item->match_start);
    put_part(&line, (struct style){.ink = INK_ACCENT, .flags = BOLD | UNDERLINE},
             item->detail + item->match_start, item->match_end - item->match_start);
    put(&line, INK(FAINT), item->detail + item->match_end);
}

static void draw_item(struct area whole, const struct list_item *item, bool chosen)
{
    struct area area = whole;
    area_fill(cut_left(&area, 1), chosen ? "▌" : " ", INK(ACCENT));
    area = area_inset(area, 1);
    struct area line = cut_top(&area, 1);
    if (string_width(item->aside) < line.width / 2)
        put_right(&line, INK(FAINT), "  %s", item->aside);
    put(&line, chosen ? STRONG(PLAIN) : PLAIN, item->title);
    put(&line, INK(GOOD), item->current ? " ●" : "");
    draw_detail(area, item);
    if (chosen)
        area_set_paper(whole, INK_CHOSEN_PAPER);
}

void list_draw(struct area area, const struct list_view *v, int *top)
{
    area = cut_left(&area, WIDEST_CELLS);
    struct area line = cut_top(&area, 1);
    put(&line, STRONG(ACCENT), v->title);
    if (v->item_count)
        put_right(&line, INK(FAINT), " %d of %d%s", v->chosen + 1, v->item_count,
                  v->has_more ? "+" : "");
    int gap = area.height > 12;
    cut_top(&area, gap);
    if (v->introduction && gap) {
        put_paragraph(&area, PLAIN, v->introduction);
        cut_top(&area, 1);
    }
    draw_field(cut_top(&area, 1), v);
    cut_top(&area, gap);
    if (!v->item_count)
        put_paragraph(&area, INK(FAINT), v->empty);

    int spacing = area.height >= ROOMY_ROWS || area.height >= 3 * v->item_count - 1;
    int fitting = MAX(1, (area.height + spacing) / (2 + spacing));
    *top = MAX(0, MIN(MIN(*top, v->chosen), v->item_count - fitting));
    *top = MAX(*top, v->chosen - fitting + 1);
    for (int i = *top; i < MIN(v->item_count, *top + fitting); i++) {
        draw_item(cut_top(&area, 2), &v->items[i], i == v->chosen);
        cut_top(&area, spacing);
    }
}
