#include "data/chats/words.h"

#include <stdint.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/base/unicode.h"

enum {
    TERM_BYTES = 32,  /* longer ones are cut, in the index and in queries alike */
    QUERY_TERMS = 24, /* enough to narrow any search; words_find checks the rest */
    FOLDED_LIMIT = 24,
    FIRST_LOOK_BYTES = 64,
    FULL_WIDTH_SHIFT = 0xfee0,
};

static bool within(int32_t code, int32_t first, int32_t last)
{
    return code >= first && code <= last;
}

/* Reads a character and moves past it. A broken byte reads as U+FFFD. */
static inline int32_t next_code(const char **text)
{
    int32_t code = (unsigned char)**text;
    *text += code < 0x80 ? 1 : utf8_next(*text, strnlen(*text, 4), &code);
    return code == UTF8_BROKEN ? UTF8_REPLACEMENT : code;
}

static bool is_blank(int32_t code)
{
    if (code < 0xa0)
        return code <= ' ' || code >= 0x7f;
    return within(utf8proc_category(code), UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

/* The marks that people leave out when typing: accents, and Hebrew and Arabic vowel points. */
static bool is_accent(int32_t code)
{
    return within(code, 0x300, 0x6ff) && utf8proc_category(code) == UTF8PROC_CATEGORY_MN;
}

static bool is_unspaced(int32_t code)
{
    return within(code, 0xe00, 0x109f) ||  /* Thai, Lao, Tibetan, Myanmar */
           within(code, 0x1780, 0x17ff) || /* Khmer */
           within(code, 0x2e80, 0x9fff) || /* kana and Han */
           within(code, 0x20000, 0x3ffff); /* rarer Han */
}

/* Whether a folded character runs together with its like. */
static bool joins(int32_t code)
{
    if (code < 0x80)
        return within(code, 'a', 'z') || within(code, '0', '9');
    return !is_unspaced(code) &&
           within(utf8proc_category(code), UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NO);
}

static char fold_ascii(char c)
{
    if (is_blank(c))
        return ' ';
    return within(c, 'A', 'Z') ? (char)(c - 'A' + 'a') : c;
}

static void fold_code(int32_t code, struct buffer *folded)
{
    int32_t parts[FOLDED_LIMIT];
    int options = UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE;
    utf8proc_ssize_t count = utf8proc_decompose_char(code, parts, FOLDED_LIMIT, options, NULL);
    for (int i = 0; i < count && count <= FOLDED_LIMIT; i++) {
        if (is_blank(parts[i]))
            buffer_add(folded, " ");
        else if (within(parts[i], 0x2018, 0x2019))
            buffer_add(folded, "'");
        else if (within(parts[i], 0x201c, 0x201d))
            buffer_add(folded, "\"");
        else if (!is_accent(parts[i]))
            utf8_append(folded, parts[i]);
    }
}

/* Folds whole characters until `folded` holds `size` bytes. Returns the first that it left. */
static const char *fold_until(const char *text, size_t size, struct buffer *folded)
{
    while (*text && folded->size < size && !folded->failed) {
        size_t run = 0, start = folded->size;
        while (start + run < size && within((unsigned char)text[run], 1, 0x7f))
            run++;
        buffer_append(folded, text, run);
        char *bytes = folded->data;
        for (size_t i = start, end = folded->size; i < end; i++)
            bytes[i] = fold_ascii(bytes[i]);
        text += run;
        if (run == 0)
            fold_code(next_code(&text), folded);
    }
    return text;
}

void words_fold(const char *text, struct buffer *folded)
{
    buffer_truncate(folded, 0);
    fold_until(text, SIZE_MAX, folded);
}

/* `start` itself if no piece starts there. */
static const char *piece_end(const char *start)
{
    const char *end = start;
    if (*start && *start != ' ' && joins(next_code(&end)))
        for (const char *ahead = end; joins(next_code(&ahead));)
            end = ahead;
    return end;
}

/* FTS5 splits at ASCII punctuation and reads it as syntax, so that goes in as its full-width twin,
 * which no folded text has. */
static void append_term(struct buffer *out, const char *start, const char *end)
{
    for (const char *at = start; at < end && at - start < TERM_BYTES;) {
        int32_t code = next_code(&at);
        utf8_append(out, code < 0x80 && !joins(code) ? code + FULL_WIDTH_SHIFT : code);
    }
}

void words_index_terms(const char *folded, struct buffer *terms)
{
    buffer_truncate(terms, 0);
    for (const char *at = folded; *(at += strspn(at, " "));) {
        const char *next = piece_end(at);
        append_term(terms, at, piece_end(next));
        buffer_add(terms, " ");
        at = next;
    }
}

void words_query(const char *wanted, struct buffer *query)
{
    buffer_truncate(query, 0);
    const char *at = wanted;
    for (int count = 0; count < QUERY_TERMS && *(at += strspn(at, " ")); count++) {
        const char *next = piece_end(at), *end = piece_end(next);
        bool ends_word = *end == ' ' || *end == '\0';
        buffer_add(query, "\"");
        append_term(query, at, end);
        buffer_add(query, ends_word ? "\"* " : "\" ");
        at = ends_word ? end : next;
    }
}

static bool starts_piece(const char *text, const char *at)
{
    const char *before = at;
    while (before > text && (*--before & 0xc0) == 0x80)
        continue;
    return at == text || !joins(next_code(&before)) || !joins(next_code(&at));
}

static const char *find_word(const struct buffer *folded, const char *word, size_t size)
{
    const char *text = buffer_text(folded), *end = text + folded->size;
    for (const char *at = text; (at = memmem(at, end - at, word, size)); at = piece_end(at))
        if (starts_piece(text, at))
            return at;
    return NULL;
}

bool words_find(const char *text, const char *wanted, struct buffer *scratch, struct span *hit)
{
    buffer_truncate(scratch, 0);
    const char *unfolded = text; /* a common word is found long before the end */
    struct span first = {0};
    for (const char *word = wanted; *(word += strspn(word, " "));) {
        size_t size = strcspn(word, " ");
        const char *at;
        while (!(at = find_word(scratch, word, size)) && *unfolded && !scratch->failed)
            unfolded = fold_until(unfolded, 2 * scratch->size + FIRST_LOOK_BYTES, scratch);
        if (!at)
            return false;
        if (first.end == 0)
            first = (struct span){at - scratch->data, at - scratch->data + size};
        word += size;
    }
    buffer_truncate(scratch, 0);
    const char *start = fold_until(text, first.start, scratch);
    *hit = (struct span){start - text, fold_until(start, first.end, scratch) - text};
    return true;
}

bool words_append_line(struct buffer *out, const char *text, size_t size, size_t limit)
{
    const char *end = text + size, *run = text, *at = text;
    while (at < end && out->size + (at - run) < limit) {
        const char *here = at;
        bool lone_space = *at == ' ' && at > run && within(at[-1], '!', '~');
        if (!is_blank(next_code(&at)) || lone_space)
            continue;
        buffer_append(out, run, here - run);
        if (out->size > 0 && out->data[out->size - 1] != ' ')
            buffer_add(out, " ");
        run = at;
    }
    buffer_append(out, run, at - run);
    return at >= end;
}
