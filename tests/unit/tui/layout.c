/* Wrapping and Markdown, on examples and on seeded random text. */
#include <criterion/criterion.h>
#include <locale.h>
#include <string.h>

#include "engine/base/random.h"
#include "tui/text/draft.h"
#include "tui/text/message.h"

static void use_utf8(void)
{
    cr_assert(setlocale(LC_CTYPE, "C.UTF-8"));
}

TestSuite(layout, .init = use_utf8);

/* Each with its width in cells, from Unicode's tables. */
static const struct {
    const char *text;
    int cells;
} letters[] = {{"a", 1},  {"Z", 1},        {"é", 1},  {"e\u0301", 1}, {"ї", 1},
               {"漢", 2}, {"か\u3099", 2}, {"。", 2}, {"🙂", 2},    {" ", 1},
               {" ", 1},  {" ", 1},        {"\n", 0}};

static void add_random_letters(struct buffer *text, uint64_t *random)
{
    size_t kinds = COUNT_OF(letters) - (random_next(random) % 3 ? 0 : 4); /* sometimes one word */
    for (uint64_t count = random_next(random) % 200; count > 0; count--)
        buffer_add(text, letters[random_next(random) % kinds].text);
}

/* Fails if a row starts with a mark that was torn from its letter. */
static int known_width(struct row row)
{
    int cells = 0;
    for (size_t at = 0, i; at < row.size; at += strlen(letters[i].text), cells += letters[i].cells)
        for (i = 0; strncmp(row.text + at, letters[i].text, strlen(letters[i].text)) != 0;)
            cr_assert(++i < COUNT_OF(letters), "a row has part of a letter");
    return cells;
}

static char *without(const char *text, const char *const *dropped)
{
    struct buffer kept = {0};
    while (*text) {
        const char *const *each = dropped;
        while (*each && strncmp(text, *each, strlen(*each)) != 0)
            each++;
        buffer_append(&kept, text, !*each);
        text += *each ? strlen(*each) : 1;
    }
    return buffer_take(&kept);
}

static void assert_same_letters(const char *shown, const char *text, uint64_t seed)
{
    static const char *const filling[] = {" ", "\n", "▎", "↳", NULL};
    char *got = without(shown, filling), *want = without(text, filling);
    cr_assert_str_eq(got, want, "seed %d: %s is not %s", (int)seed, got, want);
    free(got);
    free(want);
}

Test(layout, wrapping_loses_no_character_and_overfills_no_row)
{
    for (uint64_t seed = 0; seed < 3000; seed++) {
        uint64_t random = seed;
        struct buffer text = {0};
        struct rows rows = {0};
        add_random_letters(&text, &random);
        int width = 2 + (int)(random_next(&random) % 40);
        rows_wrap_plain(&rows, seed % 2 ? "  " : "", buffer_text(&text), text.size, PLAIN, width);
        for (size_t i = 0; i < rows.count; i++)
            cr_assert_leq(known_width(rows_get(&rows, i)), width, "seed %d", (int)seed);
        assert_same_letters(buffer_text(&rows.all.text), buffer_text(&text), seed);
        rows_free(&rows);
        buffer_free(&text);
    }
}

static struct rows lay_out_whole(const char *text, int width)
{
    struct rows rows = {0};
    markdown_lay_out(&rows, &(struct markdown_mark){0}, text, strlen(text),
                     (struct markdown_form){.width = width});
    return rows;
}

Test(layout, code_loses_no_character)
{
    for (uint64_t seed = 0; seed < 1000; seed++) {
        uint64_t random = seed;
        struct buffer text = {0};
        buffer_add(&text, "```c\n");
        add_random_letters(&text, &random);
        int width = 2 + (int)(random_next(&random) % 40);
        struct rows rows = lay_out_whole(text.data, width);
        assert_same_letters(rows.all.text.data + rows.ends[0], text.data + strlen("```c"), seed);
        rows_free(&rows);
        buffer_free(&text);
    }
}

Test(layout, the_cursor_of_a_draft_is_always_inside_it)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed;
        struct buffer draft = {0};
        add_random_letters(&draft, &random);
        const char *text = buffer_text(&draft);
        int width = 2 + (int)(random_next(&random) % 30);
        for (size_t at = 0; at < draft.size; at += glyph_read(text + at, draft.size - at).size) {
            struct draft_place place = draft_locate(text, at, width);
            cr_assert(place.row < place.rows && place.column <= width, "seed %d", (int)seed);
            if (text[at] != ' ' && text[at] != '\n')
                cr_assert_eq(draft_offset(text, place.row, place.column, width), at, "seed %d",
                             (int)seed);
        }
        buffer_free(&draft);
    }
}

static char *as_text(const struct rows *rows)
{
    struct buffer text = {0};
    for (size_t i = 0; i < rows->count; i++) {
        struct row row = rows_get(rows, i);
        while (row.size && row.text[row.size - 1] == ' ')
            row.size--;
        buffer_printf(&text, "%.*s\n", (int)row.size, row.text);
    }
    return buffer_take(&text);
}

static void expect(const char *reply, int width, const char *want)
{
    struct message_layout layout = {0};
    message_lay_out(&layout, reply, strlen(reply), (struct message_form){.width = width});
    char *got = as_text(&layout.rows);
    cr_expect_str_eq(got, want, "got:\n%s", got);
    free(got);
    message_layout_free(&layout);
}

Test(layout, examples)
{
    expect("one two three", 7, "one two\nthree\n");
    expect("漢字漢。漢", 6, "漢字\n漢。漢\n");
    expect("9. a b c\n10. d\n    - e f g", 8, "9. a b c\n10. d\n    ◦ e\n      f\n      g\n");
    expect("> a\n>\n> - b", 20, "│ a\n│\n│ • b\n");
    expect("[x](http://a.b) <http://c.d> <b>y</b>", 60, "x (http://a.b) http://c.d <b>y</b>\n");
    expect("```\na\tb\n\tc", 12, "▎ code\n▎ a   b\n▎     c\n");
    expect("|name|n|\n|-|-:|\n|aaa bbb ccc|12|", 12,
           "name    │  n\n────────┼───\naaa bbb │ 12\nccc     │\n");
    expect("|name|more|\n|-|-|\n|aaaaaaa|bbbbbbb|", 13, "name: aaaaaaa\nmore: bbbbbbb\n");
    expect("<think>a</think>", 20, "<think>a</think>\n");
}

Test(layout, deep_nesting_keeps_its_text)
{
    struct buffer text = {0};
    for (int i = 0; i < 50000; i++)
        buffer_add(&text, "> ");
    buffer_add(&text, "core");
    struct rows rows = lay_out_whole(text.data, 80);
    cr_assert(strstr(rows.all.text.data, "core"));
    rows_free(&rows);
    buffer_free(&text);
}

static void add_times(struct buffer *text, const char *piece, int times)
{
    while (times--)
        buffer_add(text, piece);
}

/* Each is a head, many of one piece, a middle, and many of another: work for their product. */
Test(layout, markdown_that_would_cost_too_much_keeps_its_text_in_little_memory)
{
    static const char *const shapes[][5] = {
        {"", "|a", "\n", "|-", "\nb"},             /* cells that every row leaves out */
        {"[a]: ", "xxxxxxxx", "\n\n", "", "[a] "}, /* a long address, often used */
        {"|", "heading ", "|b|c|d|e|f|g|h|i|j|k\n|-|-|-|-|-|-|-|-|-|-|-", "", "\nb"},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct buffer text = {0};
        for (int part = 0; part < 5; part++)
            add_times(&text, shapes[i][part], part == 0 || part == 2 ? 1 : 8000);
        buffer_add(&text, "\n\nthe end");
        struct rows rows = lay_out_whole(text.data, 40);
        cr_expect(strstr(rows.all.text.data, "the end"), "shape %zu", i);
        cr_expect_lt(rows.all.text.size, 20 * text.size, "shape %zu", i);
        rows_free(&rows);
        buffer_free(&text);
    }
}

Test(layout, a_huge_message_is_plain_and_says_where_it_is_cut)
{
    struct buffer text = {0};
    add_times(&text, "**a** é\n", SHOWN_LIMIT_BYTES / 8);
    struct rows rows = lay_out_whole(text.data, 80);
    cr_expect_eq(strncmp(rows_get(&rows, 0).text, "**a**", 5), 0);
    cr_expect(strstr(rows_get(&rows, rows.count - 1).text, "too long to show"));
    cr_expect_lt(rows.all.text.size, SHOWN_LIMIT_BYTES);
    rows_free(&rows);
    buffer_free(&text);
}

static enum ink ink_at(const char *reply, const char *word)
{
    struct rows rows = lay_out_whole(reply, 80);
    enum ink ink = rows.all.styles[strstr(rows.all.text.data, word) - rows.all.text.data].ink;
    rows_free(&rows);
    return ink;
}

Test(layout, highlighting)
{
    cr_expect_eq(ink_at("```C++\n/* a\nwhile */ if", "while"), INK_COMMENT);
    cr_expect_eq(ink_at("```C++\n/* a\nwhile */ if", "if"), INK_KEYWORD);
    cr_expect_eq(ink_at("```py\n'a\\'b # x' 42", "x'"), INK_STRING);
    cr_expect_eq(ink_at("```py\n'a\\'b # x' 42", "42"), INK_NUMBER);
    cr_expect_eq(ink_at("```py\n\"\"\"a\nfor\"\"\"", "for"), INK_STRING);
    cr_expect_eq(ink_at("```sql\nSelect format", "Select"), INK_KEYWORD);
    cr_expect_eq(ink_at("```rust\nformal", "formal"), INK_PLAIN);
    cr_expect_eq(ink_at("```diff\n-gone", "gone"), INK_ERROR);
    cr_expect_eq(ink_at("```nonesuch\nwhile", "while"), INK_PLAIN);
}

static void assert_same_rows(const struct rows *got, const struct rows *want, const char *text)
{
    char *a = as_text(got), *b = as_text(want);
    cr_assert_str_eq(a, b, "streaming\n%s\ngave\n%s\nand not\n%s", text, a, b);
    for (size_t i = 0; i < want->all.text.size; i++)
        cr_assert(style_equals(got->all.styles[i], want->all.styles[i]), "styles of\n%s", text);
    free(a);
    free(b);
}

Test(layout, streaming_gives_what_the_whole_text_does)
{
    static const char *const pieces[] = {
        "\n",       "\n",     "\n\n",  "word ", "# ",    "- ",  "1. ", "  ",      "    ",    "> ",
        "```",      "```c\n", "~~~\n", "/*",    "*/",    "**",  "---", "|a|b|\n", "|-|-|\n", "\t",
        "</think>", "\r\n",   "<div>", "$$",    "x = 1", "2) ", "`",   "|"};
    struct message_form form = {.width = 16, .growing = true};
    for (uint64_t seed = 0; seed < 600; seed++) {
        uint64_t random = seed;
        struct buffer text = {0};
        struct message_layout streamed = {0};
        form.thinking = seed % 8 ? "" : "Let me see";
        form.thinking_size = strlen(form.thinking);
        for (int step = 0; step < 30; step++) {
            buffer_add(&text, pieces[random_next(&random) % COUNT_OF(pieces)]);
            struct message_layout whole = {0};
            message_lay_out(&whole, text.data, text.size, form);
            message_lay_out(&streamed, text.data, text.size, form);
            assert_same_rows(&streamed.rows, &whole.rows, text.data);
            message_layout_free(&whole);
        }
        message_layout_free(&streamed);
        buffer_free(&text);
    }
}

Test(layout, streaming_leaves_only_the_end_to_be_done_again)
{
    static const char *const units[] = {"A paragraph.\n\n", "- an item\n", "code();\n", "A line.\n",
                                        "word "};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        struct buffer text = {0};
        struct message_layout layout = {0};
        buffer_add(&text, i == 2 ? "```c\n" : "");
        for (int n = 0; n < 2000; n++) {
            buffer_add(&text, units[i]);
            message_lay_out(&layout, text.data, text.size,
                            (struct message_form){.width = 40, .growing = true});
        }
        cr_expect_lt(text.size - layout.mark.offset, 5000, "%s", units[i]);
        message_layout_free(&layout);
        buffer_free(&text);
    }
}
