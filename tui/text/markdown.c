#include "tui/text/markdown.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/numbers.h"
#include "tui/text/code.h"
#include "tui/text/document.h"
#include "tui/text/inlines.h"
#include "tui/text/table.h"

enum { MAX_DEPTH = 16, LONGEST_TAIL_BYTES = 4096 };

/* The text being parsed, by cmark's numbers for its lines, which start at 1. */
struct source {
    const char *text;
    size_t size;
    size_t *starts; /* of each line from `first_line` on */
    size_t count, capacity;
    int first_line; /* 2 when a fence has been put before the text */
};

struct layout {
    struct rows *out;
    struct source source;
    struct margin margin;
    struct style style;
    int width, depth, lists;
    int code_blocks;
    bool numbers_code;
    struct markdown_mark from, *mark;
};

static void source_index(struct source *s, size_t at)
{
    while (array_reserve(&s->starts, &s->capacity, s->count + 1, sizeof *s->starts)) {
        s->starts[s->count++] = at;
        const char *end = memchr(s->text + at, '\n', s->size - at);
        if (!end)
            return;
        at = (size_t)(end - s->text) + 1;
    }
}

/* NULL unless the line has been ended by a newline. */
static const char *whole_line(const struct source *s, int line)
{
    int index = line - s->first_line;
    return index >= 0 && (size_t)index + 1 < s->count ? s->text + s->starts[index] : NULL;
}

static bool follows_blank_line(const struct source *s, cmark_node *node)
{
    const char *line = whole_line(s, cmark_node_get_start_line(node) - 1);
    return line && line[strspn(line, " \t\r>")] == '\n';
}

/* How such a paragraph is read depends on the one before. */
static bool is_indented_paragraph(const struct source *s, cmark_node *node)
{
    const char *line = whole_line(s, cmark_node_get_start_line(node));
    return cmark_node_get_type(node) == CMARK_NODE_PARAGRAPH && line &&
           isblank((unsigned char)*line);
}

/* Moves the mark to `line`, if nothing that comes later can change what that line begins. */
static bool set_mark(struct layout *l, int line)
{
    const char *start = whole_line(&l->source, line);
    if (start)
        *l->mark = (struct markdown_mark){.offset = (size_t)(start - l->source.text),
                                          .rows = l->out->count,
                                          .code_blocks = l->code_blocks};
    return start != NULL;
}

static void add_blocks(struct layout *l, cmark_node *parent);

static void add_gap(struct layout *l)
{
    rows_begin(l->out, &l->margin, l->width);
    rows_end(l->out);
}

/* The blocks of `parent`, with `first` beside their first row and `rest` beside the others. */
static void add_indented(struct layout *l, cmark_node *parent, const char *first, const char *rest,
                         struct style style)
{
    size_t size = l->margin.rest.text.size, rows = l->out->count;
    styled_add(&l->margin.first, first, style);
    styled_add(&l->margin.rest, rest, style);
    l->depth++;
    add_blocks(l, parent);
    l->depth--;
    if (l->out->count == rows)
        add_gap(l);
    styled_truncate(&l->margin.first, size);
    styled_truncate(&l->margin.rest, size);
}

static void add_text(struct layout *l, cmark_node *block, struct style style)
{
    struct styled text = {0};
    inlines_add(&text, block, style);
    rows_wrap(l->out, &text, &l->margin, l->width);
    styled_free(&text);
}

/* The number of an item as it was written, for the parser would count by itself. */
static void read_number(const struct source *s, cmark_node *item, char *out, size_t capacity)
{
    size_t line = (size_t)(cmark_node_get_start_line(item) - s->first_line);
    size_t at =
        line < s->count ? s->starts[line] + (size_t)cmark_node_get_start_column(item) - 1 : s->size;
    const char *number = s->text + MIN(at, s->size);
    snprintf(out, capacity, "%.*s ", (int)strspn(number, "0123456789") + 1, number);
}

static void add_list(struct layout *l, cmark_node *list)
{
    l->lists++;
    for (cmark_node *item = cmark_node_first_child(list); item; item = cmark_node_next(item)) {
        if (cmark_node_previous(item)) {
            if (follows_blank_line(&l->source, item))
                add_gap(l);
            if (!l->depth)
                set_mark(l, cmark_node_get_start_line(item));
        }
        char bullet[16], indent[16];
        if (cmark_node_get_list_type(list) == CMARK_ORDERED_LIST)
            read_number(&l->source, item, bullet, sizeof bullet);
        else
            snprintf(bullet, sizeof bullet, l->lists % 2 ? "• " : "◦ ");
        snprintf(indent, sizeof indent, "%*s", string_width(bullet), "");
        add_indented(l, item, bullet, indent, INK(ACCENT));
    }
    l->lists--;
}

/* The fence that opened `block`, if its code can be taken up again at any line; else "". */
static void read_fence(const struct layout *l, cmark_node *block, char *fence, size_t capacity)
{
    int length, indent;
    char character;
    bool fenced = cmark_node_get_fenced(block, &length, &indent, &character);
    memset(fence, 0, capacity);
    if (fenced && !l->depth && !indent && (size_t)length < capacity)
        memset(fence, character, (size_t)length);
}

static void add_code(struct layout *l, cmark_node *block)
{
    struct highlighter highlighter = l->from.highlighter;
    if (l->depth || cmark_node_previous(block) || !*l->from.fence) {
        const char *label = document_text(cmark_node_get_fence_info(block));
        highlighter = (struct highlighter){.language = language_find(label)};
        l->code_blocks++;
        code_add_label(l->out, &l->margin, l->width, label, l->numbers_code ? l->code_blocks : 0);
    }
    char fence[sizeof l->mark->fence];
    read_fence(l, block, fence, sizeof fence);
    int line = cmark_node_get_start_line(block);
    for (const char *code = document_text(cmark_node_get_literal(block)); *code;) {
        if (*fence && set_mark(l, ++line)) {
            memcpy(l->mark->fence, fence, sizeof fence);
            l->mark->highlighter = highlighter;
        }
        size_t size = strcspn(code, "\n");
        code_add_line(l->out, &l->margin, l->width, &highlighter, code, size);
        code += size + (code[size] == '\n');
    }
}

static void add_quote(struct layout *l, cmark_node *quote)
{
    struct style outer = l->style;
    l->style.flags |= ITALIC;
    add_indented(l, quote, "│ ", "│ ", INK(FAINT));
    l->style = outer;
}

static void add_rule(struct layout *l)
{
    styled_repeat(&l->out->all, "─", rows_begin(l->out, &l->margin, l->width), INK(RULE));
    rows_end(l->out);
}

static void add_block(struct layout *l, cmark_node *block)
{
    cmark_node_type type = cmark_node_get_type(block);
    if (type == CMARK_NODE_LIST && l->depth < MAX_DEPTH)
        add_list(l, block);
    else if (type == CMARK_NODE_BLOCK_QUOTE && l->depth < MAX_DEPTH)
        add_quote(l, block);
    else if (type == CMARK_NODE_CODE_BLOCK)
        add_code(l, block);
    else if (type == CMARK_NODE_THEMATIC_BREAK)
        add_rule(l);
    else if (type == CMARK_NODE_HEADING)
        add_text(l, block,
                 cmark_node_get_heading_level(block) <= 3 ? STRONG(ACCENT) : STRONG(PLAIN));
    else if (node_is(block, "table"))
        table_lay_out(l->out, block, &l->margin, l->width);
    else
        add_text(l, block, l->style);
}

static void add_blocks(struct layout *l, cmark_node *parent)
{
    for (cmark_node *block = cmark_node_first_child(parent); block;
         block = cmark_node_next(block)) {
        if (cmark_node_previous(block)) {
            bool apart = follows_blank_line(&l->source, block);
            if (apart || !l->lists)
                add_gap(l);
            /* A table's first line is counted from the paragraph that it may have split. */
            if (apart && !l->depth && !node_is(block, "table") &&
                !is_indented_paragraph(&l->source, block))
                set_mark(l, cmark_node_get_start_line(block));
        }
        add_block(l, block);
    }
}

/* Says whether the text ends in a paragraph. */
static bool lay_out(struct rows *out, struct markdown_mark *mark, const char *text, size_t size,
                    struct markdown_form form, int *code_blocks)
{
    struct layout l = {.out = out,
                       .source = {.text = text, .size = size, .first_line = *mark->fence ? 2 : 1},
                       .width = form.width,
                       .numbers_code = form.numbers_code,
                       .code_blocks = mark->code_blocks,
                       .from = *mark,
                       .mark = mark};
    rows_truncate(out, mark->rows);
    const char *rest = text + mark->offset;
    cmark_node *document = document_open(mark->fence, rest, size - mark->offset);
    if (!document) {
        rows_wrap_plain(out, "", rest, size - mark->offset, PLAIN, form.width);
        return false;
    }
    source_index(&l.source, mark->offset);
    add_blocks(&l, document);
    bool in_paragraph =
        cmark_node_get_type(cmark_node_last_child(document)) == CMARK_NODE_PARAGRAPH;
    *code_blocks = l.code_blocks;
    document_close();
    margin_free(&l.margin);
    free(l.source.starts);
    return in_paragraph;
}

/* The last word that starts a line in the newest text, or else the last word, or else 0. */
static size_t find_cut(const char *text, size_t size)
{
    size_t cut = 0;
    for (size_t at = size - 1; at > size - LONGEST_TAIL_BYTES / 2; at--) {
        bool letter = isalpha((unsigned char)text[at]) || text[at] & 0x80;
        if (letter && text[at - 1] == '\n')
            return at;
        if (letter && text[at - 1] == ' ' && !cut)
            cut = at;
    }
    return cut;
}

void markdown_lay_out(struct rows *out, struct markdown_mark *mark, const char *text, size_t size,
                      struct markdown_form form)
{
    int code_blocks;
    bool in_paragraph = lay_out(out, mark, text, size, form, &code_blocks);
    bool long_tail = form.growing && in_paragraph && size - mark->offset > LONGEST_TAIL_BYTES;
    size_t cut = long_tail ? find_cut(text, size) : 0;
    if (!cut)
        return;
    if (lay_out(out, mark, text, cut, form, &code_blocks))
        *mark =
            (struct markdown_mark){.offset = cut, .rows = out->count, .code_blocks = code_blocks};
    lay_out(out, mark, text, size, form, &code_blocks);
}

/* That of the longest block that names one, or else "". */
static const char *main_language(cmark_node *document)
{
    const char *language = "";
    size_t longest = 0;
    cmark_iter *walk = cmark_iter_new(document);
    while (cmark_iter_next(walk) != CMARK_EVENT_DONE) {
        cmark_node *node = cmark_iter_get_node(walk);
        const char *named = cmark_node_get_fence_info(node);
        if (named && *named && strlen(cmark_node_get_literal(node)) > longest) {
            longest = strlen(cmark_node_get_literal(node));
            language = named;
        }
    }
    cmark_iter_free(walk);
    return language;
}

static bool is_fenced_as(cmark_node *block, const char *language)
{
    int length, indent;
    char character;
    const char *named = cmark_node_get_fence_info(block);
    size_t size = strcspn(language, " ");
    return cmark_node_get_fenced(block, &length, &indent, &character) &&
           strcspn(named, " ") == size && strncasecmp(named, language, size) == 0;
}

int markdown_find_code(const char *text, size_t size, int number, struct buffer *code)
{
    int count = 0;
    cmark_node *document = document_open("", text, size);
    if (!document)
        return 0;
    const char *language = number == MAIN_CODE ? main_language(document) : NULL;
    cmark_iter *walk = cmark_iter_new(document);
    while (cmark_iter_next(walk) != CMARK_EVENT_DONE) {
        cmark_node *node = cmark_iter_get_node(walk);
        if (cmark_node_get_type(node) != CMARK_NODE_CODE_BLOCK ||
            (language && !is_fenced_as(node, language)))
            continue;
        if (++count == number || language)
            buffer_printf(code, "%s%s", language && count > 1 ? "\n" : "",
                          document_text(cmark_node_get_literal(node)));
    }
    cmark_iter_free(walk);
    document_close();
    return count;
}
