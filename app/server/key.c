#include "app/server/key.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "data/paths.h"
#include "engine/base/file.h"
#include "engine/base/unicode.h"

enum { RANDOM_BYTES = 24, LONGEST_KEY = 1024 };

static bool take_key(struct api_key *key, const char *text, struct error *err)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t size = strlen(text), plain = 0;
    while (size && strchr(blanks, text[size - 1]))
        size--;
    while (plain < size && text[plain] >= ' ' && text[plain] <= '~')
        plain++;
    if (!size || plain < size || size > LONGEST_KEY)
        return fail(err, "the key in %s should be one line of 1 to %d ASCII characters",
                    key->source, LONGEST_KEY);
    SHA256((const uint8_t *)text, size, key->digest);
    return true;
}

static bool write_new_key(const char *path, struct error *err)
{
    uint8_t bytes[RANDOM_BYTES];
    char line[2 * RANDOM_BYTES + 1];
    if (RAND_bytes(bytes, sizeof bytes) != 1)
        return fail(err, "there are no random numbers to make a key from; set HEARTH_API_KEY");
    string_hex(line, bytes, sizeof bytes);
    line[sizeof line - 1] = '\n';
    return file_write(path, line, sizeof line, err);
}

static bool check_private(const char *path, struct error *err)
{
    struct stat status;
    return stat(path, &status) != 0 || !(status.st_mode & (S_IRWXG | S_IRWXO)) ||
           fail(err,
                "other users may read the key in %s; remove it to get a new one, or run "
                "chmod 600 on it",
                path);
}

bool api_key_load(struct api_key *key, struct error *err)
{
    const char *given = paths_variable("HEARTH_API_KEY");
    char *path = given ? NULL : paths_create(PLACE_DATA, "api-key", err);
    snprintf(key->source, sizeof key->source, "%s", path ? path : "$HEARTH_API_KEY");
    if (given)
        return take_key(key, given, err);
    struct buffer text = {0};
    bool ok = path && (file_exists(path) || write_new_key(path, err)) && check_private(path, err) &&
              text_read(path, 4 * (size_t)LONGEST_KEY, &text, err) &&
              take_key(key, buffer_text(&text), err);
    buffer_free(&text);
    free(path);
    return ok;
}

bool api_key_matches(const struct api_key *key, const char *shown)
{
    uint8_t digest[sizeof key->digest];
    return shown && SHA256((const uint8_t *)shown, strlen(shown), digest) &&
           !CRYPTO_memcmp(digest, key->digest, sizeof digest);
}
