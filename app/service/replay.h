/* Reading the end of a prompt and the start of its reply again, to tell what each token fires. */
#pragma once

#include "app/model/runtime.h"

enum { REPLAY_REACH_TOKENS = 256 }; /* on each side of where the reply starts */

/* Tells EVENT_REPLAYED for each. The session, which held `tokens`, is left with a prefix of them.
 */
bool replay_run(struct runtime *r, const struct token_list *tokens, int reply_start,
                struct error *err);
