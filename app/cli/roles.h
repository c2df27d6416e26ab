/* Named system prompts, which the user keeps as roles/NAME.md beside the config file. */
#pragma once

#include "app/cli/settings.h"
#include "data/folder.h"
#include "engine/base/buffer.h"

/* Their names, in order. */
struct listing roles_list(void);
/* Appends a role's text. */
bool roles_read(const char *name, struct buffer *text, struct error *err);
/* Makes the role that `settings` names their system prompt, which `text` then holds. A --system
 * from the same place follows it; otherwise the command line beats the config file. */
bool roles_apply(struct settings *settings, struct buffer *text, struct error *err);
