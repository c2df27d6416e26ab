/* The full-screen chat: the controller between the terminal, the engine's worker and the chats. */
#pragma once

#include "app/service/backend.h"

/* Returns when the user leaves, with the terminal as it was found. */
bool screen_run(const struct settings *settings, const struct backend_ops *backend,
                struct error *err);
