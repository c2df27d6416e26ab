#include "tui/views/transcript.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "tui/views/figures.h"

/* A message is: the line that ends the dropped ones and a gap, if it is the first kept; a heading;
 * its body; why it is unfinished, if it is; and a gap. */
struct pane {
    struct transcript *t;
    const struct transcript_view *view;
};

static const struct rows *body_of(struct pane p, int index)
{
    const struct message_view *m = &p.view->messages[index];
    struct cached_layout *cached = &p.t->cache[index];
    if (cached->id != m->id)
        message_layout_free(&cached->layout);
    cached->id = m->id;
    struct message_form form = {.width = p.t->width,
                                .from_user = m->from_user,
                                .unfolded = p.view->unfolded,
                                .growing = m->growing,
                                .numbers_code = index == p.view->copied,
                                .thinking = m->thinking,
                                .thinking_size = m->thinking_size};
    message_lay_out(&cached->layout, m->text, m->size, form);
    return &cached->layout.rows;
}

static int rows_above_body(struct pane p, int index)
{
    return index && index == p.view->dropped ? 3 : 1;
}

static int height_of(struct pane p, int index)
{
    const struct message_view *m = &p.view->messages[index];
    bool last = index == p.view->count - 1;
    return rows_above_body(p, index) + MAX((int)body_of(p, index)->count, m->growing) +
           (m->ending != NULL) + (!last || p.t->height > 4);
}

static struct position moved(struct pane p, struct position at, int rows)
{
    at.row += rows;
    while (at.row < 0 && at.message > 0)
        at.row += height_of(p, --at.message);
    while (at.message < p.view->count - 1 && at.row >= height_of(p, at.message))
        at.row -= height_of(p, at.message++);
    at.row = MAX(at.row, 0);
    return at;
}

static bool is_before(struct position a, struct position b)
{
    return a.message != b.message ? a.message < b.message : a.row < b.row;
}

static const char *find_mark(struct row row, size_t from, const char *marked)
{
    size_t size = strlen(marked);
    for (size_t at = from; size && at + size <= row.size; at++)
        if (strncasecmp(row.text + at, marked, size) == 0)
            return row.text + at;
    return NULL;
}

static void seek(struct pane p)
{
    struct transcript *t = p.t;
    struct position start = {MIN(t->sought, p.view->count - 1), 0};
    const struct rows *body = body_of(p, start.message);
    for (size_t i = 0; t->seeking == SEEK_MARK && i < body->count; i++)
        if (find_mark(rows_get(body, i), 0, p.view->marked)) {
            t->top = moved(p, start, rows_above_body(p, start.message) + (int)i - t->height / 3);
            return;
        }
    struct position lowest = moved(p, start, MIN(0, height_of(p, start.message) - t->height));
    if (t->seeking == SEEK_MARK || is_before(start, t->top))
        t->top = start;
    else if (is_before(t->top, lowest))
        t->top = lowest;
}

/* Keeps about the same words at the top when rows change their width. */
static void set_width(struct pane p, int width)
{
    struct transcript *t = p.t;
    int before = t->detached && t->width && width != t->width ? height_of(p, t->top.message) : 0;
    t->ahead &= width == t->width;
    t->width = width;
    if (before)
        t->top.row = (int)((int64_t)t->top.row * height_of(p, t->top.message) / before);
}

static void follow(struct pane p, struct position end)
{
    struct transcript *t = p.t;
    struct position farthest = moved(p, end, t->height / 3);
    if (is_before(t->top, end))
        t->ahead = p.view->strides;
    else if (t->ahead && !is_before(farthest, t->top))
        return;
    else
        t->ahead = false;
    t->top = t->ahead ? farthest : end;
}

static void settle(struct pane p)
{
    struct transcript *t = p.t;
    int last = p.view->count - 1;
    struct position end = moved(p, (struct position){last, height_of(p, last)}, -t->height);
    if (!t->detached)
        follow(p, end);
    if (t->ahead && !t->seeking && !t->pending_rows)
        return;
    t->ahead = false;
    if (t->seeking)
        seek(p);
    t->top = moved(p, t->top, t->pending_rows);
    t->detached = is_before(t->top, end);
    if (!t->detached)
        t->top = end;
    t->pending_rows = 0;
    t->seeking = SEEK_NOTHING;
}

static void draw_heading(struct area line, const struct message_view *m)
{
    struct area rest = line;
    put(&rest, m->from_user ? STRONG(USER) : STRONG(ACCENT), m->author);
    if (m->branches > 1)
        put_format(&rest, PLAIN, " ‹%d/%d›", m->branch, m->branches);
    if (m->growing || isnan(m->tokens_per_s))
        return;
    struct figure speed = figure_rate(m->tokens_per_s), hit = figure_recall(m->recall);
    if (isnan(m->recall) ||
        !put_right(&rest, INK(FAINT), " %s tok/s · hit rate %s", speed.text, hit.text))
        put_right(&rest, INK(FAINT), " %s tok/s", speed.text);
}

static void draw_dropped(struct area line, int dropped)
{
    put(&line, INK(WARNING), "── ");
    put_format(&line, INK(WARNING), "%d above: out of the model's context ", dropped);
    area_fill(line, "─", INK(WARNING));
}

static void draw_text(struct area line, struct row row, const char *marked, bool writing)
{
    struct area rest = line;
    put_row(&rest, row);
    struct area after = rest;
    if (writing)
        put(&rest, INK(ACCENT), "▌");
    if (row.size)
        area_set_paper(after, row.styles[row.size - 1].paper);
    size_t size = strlen(marked);
    for (const char *at = find_mark(row, 0, marked); at;
         at = find_mark(row, (size_t)(at - row.text) + size, marked)) {
        rest = line;
        cut_left(&rest, text_width(row.text, (size_t)(at - row.text)));
        put_part(&rest, (struct style){.ink = INK_ACCENT, .flags = BOLD | REVERSE}, at, size);
    }
}

static void draw_row(struct pane p, struct area line, struct area gutter, struct position at)
{
    const struct message_view *m = &p.view->messages[at.message];
    const struct rows *body = body_of(p, at.message);
    int row = at.row - rows_above_body(p, at.message), count = (int)body->count;
    if (row == -3)
        draw_dropped(line, p.view->dropped);
    else if (row == -1)
        draw_heading(line, m);
    else if (row >= 0 && row < count)
        draw_text(line, rows_get(body, (size_t)row), p.view->marked,
                  m->growing && row == count - 1);
    else if (row == 0 && m->growing)
        put(&line, INK(ACCENT), "▌");
    else if (row == count && m->ending)
        put_format(&line, (struct style){.ink = INK_FAINT, .flags = ITALIC}, "%s%s%s", m->ending,
                   m->remedy ? " · " : "", m->remedy ? m->remedy : "");
    if (at.message == p.view->selected && row >= -1 && row < count + (m->ending != NULL))
        put(&gutter, INK(ACCENT), "▌");
}

static bool reserve_cache(struct transcript *t, size_t count)
{
    if (!array_reserve(&t->cache, &t->cache_capacity, count, sizeof *t->cache))
        return false;
    while (t->cache_count < count)
        t->cache[t->cache_count++] = (struct cached_layout){0};
    return true;
}

void transcript_draw(struct transcript *t, struct area area, const struct transcript_view *view)
{
    struct pane p = {t, view};
    struct area text = area_inset(area, 1), gutter = cut_left(&area, text.x - area.x);
    if (!view->count || !text.width || !text.height || !reserve_cache(t, (size_t)view->count))
        return;
    t->height = text.height;
    t->top.message = MIN(t->top.message, view->count - 1);
    set_width(p, text.width);
    settle(p);
    for (struct position at = t->top; text.height && at.row < height_of(p, at.message);
         at = moved(p, at, 1))
        draw_row(p, cut_top(&text, 1), cut_top(&gutter, 1), at);
}

void transcript_scroll(struct transcript *t, int rows)
{
    t->pending_rows += rows;
}

void transcript_scroll_pages(struct transcript *t, int pages)
{
    transcript_scroll(t, pages * MAX(1, t->height - 2));
}

void transcript_follow(struct transcript *t)
{
    t->detached = t->ahead = false;
    t->pending_rows = 0;
    t->seeking = SEEK_NOTHING;
}

void transcript_show(struct transcript *t, int message, bool at_mark)
{
    t->seeking = at_mark ? SEEK_MARK : SEEK_MESSAGE;
    t->sought = message;
    t->pending_rows = 0;
}

void transcript_free(struct transcript *t)
{
    for (size_t i = 0; i < t->cache_count; i++)
        message_layout_free(&t->cache[i].layout);
    free(t->cache);
    *t = (struct transcript){0};
}
