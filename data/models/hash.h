/* The hub's two hashes: SHA-256 for large files, and git's SHA-1 of a blob for small ones. */
#pragma once

#include "engine/base/progress.h"

struct hash {
    char hex[65];
};

/* Whether `text` (which may be NULL) is either kind, in hex. */
bool hash_is_valid(const char *text);
/* SHA-256. */
struct hash hash_text(const char *text);
/* Sets `matches` to whether the file has the hash `expected`, which is valid. */
bool hash_check_file(const char *path, const char *expected, const struct progress *progress,
                     bool *matches, struct error *err);
