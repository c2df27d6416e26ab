/* What the text suite's files share. Each helper fails the test when it cannot do its job. */
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "engine/base/buffer.h"
#include "engine/base/json.h"
#include "engine/text/tokenizer.h"
#include "tests/support/model_files.h"

#define FIXTURES "tests/fixtures/text/"
#define TOKENIZERS FIXTURES "tokenizers/"

#define assert_mentions(text, part)                                                                \
    cr_assert_not_null(strstr(text, part), "no \"%s\" in \"%s\"", part, text)

struct tokenizer *open_tokenizer(const char *path);
struct token_list encode_text(const struct tokenizer *t, const char *text, enum encode_mode mode);
struct buffer decode_tokens(const struct tokenizer *t, const struct token_list *tokens);
/* The id of a text that is one token. */
int32_t token_of(const struct tokenizer *t, const char *text);
int count_token(const struct token_list *tokens, int32_t token);

json_t *read_document(const char *path);
/* Copies a file into the test's scratch folder, with `old` replaced by `fresh` unless NULL. */
void copy_to_scratch(const char *path, const char *old, const char *fresh);

struct digest {
    char hex[17];
};

/* The start of the SHA-256. */
struct digest digest_of(const void *bytes, size_t size);
