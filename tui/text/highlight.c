#include "tui/text/highlight.h"

#include <ctype.h>
#include <string.h>

#include "tui/text/words.h"

struct token {
    size_t size;
    enum ink ink;
};

static bool starts(const char *text, const char *prefix)
{
    return prefix && strncmp(text, prefix, strlen(prefix)) == 0;
}

static size_t word_size(const char *text, const char *also)
{
    size_t size = 0;
    while (text[size] &&
           (isalnum((unsigned char)text[size]) || text[size] & 0x80 || strchr(also, text[size])))
        size++;
    return size;
}

/* The rest of an open comment or string, of which `skip` bytes are its opening. */
static struct token until_closed(struct highlighter *h, const char *text, size_t skip)
{
    const char *end = strstr(text + skip, h->closing);
    size_t size = end ? (size_t)(end - text) + strlen(h->closing) : strlen(text);
    if (end)
        h->closing = NULL;
    return (struct token){size, h->ink};
}

static struct token open_run(struct highlighter *h, const char *text, size_t skip,
                             const char *closing, enum ink ink)
{
    h->closing = closing;
    h->ink = ink;
    return until_closed(h, text, skip);
}

static struct token read_string(struct highlighter *h, const char *text)
{
    const char *triple = *text == '"' ? "\"\"\"" : "'''";
    if (h->language->traits & TRIPLE_QUOTES && starts(text, triple))
        return open_run(h, text, 3, triple, INK_STRING);
    if (*text == '`')
        return open_run(h, text, 1, "`", INK_STRING);
    size_t size = 1;
    while (text[size] && text[size] != *text)
        size += text[size] == '\\' && text[size + 1] ? 2 : 1;
    size += text[size] != '\0';
    bool key = h->language->traits & KEYS && text[size] == ':';
    return (struct token){size, key ? INK_TYPE : INK_STRING};
}

static struct token read_word(const struct language *language, const char *text)
{
    size_t size = word_size(text, language->traits & KEYS ? "_-" : "_");
    bool (*hold)(const char *, const char *, size_t) =
        language->traits & ANY_CASE ? words_hold_any_case : words_hold;
    if (language->traits & KEYS && text[size] == ':')
        return (struct token){size, INK_TYPE};
    if (hold(language->keywords, text, size))
        return (struct token){size, INK_KEYWORD};
    if (hold(language->types, text, size) ||
        (language->traits & CAPITAL_TYPES && isupper((unsigned char)*text)))
        return (struct token){size, INK_TYPE};
    return (struct token){size, text[size] == '(' ? INK_LINK : INK_PLAIN};
}

static struct token read_token(struct highlighter *h, const char *text, bool after_space)
{
    const struct language *language = h->language;
    if (h->closing)
        return until_closed(h, text, 0);
    if (starts(text, language->comment_open))
        return open_run(h, text, strlen(language->comment_open), language->comment_close,
                        INK_COMMENT);
    if (starts(text, language->comment) && (after_space || *text != '#'))
        return (struct token){strlen(text), INK_COMMENT};
    if (strchr(language->quotes, *text))
        return read_string(h, text);
    if (isdigit((unsigned char)*text))
        return (struct token){word_size(text, "._"), INK_NUMBER};
    if (*text == '#' && language->traits & DIRECTIVES)
        return (struct token){1 + word_size(text + 1, ""), INK_KEYWORD};
    if (*text == '$' && language->traits & SIGILS)
        return (struct token){1 + word_size(text + 1, "_{}"), INK_NUMBER};
    if ((*text == '<' || *text == '>') && language->traits & TAGS)
        return (struct token){1 + (*text == '<' ? word_size(text + 1, "/!?-:") : 0), INK_KEYWORD};
    if (word_size(text, "_"))
        return read_word(language, text);
    return (struct token){1, INK_PLAIN};
}

static struct token read_patch_line(const char *text)
{
    enum ink ink = *text == '+'   ? INK_GOOD
                   : *text == '-' ? INK_ERROR
                   : *text == '@' ? INK_TYPE
                                  : INK_PLAIN;
    return (struct token){strlen(text), ink};
}

void highlight_line(struct highlighter *h, struct styled *line)
{
    const char *text = buffer_text(&line->text);
    for (size_t at = 0; h->language && text[at];) {
        struct token token = h->language->traits & PATCH
                                 ? read_patch_line(text)
                                 : read_token(h, text + at, at == 0 || text[at - 1] == ' ');
        for (size_t end = at + token.size; at < end; at++)
            line->styles[at].ink = token.ink;
    }
}
