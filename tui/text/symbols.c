#include "tui/text/symbols.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

/* How far an end is looked for, which keeps a line of nothing but openings from costing its
 * length squared. */
enum { LONGEST_SPAN_BYTES = 2000, MOST_OPEN_STARS = 8 };

struct stars {
    size_t at, count;
};

struct scan {
    struct line line;
    bool in_table;
    const char *formula_end;
    struct stars open[MOST_OPEN_STARS];
    int open_count;
};

static bool starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_among(int32_t code, const char *ascii)
{
    return code > 0 && code < 0x80 && strchr(ascii, code);
}

/* Where `wanted` next starts, from `at` on; 0 if it does not. */
static size_t find(struct line l, size_t at, const char *wanted)
{
    const char *found =
        memmem(l.text + at, MIN(l.size - at, LONGEST_SPAN_BYTES), wanted, strlen(wanted));
    return found ? (size_t)(found - l.text) : 0;
}

static void mark(struct line l, size_t at, size_t size)
{
    memset(l.roles + at, ROLE_MARKUP, size);
}

/* Beyond either end of the line there is a space. */
static int32_t character_at(struct line l, size_t at)
{
    int32_t code = ' ';
    if (at < l.size)
        utf8_next(l.text + at, l.size - at, &code);
    return code;
}

static int32_t character_before(struct line l, size_t at)
{
    while (at > 1 && (l.text[at - 1] & 0xc0) == 0x80)
        at--;
    return at ? character_at(l, at - 1) : ' ';
}

static bool is_letter(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ME;
}

static bool is_letter_or_digit(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO;
}

/* Thai to Myanmar, and CJK: scripts in which no space need stand beside an emphasis. */
static bool needs_no_space(int32_t code)
{
    return (code >= 0xe00 && code < 0x10a0) || utf8proc_charwidth(code) == 2;
}

static bool parts_words(int32_t code, const char *ascii)
{
    return unicode_is_space(code) || is_among(code, ascii) ||
           (code >= 0x80 && !is_letter_or_digit(code));
}

static bool may_open(struct line l, struct stars run)
{
    int32_t before = character_before(l, run.at), after = character_at(l, run.at + run.count);
    if (unicode_is_space(after) || (before == '/' && after == '/'))
        return false;
    return parts_words(before, "([\"'|>") ||
           (run.count > 1 &&
            (is_among(before, ":-/") || needs_no_space(before) || needs_no_space(after)));
}

/* Words, and nothing that looks like an operator or a path. */
static bool is_prose(struct line l, size_t from, size_t to)
{
    int depth = 0;
    bool lettered = false;
    for (size_t at = from; at < to && depth >= 0;) {
        int32_t code;
        bool is_markup = l.roles[at] != ROLE_TEXT;
        at += utf8_next(l.text + at, to - at, &code);
        if (!is_markup && is_among(code, "*+=^_\\{}[]"))
            return false;
        depth += (code == '(') - (code == ')');
        lettered |= is_letter(code);
    }
    return lettered && !depth && !is_among(l.text[from], "./,;-");
}

static bool is_one_word(struct line l, size_t from, size_t to)
{
    while (from < to && isalpha((unsigned char)l.text[from]))
        from++;
    return from == to;
}

/* Whether `opener` is ended by stars that start at `at`, in a run that reaches `end`. */
static bool may_close(struct line l, struct stars opener, size_t at, size_t end)
{
    size_t from = opener.at + opener.count;
    int32_t before = character_before(l, at), after = character_at(l, end);
    if (unicode_is_space(before) || at - from > LONGEST_SPAN_BYTES)
        return false;
    if (opener.count == 1)
        return parts_words(after, ")]\"'|<.,;:!?") && is_prose(l, from, at);
    if (before == '/' && (after == '/' || l.text[from] == '/')) /* a glob */
        return false;
    return parts_words(after, ")]\"'|<.,;:!?-/") || needs_no_space(after) ||
           needs_no_space(before) || before == ':' ||
           (is_letter(after) && is_one_word(l, from, at));
}

static size_t read_stars(struct scan *s, size_t at)
{
    struct line l = s->line;
    struct stars run = {at, strspn(l.text + at, "*")};
    size_t end = at + run.count;
    if (run.count > 3)
        return end;
    for (int i = s->open_count - 1; i >= 0 && at < end; i--) {
        struct stars opener = s->open[i];
        bool fits =
            opener.count == end - at || (run.count == 3 && i > 0 && opener.count < end - at);
        if (!fits || !may_close(l, opener, at, end))
            continue;
        mark(l, opener.at, opener.count);
        mark(l, at, opener.count);
        l.roles[opener.at + opener.count - 1] = ROLE_OPENER;
        l.roles[at] = ROLE_CLOSER;
        at += opener.count;
        s->open_count = i;
    }
    if (at == run.at && s->open_count < MOST_OPEN_STARS && may_open(l, run))
        s->open[s->open_count++] = run;
    return end;
}

static size_t read_code(struct scan *s, size_t at)
{
    struct line l = s->line;
    size_t count = strspn(l.text + at, "`"), end = at + count, found = 0;
    while (found != count && end - at < LONGEST_SPAN_BYTES && (end = find(l, end, "`")))
        end += found = strspn(l.text + end, "`");
    if (found != count)
        return at + count;
    mark(l, at, end - at);
    for (size_t i = at; i < end; i++) /* in a table, the parser takes \| for a bar */
        if (l.text[i] == '|' && l.text[i - 1] != '\\')
            l.roles[i] = ROLE_TEXT;
    return end;
}

static size_t read_formula(struct scan *s, size_t at, const char *closer, bool displayed)
{
    size_t end = find(s->line, at + 2, closer);
    if (end)
        return end + strlen(closer);
    if (!displayed || s->in_table)
        return at + 2;
    s->formula_end = closer;
    return s->open_count ? at + 2 : s->line.size; /* **$$** is a price */
}

/* TeX has no space just inside its dollars, and no word just after them. Prices and the shell's
 * variables do. */
static size_t read_dollar(struct scan *s, size_t at)
{
    const char *text = s->line.text;
    if (text[at + 1] == '$') {
        size_t count = strspn(text + at, "$");
        return count == 2 ? read_formula(s, at, "$$", true) : at + count;
    }
    size_t end = find(s->line, at + 1, "$");
    bool is_tex = end && text[at + 1] != ' ' && text[end - 1] != ' ' &&
                  !isalnum((unsigned char)text[end + 1]);
    return (is_tex ? end : at) + 1;
}

/* A backslash is shown, and so is what it escapes: it may be a path, a pattern or TeX. */
static size_t read_backslash(struct scan *s, size_t at)
{
    const char *text = s->line.text + at;
    if (text[1] == '(' || text[1] == '[')
        return read_formula(s, at, text[1] == '(' ? "\\)" : "\\]", text[1] == '[');
    if (starts(text, "\\begin{"))
        return read_formula(s, at, "\\end{", true);
    if (text[1] == '|' && s->in_table)
        mark(s->line, at, 2);
    bool ends_bold = starts(text, "\\**") && s->open_count;
    return at + (ispunct((unsigned char)text[1]) && !ends_bold ? 2 : 1);
}

/* Where an address that starts at `at` is ended by `closer`; 0 if it is no address. */
static size_t address_end(struct line l, size_t at, char closer)
{
    const char *text = l.text + at;
    if (!starts(text, "http://") && !starts(text, "https://") && !starts(text, "mailto:"))
        return 0;
    size_t end = MIN(l.size, at + LONGEST_SPAN_BYTES);
    for (int depth = 0; at < end && !is_among(l.text[at], " \t<|`"); at++) {
        if (l.text[at] == closer && !depth)
            return at;
        depth += (l.text[at] == '(') - (l.text[at] == ')');
    }
    return 0;
}

/* Only an address makes a link: handlers[i](x) is none. */
static size_t read_link(struct line l, size_t at)
{
    size_t middle = find(l, at, "]");
    size_t end = middle && l.text[middle + 1] == '(' ? address_end(l, middle + 2, ')') : 0;
    if (end)
        l.roles[at] = l.roles[middle] = ROLE_MARKUP;
    for (size_t i = middle; end && i <= end; i++)
        if (l.text[i] == ')')
            l.roles[i] = ROLE_MARKUP;
    return at + 1;
}

static size_t read_autolink(struct line l, size_t at)
{
    size_t end = address_end(l, at + 1, '>');
    if (!end || memchr(l.text + at, '&', end - at)) /* which the parser might take for an entity */
        return at + 1;
    mark(l, at, end + 1 - at);
    return end + 1;
}

static size_t read_symbol(struct scan *s, size_t at)
{
    switch (s->line.text[at]) {
    case '*':
        return read_stars(s, at);
    case '`':
        return read_code(s, at);
    case '$':
        return read_dollar(s, at);
    case '\\':
        return read_backslash(s, at);
    case '[':
        return read_link(s->line, at);
    case '<':
        return read_autolink(s->line, at);
    case '>':
        if (at >= 3 && starts(s->line.text + at - 3, "<br>"))
            mark(s->line, at, 1);
        return at + 1;
    case '|':
        mark(s->line, at, 1);
        return at + 1;
    default:
        return at + 1;
    }
}

const char *symbols_read(struct line line, size_t at, bool in_table)
{
    struct scan s = {.line = line, .in_table = in_table};
    while (at < line.size)
        at = read_symbol(&s, at);
    return s.formula_end;
}
