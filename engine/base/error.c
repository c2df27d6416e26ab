#include "engine/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void set_message(struct error *err, const char *format, va_list arguments)
{
    struct error fresh = {0};
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    *err = fresh;
}

bool fail(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(err, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_errno(struct error *err, const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    set_message(err, format, arguments);
    va_end(arguments);
    bool full = cause == ENOSPC || cause == EDQUOT;
    fail(err, "%s: %s%s", err->message, strerror(cause),
         full ? "; free some disk space and try again" : "");
    errno = cause;
    return false;
}

bool fail_usage(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(err, format, arguments);
    va_end(arguments);
    err->usage = true;
    return false;
}

bool fail_memory(struct error *err)
{
    return fail(err, "out of memory; close other programs, or use a smaller model or --context");
}

bool fail_cancelled(struct error *err)
{
    fail(err, "interrupted");
    err->cancelled = true;
    return false;
}
