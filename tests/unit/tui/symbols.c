/* No symbol that carries meaning vanishes from a reply, and what is meant as markup still is. */
#include <criterion/criterion.h>
#include <locale.h>
#include <string.h>

#include "engine/base/random.h"
#include "tui/text/markdown.h"

static void use_utf8(void)
{
    cr_assert(setlocale(LC_CTYPE, "C.UTF-8"));
}

TestSuite(symbols, .init = use_utf8);

/* The rows, with bold text in ‹› and slanted text in «». */
static char *shown(const char *reply, int width, bool marks_styles)
{
    struct rows rows = {0};
    struct buffer text = {0};
    markdown_lay_out(&rows, &(struct markdown_mark){0}, reply, strlen(reply),
                     (struct markdown_form){.width = width});
    for (size_t i = 0; i < rows.count; i++) {
        struct row row = rows_get(&rows, i);
        while (row.size && row.text[row.size - 1] == ' ')
            row.size--;
        buffer_add(&text, i ? "\n" : "");
        for (size_t at = 0, last = 0; at <= row.size; at++) {
            size_t now = at < row.size && marks_styles ? row.styles[at].flags : 0;
            buffer_add(&text, last & ~now & ITALIC ? "»" : "");
            buffer_add(&text, (last ^ now) & BOLD ? (now & BOLD ? "‹" : "›") : "");
            buffer_add(&text, now & ~last & ITALIC ? "«" : "");
            buffer_append(&text, row.text + at, at < row.size);
            last = now;
        }
    }
    rows_free(&rows);
    return buffer_take(&text);
}

static void expect(const char *reply, const char *want)
{
    char *got = shown(reply, 80, true);
    cr_expect_str_eq(got, want, "%s\nis shown as\n%s", reply, got);
    free(got);
}

Test(symbols, what_is_no_markup_is_shown_as_written)
{
    static const char *const replies[] = {
        "So 2*3*4 = 24, and 2**3 + 4**2 = 24.",
        "(a+b)*(c+d)*e and x**(1/2) + y**(1/3) and 长*宽*高",
        "def f(*args, **kwargs): return g(*args, **kwargs)",
        "int *p = (int*)q, (*f)(char*);",
        "__init__.py, _private, a/_b_/c, __name__ == '__main__'",
        "rm *.o build/*.d src/**/*.c **/cache/** *.*",
        "C:\\Users\\_me\\*.txt \\\\server\\share \\d+\\.\\d* ends in \\",
        "$x^* + y^*$, $\\{1,2\\}$, \\(a *b* c\\), $a_1 + b_{2}_$, $|x|$",
        "\\[\nE\n=\nmc^2\n\\]",
        "$$\n1 & 2 \\\\\n- rest\n* more\n> 0\n# n\n1. a\n---\n$$",
        "\\begin{align}\nfirst\n- second\n\\end{align}",
        "total = price\n- discount\n+ tax\n* rate",
        "12\n- 5\n---\n7",
        "handlers[i](event), a[0][1], ![x](y), std::vector<std::string>, <me@host.org>",
        "[1]: Knuth",
        "&lt; &amp; &#42; a &copy; b, and the <br> tag",
        ">>> 1\n>= 2\n#include <x.h>",
        "3. c\n7. g\n7. g\n\n2024) a year",
        "a ` b\nc ` d",
    };
    for (size_t i = 0; i < COUNT_OF(replies); i++)
        expect(replies[i], replies[i]);
}

Test(symbols, code_with_no_fence_keeps_its_indentation)
{
    expect("def f(x):\n    if x:\n        return 1\n\n\n    # else\n    return 0\nf(2)",
           "def f(x):\n    if x:\n        return 1\n\n    # else\n    return 0\nf(2)");
    expect("a:\n  b:\n    c: 1\n\n  # note\n  d: 2", "a:\n  b:\n    c: 1\n\n  # note\n  d: 2");
    expect("1. Try\n   for x in y:\n       go(x)", "1. Try\n   for x in y:\n       go(x)");
    expect("- ```\n  a:\n\tb\n  c:\n  ```", "• ▎ code\n  ▎ a:\n  ▎   b\n  ▎ c:");
    expect("Run:\n\n    make\n      all", "Run:\n\n▎ code\n▎ make\n▎   all");
    expect("- a\n  ```\n  if x:\n    y\n\n    z\n  ```",
           "• a\n  ▎ code\n  ▎ if x:\n  ▎   y\n  ▎\n  ▎   z");
}

Test(symbols, markup_is_still_markup)
{
    expect("**a b**, *c d* (***e***) **f *g***", "‹a b›, «c d» (‹«e»›) ‹f «g»›");
    expect("**2*3*4**, **Note:**this, **R**ead, **`a*b`**, **C:\\**",
           "‹2*3*4›, ‹Note:›this, ‹R›ead, ‹a*b›, ‹C:\\›");
    expect("**$5** or **$10**, **$HOME** or **$x_1$**", "‹$5› or ‹$10›, ‹$HOME› or ‹$x_1$›");
    expect("**注意：**这里。これは**「重要」**です。**굵게(예)**는",
           "‹注意：›这里。これは‹「重要」›です。‹굵게(예)›는");
    expect("Primes:\n- 2\n- 3\n  * x = 1\n  * y", "Primes:\n\n• 2\n• 3\n  ◦ x = 1\n  ◦ y");
    expect("## C #\n$$\nx\n$$\n- item", "‹C #›\n\n$$\nx\n$$\n\n• item");
    expect("[a_b](https://x.org/a_(b)_c?d&e) <http://y.org>",
           "a_b (https://x.org/a_(b)_c?d&e) http://y.org");
    expect("```sh\necho $$ **a** \\|\n```\n- `` ` ``", "▎ sh\n▎ echo $$ **a** \\|\n\n• `");
}

Test(symbols, a_direction_mark_is_neither_spelt_out_nor_drawn_but_an_override_is_shown)
{
    expect("שלום\u200f, مرحبا\u061c a\u200e", "שלום\u200f, مرحبا\u061c a\u200e");
    expect("a\u202eb\u202c", "a<U+202E>b<U+202C>");
    struct glyph glyph = glyph_read("a\u200fb", 5);
    cr_expect(glyph.size == 4 && glyph.width == 1 && !glyph.characters[1]);
}

Test(symbols, a_table_keeps_every_cell)
{
    static const char *const rows[][2] = {
        {"| `ls | wc` | z |", "ls | wc │ z"},
        {"| aa \\| bb | z |", "aa | bb │ z"},
        {"| `a \\| bbb` | z |", "a | bbb │ z"},
        {"| $|x-y|$ | z |", "$|x-y|$ │ z"},
        {"| P(A|BC) | z |", "P(A|BC) │ z"},
        {"| a || bb | z |", "a || bb │ z"},
        {"| $500000 | $1 |", "$500000 │ $1"},
        {"| aaaaaaa | y | z |", "aaaaaaa │ y | z"},
        {"| aaaaaaa | y<br>z |", "aaaaaaa │ y\n        │ z"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char *reply = string_format("| a | b |\n|---|---|\n%s", rows[i][0]);
        char *got = shown(reply, 80, false);
        cr_expect_str_eq(strchr(strchr(got, '\n') + 1, '\n') + 1, rows[i][1], "%s", got);
        free(got);
        free(reply);
    }
}

Test(symbols, fenced_code_is_picked_out_as_written)
{
    const char *reply = "Do:\n\n    no\n\n1. a\n   ```py\n   **x** = 2*3*4\n   \t- \\_\n   ```\n"
                        "```sh\nrun\n```\n```\nthe longest block is output\n```\n~~~Py b.py\n$$";
    struct buffer code = {0};
    cr_expect_eq(markdown_find_code(reply, strlen(reply), MAIN_CODE, &code), 2);
    cr_expect_str_eq(code.data, "**x** = 2*3*4\n\t- \\_\n\n$$\n");
    reply = "def f():\n\n    return 1";
    cr_expect_eq(markdown_find_code(reply, strlen(reply), MAIN_CODE, &code), 0);
    reply = "```\na\n```\n```\nb\n```";
    cr_expect_eq(markdown_find_code(reply, strlen(reply), MAIN_CODE, &code), 2);
    buffer_free(&code);
}

/* A reply is written together with what must be seen of it. */
struct writer {
    uint64_t random;
    struct buffer reply, meant;
};

#define PICK(w, ...)                                                                               \
    ((const char *[]){                                                                             \
        __VA_ARGS__})[random_next(&(w)->random) % COUNT_OF(((const char *[]){__VA_ARGS__}))]

static int up_to(struct writer *w, int most)
{
    return 1 + (int)(random_next(&w->random) % (uint64_t)most);
}

static void say(struct writer *w, const char *text)
{
    buffer_add(&w->reply, text);
    buffer_add(&w->meant, text);
}

static void mark_up(struct writer *w, const char *text)
{
    buffer_add(&w->reply, text);
}

static void write_sum(struct writer *w)
{
    for (int terms = up_to(w, 5); terms >= 0; terms--) {
        say(w, PICK(w, "2", "31", "0.5", "x", "n_1", "rate", "(a+b)", "(-1)", "f(y)", "v[i]", "π"));
        if (terms)
            say(w, PICK(w, "*", "*", "**", " * ", " ** ", "+", " - ", "/", "^", " = ", "<", " > ",
                        "|", " || ", "&", "~", "%"));
    }
}

static void write_code(struct writer *w)
{
    for (int words = up_to(w, 4); words > 0; words--) {
        say(w, PICK(w, "__init__", "_x", "y_", "a_b_c", "f(*args, **kw)", "char **argv", "*p++",
                    "(void *)q", "*.c", "src/**/*.h", "C:\\a\\_b", "\\\\host", "\\.\\*", "t[i](x)",
                    "m[a][b]", "Vec<std::u8>", "<div>", "&amp;", "a&&b", "$HOME", "${x}", "~/.rc",
                    "x->y", "!ok", "#if", "a|b", "@me"));
        say(w, words > 1 ? PICK(w, " ", ", ", "; ") : "");
    }
}

static void write_tex(struct writer *w, const char *between)
{
    for (int terms = up_to(w, 6); terms > 0; terms--) {
        say(w,
            PICK(w, "x^*", "*y*", "a_{i}", "_n_", "\\{1\\}", "\\\\", "\\,", "\\|v\\|", "|z|", "&",
                 "=", "- r", "+ 1", "* k", "> 0", "\\frac{a}{b}", "[0,1](t)", "\\%", "\\_", "2."));
        say(w, terms > 1 ? between : "");
    }
}

static void write_phrase(struct writer *w)
{
    static const char *const formulas[][2] = {{"$", "$"}, {"\\(", "\\)"}, {"$$", "$$"}};
    int kind = up_to(w, 6);
    const char *wrapping = kind <= 3 ? "" : PICK(w, "", "", "`");
    mark_up(w, wrapping);
    if (kind <= 3) {
        say(w, formulas[kind - 1][0]);
        write_tex(w, " ");
        say(w, formulas[kind - 1][1]);
    } else {
        (kind == 4 ? write_code : write_sum)(w);
    }
    mark_up(w, wrapping);
}

static void write_sentence(struct writer *w)
{
    for (int phrases = up_to(w, 3); phrases > 0; phrases--) {
        const char *stars = PICK(w, "", "", "*", "**");
        mark_up(w, stars);
        say(w, PICK(w, "Then", "so that", "отже"));
        mark_up(w, stars);
        say(w, " ");
        write_phrase(w);
        say(w, phrases > 1 ? ", " : ".");
    }
}

static void write_block(struct writer *w)
{
    int kind = up_to(w, 5);
    if (kind == 1) {
        bool dollars = up_to(w, 2) == 1;
        say(w, dollars ? "$$\n" : "\\[\n");
        write_tex(w, PICK(w, "\n", " "));
        say(w, dollars ? "\n$$" : "\n\\]");
    } else if (kind == 2) {
        mark_up(w, "```");
        say(w, "c\n");
        struct writer code = {.random = random_next(&w->random)};
        write_sentence(&code);
        say(w, code.reply.data); /* in code, even markup is meant */
        buffer_free(&code.reply);
        buffer_free(&code.meant);
        mark_up(w, "\n```");
    } else if (kind == 3) {
        mark_up(w, "| ");
        say(w, "k");
        mark_up(w, " |\n|---|\n| ");
        write_phrase(w);
        mark_up(w, " |");
    } else {
        mark_up(w, PICK(w, "", "", "- ", "> ", "## "));
        write_sentence(w);
    }
}

static char *without_layout(const char *text)
{
    static const char *const layout[] = {" ", "\n", "•", "│", "─", "▎", "↳"};
    struct buffer kept = {0};
    while (*text) {
        size_t skipped = 0;
        for (size_t i = 0; i < COUNT_OF(layout) && !skipped; i++)
            skipped = strncmp(text, layout[i], strlen(layout[i])) ? 0 : strlen(layout[i]);
        buffer_append(&kept, text, !skipped);
        text += skipped ? skipped : 1;
    }
    return buffer_take(&kept);
}

Test(symbols, every_letter_digit_and_operator_reaches_the_screen)
{
    for (int seed = 0; seed < 5000; seed++) {
        struct writer w = {.random = (uint64_t)seed};
        for (int blocks = up_to(&w, 4); blocks > 0; blocks--) {
            write_block(&w);
            say(&w, "\n\n");
        }
        char *screen = shown(w.reply.data, 20 + up_to(&w, 80), false);
        char *got = without_layout(screen), *want = without_layout(w.meant.data);
        cr_assert_str_eq(got, want, "seed %d:\n%s\nis shown as\n%s", seed, w.reply.data, screen);
        free(screen);
        free(got);
        free(want);
        buffer_free(&w.reply);
        buffer_free(&w.meant);
    }
}
