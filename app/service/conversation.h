/* From a stored chat to a request for its next reply. */
#pragma once

#include "app/service/request.h"
#include "data/chats.h"

/* Asks for a reply to the messages of `chat`, followed by the user's message `draft` unless that is
 * NULL. A choice given on the command line beats the chat's own, which beats the config file's. The
 * request borrows every string; release it with conversation_request_free. */
bool conversation_request(const struct chat *chat, const char *draft,
                          const struct settings *settings, struct request *request,
                          struct error *err);
void conversation_request_free(struct request *request);
