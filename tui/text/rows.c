#include "tui/text/rows.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

/* Makes room for the styles of the text added since `start`, or else takes that text back. */
static bool reserve_styles(struct styled *s, size_t start)
{
    if (array_reserve(&s->styles, &s->capacity, s->text.size + 1, sizeof *s->styles))
        return true;
    buffer_truncate(&s->text, start);
    return false;
}

void styled_append(struct styled *s, const char *text, size_t size, struct style style)
{
    size_t start = s->text.size;
    size_t shown = size > SHOWN_LIMIT_BYTES ? utf8_whole_size(text, SHOWN_LIMIT_BYTES) : size;
    unicode_make_inert(&s->text, text, shown);
    if (shown < size)
        buffer_add(&s->text, "\n… too long to show; /export has the rest");
    if (reserve_styles(s, start))
        for (size_t i = start; i < s->text.size; i++)
            s->styles[i] = style;
}

void styled_add(struct styled *s, const char *text, struct style style)
{
    styled_append(s, text, strlen(text), style);
}

void styled_repeat(struct styled *s, const char *text, int times, struct style style)
{
    for (int i = 0; i < times; i++)
        styled_add(s, text, style);
}

void styled_copy(struct styled *s, const struct styled *from, size_t start, size_t size)
{
    if (!size)
        return;
    size_t end = s->text.size;
    buffer_append(&s->text, from->text.data + start, size);
    if (reserve_styles(s, end))
        memcpy(s->styles + end, from->styles + start, (s->text.size - end) * sizeof *s->styles);
}

void styled_truncate(struct styled *s, size_t size)
{
    buffer_truncate(&s->text, size);
}

int styled_width(const struct styled *s)
{
    return text_width(s->text.data, s->text.size);
}

void styled_free(struct styled *s)
{
    buffer_free(&s->text);
    free(s->styles);
    *s = (struct styled){0};
}

void rows_end(struct rows *rows)
{
    if (array_reserve(&rows->ends, &rows->capacity, rows->count + 1, sizeof *rows->ends))
        rows->ends[rows->count++] = rows->all.text.size;
}

struct row rows_get(const struct rows *rows, size_t index)
{
    size_t start = index ? rows->ends[index - 1] : 0, size = rows->ends[index] - start;
    if (!size)
        return (struct row){.text = ""};
    return (struct row){rows->all.text.data + start, rows->all.styles + start, size};
}

void rows_truncate(struct rows *rows, size_t count)
{
    rows->count = MIN(rows->count, count);
    styled_truncate(&rows->all, rows->count ? rows->ends[rows->count - 1] : 0);
}

void rows_free(struct rows *rows)
{
    styled_free(&rows->all);
    free(rows->ends);
    *rows = (struct rows){0};
}

int rows_begin(struct rows *rows, struct margin *margin, int width)
{
    int left = width - styled_width(&margin->first);
    if (left >= 2)
        styled_copy(&rows->all, &margin->first, 0, margin->first.text.size);
    styled_truncate(&margin->first, 0);
    styled_copy(&margin->first, &margin->rest, 0, margin->rest.text.size);
    return left >= 2 ? left : MAX(width, 1);
}

void rows_wrap(struct rows *rows, const struct styled *text, struct margin *margin, int width)
{
    size_t at = 0, size = text->text.size;
    do {
        int left = rows_begin(rows, margin, width);
        struct row_break row =
            text_break(buffer_text(&text->text) + at, size - at, left, BREAK_WORDS);
        styled_copy(&rows->all, text, at, row.shown);
        rows_end(rows);
        at += row.next;
    } while (at < size);
}

void rows_wrap_plain(struct rows *rows, const char *lead, const char *text, size_t size,
                     struct style style, int width)
{
    struct styled whole = {0};
    struct margin margin = {0};
    styled_append(&whole, text, size, style);
    styled_add(&margin.first, lead, style);
    styled_repeat(&margin.rest, " ", string_width(lead), style);
    rows_wrap(rows, &whole, &margin, width);
    margin_free(&margin);
    styled_free(&whole);
}

void margin_free(struct margin *margin)
{
    styled_free(&margin->first);
    styled_free(&margin->rest);
}
