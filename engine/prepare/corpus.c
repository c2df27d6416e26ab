#include "engine/prepare/corpus.h"

#include <openssl/sha.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

enum {
    PASSAGE_BYTES = 1000,
    MAX_PASSAGES = 128,
    HELD_BACK_EVERY = 4, /* passages */
    MIN_TOKENS = 256,    /* in each part */
    MIN_DIFFERENT_TOKENS = 24,
};

#define BUNDLE(symbol, file)                                                                       \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n" #symbol ":\n"                             \
            ".incbin \"engine/prepare/calibration/" file "\"\n.byte 0\n.popsection");              \
    extern const char symbol[] /* NOLINT(bugprone-macro-parentheses) */

BUNDLE(bundled_fitting, "fitting.txt");
BUNDLE(bundled_held_back, "held-back.txt");
BUNDLE(bundled_benchmark, "benchmark.txt");

const char *corpus_benchmark_text(void)
{
    return bundled_benchmark;
}

/* Names the corpus and gives it its identity, or closes it. */
static bool finish(struct corpus *c, const char *name, struct error *err)
{
    if (c->fitting.failed || c->held_back.failed) {
        corpus_close(c);
        return fail_memory(err);
    }
    uint8_t parts[2][SHA256_DIGEST_LENGTH], whole[SHA256_DIGEST_LENGTH];
    SHA256((const uint8_t *)c->fitting.data, c->fitting.size, parts[0]);
    SHA256((const uint8_t *)c->held_back.data, c->held_back.size, parts[1]);
    SHA256((const uint8_t *)parts, sizeof parts, whole);
    string_hex(c->identity, whole, sizeof c->identity / 2);

    struct buffer mended = {0};
    utf8_mend(&mended, name, strlen(name));
    size_t size = utf8_whole_size(buffer_text(&mended), MIN(mended.size, sizeof c->name - 1));
    memcpy(c->name, buffer_text(&mended), size);
    buffer_free(&mended);
    return true;
}

bool corpus_bundled(struct corpus *c, struct error *err)
{
    *c = (struct corpus){.bundled = true};
    buffer_add(&c->fitting, bundled_fitting);
    buffer_add(&c->held_back, bundled_held_back);
    return finish(c, "bundled", err);
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\n' || c == '\t';
}

/* A place at or a little before `at` where the text may be cut: between words, if it has any. */
static size_t cut_near(const char *text, size_t size, size_t at)
{
    if (at >= size)
        return size;
    for (size_t back = 0; back < MIN(at, PASSAGE_BYTES / 10); back++)
        if (is_blank(text[at - back]))
            return at - back;
    return utf8_whole_size(text, at);
}

/* Counts from 0 to MAX_PASSAGES - 1 so that any run of the numbers is spread evenly. */
static size_t spread(size_t index)
{
    return index * 79 % MAX_PASSAGES; /* 79 / 128 is near the golden ratio */
}

bool corpus_from_text(struct corpus *c, const char *name, const char *text, size_t size,
                      struct error *err)
{
    *c = (struct corpus){0};
    for (; size && is_blank(*text); size--)
        text++;
    while (size && is_blank(text[size - 1]))
        size--;
    if (size == 0)
        return fail(err, "%s: there is no text to prepare on; give at least %d bytes of it", name,
                    CORPUS_MIN_BYTES);
    if (size < CORPUS_MIN_BYTES)
        return fail(err, "%s: %zu bytes of text are too few to prepare on; give at least %d", name,
                    size, CORPUS_MIN_BYTES);

    size_t passages = MIN(divide_up(size, PASSAGE_BYTES), MAX_PASSAGES), taken = 0;
    size_t stride = MAX(size / passages, PASSAGE_BYTES);
    for (size_t i = 0; i < MAX_PASSAGES; i++) {
        if (spread(i) >= passages)
            continue;
        size_t start = cut_near(text, size, spread(i) * stride);
        size_t end = cut_near(text, size, spread(i) * stride + PASSAGE_BYTES);
        struct buffer *part = ++taken % HELD_BACK_EVERY ? &c->fitting : &c->held_back;
        buffer_append(part, text + start, end - start);
        buffer_add(part, "\n\n");
    }
    return finish(c, name, err);
}

bool corpus_from_file(struct corpus *c, const char *path, struct error *err)
{
    *c = (struct corpus){0};
    struct buffer text = {0};
    bool ok = text_read(path, CORPUS_MAX_BYTES, &text, err) &&
              corpus_from_text(c, path, buffer_text(&text), text.size, err);
    buffer_free(&text);
    return ok;
}

void corpus_close(struct corpus *c)
{
    buffer_free(&c->fitting);
    buffer_free(&c->held_back);
}

static bool is_varied(const struct token_list *tokens)
{
    int32_t seen[MIN_DIFFERENT_TOKENS];
    int different = 0;
    for (int i = 0; i < tokens->count && different < MIN_DIFFERENT_TOKENS; i++) {
        int match = 0;
        while (match < different && seen[match] != tokens->ids[i])
            match++;
        if (match == different)
            seen[different++] = tokens->ids[i];
    }
    return different == MIN_DIFFERENT_TOKENS;
}

static bool cut_sequences(struct sample *s, const struct token_list *tokens, int32_t bos,
                          int sequences, int length, struct error *err)
{
    int lead = bos != NO_TOKEN, body = MIN(length - lead, tokens->count);
    s->length = lead + body;
    s->sequences = MIN(sequences, tokens->count / body);
    s->tokens = calloc((size_t)s->sequences * s->length, sizeof *s->tokens);
    if (!s->tokens)
        return fail_memory(err);
    for (int i = 0; i < s->sequences; i++) {
        int32_t *sequence = s->tokens + (size_t)i * s->length;
        sequence[0] = bos;
        memcpy(sequence + lead, tokens->ids + (size_t)i * body, body * sizeof *sequence);
    }
    return true;
}

bool sample_open(struct sample *s, const struct corpus *c, const struct buffer *text,
                 const struct tokenizer *tokenizer, int sequences, int length, struct error *err)
{
    *s = (struct sample){0};
    struct token_list tokens = {0};
    bool ok = tokenizer_encode(tokenizer, text->data, text->size, ENCODE_PLAIN, &tokens, err);
    if (ok && !c->bundled && (tokens.count < MIN_TOKENS || !is_varied(&tokens)))
        ok = fail(err, "%s: the text is too short or too repetitive to prepare on; give more of it",
                  c->name);
    if (ok && (tokens.count == 0 || length < 2))
        ok = fail(err, "the model cannot read the text to prepare on; use --sparsity off");
    ok = ok && cut_sequences(s, &tokens, tokenizer_bos(tokenizer), sequences, length, err);
    token_list_free(&tokens);
    return ok;
}

void sample_close(struct sample *s)
{
    free(s->tokens);
    *s = (struct sample){0};
}
