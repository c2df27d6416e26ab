/* Tool calls as each family of models writes them. Hearth reads them, and never carries one out. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/constraint/schema_grammar.h"

enum { TOOL_NAME_BYTES = 128 };

#define TOOL_NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

struct tool_format {
    const char *signs[3];   /* a template of this format has all of these */
    const char *markers[7]; /* those that may be control tokens, and must show in the reply */

    /* Calls are `start`, then calls with `separator` between them, then `end`. Without a separator
     * there is one at a time. */
    const char *start, *separator, *end;
    const char *before_name, *before_arguments, *after_arguments;
    const struct notation *notation; /* of the arguments */

    /* Models stray from that, so reading asks for less. */
    const char *openings[2], *closers[2];
    bool enveloped; /* the name is a member of a JSON object */
    char bare;      /* a reply that starts with this may be calls, with no opening */
};

/* The format of a chat template's source; NULL if it takes no tools, or in an unknown way. */
const struct tool_format *tool_format_find(const char *template);
bool tool_name_is_valid(const char *name);
/* The schema of a tool in a list as templates take it: [{"function": {"name", "parameters"}}].
 * Borrowed; NULL if there is no such tool. */
json_t *tool_parameters(const json_t *tools, const char *name);
/* The length of the format's marker that `text` starts with, or 0. */
size_t tool_marker_size(const struct tool_format *format, const char *text);
/* Appends `calls`, a list of {"name", "arguments"}, for a template that shows none itself. No
 * marker comes from the calls. */
void tool_calls_write(const struct tool_format *format, const json_t *calls, struct buffer *out);

/* Takes the calls out of an answer as it comes. Set the first two fields, and zero the rest. */
struct tool_reader {
    const struct tool_format *format;
    json_t *tools;
    bool has_passed_text, is_in_call, is_bare;
    struct buffer held;
};

/* Replaces `answer`, the next piece, with the text that is surely no call. */
void tool_reader_push(struct tool_reader *r, struct buffer *answer);
/* For Harmony: the answer that follows is a message to `recipient`. */
void tool_reader_address(struct tool_reader *r, const char *recipient, size_t size);
/* Returns a new list of {"name", "arguments"}, and appends to `answer` what was held back but is no
 * call. `ended` says that the model stopped by itself. */
json_t *tool_reader_finish(struct tool_reader *r, bool ended, struct buffer *answer);
