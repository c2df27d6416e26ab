/* The service over HTTP, for whoever has the key. Nothing of a request is logged or stored. */
#pragma once

#include "app/server/key.h"
#include "app/service/service.h"

enum {
    WEB_MAX_BODY_BYTES = 16 << 20,
    WEB_MAX_CONNECTIONS = 256,
    WEB_STALL_S = 10,    /* of silence from a client that is sending, or is idle */
    WEB_PATIENCE_S = 60, /* for a whole request to arrive, or a client to read on */
};

struct web_server;

/* Serves on threads of its own, which block every signal. Takes the listening `descriptor`, and
 * borrows the rest. NULL on failure. */
struct web_server *web_open(int descriptor, const struct api_key *key, struct service *service,
                            const struct settings *settings, struct error *err);
/* From now on /health answers 200. */
void web_set_ready(struct web_server *s);
/* Ends every request with an error. Before service_close. Accepts NULL. */
void web_close(struct web_server *s);
