/* What --help prints, from the tables of commands and options. */
#pragma once

#include "app/cli/commands.h"

/* Every command, and the chat's options. */
void help_print_overview(void);
void help_print_command(const struct command *command);
