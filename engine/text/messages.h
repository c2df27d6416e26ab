/* A chat's turns as the variables that a template reads. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/chat_format.h"
#include "engine/text/markers.h"

/* On the bytes of a turn's own words, which are encoded as plain text. */
enum { MARK_WORDS = 1, MARK_SYSTEM_WORDS, MARK_REPLY_WORDS };

/* Ways to fit a chat to a strict template, from the least change to the most. */
enum fitting {
    FIT_AS_IT_IS,
    FIT_MERGED,    /* turns of one role in a row become one */
    FIT_NO_SYSTEM, /* and the system's words become the user's */
    FIT_COUNT,
};

/* Appends a turn's two parts, mended. A reply that has no `thinking`, but starts with <think> or
 * with the model's own marker, is taken apart. */
void messages_split(const struct chat_turn *turn, const struct markers *markers,
                    struct buffer *thinking, struct buffer *answer);

/* A new reference, or NULL if memory ran out. */
json_t *messages_variables(const struct chat_request *request, const struct markers *markers,
                           const struct tokenizer *tokenizer, enum fitting fitting);
/* Renders such variables, with the marks above. */
bool messages_render(const struct jinja *template, const json_t *variables,
                     const struct markers *markers, struct jinja_output *output, struct error *err);
