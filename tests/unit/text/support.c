#include "tests/unit/text/support.h"

#include <openssl/sha.h>

#include "engine/base/file.h"
#include "tests/support/scratch.h"

struct tokenizer *open_tokenizer(const char *path)
{
    struct error err;
    struct tokenizer *t = tokenizer_open(path, &err);
    cr_assert_not_null(t, "%s", err.message);
    return t;
}

struct token_list encode_text(const struct tokenizer *t, const char *text, enum encode_mode mode)
{
    struct error err;
    struct token_list tokens = {0};
    cr_assert(tokenizer_encode(t, text, strlen(text), mode, &tokens, &err), "%s", err.message);
    return tokens;
}

struct buffer decode_tokens(const struct tokenizer *t, const struct token_list *tokens)
{
    struct buffer text = {0};
    buffer_add(&text, "");
    for (int i = 0; i < tokens->count; i++) {
        size_t size;
        const char *bytes = tokenizer_bytes(t, tokens->ids[i], &size);
        buffer_append(&text, bytes, size);
    }
    return text;
}

int32_t token_of(const struct tokenizer *t, const char *text)
{
    struct token_list tokens = encode_text(t, text, ENCODE_CONTROLS);
    cr_assert_eq(tokens.count, 1, "%s is %d tokens", text, tokens.count);
    int32_t token = tokens.ids[0];
    token_list_free(&tokens);
    return token;
}

int count_token(const struct token_list *tokens, int32_t token)
{
    int count = 0;
    for (int i = 0; i < tokens->count; i++)
        count += tokens->ids[i] == token;
    return count;
}

json_t *read_document(const char *path)
{
    struct error err;
    json_t *document = json_read(path, 1 << 24, &err);
    cr_assert_not_null(document, "%s", err.message);
    return document;
}

void copy_to_scratch(const char *path, const char *old, const char *fresh)
{
    struct error err;
    struct buffer bytes = bytes_of(path), copy = {0};
    const char *found = old ? memmem(bytes.data, bytes.size, old, strlen(old)) : bytes.data;
    cr_assert_not_null(found, "no %s in %s", old, path);
    size_t after = found - bytes.data + (old ? strlen(old) : 0);
    buffer_append(&copy, bytes.data, found - bytes.data);
    buffer_add(&copy, old ? fresh : "");
    buffer_append(&copy, bytes.data + after, bytes.size - after);
    cr_assert(file_write(scratch_path(strrchr(path, '/') + 1), copy.data, copy.size, &err));
    buffer_free(&bytes);
    buffer_free(&copy);
}

struct digest digest_of(const void *bytes, size_t size)
{
    unsigned char hash[SHA256_DIGEST_LENGTH];
    struct digest digest;
    SHA256(bytes, size, hash);
    string_hex(digest.hex, hash, sizeof digest.hex / 2);
    return digest;
}
