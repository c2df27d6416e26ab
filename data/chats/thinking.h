/* A reply as one text, with its thinking between <think> and </think>: the form that database 1
 * stored, and that exports and other programs' files hold. */
#pragma once

#include "data/chats.h"
#include "engine/base/buffer.h"

/* Cuts `text` in place, and points the reply's `thinking` and `content` into it. False, with
 * nothing changed, unless it starts with thinking. */
bool thinking_split(char *text, struct chat_message *reply);
/* Appends the text that thinking_split would cut into `reply`. */
void thinking_join(const struct chat_message *reply, struct buffer *text);
