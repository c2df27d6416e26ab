#include "engine/formats/diagnosis.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/file.h"

enum { SHORTEST_FILE_BYTES = 16 };

bool fail_not_a(const char *expected, const char *path, const void *bytes, size_t size,
                struct error *err)
{
    if (size == 0)
        return fail(err, "%s is empty; download it again", path);
    if (!file_refuse_lfs_pointer(path, bytes, size, err))
        return false;
    char start[256] = {0};
    memcpy(start, bytes, MIN(size, sizeof start - 1));
    if (strcasestr(start, "<!doctype html") || strcasestr(start, "<html"))
        return fail(err,
                    "%s is a web page (HTML), probably an error from a server; download it again",
                    path);
    if (size < SHORTEST_FILE_BYTES)
        return fail_cut_short(path, err);
    return fail(err, "%s is not %s; check the path, or download it again", path, expected);
}

bool fail_cut_short(const char *path, struct error *err)
{
    return fail(err, "%s is cut short; download it again", path);
}

bool fail_damaged(const char *path, struct error *err, const char *format, ...)
{
    char what[600];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    return fail(err, "%s is damaged: %s; download it again", path, what);
}
