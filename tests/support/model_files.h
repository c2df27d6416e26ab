/* Model files to spoil. A failure here fails the test. */
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "engine/base/file.h"

/* The call must fail, with these words in `err`, a variable of the caller's. */
#define assert_fails(call, words)                                                                  \
    do {                                                                                           \
        cr_assert_not(call, "it did not fail with \"%s\"", words);                                 \
        cr_assert_not_null(strstr(err.message, words), "no \"%s\" in: %s", words, err.message);    \
    } while (0)

/* A file's bytes, for the caller to free. */
struct buffer bytes_of(const char *path);
void put_bytes(const char *path, const void *bytes, size_t size);
/* Copies a file or a folder, following links, to scratch_path(name), and returns that path. */
const char *scratch_copy(const char *path, const char *name);
/* Overwrites the bytes that begin `distance` from the end of the first `landmark` in the file. */
void patch_after(const char *path, const char *landmark, int distance, const void *bytes,
                 size_t size);
/* Overwrites the first `old` in the file with `replacement`, which is as long. */
void patch_text(const char *path, const char *old, const char *replacement);
