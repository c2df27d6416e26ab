/* One reply, from its request to its last token. */
#pragma once

#include "app/service/responder.h"

/* For a responder that is ready. Sets `figures` and the responder's tallies, even on failure, and
 * its chat once the prompt starts to be read. */
bool generation_run(struct responder *r, const struct reply_request *request,
                    struct reply_figures *figures, struct error *err);
