/* From a stored chat to a request for its next reply, and from that reply's figures back. */
#pragma once

#include "app/service/backend.h"
#include "data/chats.h"

/* Asks for a reply to the first `count` messages of `chat`, followed by the user's message `draft`
 * unless that is NULL. A choice given on the command line beats the chat's own, which beats the
 * config file's. The request borrows every string; release it with conversation_request_free. */
bool conversation_request(const struct chat *chat, size_t count, const char *draft,
                          const struct settings *settings, struct reply_request *request,
                          struct error *err);
void conversation_request_free(struct reply_request *request);

struct stored_figures conversation_figures(const struct reply_figures *figures);
