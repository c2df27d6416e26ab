/* A cursor over JSON text, for a tokenizer's two big tables. As a jansson tree, those would take
 * ten times the time and the memory. */
#pragma once

#include "engine/text/tokenizer/lexicon.h"

/* After the first mistake `failed` stays set, and every loop ends. */
struct json_cursor {
    const char *next, *end;
    bool failed;
};

struct json_cursor json_cursor_over(struct span text);

/* Steps over `mark` if it comes next. */
bool json_cursor_take(struct json_cursor *c, char mark);
/* Steps to item `index` of the object or array that starts with `open`; false at its end. */
bool json_cursor_item(struct json_cursor *c, char open, size_t index);
/* The result points into the text, or into `scratch` if there were escapes. */
struct span json_cursor_string(struct json_cursor *c, struct buffer *scratch);
/* The same, and steps over the colon. */
struct span json_cursor_key(struct json_cursor *c, struct buffer *scratch);
int64_t json_cursor_integer(struct json_cursor *c);
/* Steps over any value, checking only that its brackets and quotes close, and returns its text.
 * `*commas` is the number of commas at its top level. */
struct span json_cursor_skip(struct json_cursor *c, size_t *commas);
