#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/base/random.h"
#include "engine/base/unicode.h"
#include "tests/support/scratch.h"
#include "tests/unit/text/support.h"

/* " 1 2 3", as the public cases write ids. */
static void spell_ids(const struct token_list *tokens, struct buffer *out)
{
    buffer_add(out, "");
    for (int i = 0; i < tokens->count; i++)
        buffer_printf(out, " %d", tokens->ids[i]);
}

static void check_ids(const struct tokenizer *t, const char *name, const json_t *texts,
                      const json_t *expected, enum encode_mode mode)
{
    for (size_t i = 0; i < json_array_size(expected); i++) {
        const char *text = json_string_value(json_array_get(texts, i));
        const json_t *ids = json_array_get(expected, i);
        struct token_list tokens = encode_text(t, text, mode);
        bool same = (size_t)tokens.count == json_array_size(ids);
        for (int at = 0; same && at < tokens.count; at++)
            same = tokens.ids[at] == json_integer_value(json_array_get(ids, at));
        cr_expect(same, "%s, mode %d: %s", name, mode, text);
        token_list_free(&tokens);
    }
}

Test(tokenizer, every_style_and_file_gives_the_reference_ids)
{
    json_t *document = read_document(TOKENIZERS "expected.json"), *item, *name;
    const json_t *texts = json_object_get(document, "texts");
    size_t i, j, checked = 0;
    json_array_foreach (json_object_get(document, "cases"), i, item) {
        json_array_foreach (json_object_get(item, "paths"), j, name) {
            char path[200];
            snprintf(path, sizeof path, TOKENIZERS "%s", json_string_value(name));
            struct tokenizer *t = open_tokenizer(path);
            cr_expect_eq(tokenizer_bos(t), json_integer_value(json_object_get(item, "bos")), "%s",
                         path);
            check_ids(t, path, texts, json_object_get(item, "controls"), ENCODE_CONTROLS);
            check_ids(t, path, texts, json_object_get(item, "plain"), ENCODE_PLAIN);
            tokenizer_close(t);
            checked++;
        }
    }
    cr_assert_eq(checked, 22);
    json_decref(document);
}

static void check_public_cases(const char *vocabulary, const char *inputs, const char *outputs)
{
    static const char separator[] = "\n__ggml_vocab_test__\n";
    struct tokenizer *t = open_tokenizer(shared_data_path(vocabulary));
    struct buffer texts = bytes_of(shared_data_path(inputs)), got = {0};
    struct buffer expected = bytes_of(shared_data_path(outputs));
    for (char *text = texts.data, *end; (end = strstr(text, separator));
         text = end + strlen(separator)) {
        *end = '\0';
        struct token_list tokens = encode_text(t, text, ENCODE_PLAIN);
        spell_ids(&tokens, &got);
        buffer_add(&got, "\n");
        token_list_free(&tokens);
    }
    cr_assert_str_eq(got.data, expected.data);
    buffer_free(&texts);
    buffer_free(&got);
    buffer_free(&expected);
    tokenizer_close(t);
}

Test(tokenizer, public_cases_pass)
{
    check_public_cases("vocab/gpt-2.gguf", "vocab/gpt-2.gguf.inp", "vocab/gpt-2.gguf.out");
    check_public_cases("vocab/falcon.gguf", "vocab/falcon.gguf.inp", "vocab/falcon.gguf.out");
    check_public_cases("vocab/llama-spm.gguf", "vocab/llama-spm.gguf.inp",
                       "vocab/llama-spm.gguf.out");
}

static void check_round_trip(const struct tokenizer *t, const struct buffer *text, uint64_t seed)
{
    struct error err;
    struct token_list tokens = {0};
    cr_assert(tokenizer_encode(t, text->data, text->size, ENCODE_PLAIN, &tokens, &err), "%s",
              err.message);
    struct buffer back = decode_tokens(t, &tokens);
    size_t space = tokenizer_adds_space(t);
    cr_assert(back.size == text->size + space && !memcmp(back.data + space, text->data, text->size),
              "seed %llu", (unsigned long long)seed);
    buffer_free(&back);
    token_list_free(&tokens);
}

static const char *const lossless[] = {TOKENIZERS "gpt-2", TOKENIZERS "llama-bpe",
                                       TOKENIZERS "falcon.gguf", TOKENIZERS "tekken.gguf",
                                       TOKENIZERS "sentencepiece"};

Test(tokenizer, any_bytes_come_back)
{
    static const char *const parts[] = {" ",   "\n",      "'s",     "the",     "12",
                                        "<s>", "<|end|>", "<tool>", "\xf0\x9f"};
    for (size_t i = 0; i < COUNT_OF(lossless); i++) {
        struct tokenizer *t = open_tokenizer(lossless[i]);
        for (uint64_t seed = 0; seed < 300; seed++) {
            struct buffer text = {0};
            uint64_t state = seed;
            for (uint64_t n = 1 + random_next(&state) % 40; n--;) {
                uint64_t pick = random_next(&state), detail = pick >> 8;
                if (pick % 3 == 0)
                    buffer_add(&text, parts[detail % COUNT_OF(parts)]);
                else if (pick % 3 == 1)
                    buffer_append(&text, &(char){(char)detail}, 1);
                else
                    utf8_append(&text, (int32_t)(detail % 0x2000));
            }
            check_round_trip(t, &text, seed);
            buffer_free(&text);
        }
        tokenizer_close(t);
    }
}

/* Quadratic time would take minutes over each of these. */
Test(tokenizer, long_runs_come_back, .timeout = 100)
{
    static const char *const units[] = {"l", "\n", " ", "A", "4", "\xff", "<"};
    for (size_t i = 0; i < COUNT_OF(lossless); i++) {
        struct tokenizer *t = open_tokenizer(lossless[i]);
        for (size_t unit = 0; unit < COUNT_OF(units); unit++) {
            struct buffer text = {0};
            while (text.size < 131072)
                buffer_add(&text, units[unit]);
            buffer_add(&text, "!");
            check_round_trip(t, &text, unit);
            buffer_free(&text);
        }
        tokenizer_close(t);
    }
}

Test(tokenizer, a_pile_of_accents_is_composed_in_linear_time, .timeout = 100)
{
    struct tokenizer *t = open_tokenizer(TOKENIZERS "qwen2");
    struct buffer text = {0};
    while (text.size < 500000)
        buffer_add(&text, "\u0301\u0323");
    struct token_list tokens = encode_text(t, text.data, ENCODE_PLAIN);
    struct buffer back = decode_tokens(t, &tokens);
    cr_assert_eq(back.size, text.size);
    buffer_free(&back);
    buffer_free(&text);
    token_list_free(&tokens);
    tokenizer_close(t);
}

Test(tokenizer, ends_are_those_declared_anywhere_and_those_known_by_name)
{
    copy_to_scratch(TOKENIZERS "gpt-2/tokenizer.json", NULL, NULL);
    scratch_file("tokenizer_config.json", "{\"eos_token\": {\"content\": \"</s>\"}, "
                                          "\"model_max_length\": 1000000000000000019884624838656}");
    scratch_file("generation_config.json", "{\"eos_token_id\": [7, 99999999]}");
    struct tokenizer *t = open_tokenizer(scratch_path(""));
    int ends = 0;
    for (int32_t id = -1; id <= tokenizer_size(t); id++)
        ends += tokenizer_is_end(t, id);
    cr_assert_eq(ends, 3);
    cr_assert(tokenizer_is_end(t, 7) && tokenizer_is_end(t, token_of(t, "</s>")) &&
              tokenizer_is_end(t, token_of(t, "<|end|>")));
    tokenizer_close(t);
}

Test(tokenizer, settings_decide_the_bos_and_the_space_after_a_control_token)
{
    copy_to_scratch(TOKENIZERS "sentencepiece/tokenizer.model", NULL, NULL);
    for (int legacy = 0; legacy < 2; legacy++) {
        scratch_file("tokenizer_config.json",
                     legacy ? "{}" : "{\"legacy\": false, \"add_bos_token\": false}");
        struct tokenizer *t = open_tokenizer(scratch_path(""));
        struct token_list tokens = encode_text(t, "a</s>b", ENCODE_CONTROLS);
        struct buffer back = decode_tokens(t, &tokens);
        cr_assert_str_eq(back.data, legacy ? " a b" : " ab");
        cr_assert_eq(tokenizer_bos(t), legacy ? 1 : NO_TOKEN);
        buffer_free(&back);
        token_list_free(&tokens);
        tokenizer_close(t);
    }
}

static void expect_refusal(const char *path, const char *words)
{
    struct error err;
    cr_assert_null(tokenizer_open(path, &err), "accepted, instead of: %s", words);
    assert_mentions(err.message, words);
}

Test(tokenizer, what_is_not_implemented_is_refused_by_name)
{
    static const char *const changes[][3] = {
        {"\"NFC\"", "\"NFKC\"", "normalizer \"NFKC\""},
        {"\"Split\"", "\"Whitespace\"", "pre-tokenizer \"Whitespace\""},
        {"\"Isolated\"", "\"MergedWithNext\"", "MergedWithNext"},
        {"\"BPE\"", "\"Unigram\"", "Unigram"},
        {"\"end_of_word_suffix\":null", "\"end_of_word_suffix\":\"</w>\"", "end_of_word_suffix"},
        {"(?i:", "(?i:(", "pattern"},
        {"\"!\":0", "\"!\":4000000000", "4000000000"},
        {"\"!\":0", "\"!\":-1", "-1"},
        {"\"merges\":[", "\"merges\":[[\"no\",\"such\"],", "merge number 1"},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        copy_to_scratch(TOKENIZERS "qwen2/tokenizer.json", changes[i][0], changes[i][1]);
        expect_refusal(scratch_path(""), changes[i][2]);
    }
    copy_to_scratch(TOKENIZERS "qwen2.gguf", "qwen2", "qwen9");
    expect_refusal(scratch_path("qwen2.gguf"), "pre-tokenizer \"qwen9\"");
    copy_to_scratch(TOKENIZERS "qwen2.gguf", "ggml.pre", "ggml.xxx");
    expect_refusal(scratch_path("qwen2.gguf"), "names no pre-tokenizer");
}

Test(tokenizer, damaged_files_say_what_they_are)
{
    expect_refusal(scratch_path(""), "has no tokenizer.json");
    copy_to_scratch(TOKENIZERS "vocab-and-merges/vocab.json", NULL, NULL);
    expect_refusal(scratch_path(""), "merges.txt");
    scratch_file("merges.txt", "#version: 0.2\r\n\r\nnot tokens\r\n");
    expect_refusal(scratch_path(""), "line 3");
    copy_to_scratch(TOKENIZERS "sentencepiece/tokenizer.model", NULL, NULL);
    cr_assert_eq(truncate(scratch_path("tokenizer.model"), 3000), 0);
    expect_refusal(scratch_path(""), "cut short");
    copy_to_scratch(TOKENIZERS "gpt-2/tokenizer.json", NULL, NULL);
    cr_assert_eq(truncate(scratch_path("tokenizer.json"), 3000), 0);
    expect_refusal(scratch_path(""), "cut short");
    cr_assert_eq(truncate(scratch_path("tokenizer.json"), 200 << 20), 0);
    expect_refusal(scratch_path(""), "too large");
    scratch_file("tokenizer.json", "");
    expect_refusal(scratch_path(""), "empty");
    scratch_file("tokenizer.json", "<!DOCTYPE html>");
    expect_refusal(scratch_path(""), "web page");
    scratch_file("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
    expect_refusal(scratch_path(""), "Git LFS");
}

Test(tokenizer, a_runaway_pattern_is_stopped, .timeout = 100)
{
    copy_to_scratch(TOKENIZERS "qwen2/tokenizer.json", "(?i:", "(a|aa)+$|(?i:");
    struct tokenizer *t = open_tokenizer(scratch_path(""));
    struct error err;
    struct token_list tokens = {0};
    char text[100];
    memset(text, 'a', sizeof text);
    text[sizeof text - 1] = '!';
    cr_assert_not(tokenizer_encode(t, text, sizeof text, ENCODE_PLAIN, &tokens, &err));
    assert_mentions(err.message, "pattern");
    tokenizer_close(t);
}

/* The hashes are of what the `tokenizers` library gives; `make check-tokenizers` asks it again. */
static void check_wikitext(const char *path, int count, const char *digest)
{
    struct buffer text = bytes_of(shared_data_path("wikitext-2-test.txt")), spelt = {0};
    struct tokenizer *t = open_tokenizer(path);
    struct token_list tokens = encode_text(t, text.data, ENCODE_CONTROLS);
    spell_ids(&tokens, &spelt);
    struct digest got = digest_of(spelt.data, spelt.size);
    cr_assert_eq(tokens.count, count);
    cr_assert_str_eq(got.hex, digest);
    buffer_free(&spelt);
    buffer_free(&text);
    token_list_free(&tokens);
    tokenizer_close(t);
}

Test(tokenizer, wikitext_gives_the_reference_ids_for_gpt2)
{
    check_wikitext(shared_data_path("vocab/gpt-2.gguf"), 286221, "fa61a1e53613a43a");
}

Test(tokenizer, wikitext_gives_the_reference_ids_for_smollm2)
{
    check_wikitext(real_model_path("SmolLM2-135M-Instruct"), 303415, "1579951ea3619d00");
}
