/* The message that `ask` sends: its files, its words, and what is piped to it, in that order. */
#pragma once

#include "app/cli/settings.h"
#include "engine/base/buffer.h"

/* Appends it, and says on standard error what a person should know about it. */
bool question_read(const struct settings *settings, struct buffer *question, struct error *err);
