/* Encoding: find the added tokens; normalise what lies between; split that into words; merge. */
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/base/unicode.h"
#include "engine/text/tokenizer/merger.h"
#include "engine/text/tokenizer/parts.h"

struct encoder {
    const struct tokenizer *tokenizer;
    struct span text;
    bool all_plain;
    const char *plain; /* [text.size], or NULL */
    struct merger merger;
    struct buffer normal;
    struct token_list *out;
};

/* SentencePiece has no words, but no token can cross two bytes that are neighbours in no piece.
 * Cutting there keeps the merger's memory small. */
static bool encode_word(void *context, struct span word, struct error *err)
{
    struct encoder *e = context;
    const struct lexicon *l = &e->tokenizer->lexicon;
    size_t start = 0;
    for (size_t at = 1; l->spelling == SPELLING_SENTENCEPIECE && at < word.size; at++) {
        bool inside_character = (word.data[at] & 0xc0) == 0x80;
        if (inside_character || e->merger.whole_words ||
            lexicon_may_join(l, word.data[at - 1], word.data[at]))
            continue;
        if (!merger_encode(&e->merger, (struct span){word.data + start, at - start}, e->out, err))
            return false;
        start = at;
    }
    return merger_encode(&e->merger, (struct span){word.data + start, word.size - start}, e->out,
                         err);
}

static void append_spaced(struct encoder *e, struct span text)
{
    if (e->tokenizer->lexicon.spelling == SPELLING_SENTENCEPIECE)
        sentencepiece_unspell(&e->normal, text);
    else
        buffer_append(&e->normal, text.data, text.size);
}

/* The length of the next part that can be composed alone: up to the next ASCII character, which
 * joins nothing before it, or to a broken one. Sorting marks takes quadratic time, so a run of more
 * than Unicode's stream-safe 30 is cut too. `*simple` says that composing would change nothing. */
static size_t composable_size(const char *text, size_t size, bool *simple)
{
    int32_t code;
    size_t at = utf8_next(text, size, &code);
    *simple = true;
    if (code == UTF8_BROKEN)
        return at;
    *simple = code < 0x300;
    for (int marks = 0; at < size && (uint8_t)text[at] >= 0x80;) {
        size_t step = utf8_next(text + at, size - at, &code);
        if (code == UTF8_BROKEN)
            break;
        const utf8proc_property_t *property = utf8proc_get_property(code);
        marks =
            property->combining_class || property->category == UTF8PROC_CATEGORY_MN ? marks + 1 : 0;
        if (marks > 30)
            break;
        *simple &= code < 0x300;
        at += step;
    }
    return at;
}

static void append_composed(struct encoder *e, struct span text)
{
    for (size_t at = 0, size; at < text.size; at += size) {
        bool simple;
        size = composable_size(text.data + at, text.size - at, &simple);
        uint8_t *composed = NULL;
        ssize_t composed_size = simple
                                    ? 0
                                    : utf8proc_map((const uint8_t *)text.data + at, size, &composed,
                                                   UTF8PROC_STABLE | UTF8PROC_COMPOSE);
        e->normal.failed |= composed_size < 0;
        append_spaced(e, composed ? (struct span){(char *)composed, composed_size}
                                  : (struct span){text.data + at, size});
        free(composed);
    }
}

/* Encodes text[start, end), which holds no added token. */
static bool encode_stretch(struct encoder *e, size_t start, size_t end, struct error *err)
{
    if (start == end)
        return true;
    const struct tokenizer *t = e->tokenizer;
    struct span text = {e->text.data + start, end - start};
    buffer_truncate(&e->normal, 0);
    buffer_add(&e->normal, " ");
    (t->composes ? append_composed : append_spaced)(e, text);
    if (e->normal.failed)
        return fail_memory(err);
    bool spaced =
        t->leading_space == SPACE_AFTER_ADDED || (t->leading_space == SPACE_AT_START && start == 0);
    size_t skip = !spaced || (t->space_only_if_missing && e->normal.data[1] == ' ');
    return splitter_run(&t->splitter, (struct span){e->normal.data + skip, e->normal.size - skip},
                        encode_word, e, err);
}

/* The character that starts at `at`, or ends there if `before`. Returns its size; 0 at an edge. */
static size_t character_at(struct span text, size_t at, bool before, int32_t *code)
{
    *code = UTF8_BROKEN;
    if (at == (before ? 0 : text.size))
        return 0;
    if (!before)
        return utf8_next(text.data + at, text.size - at, code);
    size_t size = 1;
    while (size < 4 && size < at && (text.data[at - size] & 0xc0) == 0x80)
        size++;
    if (utf8_next(text.data + at - size, size, code) != size)
        *code = UTF8_BROKEN;
    return size;
}

/* The far end of the white space next to `at`. */
static size_t skip_space(struct span text, size_t at, bool before)
{
    int32_t code;
    for (size_t size; (size = character_at(text, at, before, &code)) && unicode_is_space(code);)
        at = before ? at - size : at + size;
    return at;
}

static bool touches_word(struct span text, size_t at, bool before)
{
    int32_t code;
    character_at(text, at, before, &code);
    utf8proc_category_t category = utf8proc_category(code);
    return code == '_' || (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL);
}

static bool is_allowed(const struct encoder *e, const struct added_token *token, size_t at)
{
    if (token->single_word &&
        (touches_word(e->text, at, true) || touches_word(e->text, at + token->size, false)))
        return false;
    if (!e->tokenizer->lexicon.pieces[token->id].reserved)
        return true;
    for (size_t i = 0; e->plain && i < token->size; i++)
        if (e->plain[at + i])
            return false;
    return !e->all_plain;
}

static const struct added_token *added_token_at(const struct encoder *e, size_t at)
{
    struct span rest = {e->text.data + at, e->text.size - at};
    const struct added_token *token;
    while ((token = added_tokens_match(&e->tokenizer->added, rest)) && !is_allowed(e, token, at))
        rest.size = token->size - 1;
    return token;
}

static bool encode_all(struct encoder *e, struct error *err)
{
    size_t start = 0;
    for (size_t at = 0; at < e->text.size;) {
        const struct added_token *token = added_token_at(e, at);
        if (!token) {
            at++;
            continue;
        }
        struct span stretch = {e->text.data + start, at - start};
        size_t end = token->strips_left ? start + skip_space(stretch, stretch.size, true) : at;
        if (!encode_stretch(e, start, end, err) || !token_list_add(e->out, &token->id, 1, err))
            return false;
        at += token->size;
        start = at = token->strips_right ? skip_space(e->text, at, false) : at;
    }
    return encode_stretch(e, start, e->text.size, err);
}

static bool encode(struct encoder e, struct error *err)
{
    const struct tokenizer *t = e.tokenizer;
    if (e.text.size > TOKENIZER_MAX_TEXT_BYTES)
        return fail(err, "the text is too long to tokenize: the limit is %d bytes",
                    TOKENIZER_MAX_TEXT_BYTES);
    e.merger = (struct merger){.lexicon = &t->lexicon,
                               .unknown = t->emits_unknown ? t->roles[ROLE_UNKNOWN] : NO_TOKEN,
                               .whole_words = t->whole_words};
    bool ok = encode_all(&e, err);
    merger_free(&e.merger);
    buffer_free(&e.normal);
    return ok;
}

bool tokenizer_encode(const struct tokenizer *t, const char *text, size_t size,
                      enum encode_mode mode, struct token_list *out, struct error *err)
{
    return encode((struct encoder){t, {text, size}, .all_plain = mode == ENCODE_PLAIN, .out = out},
                  err);
}

bool tokenizer_encode_mixed(const struct tokenizer *t, const char *text, const char *plain,
                            size_t size, struct token_list *out, struct error *err)
{
    return encode((struct encoder){t, {text, size}, .plain = plain, .out = out}, err);
}
