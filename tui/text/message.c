#include "tui/text/message.h"

#include <stdio.h>
#include <string.h>

#include "engine/base/numbers.h"

#define BLANKS " \t\r\n"

static const char *skip(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool message_find_file(const char *text, struct fold *fold)
{
    const char *name = skip(text, ATTACHMENT_OPEN);
    const char *name_end = name ? name + strcspn(name, "\"\n") : NULL;
    const char *body = name ? skip(name_end, ATTACHMENT_NAME_END) : NULL;
    const char *end = body ? strstr(body, ATTACHMENT_CLOSE) : NULL;
    if (end)
        *fold = (struct fold){name, body, (size_t)(name_end - name), (size_t)(end - body),
                              end + strlen(ATTACHMENT_CLOSE)};
    return end != NULL;
}

const char *message_after_files(const char *text)
{
    for (struct fold fold; message_find_file(text, &fold);)
        text = fold.after;
    return text;
}

static size_t count_runs(const struct fold *fold, const char *separators)
{
    size_t count = 0;
    for (size_t i = 0; i < fold->body_size; i++)
        count +=
            !strchr(separators, fold->body[i]) && (!i || strchr(separators, fold->body[i - 1]));
    return count;
}

static void add_fold(struct message_layout *layout, const struct fold *fold, const char *summary)
{
    struct message_form form = layout->form;
    rows_wrap_plain(&layout->rows, form.unfolded ? "▾ " : "▸ ", summary, strlen(summary),
                    INK(FAINT), form.width);
    if (!form.unfolded)
        return;
    struct styled body = {0};
    struct margin margin = {0};
    styled_append(&body, fold->body, fold->body_size, INK(FAINT));
    styled_add(&margin.first, "│ ", INK(RULE));
    styled_add(&margin.rest, "│ ", INK(RULE));
    rows_wrap(&layout->rows, &body, &margin, form.width);
    margin_free(&margin);
    styled_free(&body);
}

static void lay_out_user(struct message_layout *layout, const char *text)
{
    rows_truncate(&layout->rows, 0);
    for (struct fold fold; message_find_file(text, &fold); text = fold.after) {
        char summary[320];
        size_t words = count_runs(&fold, BLANKS);
        snprintf(summary, sizeof summary, "%.*s · %zu word%s", (int)MIN(fold.name_size, 255),
                 fold.name, words, words == 1 ? "" : "s");
        add_fold(layout, &fold, summary);
    }
    if (*text)
        rows_wrap_plain(&layout->rows, "", text, strlen(text), PLAIN, layout->form.width);
}

static void lay_out_thinking(struct message_layout *layout, const char *thinking, bool answered)
{
    struct fold fold = {.body = thinking + strspn(thinking, BLANKS)};
    fold.body_size = strlen(fold.body);
    while (fold.body_size && strchr(BLANKS, fold.body[fold.body_size - 1]))
        fold.body_size--;
    char summary[64];
    size_t words = count_runs(&fold, BLANKS);
    snprintf(summary, sizeof summary, "%s · %zu word%s",
             !answered && layout->form.growing ? "Thinking…" : "Thought", words,
             words == 1 ? "" : "s");
    if (words)
        add_fold(layout, &fold, summary);
    if (words && answered)
        rows_end(&layout->rows);
}

static void lay_out_reply(struct message_layout *layout, const char *text, size_t size)
{
    if (layout->size == 0 && layout->form.thinking_size) {
        rows_truncate(&layout->rows, 0);
        lay_out_thinking(layout, layout->form.thinking, size > 0);
        layout->mark = (struct markdown_mark){.rows = layout->rows.count};
    }
    struct message_form form = layout->form;
    markdown_lay_out(&layout->rows, &layout->mark, text, size,
                     (struct markdown_form){form.width, form.growing, form.numbers_code});
}

void message_lay_out(struct message_layout *layout, const char *text, size_t size,
                     struct message_form form)
{
    /* A reply that has ended is laid out once more, whole: a link may be defined after its use. */
    if (form.width != layout->form.width || form.unfolded != layout->form.unfolded ||
        form.growing != layout->form.growing || form.numbers_code != layout->form.numbers_code ||
        form.thinking_size != layout->form.thinking_size || size < layout->size)
        message_layout_free(layout);
    else if (size == layout->size)
        return;
    layout->form = form;
    if (form.from_user)
        lay_out_user(layout, text);
    else
        lay_out_reply(layout, text, size);
    layout->size = size;
}

void message_layout_free(struct message_layout *layout)
{
    rows_free(&layout->rows);
    *layout = (struct message_layout){0};
}
