/* Multiple-choice questions, read from JSON Lines. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/base/error.h"

enum {
    MAX_CHOICES = 64,
    MAX_CHOICES_IN_ALL = 1000000,
    MAX_ANSWERED_BYTES = 256 << 20, /* of all the choices, each with its query */
};

struct question {
    size_t text; /* where its query lies in `texts`; each choice follows after a NUL */
    int choices, gold, line;
};

/* Starts as {0}. */
struct questions {
    struct question *items;
    int count;
    size_t capacity;
    struct buffer texts;
    size_t choices_in_all, answered_bytes;
};

/* Whether a file is meant as questions, by its name or by how it starts. */
bool questions_recognize(const char *name, const char *text);
/* Reads the first `limit` questions of `text`, or all for 0. `name` is for messages. */
bool questions_parse(struct questions *q, const char *text, const char *name, int limit,
                     struct error *err);
void questions_free(struct questions *q);
