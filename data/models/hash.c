#include "data/models/hash.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/numbers.h"

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64, CHUNK_BYTES = 16 << 20 };

bool hash_is_valid(const char *text)
{
    size_t digits = text ? strspn(text, "0123456789abcdefABCDEF") : 0;
    return (digits == SHA1_DIGITS || digits == SHA256_DIGITS) && !text[digits];
}

static struct hash spell(const uint8_t *digest, unsigned size)
{
    struct hash hash = {0};
    string_hex(hash.hex, digest, size);
    return hash;
}

struct hash hash_text(const char *text)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    EVP_Digest(text, strlen(text), digest, &size, EVP_sha256(), NULL);
    return spell(digest, size);
}

static bool start_digest(EVP_MD_CTX *state, bool git_blob, size_t size)
{
    if (!git_blob)
        return EVP_DigestInit_ex(state, EVP_sha256(), NULL);
    char header[32];
    int length = snprintf(header, sizeof header, "blob %zu", size);
    return EVP_DigestInit_ex(state, EVP_sha1(), NULL) &&
           EVP_DigestUpdate(state, header, (size_t)length + 1);
}

bool hash_check_file(const char *path, const char *expected, const struct progress *progress,
                     bool *matches, struct error *err)
{
    struct mapping file;
    if (!mapping_open(&file, path, err))
        return false;
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    bool ok = (state && start_digest(state, strlen(expected) == SHA1_DIGITS, file.size)) ||
              fail(err, "OpenSSL cannot hash %s", path);
    for (size_t done = 0; ok && done < file.size; done += CHUNK_BYTES) {
        size_t size = MIN(CHUNK_BYTES, file.size - done);
        EVP_DigestUpdate(state, file.data + done, size);
        mapping_release(file.data + done, size);
        if (file.size > CHUNK_BYTES)
            ok = progress_report(progress, "checking", done + size, file.size, err);
    }
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    *matches = ok && EVP_DigestFinal_ex(state, digest, &size) &&
               strcasecmp(spell(digest, size).hex, expected) == 0;
    EVP_MD_CTX_free(state);
    mapping_close(&file);
    return ok;
}
