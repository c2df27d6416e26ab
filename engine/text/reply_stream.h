/* A reply's tokens to its text, as they come: whole characters, up to an end or a stop string. */
#pragma once

#include "engine/text/chat_format.h"

enum reply_state {
    REPLY_GOING,
    REPLY_ENDED,   /* by an end token, or by the format's own stop text */
    REPLY_STOPPED, /* by one of the caller's stop strings */
};

struct reply_stream;

/* For the reply to `prompt`. Borrows `tokenizer` and the `stops`. NULL on failure. */
struct reply_stream *reply_stream_open(const struct tokenizer *tokenizer,
                                       const struct chat_prompt *prompt, const char *const *stops,
                                       int stop_count, struct error *err);
void reply_stream_close(struct reply_stream *s);

/* Sets `*text` to what the token adds to the reply: valid UTF-8, often empty, and good until the
 * next call. Part of a character, or what may become a stop string, is held back; a stop string
 * and all after it never appear. If the prompt opened <think>, the first text starts with it. */
enum reply_state reply_stream_push(struct reply_stream *s, int32_t token, const char **text);
/* The text still held back when a reply is cut off, less any unfinished character. */
const char *reply_stream_finish(struct reply_stream *s);
