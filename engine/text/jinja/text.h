/* A template's strings: immutable UTF-8 with a mark on each byte, and Python's operations on it. */
#pragma once

#include <stdint.h>

#include "engine/text/jinja/machine.h"

/* A view of bytes in a block, or of unmarked bytes elsewhere. {0} is empty. */
struct text {
    const char *data;
    size_t size;
    struct block *block;
};

#define NOT_FOUND SIZE_MAX
/* For "%.*s" in a message. */
#define TEXT_SHOWN(text)                                                                           \
    (int)((text).size < 400 ? (text).size : 400), (text).size ? (text).data : ""

/* Borrows `string`. */
struct text text_of(const char *string);
/* A copy whose marks the caller may set, through `*marks`. */
struct text text_marked(struct machine *m, const char *bytes, size_t size, char **marks);
/* [size], or NULL if there are none. */
const char *text_marks(struct text t);
struct text text_slice(struct text t, size_t start, size_t end);
/* A terminated copy. */
const char *text_terminated(struct machine *m, struct text t);

/* These change only the view `*t`, never what other views see, in amortised constant time. */
void text_append(struct machine *m, struct text *t, struct text more);
void text_add(struct machine *m, struct text *t, const char *string);
void text_printf(struct machine *m, struct text *t, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Appends a character with the mark of the one that it stands for. */
void text_append_code(struct machine *m, struct text *t, int32_t code, struct text original);

bool text_is(struct text t, const char *string);
int text_compare(struct text a, struct text b);
/* The character at byte `at`, which is inside `t`. `code` may be NULL. */
struct text text_character(struct text t, size_t at, int32_t *code);
size_t text_length(struct machine *m, struct text t);
/* Byte offsets, or NOT_FOUND. */
size_t text_find(struct machine *m, struct text t, struct text part, size_t from);
size_t text_find_last(struct machine *m, struct text t, struct text part);

/* White space as Python sees it. */
bool text_code_is_space(int32_t code);

enum side { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 };

/* Without any of `characters` at its ends, or white space if that is NULL. */
struct text text_strip(struct machine *m, struct text t, const struct text *characters,
                       enum side side);
/* At most `limit` times, unless that is negative. */
struct text text_replace(struct machine *m, struct text t, struct text old, struct text fresh,
                         int64_t limit);

enum casing {
    CASE_LOWER,
    CASE_UPPER,
    CASE_CAPITALIZED,
    CASE_TITLE,       /* str.title: a word starts after anything but a letter */
    CASE_TITLE_WORDS, /* the title filter: after white space, a hyphen or an opening bracket */
};

struct text text_recase(struct machine *m, struct text t, enum casing casing);
