#include "engine/text/jinja/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/buffer.h"

struct lexer {
    struct machine *m;
    const char *source, *at; /* terminated */
    const char *counted;     /* m->line is that of this place */
    struct token *last;
};

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static struct text between(const char *start, const char *end)
{
    return (struct text){start, end - start, NULL};
}

static void count_lines(struct lexer *l)
{
    for (; l->counted < l->at; l->counted++)
        l->m->line += *l->counted == '\n';
}

/* Makes a token of the next `size` bytes. */
static struct token *emit(struct lexer *l, enum token_kind kind, size_t size)
{
    count_lines(l);
    struct token *token = machine_allocate(l->m, 1, sizeof *token);
    *token = (struct token){kind, l->m->line, between(l->at, l->at + size), .next = token};
    l->last->next = token;
    l->at += size;
    return l->last = token;
}

static const char *past_space(const char *text)
{
    int32_t code;
    for (struct text c; *text; text += c.size) {
        c = text_character(between(text, text + strnlen(text, 4)), 0, &code);
        if (!text_code_is_space(code))
            break;
    }
    return text;
}

/* Emits the text up to `tag`. "{%-" removes all white space before it, and any "{%" or "{#"
 * without a "+" removes its line's indentation. */
static void lex_data(struct lexer *l, const char *tag)
{
    struct text data = between(l->at, tag);
    if (*tag && tag[2] == '-') {
        data = text_strip(l->m, data, NULL, SIDE_RIGHT);
    } else if (*tag && tag[1] != '{' && tag[2] != '+') {
        const char *line = tag;
        while (line > l->at && line[-1] != '\n')
            line--;
        if ((line == l->source || line[-1] == '\n') && past_space(line) == tag)
            data = between(l->at, line);
    }
    if (data.size)
        emit(l, TOKEN_DATA, data.size);
    l->at = tag;
    count_lines(l);
}

/* Where the text goes on after the tag's end at `at`; NULL if none is there. "-%}" removes all
 * white space after it, and any "%}" or "#}" without a "+" removes one newline. */
static const char *past_close(const char *at, const char *close)
{
    bool statement = close[0] != '}';
    if (*at == '-' && starts_with(at + 1, close))
        return past_space(at + 3);
    if (*at == '+' && statement && starts_with(at + 1, close))
        return at + 3;
    return starts_with(at, close) ? at + 2 + (statement && at[2] == '\n') : NULL;
}

static const char *past_open(const char *tag)
{
    return tag + 2 + (tag[2] == '-' || tag[2] == '+');
}

/* The end of the tag {% word %} at `tag`, before any "-%}"; NULL if it is another tag. */
static const char *bare_statement(const char *tag, const char *word)
{
    const char *at = past_space(past_open(tag));
    if (tag[1] != '%' || !starts_with(at, word))
        return NULL;
    at = past_space(at + strlen(word));
    return past_close(at, "%}") ? at : NULL;
}

static void lex_raw(struct lexer *l, const char *close)
{
    l->at = *close == '%' ? close + 2 : past_close(close, "%}");
    const char *tag = l->at, *end = NULL;
    while ((tag = strchr(tag, '{')) && !(tag[1] == '%' && (end = bare_statement(tag, "endraw"))))
        tag++;
    if (!tag)
        machine_fail(l->m, "{%% raw %%} has no {%% endraw %%}");
    lex_data(l, tag);
    l->at = past_close(end, "%}");
}

static void lex_comment(struct lexer *l)
{
    const char *end = NULL;
    for (const char *at = past_open(l->at); *at && !end; at++)
        end = past_close(at, "#}");
    if (!end)
        machine_fail(l->m, "a comment does not end");
    l->at = end;
}

/* Appends what the escape after a backslash stands for, and returns its end. */
static const char *lex_escape(struct machine *m, const char *at, struct text *out)
{
    static const char names[] = "ntrabfv\\'\"", meanings[] = "\n\t\r\a\b\f\v\\'\"";
    const char *name = *at ? strchr(names, *at) : NULL;
    if (name)
        text_append_code(m, out, meanings[name - names], (struct text){0});
    if (name || *at == '\n')
        return at + 1;
    char digits[9] = {0};
    size_t hexadecimal = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    strncpy(digits, at + (hexadecimal > 0), hexadecimal ? hexadecimal : 3);
    size_t size = strspn(digits, hexadecimal ? "0123456789abcdefABCDEF" : "01234567");
    if (size < hexadecimal)
        machine_fail(m, "the escape \\%c needs %zu hexadecimal digits", *at, hexadecimal);
    int32_t code = size ? (int32_t)(strtoul(digits, NULL, hexadecimal ? 16 : 8) & INT32_MAX) : '\\';
    text_append_code(m, out, code, (struct text){0});
    return at + size + (hexadecimal > 0);
}

static void lex_string(struct lexer *l)
{
    struct text text = {0};
    const char *at = l->at + 1, stops[] = {*l->at, '\\', '\0'};
    while (*at != stops[0]) {
        if (!*at)
            machine_fail(l->m, "a string does not end");
        size_t plain = strcspn(at, stops);
        text_append(l->m, &text, between(at, at + plain));
        at = plain ? at + plain : lex_escape(l->m, at + 1, &text);
    }
    emit(l, TOKEN_LITERAL, at + 1 - l->at)->value = value_string(text);
}

static void lex_number(struct lexer *l)
{
    const char *digits = "0123456789_", *end = l->at + strspn(l->at, digits), *whole_end = end;
    bool index = l->at[-1] == '.'; /* as in pairs.0.1 */
    if (!index && *end == '.' && isdigit((uint8_t)end[1]))
        end += 1 + strspn(end + 1, digits);
    if (!index && (*end == 'e' || *end == 'E')) {
        const char *exponent = end + 1 + (end[1] == '-' || end[1] == '+');
        end = isdigit((uint8_t)*exponent) ? exponent + strspn(exponent, digits) : end;
    }
    const char *number = text_terminated(
        l->m, text_replace(l->m, between(l->at, end), text_of("_"), text_of(""), -1));
    errno = 0;
    struct value value = end == whole_end ? value_integer(strtoll(number, NULL, 10))
                                          : value_real(strtod(number, NULL));
    if (errno)
        machine_fail(l->m, "the number %.40s is out of range", number);
    emit(l, TOKEN_LITERAL, end - l->at)->value = value;
}

/* Any character past ASCII counts as a letter, but for spaces: web pages indent with U+00A0. */
static size_t name_size(const char *text)
{
    size_t size = 0;
    while ((isalnum((uint8_t)text[size]) || text[size] == '_' || (uint8_t)text[size] >= 0x80) &&
           past_space(text + size) == text + size)
        size++;
    return size;
}

static size_t symbol_size(struct lexer *l)
{
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (starts_with(l->at, pairs[i]))
            return 2;
    if (!strchr("+-*/%~[](){}<>=.:|,", *l->at))
        machine_fail(l->m, "unexpected character '%c'", *l->at);
    return 1;
}

static void lex_tag(struct lexer *l)
{
    bool print = l->at[1] == '{';
    const char *close = print ? "}}" : "%}", *end;
    emit(l, print ? TOKEN_PRINT : TOKEN_STATEMENT, past_open(l->at) - l->at);
    for (int open_braces = 0;;) {
        l->at = past_space(l->at);
        char c = *l->at;
        if (!c)
            machine_fail(l->m, "a tag does not end with %s", close);
        if (open_braces <= 0 && (end = past_close(l->at, close)))
            break;
        open_braces += (c == '{') - (c == '}');
        count_lines(l);
        if (c == '\'' || c == '"')
            lex_string(l);
        else if (isdigit((uint8_t)c))
            lex_number(l);
        else if (name_size(l->at))
            emit(l, TOKEN_NAME, name_size(l->at));
        else
            emit(l, TOKEN_SYMBOL, symbol_size(l));
    }
    emit(l, TOKEN_CLOSE, 0)->text = text_of(close);
    l->at = end;
}

static const char *next_tag(const char *at)
{
    while (*at && !(at[0] == '{' && (at[1] == '{' || at[1] == '%' || at[1] == '#')))
        at++;
    return at;
}

const struct token *lex(struct machine *m, struct text source)
{
    m->line = 1;
    if (source.size && memchr(source.data, '\0', source.size))
        machine_fail(m, "it holds a NUL byte");
    source = text_replace(m, source, text_of("\r\n"), text_of("\n"), -1);
    source = text_replace(m, source, text_of("\r"), text_of("\n"), -1);
    source.size -= source.size && source.data[source.size - 1] == '\n';
    const char *start = text_terminated(m, source), *close;
    struct token head = {0};
    struct lexer l = {m, start, start, start, &head};
    for (lex_data(&l, next_tag(l.at)); *l.at; lex_data(&l, next_tag(l.at))) {
        if (l.at[1] == '#')
            lex_comment(&l);
        else if ((close = bare_statement(l.at, "raw")))
            lex_raw(&l, close);
        else
            lex_tag(&l);
    }
    emit(&l, TOKEN_END, 0)->text = text_of("the end of the template");
    return head.next;
}
