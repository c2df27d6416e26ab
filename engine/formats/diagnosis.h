/* Messages for a file that is not the model file that it should be. Each returns false. */
#pragma once

#include <stddef.h>

#include "engine/base/error.h"

/* Says what the file is instead of `expected` ("a GGUF file"): empty, a Git LFS pointer, a web
 * page, or too short to tell. */
bool fail_not_a(const char *expected, const char *path, const void *bytes, size_t size,
                struct error *err);
bool fail_cut_short(const char *path, struct error *err);
bool fail_damaged(const char *path, struct error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
