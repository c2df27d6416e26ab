#include "tui/text/shield.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tui/text/symbols.h"

/* The stand-in for symbols[i] is FIRST_STAND_IN + i. Without ":" and "@" nothing is taken for the
 * definition of a link, or for an address in angle brackets. To the parser PAD is a letter, which
 * makes it accept the emphasis that it stands just inside; it is never shown. */
static const char symbols[] = "\\`*_|[]&:@#-+=>.)~";
enum { PAD = 1, KEPT_SPACE, KEPT_TAB, FIRST_STAND_IN = 14 };
_Static_assert(FIRST_STAND_IN + sizeof symbols - 1 <= ' ', "a stand-in is a control character");

#define BLANKS " \t"

/* What one line leaves to the next. */
struct context {
    int quotes;
    size_t indent;
    const char *formula_end; /* while a displayed formula is open */
    bool equation, wordless; /* it looked like a sum that may go on */
    int cells;               /* if it were a table's heading */
    int columns;             /* of the table that it was in, or 0 */
    bool in_text;            /* so that the next line, if it starts past `margin`, is indented */
    bool hangs;    /* it was indented, as unfenced code is, which blank lines do not end */
    size_t margin; /* the parser would drop the blanks from here to `indent` */
};

/* The markers at the start of a line. */
struct lead {
    size_t size;
    int quotes;
    bool item;
};

static bool is_made_of(struct line l, size_t at, const char *characters)
{
    return at + strspn(l.text + at, characters) >= l.size;
}

static bool is_rule(struct line l, size_t at)
{
    char c = l.text[at];
    if (!c || !strchr("-*_=", c) || !is_made_of(l, at, (char[]){c, ' ', '\t', '\0'}))
        return false;
    int count = 0;
    for (; at < l.size; at++)
        count += l.text[at] == c;
    return count >= (c == '=' ? 4 : 3); /* === is an operator */
}

/* Of a quote or an item, or 0. A plus is left as it is, in case it is a sign. */
static size_t marker_size(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    bool found = text[digits] && strchr(digits ? ".)" : "-*>", text[digits]) && digits < 10;
    char next = found ? text[digits + 1] : 'x';
    return next == ' ' || next == '\t' || (*text == '>' && (!next || next == '\n')) ? digits + 1
                                                                                    : 0;
}

static struct lead read_lead(struct line l)
{
    struct lead lead = {.size = strspn(l.text, BLANKS)};
    for (size_t size; (size = marker_size(l.text + lead.size));) {
        if (!lead.item && l.text[lead.size] != '>' && is_rule(l, lead.size))
            break;
        lead.quotes += l.text[lead.size] == '>';
        lead.item |= l.text[lead.size] != '>';
        lead.size += size + strspn(l.text + lead.size + size, BLANKS);
    }
    return lead;
}

/* No more than the quotes that the last line was in. */
static struct lead read_quotes(struct line l, int quotes)
{
    struct lead lead = {.size = strspn(l.text, BLANKS)};
    for (; lead.quotes < quotes && l.text[lead.size] == '>'; lead.quotes++)
        lead.size += 1 + strspn(l.text + lead.size + 1, BLANKS);
    return lead;
}

static size_t fence_size(struct line l, size_t at)
{
    size_t size = strspn(l.text + at, l.text[at] == '~' ? "~" : "`");
    bool is_span = l.text[at] == '`' && memchr(l.text + at + size, '`', l.size - at - size);
    return size >= 3 && !is_span ? size : 0;
}

static size_t heading_size(const char *text)
{
    size_t size = strspn(text, "#");
    return size <= 6 && text[size] == ' ' ? size : 0;
}

/* TeX's commands are no words. */
static bool has_word(struct line l)
{
    int letters = 0;
    bool command = false;
    for (size_t at = 0; at < l.size && letters < 3; at++) {
        bool letter = isalpha((unsigned char)l.text[at]) || l.text[at] & 0x80;
        command = l.text[at] == '\\' || (command && letter);
        letters = letter && !command ? letters + 1 : 0;
    }
    return letters == 3;
}

/* Whether the line's first symbol is the next operator of a sum, as in "x = a" over "- b". */
static bool continues_sum(const struct context *last, struct line l, size_t at)
{
    return l.text[at] && strchr("-+*>", l.text[at]) &&
           ((last->equation && at >= last->indent) || (last->wordless && !has_word(l)));
}

static bool is_bar(struct line l, size_t at)
{
    return l.text[at] == '|' && l.roles[at] == ROLE_MARKUP && (!at || l.text[at - 1] != '\\');
}

/* Where the last cell of a row ends. */
static size_t cells_end(struct line l)
{
    size_t end = l.size;
    while (end && strchr(BLANKS, l.text[end - 1]))
        end--;
    return end - (end && is_bar(l, end - 1));
}

static int count_cells(struct line l, size_t start)
{
    int cells = 1;
    for (size_t at = start + 1, end = cells_end(l); at < end; at++)
        cells += is_bar(l, at);
    return cells;
}

/* The parser drops the cells that a row has too many. Their bars become text instead: first those
 * that touch something, as in P(A|B), and then the last ones. */
static void join_cells(struct line l, size_t start, int excess)
{
    size_t end = cells_end(l);
    for (int pass = 0; pass < 2; pass++)
        for (size_t at = end; excess > 0 && at-- > start + 1;)
            if (is_bar(l, at) && (pass || l.text[at - 1] != ' ' || l.text[at + 1] != ' ')) {
                l.roles[at] = ROLE_TEXT;
                excess--;
            }
}

static void read_table(struct context *c, const struct context *last, struct line l, size_t start)
{
    c->cells = count_cells(l, start);
    if (c->columns) {
        join_cells(l, start, c->cells - c->columns);
    } else if (c->cells == last->cells && is_made_of(l, start, "|-:" BLANKS) &&
               memchr(l.text, '|', l.size) && memchr(l.text, '-', l.size)) {
        memset(l.roles, ROLE_MARKUP, l.size);
        c->columns = c->cells;
    }
}

static void read_sum(struct context *c, const struct context *last, struct line l, bool continued)
{
    size_t end = cells_end(l);
    if (!end || !(isalnum((unsigned char)l.text[end - 1]) || strchr(")}=", l.text[end - 1])))
        return;
    c->equation = memchr(l.text, '=', l.size) || (continued && last->equation);
    c->wordless = !has_word(l);
}

/* Gives the line's symbols their roles. */
static struct context read_line(const struct context *last, struct line l)
{
    struct lead lead = read_lead(l), quoted = read_quotes(l, last->quotes);
    size_t fence = fence_size(l, lead.size);
    if (fence || is_made_of(l, 0, ">" BLANKS)) {
        memset(l.roles, ROLE_MARKUP, lead.size + fence);
        bool hangs = last->hangs && is_made_of(l, 0, BLANKS);
        return (struct context){.in_text = hangs, .hangs = hangs, .margin = last->margin};
    }
    bool continued = last->formula_end || continues_sum(last, l, quoted.size);
    if (continued)
        lead = quoted;
    size_t at = lead.size;
    bool rule = !continued && is_rule(l, at);
    bool indented = last->in_text && at > last->margin && at == strspn(l.text, BLANKS) && !rule &&
                    l.text[at] != '|';
    size_t heading = continued || indented ? 0 : heading_size(l.text + at);
    memset(l.roles, ROLE_MARKUP, rule ? l.size : at + heading);
    struct context c = {.quotes = lead.quotes, .indent = at};
    if (last->formula_end) {
        const char *end = memmem(l.text, l.size, last->formula_end, strlen(last->formula_end));
        c.formula_end =
            end ? symbols_read(l, (size_t)(end - l.text) + 2, false) : last->formula_end;
    } else if (!rule) {
        bool plain = !lead.item && !heading;
        c.columns = plain && lead.quotes == last->quotes ? last->columns : 0;
        c.formula_end = symbols_read(l, at, c.columns > 0);
        read_table(&c, plain ? last : &(struct context){0}, l, at);
        if (plain && !c.columns)
            read_sum(&c, last, l, continued);
    }
    c.in_text = !rule && !heading && !c.columns;
    c.margin = indented && c.in_text ? last->margin : at;
    c.in_text &= !memchr(l.text, '\t', c.margin); /* margins are compared in bytes */
    c.hangs = at > c.margin;
    return c;
}

static void add_line(struct buffer *out, struct line l, const struct context *c)
{
    for (size_t at = 0; at < l.size; at++) {
        const char *symbol = l.roles[at] == ROLE_TEXT ? strchr(symbols, l.text[at]) : NULL;
        char byte = symbol ? (char)(FIRST_STAND_IN + (symbol - symbols)) : l.text[at];
        if (at >= c->margin && at < c->indent)
            byte = byte == ' ' ? KEPT_SPACE : KEPT_TAB;
        buffer_append(out, &(char){PAD}, l.roles[at] == ROLE_CLOSER);
        buffer_append(out, &byte, 1);
        buffer_append(out, &(char){PAD}, l.roles[at] == ROLE_OPENER);
    }
}

void shield_add(struct buffer *out, const char *text, size_t size)
{
    uint8_t *roles = calloc(size + 1, 1);
    struct context context = {0};
    out->failed |= !roles;
    for (size_t at = 0; roles && at < size;) {
        struct line line = {text + at, strcspn(text + at, "\n"), roles + at};
        context = read_line(&context, line);
        add_line(out, line, &context);
        at += line.size + 1;
        buffer_append(out, "\n", at <= size);
    }
    free(roles);
}

void shield_remove(char *out, const char *shielded)
{
    for (; *shielded; shielded++)
        if (*shielded >= FIRST_STAND_IN && *shielded < ' ')
            *out++ = symbols[*shielded - FIRST_STAND_IN];
        else if (*shielded == KEPT_SPACE || *shielded == KEPT_TAB)
            *out++ = *shielded == KEPT_SPACE ? ' ' : '\t';
        else if (*shielded != PAD)
            *out++ = *shielded;
    *out = '\0';
}
