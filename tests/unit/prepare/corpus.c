#include <criterion/criterion.h>

#include "engine/base/random.h"
#include "engine/base/unicode.h"
#include "tests/support/scratch.h"
#include "tests/unit/prepare/support.h"

static bool open_bytes(struct corpus *c, const void *bytes, size_t size, struct error *err)
{
    const char *path = scratch_path("corpus.txt");
    cr_assert(file_write(path, bytes, size, err));
    return corpus_from_file(c, path, err);
}

static void expect_refusal(const void *bytes, size_t size, const char *reason)
{
    struct error err = {0};
    struct corpus c;
    cr_assert_not(open_bytes(&c, bytes, size, &err));
    cr_expect(strstr(err.message, "corpus.txt") && strstr(err.message, reason), "%s", err.message);
}

Test(corpus, refuses_what_is_empty_tiny_or_binary)
{
    static char bytes[20000];
    expect_refusal("", 0, "no text");
    expect_refusal("\xef\xbb\xbf", 3, "no text");
    expect_refusal(memset(bytes, '\n', sizeof bytes), sizeof bytes, "no text");
    expect_refusal("Hello there.", 12, "12 bytes of text are too few");
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)random_next(&seed);
    expect_refusal(bytes, sizeof bytes, "binary");
}

Test(corpus, is_the_same_with_a_bom_crlf_or_utf16)
{
    struct error err = {0};
    struct buffer clean = {0}, forms[3] = {0};
    char *words = numbered_words(3000);
    buffer_printf(&clean, "Café, Львів, 长江.\n%s", words);
    buffer_printf(&forms[0], "\xef\xbb\xbf%s", clean.data);
    buffer_add(&forms[2], "\xff\xfe");
    for (size_t at = 0, size; at < clean.size; at += size) {
        int32_t code;
        size = utf8_next(clean.data + at, clean.size - at, &code);
        buffer_add(&forms[1], code == '\n' ? "\r" : "");
        buffer_append(&forms[1], clean.data + at, size);
        buffer_append(&forms[2], (uint8_t[]){code & 0xff, code >> 8}, 2);
    }
    struct corpus want, got;
    MUST(open_bytes(&want, clean.data, clean.size, &err));
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        MUST(open_bytes(&got, forms[i].data, forms[i].size, &err));
        cr_expect_str_eq(got.fitting.data, want.fitting.data);
        cr_expect_str_eq(got.identity, want.identity);
        corpus_close(&got);
        buffer_free(&forms[i]);
    }
    MUST(open_bytes(&got, words, strlen(words), &err));
    cr_expect_str_neq(got.identity, want.identity);
    corpus_close(&got);
    corpus_close(&want);
    buffer_free(&clean);
    free(words);
}

/* Counts each word among the first `size` bytes of `text`. */
static void count_words(const char *text, size_t size, uint8_t *seen)
{
    for (const char *word = text; (word = strchr(word, 'w')) && word < text + size; word++)
        seen[strtol(word + 1, NULL, 10)]++;
}

Test(corpus, splits_a_short_text_without_losing_or_sharing_a_word)
{
    enum { WORDS = 2000 };
    struct error err = {0};
    struct corpus c;
    uint8_t seen[WORDS] = {0};
    char *text = numbered_words(WORDS);
    MUST(corpus_from_text(&c, "words", text, strlen(text), &err));
    count_words(c.fitting.data, c.fitting.size, seen);
    count_words(c.held_back.data, c.held_back.size, seen);
    for (int i = 0; i < WORDS; i++)
        cr_assert_eq(seen[i], 1, "word %d", i);
    cr_expect_gt(c.held_back.size, c.fitting.size / 5);
    corpus_close(&c);
    free(text);
}

Test(corpus, samples_all_of_a_long_text_from_the_start)
{
    enum { WORDS = 400000, PARTS = 5 };
    struct error err = {0};
    struct corpus c;
    static uint8_t seen[WORDS];
    char *text = numbered_words(WORDS);
    MUST(corpus_from_text(&c, "words", text, strlen(text), &err));
    cr_expect_lt(c.fitting.size + c.held_back.size, 200000);
    count_words(c.fitting.data, 16000, seen);
    for (int part = 0; part < PARTS; part++)
        cr_expect(memchr(seen + part * (WORDS / PARTS), 1, WORDS / PARTS), "part %d", part);
    corpus_close(&c);
    free(text);
}

Test(corpus, cuts_text_without_spaces_between_characters)
{
    struct error err = {0};
    struct buffer text = {0};
    struct corpus c;
    for (int i = 0; i < 5000; i++)
        utf8_append(&text, 0x4e00 + i);
    MUST(corpus_from_text(&c, "han", text.data, text.size, &err));
    cr_expect(utf8_is_valid(c.fitting.data, c.fitting.size));
    cr_expect(utf8_is_valid(c.held_back.data, c.held_back.size));
    corpus_close(&c);
    buffer_free(&text);
}
