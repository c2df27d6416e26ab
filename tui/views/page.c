#include "tui/views/page.h"

#include "engine/base/numbers.h"
#include "tui/views/composer.h"
#include "tui/views/figures.h"
#include "tui/views/footer.h"
#include "tui/views/help.h"
#include "tui/views/panel.h"

/* Beside the panel, the chat keeps room for 56 cells of code and their margins. */
enum { NARROWEST_CHAT_CELLS = 60, PANEL_MIN_COLUMNS = 80 };
enum { PANEL_MIN_ROWS = 18, WIDEST_TEXT_CELLS = 122, BAR_CELLS = 16 };

static void draw_activity(struct area line, const struct activity *activity)
{
    put_format(&line, PLAIN, "%s ", activity->stage);
    if (!isnan(activity->share)) {
        int spare = line.width - string_width(activity->detail) - 8;
        if (spare >= 6) {
            put_bar(&line, INK(ACCENT), MIN(spare, 2 * BAR_CELLS), activity->share);
            cut_left(&line, 1);
        }
        put_format(&line, PLAIN, "%s  ", figure_share(activity->share).text);
    }
    put(&line, INK(FAINT), activity->detail);
}

/* Takes rows from the bottom of `area`, the newest notice lowest. */
static void draw_notices(struct area *area, const struct page_view *v)
{
    static const struct style styles[] = {
        {.ink = INK_FAINT}, {.ink = INK_WARNING}, {.ink = INK_ERROR}};
    static const char *const leads[] = {"• ", "• ", "! "};
    if (*v->activity.stage)
        draw_activity(area_inset(cut_bottom(area, 1), 1), &v->activity);
    struct rows rows = {0};
    for (const struct notice *n = v->notices; n < v->notices + v->notice_count; n++)
        rows_wrap_plain(&rows, leads[n->tone], n->text, strlen(n->text), styles[n->tone],
                        area_inset(*area, 1).width);
    struct area room = area_inset(cut_bottom(area, MIN((int)rows.count, area->height * 2 / 3)), 1);
    for (size_t i = rows.count - (size_t)room.height; i < rows.count; i++) {
        struct area line = cut_top(&room, 1);
        put_row(&line, rows_get(&rows, i));
    }
    rows_free(&rows);
}

static void draw_header(struct area line, const struct page_view *v)
{
    put(&line, STRONG(ACCENT), "hearth  ");
    const char *model = *v->model ? v->model : "no model";
    if (string_width(model) + 2 + MIN(string_width(v->title), 24) <= line.width)
        put_right(&line, INK(FAINT), "  %s", model);
    put(&line, STRONG(PLAIN), v->title);
}

static void draw_greeting(struct area area)
{
    static const struct {
        const char *key, *text;
    } tips[] = {{"/", "lists the commands"},
                {"F2", "finds an earlier chat"},
                {"F4", "shows the neurons firing"},
                {"F1", "explains the rest"}};
    enum { CELLS = 30, ROWS = 2 + COUNT_OF(tips) };
    if (area.height < ROWS || area.width < CELLS)
        return;
    cut_top(&area, (area.height - ROWS) / 2);
    cut_left(&area, (area.width - CELLS) / 2);
    struct area line = cut_top(&area, 2);
    put(&line, STRONG(PLAIN), "Pull up a chair, and ask away.");
    for (size_t i = 0; i < COUNT_OF(tips); i++) {
        line = cut_top(&area, 1);
        put_format(&line, INK(ACCENT), "%2s  ", tips[i].key);
        put(&line, INK(FAINT), tips[i].text);
    }
}

static bool panel_fits_beside(const struct canvas *canvas)
{
    return canvas->width >= PANEL_MIN_COLUMNS && canvas->height >= PANEL_MIN_ROWS;
}

/* Takes the panel from the right of `area`, and joins its border to the rule below. */
static void draw_panel(struct area *area, struct area rule, const struct engine_view *engine)
{
    int cells = MAX(42, MIN(area->width * 3 / 10, 48));
    struct area panel = cut_right(area, MIN(cells, area->width - NARROWEST_CHAT_CELLS));
    area_fill(cut_left(&panel, 1), "│", INK(RULE));
    cut_left(&rule, area->width);
    put(&rule, INK(RULE), "┴");
    cut_left(&panel, 1);
    cut_right(&panel, area->canvas->width > PANEL_MIN_COLUMNS);
    panel_draw(panel, engine);
}

static void draw_background(struct area rule, const struct activity *a)
{
    if (!*a->stage)
        return;
    put_format(&rule, INK(FAINT), " %s ", a->stage);
    if (!isnan(a->share))
        put_format(&rule, INK(FAINT), "%s ", figure_share(a->share).text);
    if (*a->detail)
        put_format(&rule, INK(FAINT), "· %s ", a->detail);
}

static void label_rule(struct area rule, int chat_cells, const struct page *page,
                       const struct page_view *v)
{
    rule = area_inset(rule, 1);
    if (!*v->draft.status && !*v->background.stage) /* which may need all of it */
        rule = cut_left(&rule, chat_cells - 2);
    if (page->transcript.detached)
        put_right(&rule, INK(ACCENT), " ↓ %s ", v->busy ? "writing below" : "more below");
    if (*v->draft.status)
        put_format(&rule, INK(USER), " %s ", v->draft.status);
    else
        draw_background(rule, &v->background);
}

static void draw_chat(struct page *page, struct area area, const struct page_view *v)
{
    struct canvas *canvas = area.canvas;
    bool beside = panel_fits_beside(canvas);
    composer_draw_draft(page, &area, &v->draft, v->mode == MODE_CHAT);
    struct area rule = cut_bottom(&area, area.height > 2);
    area_fill(rule, "─", INK(RULE));
    struct area above_rule = area;
    if (v->shows_panel && beside)
        draw_panel(&area, rule, v->engine);
    draw_header(area_inset(cut_top(&area, area.height > 4), 1), v);
    if (v->shows_panel && !beside)
        panel_draw_line(area_inset(cut_top(&area, area.height > 4), 1), v->engine);
    cut_top(&area, area.height > 10);
    draw_notices(&area, v);

    canvas->scroll_top = area.y;
    canvas->scroll_rows = area.height;
    area = cut_left(&area, v->transcript.count ? WIDEST_TEXT_CELLS : area.width);
    if (v->transcript.count)
        transcript_draw(&page->transcript, area, &v->transcript);
    else
        draw_greeting(area);
    if (v->draft.offer_count)
        area_fill(rule, "─", INK(RULE));
    label_rule(rule, area.width, page, v);
    composer_draw_offers(&above_rule, &v->draft);
}

/* The help, the legend, the neurons or a list, in place of the chat. */
static void draw_other_view(struct page *page, struct area area, const struct page_view *v)
{
    struct area rule = cut_bottom(&area, area.height > 10);
    area_fill(rule, "─", INK(RULE));
    if (v->mode == MODE_LEGEND && v->engine->layer_count && panel_fits_beside(area.canvas))
        draw_panel(&area, rule, v->engine);
    draw_background(area_inset(rule, 1), &v->background);
    draw_notices(&area, v);
    area = area_inset(area, 1);
    if (v->mode == MODE_HELP)
        help_draw(area, &page->help_top);
    else if (v->mode == MODE_LEGEND)
        help_draw_legend(area, v->engine, &page->help_top);
    else if (v->mode == MODE_NEURONS)
        neurons_draw(area, &v->neurons);
    else
        list_draw(area, &v->list, &page->list_top);
}

void page_draw(struct page *page, struct canvas *canvas, const struct page_view *v)
{
    struct area area = canvas_area(canvas);
    page->rows = area.height;
    struct area footer = area_inset(cut_bottom(&area, area.height > 3), 1);
    if (v->mode & (MODE_CHAT | MODE_SELECT))
        draw_chat(page, area, v);
    else
        draw_other_view(page, area, v);
    footer_draw(footer, page, v); /* last, when it is known whether the chat is scrolled */
}
