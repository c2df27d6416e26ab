/* Failures travel as one message that names the cause and the remedy. */
#pragma once

#include <stdbool.h>

struct error {
    char message[1024];
    bool cancelled; /* the user asked to stop: nothing went wrong */
    bool usage;     /* the command line was wrong */
};

/* Each sets `err` and returns false. The arguments may point into `err->message`. */
bool fail(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Appends the description of `errno`, which it leaves unchanged. */
bool fail_errno(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool fail_usage(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool fail_memory(struct error *err);
bool fail_cancelled(struct error *err);
