#include "tui/text/code.h"

#include <stdio.h>
#include <string.h>

#include "engine/base/numbers.h"

enum { GUTTER_CELLS = 2, LABEL_CELLS = 24 };

/* Returns the cells that are left for code. */
static int begin_row(struct rows *out, struct margin *margin, int width, const char *gutter)
{
    int left = rows_begin(out, margin, width);
    if (left < GUTTER_CELLS + 2)
        return left;
    styled_add(&out->all, gutter, (struct style){.ink = INK_RULE, .paper = INK_CODE_PAPER});
    return left - GUTTER_CELLS;
}

static void add_paper(struct rows *out, int cells)
{
    styled_repeat(&out->all, " ", cells, (struct style){.paper = INK_CODE_PAPER});
}

void code_add_label(struct rows *out, struct margin *margin, int width, const char *language,
                    int number)
{
    struct style faint = {.ink = INK_FAINT, .paper = INK_CODE_PAPER};
    int left = begin_row(out, margin, width, "▎ ");
    struct styled label = {0};
    styled_add(&label, *language ? language : "code", faint);
    size_t size = text_break(buffer_text(&label.text), label.text.size, MIN(left, LABEL_CELLS),
                             BREAK_ANYWHERE)
                      .shown;
    styled_copy(&out->all, &label, 0, size);
    left -= text_width(label.text.data, size);
    styled_free(&label);

    char hint[24];
    int hint_cells = snprintf(hint, sizeof hint, "/copy %d ", number);
    bool hinted = number && hint_cells < left;
    add_paper(out, hinted ? left - hint_cells : left);
    styled_add(&out->all, hinted ? hint : "", faint);
    rows_end(out);
}

static void expand_tabs(struct styled *line, const char *text, size_t size)
{
    struct style style = {.paper = INK_CODE_PAPER};
    for (const char *tab; (tab = memchr(text, '\t', size));) {
        size_t before = (size_t)(tab - text);
        styled_append(line, text, before, style);
        styled_repeat(line, " ", TAB_CELLS - text_width(text, before) % TAB_CELLS, style);
        text += before + 1;
        size -= before + 1;
    }
    styled_append(line, text, size, style);
}

void code_add_line(struct rows *out, struct margin *margin, int width, struct highlighter *h,
                   const char *text, size_t size)
{
    struct styled line = {0};
    expand_tabs(&line, text, size);
    highlight_line(h, &line);
    size_t at = 0;
    do {
        const char *rest = buffer_text(&line.text) + at;
        int left = begin_row(out, margin, width, at ? "▎↳" : "▎ ");
        struct row_break row = text_break(rest, line.text.size - at, left, BREAK_WORDS);
        styled_copy(&out->all, &line, at, row.shown);
        rows_end(out);
        at += row.next;
    } while (at < line.text.size);
    styled_free(&line);
}
