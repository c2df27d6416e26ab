/* Multiple-choice questions, read from JSON Lines. */
#pragma once

#include <jansson.h>

#include "engine/base/error.h"

enum { MAX_CHOICES = 64 };

struct question {
    json_t *object; /* checked: "query", "choices" and "gold" are as they should be */
    int line;
};

/* Starts as {0}. */
struct questions {
    struct question *items;
    int count;
    size_t capacity;
};

/* Whether a file is meant as questions, by its name or by how it starts. */
bool questions_recognize(const char *name, const char *text);
/* Reads the first `limit` questions of `text`, or all for 0. `name` is for messages. */
bool questions_parse(struct questions *q, const char *text, const char *name, int limit,
                     struct error *err);
void questions_free(struct questions *q);
