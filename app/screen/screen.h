/* The full-screen chat: the controller between the terminal, the service and the chats. */
#pragma once

#include "app/cli/settings.h"

/* Returns when the user leaves, with the terminal as it was found. */
bool screen_run(const struct settings *settings, struct error *err);
