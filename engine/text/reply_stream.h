/* A reply's tokens to its thinking and its answer, as they come: whole characters, up to an end or
 * a stop string. */
#pragma once

#include "engine/text/chat_format.h"

enum reply_state {
    REPLY_GOING,
    REPLY_ENDED,   /* by an end token, or by an end marker spelt out */
    REPLY_STOPPED, /* by one of the caller's stop strings, in the answer */
};

/* What a token adds. The texts are valid UTF-8, often empty, and good until the next call. They
 * lack the markers of thinking, and the white space around those. */
struct reply_piece {
    const char *thinking, *answer;
    /* Thinking has closed that was never opened: the answer before this piece was its start. */
    bool answer_was_thinking;
    /* At the end of a reply that called tools: JSON, [{"name", "arguments"}]. Else NULL. */
    const char *calls;
};

struct reply_stream;

/* For the reply to `prompt`. Borrows `tokenizer`, the `stops` and the prompt's chat format. NULL on
 * failure. */
struct reply_stream *reply_stream_open(const struct tokenizer *tokenizer,
                                       const struct chat_prompt *prompt, const char *const *stops,
                                       int stop_count, struct error *err);
void reply_stream_close(struct reply_stream *s);
/* For a reply that is constrained: its markers are where they belong, and text that spells one is
 * only text. */
void reply_stream_trust(struct reply_stream *s);
/* Which of the caller's stop strings ended the reply. */
int reply_stream_stop_index(const struct reply_stream *s);

/* Part of a character, or what may become a marker or a stop string, is held back; a stop string
 * and all after it never appear. */
enum reply_state reply_stream_push(struct reply_stream *s, int32_t token,
                                   struct reply_piece *piece);
/* What is still held back when a reply is cut off, less any unfinished character. */
struct reply_piece reply_stream_finish(struct reply_stream *s);
