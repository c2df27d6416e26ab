#include "tui/views/composer.h"

#include "engine/base/numbers.h"
#include "tui/text/draft.h"

enum { MOST_OFFERS = 7, USAGE_CELLS = 27 };

static void draw_draft_rows(struct area area, const char *text, int top, int width)
{
    size_t size = strlen(text), at = draft_offset(text, top, 0, width);
    while (area.height) {
        struct area line = cut_top(&area, 1);
        struct row_break row = text_break(text + at, size - at, width, BREAK_WORDS);
        put_part(&line, PLAIN, text + at, row.shown);
        at += row.next;
    }
}

void composer_draw_draft(struct page *page, struct area *area, const struct draft_view *draft,
                         bool focused)
{
    int prompt_cells = MIN(string_width(draft->prompt), area_inset(*area, 1).width * 2 / 3);
    int width = page->draft_width = MAX(1, area_inset(*area, 1).width - prompt_cells - 1);
    size_t start = draft_start(draft->text, draft->cursor);
    struct draft_place place = draft_locate(draft->text + start, draft->cursor - start, width);
    int rows = MIN(place.rows, MAX(1, area->height / 3));
    page->draft_top = MIN(MIN(page->draft_top, place.row), place.rows - rows);
    page->draft_top = MAX(page->draft_top, place.row - rows + 1);

    struct area text = area_inset(cut_bottom(area, rows), 1),
                prompt = cut_left(&text, prompt_cells);
    struct area below = cut_bottom(&prompt, rows > 1);
    put(&prompt, focused ? STRONG(ACCENT) : INK(FAINT), page->draft_top ? "↑" : draft->prompt);
    put(&below, INK(FAINT), page->draft_top + rows < place.rows ? "↓" : "");
    draw_draft_rows(text, draft->text + start, page->draft_top, width);

    cut_top(&text, place.row - page->draft_top);
    cut_left(&text, place.column);
    if (focused)
        put_cursor(&text);
    if (!*draft->text)
        put(&text, INK(FAINT), draft->placeholder);
}

static void draw_offer(struct area whole, const struct offer *s, bool chosen)
{
    struct area line = area_inset(whole, 1);
    put(&line, INK(ACCENT), chosen ? "▸ " : "  ");
    int start = line.x;
    put(&line, chosen ? STRONG(ACCENT) : INK(CODE), s->text);
    if (*s->argument)
        put_format(&line, INK(FAINT), " %s", s->argument);
    cut_left(&line, MAX(2, start + USAGE_CELLS - line.x));
    put(&line, chosen ? PLAIN : INK(FAINT), s->help);
    if (chosen)
        area_set_paper(whole, INK_CHOSEN_PAPER);
}

void composer_draw_offers(struct area *area, const struct draft_view *draft)
{
    int rows = MIN(draft->offer_count, MIN(MOST_OFFERS, area->height / 2));
    int first = MAX(0, draft->offered - rows + 1), hidden = draft->offer_count - first - rows;
    struct area list = cut_bottom(area, rows);
    area_fill(list, " ", PLAIN);
    area_fill(cut_bottom(area, rows > 0), "─", INK(RULE));
    for (int i = first; i < first + rows; i++) {
        struct area line = cut_top(&list, 1);
        if (!list.height && hidden)
            put_right(&line, INK(FAINT), " +%d ", hidden);
        draw_offer(line, &draft->offers[i], i == draft->offered);
    }
}
